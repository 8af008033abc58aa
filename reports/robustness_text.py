"""The robustness curves as tables and sentences, for the terminal and for the pages."""

from collections.abc import Mapping

import pandas as pd

from tissuebench.reports.schema import SampleRecord
from tissuebench.reports.statistics.robustness import Curves, Robustness
from tissuebench.reports.table_formats import MISSING_CELL, format_count, format_numbers


def format_curve_cells(curves: Curves) -> pd.DataFrame:
    """Return the mean ARI as text, with a row for each entry and a column for each degree."""
    points = curves.points
    texts = format_numbers(points["ari"])
    for column, outcome in {"failed": "failed", "not_run": "not run"}.items():
        texts += [f" ({count} {outcome})" if count else "" for count in points[column]]
    cells = points.assign(text=texts).pivot(index="entry", columns="degree", values="text")
    degrees = sorted(cells.columns, key=lambda degree: abs(degree - points["degree"].iloc[0]))
    cells = cells.reindex(index=points["entry"].unique(), columns=degrees).fillna(MISSING_CELL)
    cells.columns = ["Unperturbed", *(f"{curves.kind}={degree:g}" for degree in degrees[1:])]
    return cells.rename_axis("Method").reset_index()


def format_robustness_note(robustness: Robustness) -> str:
    """Return the sentences that explain the points of `robustness`."""
    points = robustness.points
    sentences = ["Each ARI is a mean over seeds, then samples. Each seed has one draw, which all methods receive."]
    if points["failed"].any():
        sentences.append("A failed trial counts as an ARI of 0.")
    if points["not_run"].any():
        sentences.append("A trial that was not run, or that has no ARI, is not scored.")
    return " ".join(sentences)


def format_failure_summary(robustness: Robustness) -> str:
    """Return a sentence that counts each entry's failures on perturbed copies, or "" if there are none."""
    perturbed_points = pd.concat(
        curves.points[curves.points["degree"] != curves.points["degree"].iloc[0]] for curves in robustness.curves
    )
    counts = perturbed_points.groupby("entry", sort=False)[["failed", "trials"]].sum().query("failed > 0")
    parts = [f"{row.Index} failed {row.failed} of {format_count(row.trials, 'trial')}" for row in counts.itertuples()]
    return f"On perturbed copies, {'; '.join(parts)}." if parts else ""


def list_skipped_perturbations(samples: Mapping[str, SampleRecord]) -> list[str]:
    """Return a sentence for each perturbation that one of a manifest's `samples` could not take."""
    return [
        f"{name} is {text}." for name, record in samples.items() for text in record.get("skipped_perturbations", [])
    ]
