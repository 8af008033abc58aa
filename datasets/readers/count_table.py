"""Parse a dense count table, as text or Parquet, into a sparse matrix and its non-count columns."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from scipy.sparse import csr_array, vstack

from tissuebench.datasets import limits
from tissuebench.datasets.compression import decompress_file, get_suffix
from tissuebench.datasets.coordinates import find_coordinate_columns
from tissuebench.datasets.errors import InputError
from tissuebench.datasets.tables import text
from tissuebench.datasets.tables.headings import is_identifier_heading, is_index_heading, is_property_heading
from tissuebench.datasets.tables.identifiers import is_numbering
from tissuebench.datasets.tables.numeric import parse_numbers

BLOCK_CELL_COUNT = 2**21  # cells held as a dense block at a time
NUMBER_PATTERN = r"[-+−]?[\d.,]+([eE][-+]?\d+)?"
TOTAL_HEADINGS = {"total", "totals", "grandtotal", "sum", "totalcounts"}  # of rows and columns that sum the others
MIN_NUMBERED_ROW_COUNT = 20  # in fewer rows, a gene's counts could equal the row numbers by chance


@dataclass(frozen=True)
class CountTable:
    """A count table in the orientation of its file: the rows may be spots or genes.

    Attributes:
        x: The counts, shape (rows, count columns).
        headings: The headings of the count columns.
        metadata: The columns that name or describe the rows, as text.
        total_row_count: The number of rows of totals, which were dropped.
    """

    x: csr_array
    headings: np.ndarray
    metadata: pd.DataFrame
    total_row_count: int


class _Block(NamedTuple):
    header: list[str]
    lines: np.ndarray  # line numbers, shape (rows,)
    cells: np.ndarray  # shape (rows, columns), of objects


def read_count_table(path: Path, reserved_headings: Collection[str]) -> CountTable:
    """Read a count table in blocks, so that it is never dense in memory.

    Args:
        path: A text table or a Parquet file.
        reserved_headings: Headings of columns that are metadata even if they are numeric.

    Raises:
        InputError: The table has no rows or no counts, has an invalid number, or is too large.
    """
    is_parquet = get_suffix(path) == ".parquet"
    blocks = _iterate_parquet_blocks(path) if is_parquet else _iterate_text_blocks(path)
    first_block = next(blocks, None)
    if first_block is None:
        raise InputError(f"{path} has a header and no rows.")
    header = first_block.header
    metadata_columns, count_columns = _split_columns(path, header, first_block.cells, reserved_headings)
    name_columns = [index for index in metadata_columns if not is_property_heading(header[index])]
    name_columns = name_columns or metadata_columns[:1]

    metadata_blocks = []
    count_blocks = []
    value_count = 0
    total_row_count = 0
    for _, lines, cells in chain([first_block], blocks):
        is_total = np.array([_has_total_heading(names) for names in cells[:, name_columns]])
        if is_total.any():
            total_row_count += int(is_total.sum())
            lines = lines[~is_total]
            cells = cells[~is_total]
        metadata_blocks.append(cells[:, metadata_columns].astype(str).astype(object))
        count_cells = cells.take(count_columns, axis=1)  # indexing would give column-major order, which is slower below
        rows, columns = np.nonzero(count_cells != (0 if is_parquet else "0"))
        values = parse_numbers(pd.Series(count_cells[rows, columns], lines[rows]).infer_objects(), f"{path}, line")
        counts = csr_array((values.astype(np.float32), (rows, columns)), shape=count_cells.shape)
        counts.eliminate_zeros()
        count_blocks.append(counts)
        value_count += counts.nnz
        limits.check_size(path, value_count, "stored values")

    x = vstack(count_blocks, "csr")
    all_headings = np.array(header, dtype=object)
    headings = all_headings[count_columns]
    metadata = pd.DataFrame(np.concatenate(metadata_blocks), columns=all_headings[metadata_columns], dtype=object)
    for index in reversed(_find_row_number_columns(x)):
        metadata[headings[index]] = x[:, [index]].toarray().ravel().astype(int).astype(str).astype(object)
        x = x[:, np.delete(np.arange(len(headings)), index)]
        headings = np.delete(headings, index)
    return CountTable(x, headings, metadata, total_row_count)


def _has_total_heading(names: np.ndarray) -> bool:
    return not TOTAL_HEADINGS.isdisjoint(map(text.normalise_header, names))


def _split_columns(
    path: Path, header: list[str], cells: np.ndarray, reserved_headings: Collection[str]
) -> tuple[list[int], list[int]]:
    """Return the indices of the columns that name or describe the rows, and of those that hold counts."""
    head = pd.Series(cells[: text.PROBED_ROW_COUNT].ravel(), dtype=object).map(str)
    has_values = (~head.str.lower().isin(text.MISSING_VALUES)).to_numpy().reshape(-1, len(header)).any(axis=0)
    has_numbers = head.str.fullmatch(NUMBER_PATTERN).to_numpy(dtype=bool).reshape(-1, len(header)).any(axis=0)
    coordinate_columns = set(find_coordinate_columns(header))

    def is_name_column(index: int) -> bool:
        heading = header[index]
        is_index = is_index_heading(heading) and not re.fullmatch(r"[VvXx]?1", heading)  # V1, X1 and 1 may be spots
        if not (is_index or is_identifier_heading(heading)):
            return bool(has_values[index] and not has_numbers[index])
        if not (heading and has_numbers[index]):
            return True
        # `row` and `bin` are also genes of Drosophila. Counts repeat, and identifiers do not.
        return 2 * len(set(cells[:, index])) > min(len(cells), text.PROBED_ROW_COUNT * 10)

    def is_property_column(index: int) -> bool:
        heading = header[index]
        is_total = text.normalise_header(heading) in TOTAL_HEADINGS
        return is_total or index in coordinate_columns or heading in reserved_headings or is_property_heading(heading)

    metadata_columns = {index for index in range(len(header)) if is_name_column(index) or is_property_column(index)}
    has_names = any(
        has_values[index] and (is_name_column(index) or not is_property_heading(header[index]))
        for index in metadata_columns
    )
    if not has_names:
        metadata_columns.add(int(has_values.argmax()))  # numeric identifiers under an unusual heading
    if len(metadata_columns) == len(header):
        raise InputError(f"{path} holds no columns of numbers. It should have a name, then counts, in each row.")
    return sorted(metadata_columns), [index for index in range(len(header)) if index not in metadata_columns]


def _find_row_number_columns(x: csr_array) -> list[int]:
    """Find the columns that number the rows, whatever their headings."""
    row_count = x.shape[0]
    if row_count < MIN_NUMBERED_ROW_COUNT:
        return []
    expected_sums = [row_count * (row_count - 1) / 2, row_count * (row_count + 1) / 2]  # numbered from 0, or from 1
    candidates = np.flatnonzero(np.isin(x.sum(axis=0, dtype=np.float64), expected_sums))
    return [index for index in candidates.tolist() if is_numbering(x[:, [index]].toarray().ravel())]


def _iterate_text_blocks(path: Path) -> Iterator[_Block]:
    rows = text.iterate_rows(path)
    _, header = next(rows)
    while block := list(islice(rows, max(1, BLOCK_CELL_COUNT // len(header)))):
        lines = np.array([line for line, _ in block])
        yield _Block(header, lines, np.array([cells for _, cells in block], dtype=object))


def _iterate_parquet_blocks(path: Path) -> Iterator[_Block]:
    with decompress_file(path) as plain_path, pq.ParquetFile(plain_path) as file:
        header = file.schema_arrow.names
        batch_size = max(1, BLOCK_CELL_COUNT // len(header))
        for index, batch in enumerate(file.iter_batches(batch_size)):
            cells = batch.to_pandas(ignore_metadata=True).to_numpy(dtype=object)
            yield _Block(header, index * batch_size + 1 + np.arange(len(batch)), cells)
