"""Read the segmented cells of Xenium, MERSCOPE and CosMx."""

from pathlib import Path

import numpy as np
from anndata import AnnData

from tissuebench.datasets import keys
from tissuebench.datasets.errors import InputError
from tissuebench.datasets.notes import add_note
from tissuebench.datasets.readers.position_table import join_positions
from tissuebench.datasets.readers.sample_files import SampleFiles
from tissuebench.datasets.readers.tabular import read_table_pair
from tissuebench.datasets.readers.tenx import MATRIX_MARKET_PATTERNS, read_matrix
from tissuebench.datasets.source import ReaderOptions

XENIUM_CELL_TABLES = ("cells.parquet", "cells.csv")
MERSCOPE_TRANSFORM = "*micron_to_mosaic_pixel_transform.csv"


def read_output(files: SampleFiles, options: ReaderOptions) -> tuple[AnnData, str] | None:
    """Read a directory of one platform's output, with the cells' centres as coordinates.

    Returns:
        The data and the name of the platform, or None if `files` are of none of the three.

    Raises:
        InputError: The table of cells is missing, or does not match the counts.
    """
    if matrix_path := files.find_entry("*cell_feature_matrix.h5", "*cell_feature_matrix", *MATRIX_MARKET_PATTERNS):
        platform = "Xenium"
        names = (*XENIUM_CELL_TABLES, "tissue_positions.csv") if "mtx" in matrix_path.name else XENIUM_CELL_TABLES
        data = join_positions(read_matrix(matrix_path, files), _find_cell_table(files, *names), options.id_column)
    elif counts_path := files.find_entry("*cell_by_gene*.csv"):
        platform = "MERSCOPE"
        data = read_table_pair(counts_path, _find_cell_table(files, "cell_metadata*.csv"), options)
        _add_pixel_transform(data, files)
    elif counts_path := files.find_entry("*exprMat_file.csv"):
        platform = "CosMx"
        data = read_table_pair(counts_path, _find_cell_table(files, "metadata_file.csv"), options)
    else:
        return None
    if any(path.name == "images" or ".tif" in path.name or path.name.startswith("morphology") for path in files.paths):
        add_note(data, "no image", "its fluorescence images are not read")
    return data, platform


def _add_pixel_transform(data: AnnData, files: SampleFiles) -> None:
    """Record MERSCOPE's 3 × 3 matrix from µm to mosaic pixels. Only exports use it, so a damaged one is no error."""
    if path := files.find_entry(MERSCOPE_TRANSFORM) or next(
        (files.directory / "images").glob(MERSCOPE_TRANSFORM), None
    ):
        try:
            matrix = np.asarray_chkfinite(np.loadtxt(path)).reshape(3, 3)
        except (OSError, EOFError, ValueError):
            add_note(data, "pixel transform left out", f"{path.name}, which is not a 3 × 3 matrix")
        else:
            data.uns.setdefault(keys.INFO, {})["pixel_transform"] = matrix[:2].ravel()


def _find_cell_table(files: SampleFiles, *names: str) -> Path:
    path = files.find_entry(*names, *(f"*[._-]{name}" for name in names))
    if path is None:
        expected = " or ".join(names).replace("*", "")
        raise InputError(f"{files.directory} has no {expected}, which holds the positions. Unpack any archive there.")
    return path
