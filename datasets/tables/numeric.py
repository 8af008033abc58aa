"""Parse the cells of a table as numbers, with a decimal point or a decimal comma."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.tables.text import MISSING_VALUES


def parse_numbers(cells: pd.Series, error_prefix: str, allow_missing: bool = False) -> np.ndarray:
    """Convert cells to floats.

    Args:
        cells: Text or numbers.
        error_prefix: The text before a cell's index label in an error message, such as `counts.csv, line`.
        allow_missing: Convert empty cells, `NA` and its equivalents to NaN, instead of rejecting them.

    Returns:
        The values, shape (cells,), float64.

    Raises:
        InputError: A cell is not a finite number, or its separator could be a decimal mark or a thousands separator.
    """
    if pd.api.types.is_numeric_dtype(cells):
        return cells.to_numpy(dtype=float, na_value=np.nan)
    if isinstance(cells.dtype, pd.ArrowDtype) and (values := _parse_plain_numbers(cells)) is not None:
        return values
    codes, distinct_cells = pd.factorize(cells.to_numpy(dtype=object), use_na_sentinel=False)
    original_text = pd.Series(distinct_cells, dtype=object).astype(str)
    text = original_text[~original_text.str.lower().isin(MISSING_VALUES)] if allow_missing else original_text
    text = text.str.replace("−", "-")
    error_masks = {"may have a decimal mark or a thousands separator": _find_ambiguous_separators(text)}
    if not text.str.contains(".", regex=False).any():
        text = text.str.replace(",", ".")
    error_masks["is not a plain number"] = ~np.isfinite(pd.to_numeric(text, errors="coerce"))
    for problem, is_invalid in error_masks.items():
        if is_invalid.any():
            code = is_invalid.idxmax()
            raise InputError(
                f"{error_prefix} {cells.index[np.argmax(codes == code)]}: {original_text[code]!r} {problem}. "
                "Correct it, or save the table without number formats."
            )
    return text.astype(float).reindex(original_text.index).to_numpy()[codes]


def _parse_plain_numbers(cells: pd.Series) -> np.ndarray | None:
    """The fast path for cells that are all finite numbers, some of which rule out a thousands separator."""
    try:
        values = pc.cast(pa.array(cells), pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        return None
    is_unambiguous = not cells.iloc[:1000].str.fullmatch(r"[-+]?\d{1,3}(\.\d{3})?").all()
    return values if is_unambiguous and np.isfinite(values).all() else None


def _find_ambiguous_separators(text: pd.Series) -> pd.Series:
    """Return a mask of cells such as 1,234, if no other cell determines what the separator means."""
    is_small_integer = text.str.fullmatch(r"[-+]?\d{1,3}")
    has_comma_groups = text.str.fullmatch(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+")
    has_point_groups = text.str.fullmatch(r"[-+]?[1-9]\d{0,2}(?:\.\d{3})+")
    # 1.234 is a decimal fraction, unless the other cells are integers below 1000 and not all zero.
    is_among_integers = (is_small_integer | has_point_groups).all() and (is_small_integer & (text != "0")).any()
    if has_point_groups.any() and is_among_integers:
        return has_point_groups
    return has_comma_groups & (is_small_integer | has_comma_groups).all()
