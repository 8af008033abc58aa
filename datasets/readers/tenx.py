"""Read the feature-barcode matrix of 10x Genomics' pipelines, as HDF5 or as Matrix Market files."""

from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.io import mminfo, mmread
from scipy.sparse import csr_array

from tissuebench.datasets import keys, limits
from tissuebench.datasets.compression import decompress_file, get_suffix
from tissuebench.datasets.errors import InputError, wrap_read_errors
from tissuebench.datasets.readers.anndata_builder import build_anndata
from tissuebench.datasets.readers.sample_files import SampleFiles

MATRIX_MARKET_PATTERNS = ("*filtered*matrix.mtx", "*matrix.mtx")  # for a matrix without a directory of its own


class _FeatureMatrix(NamedTuple):
    x: csr_array  # shape (barcodes, features)
    barcodes: np.ndarray
    feature_ids: np.ndarray
    feature_names: np.ndarray
    feature_types: np.ndarray


def read_matrix(path: Path, files: SampleFiles) -> AnnData:
    """Read a feature-barcode matrix.

    Args:
        path: An .h5 file, an .mtx file, or a directory of Matrix Market files.
        files: The sample's files, among which are the barcodes and features of an .mtx file.

    Returns:
        Counts by barcode and feature name, with `var["gene_ids"]` and `var["feature_types"]`.

    Raises:
        InputError: A file is missing, unreadable or too large.
    """
    if path.is_dir():
        files = SampleFiles(path)
        path = files.find_entry("*matrix.mtx") or path / "matrix.mtx"
    with wrap_read_errors(path):
        matrix = _read_matrix_market(path, files) if get_suffix(path) == ".mtx" else _read_hdf5(path)
        data = build_anndata(matrix.x, matrix.barcodes, matrix.feature_names)
    data.var[keys.GENE_IDS] = matrix.feature_ids
    data.var["feature_types"] = matrix.feature_types
    return data


def _read_hdf5(path: Path) -> _FeatureMatrix:
    with decompress_file(path) as plain_path, h5py.File(plain_path) as file:
        group = file["matrix"]
        _check_matrix_size(path, len(group["barcodes"]), len(group["data"]))
        arrays = (group["data"][:], _read_integers(group["indices"]), _read_integers(group["indptr"]))
        return _FeatureMatrix(
            x=csr_array(arrays, shape=tuple(_read_integers(group["shape"])[::-1])),
            barcodes=group["barcodes"].asstr("utf-8")[:],
            feature_ids=group.get("features/id", group["features/name"]).asstr("utf-8")[:],
            feature_names=group["features/name"].asstr("utf-8")[:],
            feature_types=group["features/feature_type"].asstr("utf-8")[:],
        )


def _read_integers(dataset: h5py.Dataset) -> np.ndarray:
    """Read integers, which R writes as doubles."""
    return dataset[:].astype(np.int64) if dataset.dtype.kind == "f" else dataset[:]


def _read_matrix_market(path: Path, files: SampleFiles) -> _FeatureMatrix:
    def read_sibling_table(*suffixes: str) -> np.ndarray:
        table_path = files.find_sibling(path, "matrix.mtx", *suffixes)
        if not table_path:
            raise InputError(f"{path} has no {suffixes[0]} beside it.")
        with wrap_read_errors(table_path):
            return pd.read_csv(table_path, sep="\t", header=None, dtype=str, keep_default_na=False).to_numpy()

    _, barcode_count, value_count, *_ = mminfo(path)
    _check_matrix_size(path, barcode_count, value_count)
    barcodes = read_sibling_table("barcodes.tsv")
    features = read_sibling_table("features.tsv", "genes.tsv")
    # The columns are the identifier, the name and the type. The last column substitutes for any that is missing.
    return _FeatureMatrix(
        x=csr_array(mmread(path, spmatrix=False).T),
        barcodes=barcodes[:, 0],
        feature_ids=features[:, 0],
        feature_names=features[:, :2][:, -1],
        feature_types=features[:, :3][:, -1],
    )


def _check_matrix_size(path: Path, barcode_count: int, value_count: int) -> None:
    limits.check_size(path, barcode_count, "spots")
    limits.check_size(path, value_count, "stored values")
