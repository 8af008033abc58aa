"""The one statistical procedure of the report: Student's t over the largest sampling unit that there are enough of.

Intervals, p-values, ties and conclusions all derive from `estimate_mean`.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

Unit = Literal["data sets", "donors", "samples", "seeds"]

MIN_UNIT_COUNT = 6  # with fewer, one of two equal methods wins on every unit in more than 5% of experiments
SIGNIFICANCE_LEVEL = 0.05
LIMITED_SCOPE_TEXT = "these slices only"


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% confidence interval, which excludes 0 exactly if `p` is under `SIGNIFICANCE_LEVEL`.

    Attributes:
        mean: The mean.
        low: The lower bound. Like `high` and `p`, it is NaN if there are too few units.
        high: The upper bound.
        p: The two-sided p-value of a true mean of 0.
    """

    mean: float
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan


@dataclass(frozen=True)
class PairedScores:
    """One score of each entry on each sample, data set or seed.

    Attributes:
        unit: What is taken to be independent.
        table: A column for each entry, and a row for each unit. For donors, it has a row for each sample.
        row_units: The index of each row's unit, (rows,).
        min_unit_count: The number of units that an interval and a p-value need.
    """

    unit: Unit
    table: pd.DataFrame
    row_units: np.ndarray
    min_unit_count: float = MIN_UNIT_COUNT

    @classmethod
    def from_trials(cls, trials: pd.DataFrame, score_column: str) -> Self:
        """Average the `score_column` of rows of `results.csv` over their seeds, to compare entries on tissue.

        The unit is the donor if every sample has one and there are enough, and otherwise the sample. For a single
        sample it is the seed, which gives no interval and no p-value.
        """
        by_sample = trials.pivot_table(score_column, ["donor", "sample"], "entry")
        if len(by_sample) < 2:
            return replace(cls.from_seeds(trials, score_column), min_unit_count=np.inf)
        donor_indices, donors = by_sample.index.get_level_values("donor").factorize()
        if len(donors) >= MIN_UNIT_COUNT and "" not in donors:
            return cls("donors", by_sample, donor_indices)
        return cls("samples", by_sample, np.arange(len(by_sample)))

    @classmethod
    def from_seeds(cls, trials: pd.DataFrame, score_column: str) -> Self:
        """Average over the samples. The intervals are about a rerun on the same samples, and not about tissue."""
        by_seed = trials.pivot_table(score_column, "seed", "entry")
        return cls("seeds", by_seed, np.arange(len(by_seed)), min_unit_count=2)

    @property
    def unit_count(self) -> int:
        """The number of independent units."""
        return len(set(self.row_units))

    @property
    def is_testable(self) -> bool:
        """Whether there are enough units for intervals and p-values."""
        return self.unit_count >= self.min_unit_count

    @property
    def row_noun(self) -> str:
        """The plural noun for the rows of `table`."""
        return "samples" if self.unit == "donors" else self.unit

    @property
    def scope(self) -> str:
        """A phrase for what the intervals generalise over, such as "over 6 donors"."""
        suffix = f", {LIMITED_SCOPE_TEXT}" if self.unit in ("samples", "seeds") else ""
        return f"over {self.unit_count} {self.unit}{suffix}"

    def estimate_mean(self, entry: str) -> Estimate:
        """Estimate the mean score of `entry`."""
        return self._estimate(self.table[entry].to_numpy(), comparison_count=1)

    def estimate_difference(self, entry: str, other_entry: str, comparison_count: int = 1) -> Estimate:
        """Estimate the mean of `entry` − `other_entry`, as one of `comparison_count` simultaneous comparisons."""
        return self._estimate(self._subtract(entry, other_entry), comparison_count)

    def count_wins(self, entry: str, other_entry: str) -> int:
        """Count the rows of `table` on which `entry` has the higher score."""
        return int((self._subtract(entry, other_entry) > 0).sum())

    def count_donor_wins(self, entry: str, other_entry: str) -> tuple[int, int]:
        """Return for how many donors `entry` has the higher mean, and their number. It is 0 if a sample has none."""
        if "donor" not in self.table.index.names or "" in self.table.index.get_level_values("donor"):
            return 0, 0
        differences = (self.table[entry] - self.table[other_entry]).groupby("donor").mean()
        return int((differences > 0).sum()), len(differences)

    def _subtract(self, entry: str, other_entry: str) -> np.ndarray:
        first, second = (self.table[name].to_numpy() for name in (entry, other_entry))
        if self.unit == "seeds":  # one may have run with fewer seeds
            first, second = (np.where(np.isnan(values), np.nanmean(values), values) for values in (first, second))
        return first - second

    def _estimate(self, values: np.ndarray, comparison_count: int) -> Estimate:
        estimate = estimate_mean(values, self.row_units, comparison_count)
        return estimate if self.is_testable else Estimate(estimate.mean)


def estimate_mean(values: np.ndarray, units: np.ndarray, comparison_count: int = 1) -> Estimate:
    """Estimate a mean by Student's t, with the standard error of a jackknife over units.

    If all units have the same number of rows, this is the one-sample t-test of the units' means. Otherwise
    the degrees of freedom follow Kish's effective number of units, which is smaller.

    Args:
        values: Shape (rows,). Values that are not finite are ignored.
        units: The identifier of each row's unit, (rows,).
        comparison_count: The factor of Bonferroni's correction, which applies to the interval and to the p-value.
    """
    finite_mask = np.isfinite(values)
    values = values[finite_mask]
    unit_indices = np.unique(units[finite_mask], return_inverse=True)[1]
    unit_sizes = np.bincount(unit_indices)
    mean = float(values.mean()) if len(values) else np.nan
    if len(unit_sizes) < 2:
        return Estimate(mean)
    jackknife_means = (values.sum() - np.bincount(unit_indices, values)) / (len(values) - unit_sizes)
    standard_error = float(np.sqrt((len(unit_sizes) - 1) * jackknife_means.var()))
    if not standard_error:
        return Estimate(mean, mean, mean, float(mean == 0))
    degrees_of_freedom = max(len(values) ** 2 / np.square(unit_sizes).sum() - 1, 1)
    margin = -standard_error * float(stdtrit(degrees_of_freedom, SIGNIFICANCE_LEVEL / 2 / comparison_count))
    p_value = 2 * comparison_count * float(stdtr(degrees_of_freedom, -abs(mean) / standard_error))
    return Estimate(mean, mean - margin, mean + margin, min(p_value, 1.0))
