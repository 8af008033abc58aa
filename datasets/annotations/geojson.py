"""Label spots with regions that were drawn in QuPath or Xenium Explorer and exported as GeoJSON."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from tissuebench.datasets.annotations.label_files import LabelColumn
from tissuebench.datasets.annotations.labelme import get_outside_name
from tissuebench.datasets.annotations.labels import normalise_labels
from tissuebench.datasets.errors import InputError, wrap_read_errors

NAME_PROPERTIES = ("name", "Annotation name", "label", "class")
MIN_AREA_FRACTION = 0.5  # of the shapes' area that lies within the spots' bounding box, at a plausible scale
MIN_SPAN_FRACTION = 0.5  # of that box's width or height, which the shapes span only at their true scale


def is_geojson(document: Any) -> bool:
    """Return whether parsed JSON is a GeoJSON object, or a bare list of features as QuPath can write it."""
    first_object = next(iter(document), None) if isinstance(document, list) else document
    return isinstance(first_object, dict) and "type" in first_object


def read_annotations(path: Path, document: Any, coords: np.ndarray, scales: dict[str, float]) -> LabelColumn:
    """Label each spot with the class of the smallest shape that contains its centre.

    Spots outside all shapes are unlabelled, unless there is only one class: then they form a second class.

    Args:
        path: The file, for notes and messages.
        document: Its parsed content.
        coords: Shape (spots, 2 or 3).
        scales: GeoJSON does not state its unit. These are the candidates, as units per coordinate unit by description.

    Raises:
        InputError: The file has no named polygon, or not exactly one of the scales fits.
    """
    with wrap_read_errors(path):
        features = document if isinstance(document, list) else document.get("features", [document])
        named_shapes = list(_iterate_named_shapes(features))
    if not named_shapes:
        raise InputError(f"{path} holds no polygon with a classification or a name.")
    names = [name for name, _ in named_shapes]
    shapes = np.array([shape for _, shape in named_shapes])
    unit = _choose_unit(path, shapes, coords[:, :2], scales)
    shape_indices = _find_smallest_shapes(shapes, coords[:, :2] * scales[unit])
    is_inside = shape_indices >= 0
    notes = {
        "labels": f"{path.name}, {is_inside.sum():,} spots inside its shapes and {(~is_inside).sum():,} outside",
        "label scale": f"{scales[unit]:.6g} ({unit})",
        "label file": str(path.resolve()),
    }
    if skipped_count := len(features) - len(named_shapes):
        notes["shapes left out"] = f"{skipped_count:,} that have no area or no name, or are not annotations"
    assigned_classes = {names[index] for index in np.unique(shape_indices[is_inside])}
    if empty_classes := sorted(set(names) - assigned_classes):
        notes["classes left out"] = f"{', '.join(empty_classes)}, whose shapes hold no spot"
    outside_name = get_outside_name(names) if len(set(names)) == 1 else ""
    return LabelColumn(normalise_labels(np.array([*names, outside_name])[shape_indices]), notes)


def _iterate_named_shapes(features: list[dict[str, Any]]) -> Iterator[tuple[str, shapely.Geometry]]:
    """Yield each annotation with its name: its classification if the file has several, or else its title."""
    polygons = [feature for feature in features if "Polygon" in (feature.get("geometry") or {}).get("type", "")]
    # QuPath exports detected cells together with the annotations.
    annotations = [polygon for polygon in polygons if _get_properties(polygon).get("objectType") == "annotation"]
    annotations = annotations or polygons
    class_names = [_get_class_name(_get_properties(annotation).get("classification")) for annotation in annotations]
    has_several_classes = len(set(class_names) - {""}) > 1
    for annotation, class_name in zip(annotations, class_names, strict=True):
        properties = _get_properties(annotation)
        title = next((str(properties[key]) for key in NAME_PROPERTIES if properties.get(key)), "")
        name = (class_name or title) if has_several_classes else (title or class_name)
        if name:
            yield name, shapely.make_valid(shapely.geometry.shape(annotation["geometry"]))


def _get_properties(feature: dict[str, Any]) -> dict[str, Any]:
    return feature.get("properties") or {}


def _get_class_name(classification: Any) -> str:
    if isinstance(classification, dict):
        return str(classification.get("name") or ": ".join(classification.get("names", ())))
    return str(classification or "")


def _choose_unit(path: Path, shapes: np.ndarray, xy: np.ndarray, scales: dict[str, float]) -> str:
    """Return the key of the only scale at which the shapes lie on the spots."""
    span_fractions = {}
    for unit, scale in scales.items():
        low = xy.min(axis=0) * scale
        high = xy.max(axis=0) * scale
        margin = 0.1 * (high - low)
        clipped_shapes = shapely.intersection(shapes, shapely.box(*(low - margin), *(high + margin)))
        area_fraction = shapely.area(clipped_shapes).sum() / shapely.area(shapes).sum()
        is_plausible = len(scales) == 1 or area_fraction >= MIN_AREA_FRACTION
        if is_plausible and (_find_smallest_shapes(shapes, xy * scale) >= 0).any():
            span = np.ptp(shapely.total_bounds(clipped_shapes).reshape(2, 2), axis=0)
            span_fractions[unit] = (span / (high - low)).max()
    units = [unit for unit, fraction in span_fractions.items() if fraction >= MIN_SPAN_FRACTION] or list(span_fractions)
    if len(units) == 1:
        return units[0]
    options = " or ".join(f"{scales[unit]:.6g} for {unit}" for unit in units or scales)
    problem = "lie on the spots in more than one unit" if units else "do not lie on the spots in a known unit"
    raise InputError(
        f"The shapes of {path} {problem}. Give --label-scale in their units per coordinate unit: {options}."
    )


def _find_smallest_shapes(shapes: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """Return the index of the smallest shape that contains each point, or −1. A nested shape refines its parent."""
    shape_indices = np.full(len(xy), -1)
    tree = shapely.STRtree(shapely.points(xy))
    for index in np.argsort(-shapely.area(shapes), kind="stable"):
        shape_indices[tree.query(shapes[index], predicate="intersects")] = index
    return shape_indices
