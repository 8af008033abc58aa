"""Read a study's sample sheet: a row per sample, with its path and any other fields of `Source`."""

import difflib
import logging
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.source import NONE, Source
from tissuebench.datasets.tables.numeric import parse_numbers
from tissuebench.datasets.tables.text import MISSING_VALUES, normalise_header, read_cells
from tissuebench.datasets.tables.workbooks import is_workbook, read_sheets

log = logging.getLogger("tissuebench")

FIELD_BY_HEADING = {
    normalise_header(name): name for name in Source.model_fields if name not in ("simulate", "local_path")
}
HEADING_ALIASES = {
    "path": ("file", "folder", "data"),
    "name": ("sample", "sampleid", "samplename"),
    "donor": ("patient", "subject", "donorid", "patientid"),
    "labels": ("label",),
    "domains": ("k",),
    "image_scale": ("scale",),
}
PATH_HEADINGS = {"path", "catalog", *HEADING_ALIASES["path"]}
UNSET_VALUES = MISSING_VALUES - {NONE}


def read_sample_sheet(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Read a sample sheet from a text table or a workbook.

    Yields:
        The line number of each row, and its settings by field name. An empty cell leaves its field unset.

    Raises:
        InputError: The sheet has no samples, a row has no path, or a heading is duplicated or misspelt.
    """
    cells = _read_workbook(path) if is_workbook(path) else read_cells(path, expected_headings=PATH_HEADINGS)
    columns = _map_fields_to_columns(path, list(cells.iloc[0]))
    if len(cells) == 1:
        raise InputError(f"{path} has a header and no samples.")
    for line, row in cells.iloc[1:].iterrows():
        settings = {name: row[index] for name, index in columns.items() if row[index].lower() not in UNSET_VALUES}
        if not settings.keys() & {"path", "catalog"}:
            raise InputError(f"{path}, line {line}: the row has no path. Fill it in, or remove the row.")
        for name in settings.keys() & {"path", "labels", "image"}:
            settings[name] = NONE if settings[name].lower() == NONE else settings[name].replace("\\", "/")
        for name in settings.keys() & {"image_scale", "label_scale"}:
            cell = row[[columns[name]]].set_axis([line])
            settings[name] = str(parse_numbers(cell, f"{path}, line")[0])
        yield line, settings


def _read_workbook(path: Path) -> pd.DataFrame:
    """Return the only sheet that has a column of paths, or else the first sheet."""
    sheets = read_sheets(path)
    names = [name for name, cells in sheets.items() if PATH_HEADINGS.intersection(map(normalise_header, cells.iloc[0]))]
    if len(names) > 1:
        raise InputError(f"The sheets {names[0]!r} and {names[1]!r} of {path} both list samples. Keep one.")
    return sheets[next(iter(names or sheets))]


def _map_fields_to_columns(path: Path, header: list[str]) -> dict[str, int]:
    """Return the column index of each field. Other columns are ignored, unless they resemble a misspelt field."""
    headings = [normalise_header(heading) for heading in header]
    field_by_heading = dict(FIELD_BY_HEADING)
    for field_name, aliases in HEADING_ALIASES.items():
        if normalise_header(field_name) not in headings:
            field_by_heading |= dict.fromkeys(aliases, field_name)
    unused_headings = field_by_heading.keys() - set(headings)

    columns = {}
    ignored_headings = []
    for index, heading in enumerate(headings):
        name = field_by_heading.get(heading)
        if name in columns:
            raise InputError(f"{path} has two columns for {name!r}. Keep one.")
        if name:
            columns[name] = index
        elif suggestions := difflib.get_close_matches(heading, unused_headings, n=1, cutoff=0.8):
            suggestion = field_by_heading[suggestions[0]]
            raise InputError(f"{path} has a column {header[index]!r}. Did you mean {suggestion!r}? Rename it.")
        elif heading:
            ignored_headings.append(header[index])
    if not columns.keys() & {"path", "catalog"}:
        raise InputError(f"{path} needs a header with a column 'path'. Its first row holds: {', '.join(header)}.")
    if ignored_headings:
        log.info("%s: columns not used: %s.", path, ", ".join(ignored_headings))
    return columns
