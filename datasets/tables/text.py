"""Parse text tables as R, Loupe, pandas and spreadsheets save them. Every text reader starts from `iterate_rows`."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa

from tissuebench.datasets import limits
from tissuebench.datasets.compression import get_suffix, open_binary
from tissuebench.datasets.errors import InputError, wrap_read_errors

# Spaces are common inside values, and so are commas in a table that semicolons or tabs delimit.
DELIMITER_WEIGHTS = {"\t": 1, ";": 1, ",": 0.8, "|": 1, " ": 0.3}
MISSING_VALUES = {"", "na", "nan", "n/a", "#n/a", "<na>", "null", "none"}
PROBED_ROW_COUNT = 30  # the first rows, from which the layout is inferred
BLOCK_CELL_COUNT = 2**19  # cells that are Python strings at a time

Row = tuple[int, list[str]]  # the line number, and the cells without surrounding whitespace

csv.field_size_limit(2**31 - 1)  # under the wrong delimiter, a whole row of a count table is one cell


class Layout(NamedTuple):
    """The delimiter and the number of columns of a text table."""

    delimiter: str
    width: int


def open_text(path: Path) -> TextIO:
    """Open a UTF-8 file, which may be gzipped, for `csv.reader`. A byte order mark is skipped.

    Raises:
        InputError: The suffix is that of a spreadsheet.
    """
    if get_suffix(path) in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a workbook. Save its sheet as 'CSV UTF-8'.")
    return io.TextIOWrapper(open_binary(path), encoding="utf-8-sig", newline="")


def normalise_header(heading: object) -> str:
    """Return a heading in lower case, without spaces and punctuation: `Cell_ID` becomes `cellid`."""
    return "".join(filter(str.isalnum, str(heading).casefold()))


def detect_layout(path: Path, expected_headings: Collection[str] = ()) -> Layout:
    """Detect the layout on which most of the first lines agree.

    Args:
        path: A text table.
        expected_headings: Normalised headings. The first line that contains one determines the layout alone, because
            the rows of a manually typed table may omit trailing cells.
    """
    with wrap_read_errors(path), open_text(path) as file:
        lines = list(islice((line for line in file if line.strip() and not _is_comment(line)), PROBED_ROW_COUNT))
        if expected_headings and (header_layout := _detect_header_layout(lines, expected_headings)):
            return header_layout
        best_layout = Layout(",", 1)
        best_score = 0.0
        for delimiter, weight in DELIMITER_WEIGHTS.items():
            width_counts = Counter(len(row) for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
            line_count, width = max(((count, width) for width, count in width_counts.items()), default=(0, 1))
            if width > 1 and line_count * weight > best_score:
                best_layout = Layout(delimiter, width)
                best_score = line_count * weight
    return best_layout


def iterate_rows(path: Path, expected_headings: Collection[str] = ()) -> Iterator[Row]:
    """Iterate over the rows of a text table, without empty lines and comments. See `detect_layout` and `align_rows`."""
    delimiter, width = detect_layout(path, expected_headings)
    return align_rows(path, _parse_lines(path, delimiter), width, delimiter)


def align_rows(path: Path, rows: Iterator[Row], width: int, delimiter: str = ",") -> Iterator[Row]:
    """Pad rows to one width, and drop titles above the table and repetitions of its first row.

    R writes a header that is one cell short. It is shifted right, to align with its columns.

    Args:
        path: The file, for messages.
        rows: The non-empty rows.
        width: The number of columns.
        delimiter: The delimiter, for messages.

    Yields:
        Rows of `width` cells, starting with the header if there is one.

    Raises:
        InputError: There are no rows, or a row has too many cells.
    """
    head = list(islice(rows, PROBED_ROW_COUNT))
    if not head:
        raise InputError(f"{path} is empty.")
    start = next((index for index, (_, cells) in enumerate(head) if _is_table_row(cells, width)), 0)
    if start:
        _, previous_cells = head[start - 1]
        if len(previous_cells) == width - 1 and (width > 2 or start == 1):
            previous_cells.insert(0, "")
            start -= 1
    first_line, first_cells = head[start]
    for line, cells in chain(head[start:], rows):
        if any(cells[width:]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells where the table has {width}. "
                f"Put quotes around a value that holds {delimiter!r}."
            )
        if line == first_line or cells != first_cells:
            yield line, cells if len(cells) == width else (cells + [""] * width)[:width]


def read_cells(path: Path, max_rows: int | None = None, expected_headings: Collection[str] = ()) -> pd.DataFrame:
    """Read a text table as strings.

    Args:
        path: The table.
        max_rows: The number of rows to read, including any header. The default is all.
        expected_headings: See `detect_layout`.

    Returns:
        The result of `collect_cells`.

    Raises:
        InputError: The file is unreadable, empty, malformed or too large.
    """
    if max_rows is None:
        _check_file_size(path)
    return collect_cells(path, islice(iterate_rows(path, expected_headings), max_rows))


def collect_cells(path: Path, rows: Iterable[Row]) -> pd.DataFrame:
    """Collect rows of one width into Arrow columns, in which a cell needs four bytes in addition to its text.

    Returns:
        The cells, indexed by line number. Empty columns are dropped, and the others are numbered from 0.

    Raises:
        InputError: The table at `path` exceeds the limit on cells.
    """
    rows = iter(rows)
    first_row = next(rows)
    width = len(first_row[1])
    rows = chain([first_row], rows)
    line_blocks = []
    column_blocks = []
    cell_count = 0
    while block := list(islice(rows, max(1, BLOCK_CELL_COUNT // width))):
        cell_count += len(block) * width
        limits.check_size(path, cell_count, "cells")
        line_blocks.append(np.array([line for line, _ in block]))
        flat_cells = pa.array([cells for _, cells in block], pa.list_(pa.string())).flatten()
        column_blocks.append([flat_cells.take(np.arange(index, len(flat_cells), width)) for index in range(width)])
    columns = (pd.arrays.ArrowExtensionArray(pa.chunked_array(chunks)) for chunks in zip(*column_blocks, strict=True))
    non_empty_columns = [column for column in columns if (column != "").any()]
    return pd.DataFrame(dict(enumerate(non_empty_columns)), index=np.concatenate(line_blocks), copy=False)


def _detect_header_layout(lines: list[str], expected_headings: Collection[str]) -> Layout | None:
    for line in lines:
        layouts = []
        for delimiter in "\t;,|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if any(normalise_header(cell) in expected_headings for cell in cells):
                layouts.append(Layout(delimiter, len(cells)))
        if layouts:
            return max(layouts, key=lambda layout: layout.width)
    return None


def _check_file_size(path: Path) -> None:
    """Check the limits by counting bytes and lines, without parsing the table."""
    width = detect_layout(path).width
    byte_count = 0
    line_count = 0
    with wrap_read_errors(path), open_binary(path) as file:
        while chunk := file.read(2**24):
            byte_count += len(chunk)
            line_count += chunk.count(b"\n")
            limits.check_size(path, byte_count, "bytes of text")
            limits.check_size(path, line_count * width, "cells")


def _parse_lines(path: Path, delimiter: str) -> Iterator[Row]:
    with wrap_read_errors(path), open_text(path) as file:
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
        line = 1
        for row in reader:
            if reader.line_num > line and any(cell.endswith(("\n", "\r")) and delimiter in cell for cell in row):
                raise InputError(f"{path}, line {line}: a quote opens and never closes.")
            cells = list(map(str.strip, row))
            if any(cells) and not _is_comment(cells[0]):
                yield line, cells
            line = reader.line_num + 1


def _is_comment(text: str) -> bool:
    return text.startswith(("# ", "sep="))


def _is_table_row(cells: list[str], width: int) -> bool:
    """Distinguish a row of the table from a title, which a spreadsheet pads with empty cells."""
    return len(cells) >= width and (width == 1 or any(cells[1:]))
