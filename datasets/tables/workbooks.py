"""Read the sheets of an Excel workbook as tables of text."""

import warnings
from collections.abc import Iterator
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from tissuebench.datasets.compression import decompress_file, get_suffix
from tissuebench.datasets.errors import InputError, wrap_read_errors
from tissuebench.datasets.tables import text


def is_workbook(path: Path) -> bool:
    """Return whether `path` is named like an .xlsx file, gzipped or not."""
    return get_suffix(path) == ".xlsx"


def read_sheets(path: Path) -> dict[str, pd.DataFrame]:
    """Read every non-empty sheet. A formula is read as its stored result.

    Returns:
        The cells by sheet name, in the form of `text.read_cells`.

    Raises:
        InputError: The workbook is unreadable, empty or too large.
    """
    import openpyxl

    sheets = {}
    with (
        wrap_read_errors(path),
        decompress_file(path) as plain_path,
        plain_path.open("rb") as file,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", UserWarning)  # about styles and extensions, which hold no data
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some programs record a wrong size
            rows = _iterate_rows(sheet)
            if head := list(islice(rows, text.PROBED_ROW_COUNT)):
                width = max(len(cells) for _, cells in head)
                padded_rows = ((line, cells + [""] * (width - len(cells))) for line, cells in chain(head, rows))
                sheets[sheet.title] = text.collect_cells(path, text.align_rows(path, padded_rows, width))
    if not sheets:
        raise InputError(f"{path} is empty.")
    return sheets


def _iterate_rows(sheet: Any) -> Iterator[text.Row]:
    for line, values in enumerate(sheet.iter_rows(min_row=1, values_only=True), start=1):
        cells = list(map(_format_cell, values))
        if any(cells):
            yield line, cells


def _format_cell(value: Any) -> str:
    if isinstance(value, datetime):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).strip()
