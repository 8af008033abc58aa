"""Assign the spots of a file to sections."""

import numpy as np
import pandas as pd

from tissuebench.datasets import keys
from tissuebench.datasets.annotations.labels import normalise_labels
from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.datasets.source import NONE


def get_section_column(obs: pd.DataFrame, requested: str | None) -> str:
    """Return `requested`, or else the first default section column in `obs`, or else `none`."""
    return requested or next((column for column in keys.SECTION_COLUMNS if column in obs), NONE)


def read_sections(obs: pd.DataFrame, coords: np.ndarray, column: str, sample_name: str) -> pd.Categorical:
    """Read the section of each spot.

    Args:
        obs: The spots' metadata.
        coords: Shape (spots, 2 or 3).
        column: A column of `obs`, `z` for the third coordinate, or `none` for a single section.
        sample_name: The name of that single section.

    Returns:
        Section names, shape (spots,), with the categories in natural order.

    Raises:
        InputError: The column does not exist, or has missing values.
    """
    if column == NONE:
        return pd.Categorical.from_codes(np.zeros(len(obs), dtype=int), [sample_name])
    if column not in obs and (column != "z" or coords.shape[1] < 3):
        raise make_unknown_name_error("section column", column, obs)
    sections = normalise_labels(obs[column] if column in obs else coords[:, 2])
    if sections.isna().any():
        raise InputError(f"the column {column!r} gives no section for {sections.isna().sum()} spots.")
    return sections
