"""Label spots with regions that were drawn in labelme, by stMVC's rule (Zuo et al. 2022).

A spot belongs to the first shape that covers more than half of its square, which is 40 pixels wide in the hires image.
The remaining spots form one more region.
"""

from pathlib import Path
from typing import Any

import numpy as np
import shapely

from tissuebench.datasets.annotations.label_files import LabelColumn
from tissuebench.datasets.annotations.labels import normalise_labels
from tissuebench.datasets.errors import InputError, wrap_read_errors
from tissuebench.datasets.tissue import Image

SPOT_SQUARE_SIDE = 40  # hires pixels
HIRES_IMAGE_SIDE = 2000  # pixels
OUTSIDE_NAME = "outside"
SHAPE_TYPES_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def read_regions(path: Path, drawing: Any, coords: np.ndarray, image: Image, hires_scale: float | None) -> LabelColumn:
    """Label each spot with its region.

    Args:
        path: The file, for notes and messages.
        drawing: Its parsed content.
        coords: Shape (spots, 2 or 3).
        image: The image on which the shapes were drawn, at any resolution.
        hires_scale: Hires pixels per coordinate unit. If None, the hires image is assumed to be 2,000 pixels long.

    Raises:
        InputError: The file is not a labelme file, has an unsupported shape, or has another aspect ratio than `image`.
    """
    with wrap_read_errors(path):
        if not isinstance(drawing, dict) or not {"shapes", "imageWidth", "imageHeight"} <= drawing.keys():
            raise InputError(f"{path} is not GeoJSON, and not a labelme file with shapes, imageWidth and imageHeight.")
        canvas_size = np.array([drawing["imageWidth"], drawing["imageHeight"]], dtype=float)
        shapes = [shape for shape in drawing["shapes"] if shape.get("shape_type") not in SHAPE_TYPES_WITHOUT_AREA]
        polygons = [_build_polygon(path, shape) for shape in shapes]
        names = [str(shape["label"]) for shape in shapes]
    image_size = np.array(image.pixels.shape[1::-1])
    zoom = canvas_size.max() / image_size.max()
    if np.abs(canvas_size - zoom * image_size).max() > 2 * max(zoom, 1):
        raise InputError(
            f"{path} was drawn on {canvas_size[0]:.0f} × {canvas_size[1]:.0f} pixels, which is not the shape of the "
            f"sample's image, {image_size[0]} × {image_size[1]}. Give the image it was drawn on with --image and "
            "--image-scale."
        )
    canvas_scale = zoom * image.scale
    hires_pixel_size = canvas_scale / hires_scale if hires_scale else canvas_size.max() / HIRES_IMAGE_SIDE
    shape_indices = _find_covering_shapes(polygons, coords[:, :2] * canvas_scale, SPOT_SQUARE_SIDE * hires_pixel_size)
    outside_name = get_outside_name(names)
    labels = normalise_labels(np.array([*names, outside_name])[shape_indices])

    inside_count = (shape_indices >= 0).sum()
    outside_count = len(coords) - inside_count
    notes = {
        "labels": f"{path.name}, {inside_count:,} spots inside its shapes and {outside_count:,} {outside_name!r}",
        "label file": str(path.resolve()),
    }
    if skipped_count := len(drawing["shapes"]) - len(shapes):
        notes["shapes left out"] = f"{skipped_count:,} points and lines"
    empty_classes = normalise_labels(names).categories.difference(labels.categories)
    if len(empty_classes):
        notes["classes left out"] = f"{', '.join(empty_classes)}, whose shapes hold no spot"
    return LabelColumn(labels, notes)


def get_outside_name(names: list[str]) -> str:
    """Return a name for the region outside all shapes that differs from the shapes' `names`."""
    name = OUTSIDE_NAME
    while name in names:
        name += " all"
    return name


def _build_polygon(path: Path, shape: dict[str, Any]) -> shapely.Geometry:
    points = np.array(shape["points"], dtype=float)
    shape_type = shape.get("shape_type") or "polygon"
    if shape_type == "rectangle":
        return shapely.box(*points.min(axis=0), *points.max(axis=0))
    if shape_type == "circle":
        return shapely.Point(points[0]).buffer(np.linalg.norm(points[1] - points[0]))
    if shape_type not in ("polygon", "oriented_rectangle") or len(points) < 3:
        raise InputError(f"{path}: {shape['label']!r} is a {shape_type} of {len(points)} points. Draw it as a polygon.")
    return shapely.make_valid(shapely.Polygon(points))  # a drawn outline often intersects itself


def _find_covering_shapes(polygons: list[shapely.Geometry], centres: np.ndarray, side: float) -> np.ndarray:
    """Return the index of the first polygon that covers more than half of each spot's square, or −1."""
    squares = shapely.box(*(centres - side / 2).T, *(centres + side / 2).T)
    min_area = (0.5 + 1e-9) * side**2  # exactly half does not count, despite rounding errors
    shape_indices = np.full(len(centres), -1)
    for index, polygon in enumerate(polygons):
        shapely.prepare(polygon)
        candidates = np.flatnonzero((shape_indices < 0) & shapely.intersects(polygon, squares))
        is_covered = shapely.contains(polygon, squares[candidates])
        intersections = shapely.intersection(polygon, squares[candidates[~is_covered]])
        is_covered[~is_covered] = shapely.area(intersections) > min_area
        shape_indices[candidates[is_covered]] = index
    return shape_indices
