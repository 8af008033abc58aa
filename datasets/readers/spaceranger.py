"""Read Space Ranger's output: Visium spots, several libraries from `aggr`, and Visium HD bins or cells."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuebench.datasets import keys
from tissuebench.datasets.annotations import images
from tissuebench.datasets.compression import open_binary
from tissuebench.datasets.errors import InputError, wrap_read_errors
from tissuebench.datasets.notes import add_note
from tissuebench.datasets.readers.position_table import join_positions
from tissuebench.datasets.readers.sample_files import SampleFiles, choose_bin_size
from tissuebench.datasets.readers.tenx import MATRIX_MARKET_PATTERNS, read_matrix
from tissuebench.datasets.source import ReaderOptions
from tissuebench.datasets.tables.text import read_cells

MATRIX_PATTERNS = [
    f"*{stage}_feature_{unit}_matrix{suffix}"
    for stage in ("filtered", "raw")
    for unit in ("bc", "cell")
    for suffix in (".h5", "")
]
POSITION_PATTERNS = [f"*tissue_positions{suffix}" for suffix in (".parquet", ".csv", "_list.csv", "_list.txt")]
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")


def read_output(files: SampleFiles, options: ReaderOptions) -> tuple[AnnData, str] | None:
    """Read a directory of Space Ranger output, with coordinates in full-resolution pixels.

    Returns:
        The data and the name of its format, or None if `files` are not Space Ranger's.

    Raises:
        InputError: The matrix, the positions or the requested bin size is missing.
    """
    bin_directories = _list_bin_directories(files.directory)
    bin_size = choose_bin_size(files.directory, sorted(bin_directories), options.bin_size)
    if bin_size:
        files = SampleFiles(bin_directories[bin_size])
    spatial_directory = files.find_entry("spatial", "*_spatial")
    spatial_files = SampleFiles(spatial_directory) if spatial_directory and spatial_directory.is_dir() else files
    matrix_path = files.find_entry(*MATRIX_PATTERNS)
    positions_path = spatial_files.find_entry(*POSITION_PATTERNS) or files.find_entry(*POSITION_PATTERNS)
    if not (matrix_path or positions_path):
        return None
    matrix_path = matrix_path or files.find_entry(*MATRIX_MARKET_PATTERNS)
    if not matrix_path:
        if spatial_files is files:
            return None  # the counts may be a table
        raise InputError(f"{files.directory} has no filtered_feature_bc_matrix.h5, nor a directory of that name.")

    if segmentation_path := files.find_entry("cell_segmentations.geojson", "*[._-]cell_segmentations.geojson"):
        data = read_matrix(matrix_path, files)
        data.obsm[keys.SPATIAL] = _read_cell_centroids(segmentation_path).reindex(data.obs_names).to_numpy()
    elif positions_path:
        data = join_positions(read_matrix(matrix_path, files), positions_path, options.id_column)
    else:
        raise InputError(
            f"{files.directory} has no spatial/tissue_positions.csv, _list.csv or .parquet. Unpack any archive there."
        )
    data.uns.setdefault(keys.INFO, {})["filtered"] = "filtered" in matrix_path.name
    if aggregation_path := files.find_entry("*aggregation.csv"):
        _assign_libraries(data, aggregation_path, spatial_files.directory)
        return data, "Space Ranger aggr"
    data.uns[keys.SPATIAL] = {"image": _read_image_entry(data, spatial_files)}
    bin_size = bin_size or files.bin_size
    return data, f"Visium HD, bins of {bin_size} µm" if bin_size else "Space Ranger"


def _list_bin_directories(directory: Path) -> dict[int, Path]:
    """Return the output directories of Visium HD, by bin size in µm."""
    paths = [*directory.glob("binned_outputs/square_[0-9]*um"), *directory.glob("square_[0-9]*um")]
    return {int(path.name.removeprefix("square_").removesuffix("um")): path for path in paths}


def _assign_libraries(data: AnnData, aggregation_path: Path, spatial_directory: Path) -> None:
    """Set `obs["library_id"]` and each library's image.

    `aggr` ends each barcode with its library's row number in `aggregation_path`, and writes a directory per library.
    """
    cells = read_cells(aggregation_path, expected_headings={"libraryid"})
    header = list(cells.iloc[0])
    if "library_id" not in header:
        raise InputError(f"{aggregation_path} has no column library_id.")
    libraries = {str(number): name for number, name in enumerate(cells.iloc[1:, header.index("library_id")], start=1)}
    data.obs["library_id"] = [libraries.get(barcode.rpartition("-")[2]) for barcode in data.obs_names]
    is_unlisted = data.obs["library_id"].isna()
    if is_unlisted.any():
        raise InputError(f"{aggregation_path} lists {len(libraries)} libraries, and none for {is_unlisted.idxmax()!r}.")
    directories = {directory.name: directory for directory in spatial_directory.iterdir()}
    data.uns[keys.SPATIAL] = {
        images.get_entry_key(name): _read_image_entry(data, SampleFiles(directories[name]))
        for name in libraries.values()
        if name in directories
    }


def _read_cell_centroids(path: Path) -> pd.DataFrame:
    import shapely

    with wrap_read_errors(path), open_binary(path) as file:
        cells = json.load(file)["features"]
        centroids = shapely.centroid(np.array([shapely.geometry.shape(cell["geometry"]) for cell in cells]))
        barcodes = [f"cellid_{int(cell['properties']['cell_id']):09d}-1" for cell in cells]
    return pd.DataFrame({"x": shapely.get_x(centroids), "y": shapely.get_y(centroids)}, index=barcodes)


def _read_image_entry(data: AnnData, spatial_files: SampleFiles) -> dict[str, Any]:
    """Read the hires, or else the lowres, image as an entry of `uns["spatial"]`. One without a scale adds a note."""
    factors: dict[str, Any] = {}
    if factors_path := spatial_files.find_entry("*scalefactors_json.json", "*scalefactors*.json"):
        with wrap_read_errors(factors_path), open_binary(factors_path) as file:
            content = json.load(file)
            factors = {name: float(value) for name, value in content.items() if name.endswith("_scalef")}
            factors |= images.select_scale_factors(content)
    image_locations = [spatial_files]
    for ancestor in spatial_files.directory.resolve().parents[:2]:
        if ancestor.name in ("binned_outputs", "segmented_outputs"):  # Visium HD stores images once, in outs/spatial
            image_locations.append(SampleFiles(ancestor.parent / "spatial"))
    for resolution in ("hires", "lowres"):
        patterns = [f"*{resolution}_image{suffix}" for suffix in IMAGE_SUFFIXES]
        paths = (files.find_entry(*patterns) for files in image_locations)
        if image_path := next((path for path in paths if path and path.exists()), None):
            if f"tissue_{resolution}_scalef" in factors:
                return {"images": {resolution: images.read_pixels(image_path)}, "scalefactors": factors}
            add_note(data, "image files left out", f"{image_path.name}, which has no scale in a scalefactors_json.json")
    return {}
