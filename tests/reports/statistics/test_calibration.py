"""The error rates of the procedure on simulated scores. Run as a script, it prints the table of the manual."""

import numpy as np
import pandas as pd
import pytest

from tissuebench.reports.statistics.ranking import Ranking
from tissuebench.reports.statistics.uncertainty import PairedScores

TRUE_MEAN = 0.4


def measure_rates(slice_counts, method_count, experiment_count, unit="donors", is_skewed=False, lead=0.0):
    """Simulate donors with `slice_counts` slices each, and methods that are equal except for the first one's `lead`.

    Returns:
        How often the interval of a method's mean covers the truth, and how often some method is not ranked first.
    """
    rng = np.random.default_rng(0)
    donors = np.repeat(np.arange(len(slice_counts)), slice_counts)
    units = donors if unit == "donors" else np.arange(len(donors))
    rows = pd.DataFrame({"done": 1, "failed": 0}, range(method_count))
    outcomes = []
    for _ in range(experiment_count):
        shape = (len(slice_counts), method_count + 1)
        effects = (1 - rng.exponential(size=shape) if is_skewed else rng.normal(size=shape))[donors]
        values = TRUE_MEAN + 0.1 * effects[:, :1] + 0.04 * effects[:, 1:]
        values += rng.normal(0, 0.03, values.shape)
        values[:, 0] += lead
        scores = PairedScores(unit, pd.DataFrame(values), units)
        ranking = Ranking(scores, rows.iloc[np.argsort(-values.mean(axis=0))])
        estimate = scores.estimate_mean(1)
        leader, *others = ranking.entries
        has_difference = not all(ranking.is_tied(leader, entry) for entry in others)
        outcomes.append((estimate.low < TRUE_MEAN < estimate.high, has_difference))
    return np.mean(outcomes, axis=0)


@pytest.fixture(scope="module", params=[[1] * 6, [1, 1, 2, 2, 4, 4]], ids=["samples", "unequal donors"])
def null_rates(request):
    return measure_rates(request.param, method_count=5, experiment_count=400)


def test_interval_has_nominal_coverage(null_rates):
    assert 0.92 < null_rates[0] < 0.98


def test_equal_methods_are_rarely_ranked_apart(null_rates):
    assert null_rates[1] < 0.06


def test_a_better_method_is_usually_found():
    assert measure_rates([1] * 12, method_count=5, experiment_count=50, lead=0.1)[1] > 0.9


if __name__ == "__main__":
    DESIGNS = {
        "6 samples": {"slice_counts": [1] * 6},
        "12 samples": {"slice_counts": [1] * 12},
        "6 samples, skewed": {"slice_counts": [1] * 6, "is_skewed": True},
        "6 donors of 1 to 4 slices": {"slice_counts": [1, 1, 2, 2, 4, 4]},
        "3 donors of 4 slices": {"slice_counts": [4] * 3, "unit": "samples"},
        "12 samples, a lead of 0.1": {"slice_counts": [1] * 12, "lead": 0.1},
    }
    for title, design in DESIGNS.items():
        rates = [measure_rates(method_count=count, experiment_count=2000, **design) for count in (2, 5, 25)]
        print(f"| {title} | {rates[0][0]:.1%} | {' | '.join(f'{rate[1]:.1%}' for rate in rates)} |")
