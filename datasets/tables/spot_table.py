"""Read a table with a row per spot. It is joined to a sample by identifier, never by row order."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tissuebench.datasets import limits
from tissuebench.datasets.compression import decompress_file, get_suffix
from tissuebench.datasets.errors import InputError, wrap_read_errors
from tissuebench.datasets.tables import numeric
from tissuebench.datasets.tables.headings import is_identifier_heading, is_index_heading
from tissuebench.datasets.tables.identifiers import Candidate, NoMatchError, choose_identifier, is_numbering
from tissuebench.datasets.tables.text import normalise_header, read_cells
from tissuebench.datasets.tables.workbooks import is_workbook, read_sheets

PROBED_ROW_COUNT = 1000


@dataclass(frozen=True)
class SpotTable:
    """A table whose rows identify spots.

    Attributes:
        path: The file.
        header: The heading of each column: "1", "2" and so on if the file has no header.
        body: The rows, indexed by line number. The columns are numbered from 0.
        identifier_column: The index of the column that identifies the spots.
        evidence: Why that column was selected, as display text.
    """

    path: Path
    header: list[str]
    body: pd.DataFrame
    identifier_column: int
    evidence: str = ""

    @property
    def spots(self) -> pd.Index:
        """The identifier of each row."""
        return pd.Index(self.body[self.identifier_column].to_numpy(dtype=object), dtype=object)

    def parse_numbers(self, column: int) -> np.ndarray:
        """Return a column as floats, shape (rows,), with NaN for missing values.

        Raises:
            InputError: A cell is not an unambiguous number. The message names its line.
        """
        return numeric.parse_numbers(self.body[column], f"{self.path}, line", allow_missing=True)

    def is_row_number_column(self, column: int) -> bool:
        """Return whether a column numbers the rows, in any order, under the heading of an index."""
        return is_index_heading(self.header[column]) and is_numbering(self.body[column])


def read_content(path: Path) -> pd.DataFrame:
    """Read a table without interpreting it.

    Returns:
        The named columns of a Parquet file. For a text table or a workbook, all cells as text, including any header.

    Raises:
        InputError: The file is unreadable or too large, or is a workbook with several sheets.
    """
    if get_suffix(path) == ".parquet":
        return _read_parquet(path)
    if not is_workbook(path):
        return read_cells(path)
    sheets = read_sheets(path)
    if len(sheets) > 1:
        raise InputError(f"{path} has the sheets {', '.join(sheets)}. Keep one.")
    return next(iter(sheets.values()))


def read_spot_table(
    path: Path, spots: np.ndarray, content: pd.DataFrame | None = None, id_column: str | None = None
) -> SpotTable:
    """Read a table, and detect its header and its identifier column.

    Args:
        path: A text table, a Parquet file or a workbook.
        spots: The sample's identifiers, shape (spots,).
        content: The result of `read_content`, to avoid reading the file again.
        id_column: The identifier column's heading, or its number from 1. Ignored if no such column matches a spot.

    Raises:
        NoMatchError: No column identifies the spots.
        InputError: The table is unreadable or empty, or has two conflicting identifier columns.
    """
    distinct_spots = pc.unique(pa.array(spots, pa.string()))
    body = read_content(path) if content is None else content
    headings = []
    if get_suffix(path) == ".parquet":
        headings = list(body.columns)
        body = body.set_axis(range(body.shape[1]), axis=1)
    elif _has_header(body, distinct_spots):
        headings = list(body.iloc[0])
        body = body.iloc[1:]
    if body.empty:
        raise InputError(f"{path} has a header and no rows.")
    header = headings or [str(index + 1) for index in body]

    candidates = []
    for index in body:
        if body[index].dtype.kind not in "fb":
            names = _convert_to_names(body[index], distinct_spots)
            candidates.append(Candidate(index, headings[index] if headings else "", names, distinct_spots))
    if composite := _build_composite_names(SpotTable(path, header, body, 0), str(spots[0])):
        heading, values = composite
        candidates.append(Candidate(len(header), heading, _to_arrow(values), distinct_spots, is_composite=True))
    if not candidates:
        raise NoMatchError(f"{path} has no column of spot identifiers, such as {str(spots[0])!r}.")
    requested = [
        column for column in candidates if id_column in (column.heading, str(column.index + 1)) and column.match_count
    ]
    identifier, evidence = choose_identifier(path, requested[:1] or candidates)
    body = body.copy(deep=False)
    body[identifier.index] = pd.arrays.ArrowExtensionArray(identifier.names)
    if identifier.is_composite:
        header = [*header, ""]
    return SpotTable(path, header, body, identifier.index, evidence)


def find_cosmx_columns(header: list[str]) -> tuple[int, int] | None:
    """Return the indices of CosMx's columns `cell_ID` and `fov`. CosMx numbers cells within each field of view."""
    headings = [normalise_header(heading) for heading in header]
    if "fov" not in headings or "cellid" not in headings:
        return None
    cell_column = header.index("cell_ID") if "cell_ID" in header else headings.index("cellid")
    return cell_column, headings.index("fov")


def build_cosmx_names(cell_ids: pd.Series, fields_of_view: pd.Series) -> pd.Series:
    """Name cells `CELL_FOV`, as Seurat and squidpy do."""
    return cell_ids.astype(str) + "_" + fields_of_view.astype(str)


def _to_r_name(name: str) -> str:
    """Rewrite a column name as R's `read.table` does."""
    return re.sub(r"^(?=[\d_])", "X", re.sub(r"[^\w.]", ".", name))


def _build_composite_names(table: SpotTable, example_spot: str) -> tuple[str, pd.Series] | None:
    """Return the heading and values of a two-column identifier, if the name `example_spot` has such a form."""
    headings = [normalise_header(heading) for heading in table.header]
    if {"x", "y"} <= set(headings) and re.fullmatch(r"\d+x\d+", example_spot):
        # The original ST arrays name a spot by its column and row, which their tables may give unrounded.
        x = pd.Series(np.rint(table.parse_numbers(headings.index("x"))))
        y = pd.Series(np.rint(table.parse_numbers(headings.index("y"))))
        return "x and y", x.map("{:.0f}x".format) + y.map("{:.0f}".format)
    cosmx_columns = find_cosmx_columns(table.header)
    if cosmx_columns and re.fullmatch(r"\d+_\w+", example_spot):
        cell_column, fov_column = cosmx_columns
        return "cell_ID and fov", build_cosmx_names(table.body[cell_column], table.body[fov_column])
    return None


def _read_parquet(path: Path) -> pd.DataFrame:
    with wrap_read_errors(path), decompress_file(path) as plain_path:
        metadata = pq.read_metadata(plain_path)
        limits.check_size(path, metadata.num_rows * metadata.num_columns, "cells")
        frame = pd.read_parquet(plain_path)
        frame = frame.reset_index(drop=isinstance(frame.index, pd.RangeIndex) and not frame.index.name)
        return frame.set_axis(range(1, len(frame) + 1)).rename(columns=str)


def _has_header(cells: pd.DataFrame, spots: pa.Array) -> bool:
    """The first row is a header, unless it is a name followed by numbers or has a spot in the best-matching column."""
    first_cell, *other_cells = cells.iloc[0]
    is_numeric = len(other_cells) >= 2 and pd.to_numeric(pd.Series(other_cells), errors="coerce").notna().all()
    if is_numeric and not (is_index_heading(first_cell) or is_identifier_heading(first_cell)):
        return False  # the position of a spot, which need not be in the sample
    is_spot = pc.is_in(pa.array(list(cells.iloc[0]), pa.string()), value_set=spots).to_pylist()
    if not any(is_spot):
        return True
    best_column = max(cells, key=lambda index: Candidate(index, "", _to_arrow(cells[index]), spots).match_count)
    return not is_spot[best_column]


def _to_arrow(column: pd.Series) -> pa.ChunkedArray:
    array = pa.array(column)
    return pc.cast(array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array]), pa.string())


def _convert_to_names(column: pd.Series, spots: pa.Array) -> pa.ChunkedArray:
    """Convert a column to strings, in R's spelling if only that matches `spots`."""
    try:
        names = _to_arrow(column)
    except pa.ArrowException:  # lists or binary data, in a Parquet file
        return pa.chunked_array([pa.nulls(len(column), pa.string())])
    probed_names = names[:PROBED_ROW_COUNT].drop_null().to_pylist()

    def has_match(values: list[str]) -> bool:
        return bool(pc.any(pc.is_in(spots, value_set=pa.array(values, pa.string()))).as_py())

    if not has_match(probed_names) and has_match(list(map(_to_r_name, probed_names))):
        return pa.chunked_array([[name and _to_r_name(name) for name in names.to_pylist()]], pa.string())
    return names
