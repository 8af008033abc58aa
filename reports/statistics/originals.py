"""Separate a run's samples from their perturbed copies, which are no independent evidence about a method."""

from collections.abc import Mapping

import pandas as pd

from tissuebench.reports.schema import SampleRecord


def select_original_results(results: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `results.csv` without those of perturbed copies."""
    return results[results["perturbation_degree"].isna()] if "perturbation_degree" in results else results


def select_original_samples(samples: Mapping[str, SampleRecord]) -> dict[str, SampleRecord]:
    """Return a manifest's `samples` without the perturbed copies."""
    return {name: record for name, record in samples.items() if "perturbation" not in record}
