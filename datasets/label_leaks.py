"""Detect labels that would reach a method through its sections, coordinates or features."""

import numpy as np
import pandas as pd

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.tissue import Tissue

PROBED_SPOT_COUNT = 200
MIN_SPOTS_PER_CLASS = 10  # on average; with fewer, a gene can follow the classes by chance


def check_label_leak(labels: pd.Categorical, tissue: Tissue, section_column: str) -> None:
    """Check that neither the sections nor a coordinate determines the labels, because methods receive both.

    Args:
        labels: Shape (spots,).
        tissue: The input of the methods.
        section_column: The column that defines the sections, for the message.

    Raises:
        InputError: Every section has a single class, or a coordinate has one distinct value per class.
    """
    is_labelled = labels.codes >= 0
    codes = pd.Series(labels.codes[is_labelled])
    if codes.groupby(tissue.sections[is_labelled]).nunique().max() == 1:
        raise InputError(
            f"the labels are the sections: each section of the column {section_column!r} has one class, and methods "
            "receive the sections. Give other --labels or --sections, or 'none' for either."
        )
    for axis, values in zip("xyz", tissue.coords[is_labelled].T, strict=False):
        has_value_per_class = len(np.unique(values)) == len(labels.categories) < len(codes)
        if has_value_per_class and codes.groupby(values).nunique().max() == 1:
            raise InputError(
                f"the labels are the {axis} coordinate, which methods receive. Give other --labels or --coordinates."
            )


def find_label_features(tissue: Tissue, labels: pd.Categorical) -> np.ndarray:
    """Find the features that encode the labels: those with one distinct value per class.

    Returns:
        Column indices of `tissue.x`.
    """

    def select_encoding_columns(spots: np.ndarray, columns: np.ndarray) -> np.ndarray:
        codes = labels.codes[spots]
        classes, first_rows = np.unique(codes, return_index=True)
        values = tissue.x[spots][:, columns].toarray()
        class_values = values[first_rows]
        is_constant_within_classes = (values == class_values[np.searchsorted(classes, codes)]).all(axis=0)
        differs_between_classes = (np.diff(np.sort(class_values, axis=0), axis=0) != 0).all(axis=0)
        return columns[is_constant_within_classes & differs_between_classes]

    labelled_spots = np.flatnonzero(labels.codes >= 0)
    if len(labelled_spots) < MIN_SPOTS_PER_CLASS * len(labels.categories):
        return np.empty(0, dtype=int)
    # Screen all features on a subsample that includes each class, then confirm the candidates on all spots.
    _, first_indices = np.unique(labels.codes[labelled_spots], return_index=True)
    stride = max(1, len(labelled_spots) // PROBED_SPOT_COUNT)
    probed_spots = np.union1d(labelled_spots[::stride], labelled_spots[first_indices[:PROBED_SPOT_COUNT]])
    candidates = select_encoding_columns(probed_spots, np.arange(len(tissue.genes)))
    return select_encoding_columns(labelled_spots, candidates) if len(candidates) else candidates
