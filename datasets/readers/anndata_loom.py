"""Read the formats that store a whole annotated matrix: AnnData as HDF5 or Zarr, and Loom."""

import math
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_array, vstack

from tissuebench.datasets import limits
from tissuebench.datasets.compression import decompress_file

LOOM_BLOCK_ROW_COUNT = 256
LEGACY_CATEGORIES_GROUP = "__categories"


def read_h5ad(path: Path) -> AnnData:
    """Read an .h5ad file, including one that is gzipped or was written by SeuratDisk.

    Raises:
        InputError: A matrix exceeds a size limit.
    """
    with decompress_file(path) as plain_path:
        with h5py.File(plain_path) as file:
            _check_matrix_sizes(path, file)
            if _has_r_factors(file):
                return _read_seurat_disk(file)
        return anndata.read_h5ad(plain_path)


def is_zarr(directory: Path) -> bool:
    """Return whether `directory` has the metadata file of Zarr format 2 or 3."""
    return (directory / ".zgroup").is_file() or (directory / "zarr.json").is_file()


def read_zarr(directory: Path) -> AnnData:
    """Read an AnnData Zarr store.

    Raises:
        InputError: A matrix exceeds a size limit.
    """
    import zarr

    _check_matrix_sizes(directory, zarr.open_group(directory, mode="r"))
    return anndata.read_zarr(directory)


def read_loom(path: Path) -> AnnData:
    """Read the attributes and the main matrix of a Loom file, which stores it dense with shape (genes, spots).

    Raises:
        InputError: The file exceeds the limit on spots.
    """
    with decompress_file(path) as plain_path, h5py.File(plain_path) as file:
        matrix = file["matrix"]
        limits.check_size(path, matrix.shape[1], "spots")
        starts = range(0, len(matrix), LOOM_BLOCK_ROW_COUNT)
        x = vstack([csr_array(matrix[start : start + LOOM_BLOCK_ROW_COUNT]) for start in starts])
        obs = _read_table(file["col_attrs"], "CellID")
        var = _read_table(file["row_attrs"], "Gene")
    return AnnData(csr_array(x.T), obs=obs, var=var)


def _has_r_factors(file: h5py.File) -> bool:
    """Detect legacy categories in `obs` that anndata misreads: codes without a link to their levels, or R's NA."""
    columns = (file["obs"].get(name) for name in file.get(f"obs/{LEGACY_CATEGORIES_GROUP}", ()))
    return any("categories" not in column.attrs or column[:].min(initial=0) < -1 for column in filter(None, columns))


def _read_seurat_disk(file: h5py.File) -> AnnData:
    """Read the layout of anndata 0.7 as SeuratDisk writes it."""

    def read_frame(group: h5py.Group) -> pd.DataFrame:
        index_name = np.ravel(group.attrs.get("_index", "_index")).astype(str)[0]
        frame = _read_table(group, index_name)
        for name, levels in group.get(LEGACY_CATEGORIES_GROUP, {}).items():
            codes = frame[name].to_numpy(dtype=np.int64)
            frame[name] = pd.Categorical.from_codes(np.maximum(codes, -1), _read_column(levels))  # NA is −2³¹
        return frame

    def read_elements(name: str) -> dict[str, Any]:
        return {key: anndata.io.read_elem(element) for key, element in file.get(name, {}).items()}

    x = anndata.io.read_elem(file["X"]) if "X" in file else None
    data = AnnData(x, read_frame(file["obs"]), read_frame(file["var"]), obsm=read_elements("obsm"))
    data.layers.update(read_elements("layers"))
    data.uns.update(read_elements("uns"))
    if "raw/X" in file:
        data.raw = AnnData(anndata.io.read_elem(file["raw/X"]), data.obs[[]], read_frame(file["raw/var"]))
    return data


def _read_table(group: h5py.Group, index_name: str) -> pd.DataFrame:
    """Read the one-dimensional datasets of `group` as columns, indexed by `index_name` if that is one of them."""
    table = pd.DataFrame({name: _read_column(node) for name, node in group.items() if getattr(node, "ndim", 0) == 1})
    return table.set_axis(np.asarray(table.pop(index_name) if index_name in table else table.index, dtype=str))


def _read_column(dataset: h5py.Dataset) -> np.ndarray:
    return dataset.asstr("utf-8")[:] if dataset.dtype.kind in "SO" else dataset[:]


def _check_matrix_sizes(path: Path, store: Any) -> None:
    """Check X, `.raw` and each layer, because all of them are read."""
    layer_keys = [f"layers/{name}" for name in store["layers"]] if "layers" in store else []
    for key in ["X", "raw/X", *layer_keys]:
        if key not in store:
            continue
        matrix = store[key]
        is_dense = hasattr(matrix, "shape")
        shape = (matrix.shape or [0]) if is_dense else matrix.attrs.get("shape", [0])
        limits.check_size(path, shape[0], "spots")
        stored_values = matrix if is_dense else matrix["data"]
        limits.check_size(path, math.prod(stored_values.shape or ()), "stored values")
