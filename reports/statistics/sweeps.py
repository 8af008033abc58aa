"""ARI against each parameter that has several values in a suite, and against the fraction of revealed labels."""

import json
from collections.abc import Iterator

import pandas as pd

from tissuebench.reports.statistics.leaderboard import Leaderboard


def iter_parameter_sweeps(leaderboard: Leaderboard) -> Iterator[tuple[str, pd.DataFrame]]:
    """Find the parameters that vary between the entries of a method in a ranked `leaderboard`.

    Yields:
        The title "METHOD: PARAMETER", and a table of `value`, `sample` and `ari`. The ARI is the mean over the seeds
        and any other swept parameters.
    """
    if not leaderboard.ranked:
        return
    for method, trials in leaderboard.scored_results.query("tuning != 'tuned'").groupby("method", sort=False):
        parameters = pd.DataFrame(list(map(json.loads, trials["params"])), index=trials.index, dtype=object).map(str)
        for name in parameters.columns[parameters.nunique() > 1]:
            means = trials.groupby([parameters[name].rename("value"), "sample"], sort=False)["ari"].mean()
            yield f"{method}: {name}", means.reset_index()


def list_tuned_configurations(leaderboard: Leaderboard) -> pd.DataFrame:
    """Return a row for each tuned `entry` and chosen `configuration`, with the names of the scored `samples`."""
    rows = leaderboard.scored_results.query("tuning == 'tuned'").drop_duplicates(["entry", "sample"])
    samples = rows.groupby(["entry", "configuration"], sort=False)["sample"].agg(", ".join)
    return samples.rename("samples").reset_index()


def iter_label_curves(leaderboards: list[Leaderboard]) -> Iterator[tuple[str, pd.DataFrame]]:
    """Combine the `leaderboards` that differ only in the fraction of revealed labels.

    Yields:
        Their `curve_title`, and a table of `entry`, `ari`, its interval `low` and `high` if any, and `revealed`.
    """
    tables_by_title: dict[str, list[pd.DataFrame]] = {}
    for leaderboard in leaderboards:
        if leaderboard.is_semi_supervised and leaderboard.ranked and len(leaderboard.scored_results):
            revealed_fraction = leaderboard.results["revealed"].iloc[0]
            points = leaderboard.table[["ari", "low", "high"]].assign(revealed=revealed_fraction).reset_index()
            tables_by_title.setdefault(leaderboard.curve_title, []).append(points)
    for title, tables in tables_by_title.items():
        if len(tables) > 1:
            yield title, pd.concat(tables, ignore_index=True)
