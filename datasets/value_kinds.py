"""Infer from a matrix how far its values were processed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from tissuebench.datasets.tissue import Values

MAX_LOG_VALUE = 25  # log2 of counts per million stays under 20
BLOCK_VALUE_COUNT = 2**24
PROBED_SPOT_COUNT = 200
MIN_NEGATIVE_FRACTION = 0.01  # centring makes about half of the values negative
MAX_MULTIPLE_ERROR = 0.02
MAX_LOG_SPREAD = 15  # the 99.9th percentile over the median; linear values exceed it, and logarithms do not
INVERSE_LOGARITHMS: tuple[Callable[[np.ndarray], np.ndarray], ...] = (
    np.expm1,
    lambda values: 2**values - 1,
    lambda values: 10**values - 1,
)


@dataclass(frozen=True)
class Evidence:
    """The result of `classify_values`.

    Attributes:
        kind: The inferred kind. None if several fit, and none is a safe default.
        text: The observation that supports it, as display text.
        alternatives: Other kinds that the values do not contradict.
        is_conclusive: If false, a hint stored in the file may select one of the alternatives.
    """

    kind: Values | None
    text: str
    alternatives: tuple[Values, ...] = ()
    is_conclusive: bool = True

    def permits(self, kind: Values) -> bool:
        """Return whether the user may state `kind`. `scaled` is always permitted: methods use such values unchanged."""
        return kind in (self.kind, "scaled", *self.alternatives)


def are_counts(values: np.ndarray) -> bool:
    """Return whether all elements of the one-dimensional array `values` are non-negative integers."""
    blocks = (values[start : start + BLOCK_VALUE_COUNT] for start in range(0, len(values), BLOCK_VALUE_COUNT))
    return all(((block >= 0) & (block == np.floor(block))).all() for block in blocks)


def classify_values(x: csr_array) -> Evidence:
    """Infer the kind of values in a matrix.

    Args:
        x: Finite values, shape (spots, genes), without stored zeros.
    """
    if are_counts(x.data):
        return Evidence("counts", "all are whole numbers", ("normalised",))
    if negative_count := int((x.data < 0).sum()):
        if negative_count >= MIN_NEGATIVE_FRACTION * x.nnz:
            return Evidence("scaled", f"{negative_count / x.nnz:.0%} are negative")
        return Evidence(None, f"only {negative_count:,} of {x.nnz:,} are negative, too few for scaled values")

    smallest_values = _sample_smallest_values(x)
    max_value = float(x.data.max())
    inverses = INVERSE_LOGARITHMS if max_value <= MAX_LOG_VALUE else ()
    linear_error = _measure_multiple_error(smallest_values)
    log_errors = [_measure_multiple_error([inverse(row) for row in smallest_values]) for inverse in inverses]
    if min(log_errors, default=1) < min(linear_error, MAX_MULTIPLE_ERROR):
        return Evidence("log", "undoing a logarithm gives whole multiples of one value in each spot")
    totals = x.sum(axis=1, dtype=np.float64)
    if _are_nearly_equal(totals[totals > 0]):
        return Evidence("normalised", "all spots have the same total")
    if linear_error < MAX_MULTIPLE_ERROR:
        if _are_nearly_equal(np.quantile([row[0] for row in smallest_values], [0.1, 0.9])):
            return Evidence(None, "all are multiples of one fraction", ("counts", "normalised"), is_conclusive=False)
        return Evidence("normalised", "each spot's values are whole multiples of its own unit")
    for inverse in inverses:
        if _are_nearly_equal(np.array([inverse(row).sum() for row in _sample_rows(x)])):
            return Evidence("log", "undoing a logarithm gives all spots the same total")
    return _classify_by_distribution(x, smallest_values, max_value)


def _classify_by_distribution(x: csr_array, smallest_values: list[np.ndarray], max_value: float) -> Evidence:
    """Classify values that show neither integer multiples nor equal totals. The result is never conclusive."""
    values = np.concatenate(_sample_rows(x))
    log_alternative: tuple[Values, ...] = ("log",) if max_value <= MAX_LOG_VALUE else ()
    low_values = values[(values > 0.5) & (values < 10.5)]
    is_nearly_integer = len(low_values) > len(values) / 10 and np.cos(2 * np.pi * low_values).mean() > 0.5
    starts_below_one = smallest_values and np.mean([0.25 < row[0] <= 1 for row in smallest_values]) > 0.9
    if is_nearly_integer or (starts_below_one and not log_alternative):
        text = "they look like counts with fractions, and the spots' totals differ"
        return Evidence(None, text, ("counts", "normalised", *log_alternative), is_conclusive=False)
    if not log_alternative:
        text = f"they reach {max_value:.4g}, too high for logarithms"
        return Evidence("normalised", text, ("counts",), is_conclusive=False)
    if np.quantile(values, 0.999) > MAX_LOG_SPREAD * np.median(values):
        text = f"they reach only {max_value:.4g}, as logarithms do, but are skewed like linear values"
        return Evidence(None, text, ("log", "normalised", "counts"), is_conclusive=False)
    text = f"they reach only {max_value:.4g}, and are little skewed"
    return Evidence("log", text, ("normalised", "counts"), is_conclusive=False)


def _sample_rows(x: csr_array) -> list[np.ndarray]:
    """Return the stored values of a fixed subsample of the non-empty rows."""
    non_empty_rows = np.flatnonzero(np.diff(x.indptr))
    probed_rows = non_empty_rows[:: max(1, len(non_empty_rows) // PROBED_SPOT_COUNT)]
    return [x.data[x.indptr[row] : x.indptr[row + 1]].astype(np.float64) for row in probed_rows]


def _sample_smallest_values(x: csr_array) -> list[np.ndarray]:
    """Return the five smallest distinct values of each sampled spot that has at least three."""
    return [values[:5] for values in map(np.unique, _sample_rows(x)) if len(values) >= 3]


def _measure_multiple_error(rows: list[np.ndarray]) -> float:
    """Return the median distance of a row from distinct multiples of a unit. Its minimum may be 1 to 3 units."""
    errors = []
    for row in rows:
        multiples = np.outer([1, 2, 3], row / row[0])
        is_distinct = (np.diff(np.rint(multiples)) > 0).all(axis=1)
        errors.append(np.where(is_distinct, np.abs(multiples - np.rint(multiples)).max(axis=1), 1).min())
    return float(np.median(errors)) if errors else 1


def _are_nearly_equal(values: np.ndarray) -> bool:
    return bool(np.ptp(values) < 1e-3 * values.max())
