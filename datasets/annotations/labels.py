"""Normalise the spelling and the order of labels."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from tissuebench.datasets.tables.text import MISSING_VALUES

MISSING_LABELS = MISSING_VALUES - {"none"} | {"-2147483648"}  # R's integer NA; "None" is a common name of a class


def normalise_labels(values: Any) -> pd.Categorical:
    """Convert an array-like of labels to string categories.

    `1`, `1.0` and ` 1 ` are one class. `NA`, empty text and their equivalents are missing values.

    Returns:
        The labels, with the categories in natural order (`2` before `10`) and without unused categories.
    """
    original = pd.Categorical(values)
    names = [_normalise_label(str(category)) for category in original.categories]
    categories = sorted({name for name in names if name.lower() not in MISSING_LABELS}, key=_get_natural_sort_key)
    new_codes = np.append(pd.Index(categories, dtype=object).get_indexer(names), -1)  # the code −1 maps to itself
    return pd.Categorical.from_codes(new_codes[original.codes], categories).remove_unused_categories()


def _get_natural_sort_key(name: str) -> list[Any]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


def _normalise_label(label: str) -> str:
    label = " ".join(unicodedata.normalize("NFC", label).split())
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", label)
