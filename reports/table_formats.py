"""Format numbers as cells, and tables of cells for the terminal and Markdown. Users' text is escaped."""

import re
from collections.abc import Sequence

import pandas as pd

MISSING_CELL = "–"
NUMERIC_CELL_PATTERN = re.compile(rf"{MISSING_CELL}|[=+<-]?\d[\d.,e+%-]*( to \S+)?")


def format_numbers(values: pd.Series, format_spec: str = "z.3f") -> pd.Series:
    """Format each of `values` with `format_spec`. A missing value becomes `MISSING_CELL`."""
    return values.map(lambda value: MISSING_CELL if pd.isna(value) else format(value, format_spec)).astype(object)


def format_intervals(low: pd.Series, high: pd.Series, format_spec: str = "z.2f") -> pd.Series:
    """Format each pair of bounds as "LOW to HIGH", or as `MISSING_CELL` where `low` is missing."""
    intervals = format_numbers(low, format_spec) + " to " + format_numbers(high, format_spec)
    return intervals.where(low.notna(), MISSING_CELL)


def detect_numeric_columns(cells: pd.DataFrame) -> list[bool]:
    """Return whether each column of `cells` holds only formatted numbers, and so is aligned to the right."""
    return [all(NUMERIC_CELL_PATTERN.fullmatch(str(cell)) for cell in column) for _, column in cells.items()]


def format_plain_table(cells: pd.DataFrame) -> str:
    """Return the strings `cells` under their headings, padded with spaces for a terminal."""
    columns = []
    for (heading, column), is_numeric in zip(cells.items(), detect_numeric_columns(cells), strict=True):
        texts = [heading, *column]
        width = max(map(len, texts))
        columns.append([text.rjust(width) if is_numeric else text.ljust(width) for text in texts])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def format_markdown_table(cells: pd.DataFrame, note: str = "") -> str:
    """Return `cells` as a Markdown table, with `note` as a paragraph below it."""
    header, *body = ([_escape_markdown(cell) for cell in row] for row in list_rows(cells))
    alignments = ["---:" if is_numeric else "---" for is_numeric in detect_numeric_columns(cells)]
    table = "".join(f"| {' | '.join(row)} |\n" for row in [header, alignments, *body])
    return f"{table}\n{_escape_markdown(note)}\n" if note else table


def list_rows(cells: pd.DataFrame) -> list[list[str]]:
    """Return the headings and the rows of `cells`, with each cell on one line."""
    return [[_collapse_whitespace(str(cell)) for cell in row] for row in [cells.columns, *cells.to_numpy()]]


def join_names(names: Sequence[str]) -> str:
    """Return `names` as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def format_count(count: int, noun: str) -> str:
    """Return "1 seed" or "2 seeds" for the `noun` "seed"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~&$#]", r"\\\g<0>", _collapse_whitespace(text))


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())
