"""The user's own columns of `obs` and `var`, which are carried beside a sample and written back with it."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tissuebench.datasets import keys

ORIGINAL_SUFFIX = "_original"  # of a user's column whose name tissuebench needs for other values
NUMBER_PATTERN = r"[-+]?(?:0|[1-9]\d{0,14})(?:\.\d*)?(?:[eE][-+]?\d+)?|"  # not identifiers such as 007, or of 19 digits


def build_gene_table(var: pd.DataFrame, names: np.ndarray, unique_names: np.ndarray) -> pd.DataFrame:
    """Index `var` by `unique_names`. If the genes' `names` replaced its index, that becomes the column `gene_ids`."""
    if keys.GENE_IDS not in var and not np.array_equal(var.index.to_numpy(dtype=str), names):
        var = var.assign(**{keys.GENE_IDS: var.index})
    return var.set_axis(unique_names)


def stack_spot_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate the rows of `tables`. A column is missing in the rows of a table that lacks it."""
    return pd.concat([make_writable(table) for table in tables], ignore_index=True)


def merge_gene_tables(tables: Sequence[pd.DataFrame], genes: np.ndarray) -> pd.DataFrame:
    """Return a row for each of `genes`, with each column from the first of `tables` that has it."""
    merged = pd.concat([table.reindex(genes) for table in tables], axis=1)
    return merged.loc[:, ~merged.columns.duplicated()]


def make_writable(table: pd.DataFrame) -> pd.DataFrame:
    """Return a copy of `table` whose column names and types an `.h5ad` file can hold."""
    columns: dict[str, Any] = {}
    for heading, column in table.items():
        name = str(heading).replace("/", "_")  # HDF5 treats a slash as a group separator
        columns[_find_unused_name(name, [*columns, "_index", "", "."])] = _convert_column(column).array
    return pd.DataFrame(columns, index=table.index.rename(None))


def set_column(table: pd.DataFrame, name: str, values: Any) -> None:
    """Set a column of `table` in place. An existing one that it would change is kept as `NAME_original`."""
    column = pd.Series(values, index=table.index)
    if name in table:
        existing = table[name].dropna()
        if not existing.astype(str).equals(column[table[name].notna().to_numpy()].astype(str)):
            rename_original_column(table, name)
    table[name] = column.array


def set_section_column(table: pd.DataFrame, name: str, section_values: Sequence[str], sections: np.ndarray) -> None:
    """Like `set_column`, from a text for each section and the section indices. Nothing is set if all are empty."""
    if any(section_values):
        categories = pd.Index(dict.fromkeys(filter(None, section_values)))
        set_column(table, name, pd.Categorical.from_codes(categories.get_indexer(section_values)[sections], categories))


def rename_original_column(table: pd.DataFrame, name: str) -> None:
    """Append `ORIGINAL_SUFFIX` to the name of a column of `table`, in place."""
    table.columns = table.rename(columns={name: _find_unused_name(name, table.columns)}).columns


def _find_unused_name(name: str, used_names: Iterable[str]) -> str:
    used_names = set(used_names)
    while name in used_names:
        name += ORIGINAL_SUFFIX
    return name


def _convert_column(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.inferred_type in ("string", "integer"):
        return column
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "U":  # a text table's cells have no type yet
        if column.str.fullmatch(NUMBER_PATTERN).all():
            return pd.to_numeric(column.astype(object), errors="coerce")
        column = column.mask(column == "")
    if column.dtype.kind in "biuf" and not isinstance(column.dtype, pd.ArrowDtype):
        return column.astype(float) if column.dtype.kind == "f" and not isinstance(column.dtype, np.dtype) else column
    objects = column.astype(object)
    inferred_type = pd.api.types.infer_dtype(objects)
    if inferred_type == "boolean":
        return objects.astype("boolean")
    if inferred_type in ("integer", "floating", "mixed-integer-float"):
        return pd.to_numeric(objects)
    texts = objects.astype(str)
    return texts.astype(object) if texts.is_unique and texts.notna().all() else texts.astype("category")
