"""Read a table of names for domains: the columns `domain` and `name`, and optionally `sample`."""

import re
from pathlib import Path
from typing import NamedTuple

from tissuebench.datasets.annotations.labels import normalise_labels
from tissuebench.datasets.errors import InputError
from tissuebench.datasets.tables.text import normalise_header, read_cells
from tissuebench.datasets.tables.workbooks import is_workbook, read_sheets

FIELD_BY_HEADING = {
    **dict.fromkeys(["domain", "domains", "cluster", "number"], "domain"),
    **dict.fromkeys(["name", "names", "domainname"], "name"),
    "sample": "sample",
}
# As the report and the exports write a domain, or as a spreadsheet reformats its number.
DOMAIN_PATTERN = re.compile(r"(?:domain\s*)?(\d{1,9})(?:[.,]0+|: .*| \(.*\))?", re.IGNORECASE)
CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x1f\x7f]")  # HDF5 cannot store NUL


class NameRow(NamedTuple):
    """A row of the table. `sample` is empty without that column, and `name` is empty for a domain without a name."""

    line: int
    sample: str
    domain: int
    name: str


def read_name_table(path: Path) -> list[NameRow]:
    """Read a text table, or the first sheet of a workbook that has both columns. Other columns are ignored.

    Raises:
        InputError: The file is unreadable, lacks a column or has no rows, or a domain is not a number.
    """
    sheets = read_sheets(path).values() if is_workbook(path) else [read_cells(path, None, FIELD_BY_HEADING)]
    for cells in sheets:
        fields = [FIELD_BY_HEADING.get(normalise_header(heading), "") for heading in cells.iloc[0]]
        if {"domain", "name"} <= set(fields):
            break
    else:
        raise InputError(f"{path} needs a header with the columns 'domain' and 'name'.")
    if duplicates := [field for field in fields if field and fields.count(field) > 1]:
        raise InputError(f"{path} has two columns for {duplicates[0]!r}. Keep one.")
    body = cells.iloc[1:].set_axis(fields, axis=1)
    if body.empty:
        raise InputError(f"{path} has a header and no domains.")
    names = normalise_labels(body["name"].astype(str)).add_categories("").fillna("")
    rows = []
    for (line, row), name in zip(body.iterrows(), names, strict=True):
        if not (match := DOMAIN_PATTERN.fullmatch(row["domain"])):
            raise InputError(f"{path}, line {line}: {row['domain']!r} is not a domain. Give its number in the report.")
        if CONTROL_CHARACTER_PATTERN.search(name):
            raise InputError(f"{path}, line {line}: the name {name!r} has a control character. Remove it.")
        rows.append(NameRow(line, row.get("sample", ""), int(match[1]), name))
    return rows
