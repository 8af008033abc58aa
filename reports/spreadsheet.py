"""CSV output that is safe to open in a spreadsheet."""

from typing import Any

import pandas as pd


def format_csv(table: pd.DataFrame) -> str:
    """Return `table` as CSV without its index. Text that a spreadsheet would evaluate gets a leading apostrophe."""
    escaped_table = table.astype(object).map(_escape_formula).rename(columns=_escape_formula)
    return escaped_table.to_csv(index=False, lineterminator="\n")


def _escape_formula(value: Any) -> Any:
    if not (isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))):
        return value
    is_number = value[1:].replace(".", "", 1).isdigit()
    return value if is_number else f"'{value}"
