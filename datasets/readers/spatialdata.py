"""Read a SpatialData store: one table, with the positions and images of the regions that it annotates.

The store consists of Zarr, OME-Zarr and GeoParquet, which existing dependencies can read. The `spatialdata` package
would add about fifty more.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
import zarr
from anndata import AnnData

from tissuebench.datasets import keys, limits
from tissuebench.datasets.annotations import images
from tissuebench.datasets.annotations.labels import normalise_labels
from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.datasets.notes import add_note, format_names
from tissuebench.datasets.readers.anndata_loom import read_zarr
from tissuebench.datasets.readers.sample_files import choose_bin_size
from tissuebench.datasets.source import ReaderOptions
from tissuebench.datasets.tissue import Image

MAX_IMAGE_PIXEL_COUNT = 50_000_000  # of the pyramid level that is read
MASK_BLOCK_PIXEL_COUNT = 2**23

Transforms = dict[str, np.ndarray]  # 3 × 3 matrices on (x, y, 1), by the name of the coordinate system


def read_store(root: Path, options: ReaderOptions) -> tuple[AnnData, str]:
    """Read one table of a store. Each region that it annotates is a section.

    Args:
        root: The store's directory.
        options: `zarr_table` or `bin_size` selects the table, if there are several.

    Returns:
        The data, and the name of its format.

    Raises:
        InputError: The table is missing or ambiguous, or a region has no positions.
    """
    table_path = _choose_table(root, options)
    format_name = f"SpatialData, table {table_path.name}"
    data = read_zarr(table_path)
    attributes = data.uns.get("spatialdata_attrs", {})
    if not attributes.get("region_key"):
        return data, format_name
    regions = data.obs[attributes["region_key"]].astype(str)
    instances = data.obs[attributes["instance_key"]]
    region_names = list(regions.unique())
    if len(region_names) > 1 and not any(column in data.obs for column in keys.SECTION_COLUMNS):
        data.obs[keys.SECTION] = regions
        add_note(data, "regions", f"{format_names(region_names)}, each a section")

    attached_images = set()
    has_shapes = all((root / "shapes" / name / "shapes.parquet").exists() for name in region_names)
    if has_shapes or keys.SPATIAL not in data.obsm:
        coords = np.full((data.n_obs, 2), np.nan)
        for name in region_names:
            is_in_region = (regions == name).to_numpy()
            instance_names = normalise_labels(instances[is_in_region]).astype(object)
            coords[is_in_region] = _read_centroids(root, name).reindex(instance_names)
        data.obsm[keys.SPATIAL] = coords
        add_note(data, "positions", f"the centroids of {format_names(region_names)}")
        attached_images = _attach_images(root, region_names, data)
    if unused_images := sorted({path.name for path in _list_elements(root / "images")} - attached_images):
        add_note(data, "other images left out", f"{format_names(unused_images)}; a region takes one aligned RGB image")
    return data, format_name


def _list_elements(directory: Path) -> list[Path]:
    return sorted(path for path in directory.glob("*") if path.is_dir())


def _choose_table(root: Path, options: ReaderOptions) -> Path:
    paths = {path.name: path for path in [*_list_elements(root / "tables"), *_list_elements(root / "table")]}
    if options.zarr_table:
        if options.zarr_table not in paths:
            raise make_unknown_name_error(f"table of {root}:", options.zarr_table, paths)
        return paths[options.zarr_table]
    if not paths:
        raise InputError(f"{root} is a Zarr store with no AnnData and no SpatialData table.")
    if len(paths) == 1:
        return next(iter(paths.values()))
    path_by_bin_size = {}
    for name, path in paths.items():
        if match := re.fullmatch(r"square_(\d+)um", name):
            path_by_bin_size[int(match[1])] = path
    if bin_size := choose_bin_size(root, sorted(path_by_bin_size), options.bin_size):
        return path_by_bin_size[bin_size]
    raise InputError(f"{root} has the tables {format_names(paths, 20)}. Choose one with --zarr-table.")


def _read_centroids(root: Path, region: str) -> pd.DataFrame:
    """Return the columns `x` and `y` by instance, in the region's intrinsic coordinates."""
    shapes_path = root / "shapes" / region / "shapes.parquet"
    mask_path = root / "labels" / region
    if shapes_path.exists():
        geometry = pd.read_parquet(shapes_path)["geometry"]
        points = shapely.centroid(shapely.from_wkb(geometry.to_numpy()))
        centroids = pd.DataFrame({"x": shapely.get_x(points), "y": shapely.get_y(points)}, geometry.index)
    elif mask_path.is_dir():
        centroids = _compute_mask_centroids(_open_levels(mask_path)[0])
    else:
        raise InputError(f"{root} has no shapes or labels {region!r} that give the positions of the table's spots.")
    return centroids.set_axis(normalise_labels(centroids.index).astype(object))


def _compute_mask_centroids(mask: Any) -> pd.DataFrame:
    block_height = max(1, MASK_BLOCK_PIXEL_COUNT // mask.shape[-1])
    block_sums = []
    for start in range(0, mask.shape[-2], block_height):
        block = mask[..., start : start + block_height, :]
        indices = np.nonzero(block)
        pixels = pd.DataFrame({"x": indices[-1] + 0.5, "y": indices[-2] + start + 0.5, "count": 1})
        block_sums.append(pixels.groupby(block[indices]).sum())
    totals = pd.concat(block_sums).groupby(level=0).sum()
    return totals[["x", "y"]].div(totals["count"], axis=0)


def _attach_images(root: Path, regions: list[str], data: AnnData) -> set[str]:
    """Add each region's image to `data`, and return the names of those images.

    An image belongs to a region if they have a common coordinate system that holds no other region of the table, and
    the transformation between them is a pure scaling.
    """
    transforms_by_region = {}
    for region in regions:
        element_type = "shapes" if (root / "shapes" / region).is_dir() else "labels"
        transforms_by_region[region] = _read_transforms(root / element_type / region)
    transforms_by_image = {path: _read_transforms(path) for path in _list_elements(root / "images")}
    attached_images = set()
    for region, region_transforms in transforms_by_region.items():
        other_systems = {system for other in regions if other != region for system in transforms_by_region[other]}
        scales = {}
        for path, image_transforms in transforms_by_image.items():
            for system in region_transforms.keys() & (image_transforms.keys() - other_systems):
                scale = _get_scale_factor(np.linalg.pinv(image_transforms[system]) @ region_transforms[system])
                if scale and _is_rgb(path):
                    scales[path] = scale
        if not scales:
            continue
        # Prefer Space Ranger's hires image, so that the store gives the same sample as the original directory.
        best_path = min(scales, key=lambda path: ("hires" not in path.name, -scales[path]))
        if image := _read_image(best_path, scales[best_path]):
            data.uns.setdefault(keys.SPATIAL, {})[images.get_entry_key(region)] = images.image_to_entry(image)
            attached_images.add(best_path.name)
    return attached_images


def _get_scale_factor(matrix: np.ndarray) -> float | None:
    """Return the factor of a uniform scaling, or None if `matrix` also rotates, or translates by over a pixel."""
    scale = float(matrix[0, 0])
    is_uniform = scale > 0 and np.allclose(matrix[:2, :2], scale * np.eye(2), rtol=1e-3, atol=1e-6 * scale)
    return scale if is_uniform and np.abs(matrix[:2, 2]).max() <= 1 else None


def _is_rgb(path: Path) -> bool:
    level = _open_levels(path)[0]
    return level.ndim == 3 and level.shape[0] in (3, 4) and level.dtype == np.uint8


def _read_image(path: Path, scale: float) -> Image | None:
    """Read the largest pyramid level within `MAX_IMAGE_PIXEL_COUNT`, or else the smallest. `scale` is of level 0."""
    levels = _open_levels(path)
    level = next((level for level in levels if np.prod(level.shape[1:]) <= MAX_IMAGE_PIXEL_COUNT), levels[-1])
    if np.prod(level.shape[1:]) > limits.LIMITS["pixels"].max_count:
        return None
    return Image(images.convert_to_rgb(np.moveaxis(level[:], 0, -1)), scale * level.shape[-1] / levels[0].shape[-1])


def _read_metadata(path: Path) -> Any:
    """Read a shape element's attributes, or the multiscale description of an image or a mask."""
    attributes: Any = dict(zarr.open_group(path, mode="r").attrs)
    return attributes.get("ome", attributes).get("multiscales", [attributes])[0]


def _open_levels(path: Path) -> list[Any]:
    return [zarr.open_array(path / level["path"], mode="r") for level in _read_metadata(path)["datasets"]]


def _read_transforms(path: Path) -> Transforms:
    transforms = _read_metadata(path).get("coordinateTransformations", ())
    return {transform["output"]["name"]: _convert_transform(transform) for transform in transforms}


def _convert_transform(transform: dict[str, Any]) -> np.ndarray:
    """Convert an NGFF transformation to a matrix on (x, y, 1). An unknown type gives zeros, which align nothing."""
    transform_type = transform["type"]
    input_axes = [axis["name"] for axis in transform["input"]["axes"]]
    output_axes = [axis["name"] for axis in transform["output"]["axes"]]
    columns = [input_axes.index(axis) for axis in "xy"]
    matrix = np.eye(3)
    if transform_type == "sequence":
        for step in transform["transformations"]:
            matrix = _convert_transform(step) @ matrix
    elif transform_type == "scale":
        matrix[[0, 1], [0, 1]] = np.array(transform["scale"])[columns]
    elif transform_type == "translation":
        matrix[:2, 2] = np.array(transform["translation"])[columns]
    elif transform_type == "affine":
        rows = [output_axes.index(axis) for axis in "xy"]
        matrix[:2] = np.array(transform["affine"])[rows][:, [*columns, -1]]
    elif transform_type != "identity":
        return np.zeros((3, 3))
    return matrix
