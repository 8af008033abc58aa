"""The ARI of each entry against the degree of a perturbation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from tissuebench.reports.statistics.entries import get_k_rules
from tissuebench.reports.statistics.leaderboard import FAILURE_ARI, Leaderboard, select_counted_results
from tissuebench.reports.table_formats import format_count

# What a result on a copy has in common with the result on its original.
PAIR_COLUMNS = ["original_sample", "entry", "track", "split", "revealed", "k_requested", "k_rule", "seed"]
POINT_COLUMNS = ["perturbation", "degree", "entry", "ari", "ari_change", "ari_min", "ari_max"]
POINT_COLUMNS += ["samples", "trials", "failed", "not_run"]


@dataclass(frozen=True)
class PerturbationKind:
    """How a kind of perturbation is displayed. `origin` is the degree of an unperturbed sample."""

    axis_label: str
    origin: float


PERTURBATION_KINDS = {
    "counts": PerturbationKind("Fraction of counts", 1),
    "genes": PerturbationKind("Fraction of genes", 1),
    "spots": PerturbationKind("Fraction of spots", 1),
    "jitter": PerturbationKind("Jitter in spot spacings", 0),
}


@dataclass(frozen=True)
class Curves:
    """A curve for each entry, for one kind of perturbation. All its points are means over the same samples.

    Attributes:
        kind: A key of `PERTURBATION_KINDS`.
        scope: Names the samples if they are not all those of the leaderboard, and is otherwise empty.
        points: The `POINT_COLUMNS` of each entry and degree, by increasing severity. `ari_min` and `ari_max` are the
            range over the seeds. `ari` is missing unless the entry has a score on every sample.
    """

    kind: str
    scope: str
    points: pd.DataFrame

    @property
    def label(self) -> str:
        """The meaning of the degree, with the `scope`."""
        return ", ".join(filter(None, [PERTURBATION_KINDS[self.kind].axis_label, self.scope]))


@dataclass(frozen=True)
class Robustness:
    """The curves that start from the scores of `leaderboard`."""

    leaderboard: Leaderboard
    curves: list[Curves]

    @property
    def title(self) -> str:
        """The display name."""
        return f"Robustness · {self.leaderboard.title}"

    @property
    def points(self) -> pd.DataFrame:
        """The points of all `curves`, with the `scope` of each."""
        return pd.concat([curves.points.assign(scope=curves.scope) for curves in self.curves], ignore_index=True)


def iter_robustness(leaderboards: Sequence[Leaderboard], results: pd.DataFrame) -> Iterator[Robustness]:
    """Pair the results on perturbed copies with those of `leaderboards`, which have the unperturbed samples.

    Args:
        leaderboards: The leaderboards of `results`.
        results: The rows of `results.csv`.

    Yields:
        The curves of each ranked leaderboard whose samples have copies.
    """
    copies = results[(results["perturbation"] != "") & (results["clustering"] == "native")]
    copies = copies[copies["status"] != "skipped"]
    if copies.empty:
        return
    copies = copies.assign(k_rule=get_k_rules(copies))
    for leaderboard in leaderboards:
        originals = leaderboard.scored_results
        paired_copies = copies.merge(originals[PAIR_COLUMNS])
        if leaderboard.ranked and len(paired_copies):
            curves = [
                curves for kind in PERTURBATION_KINDS for curves in _iter_curves(leaderboard, paired_copies, kind)
            ]
            yield Robustness(leaderboard, curves)


def _iter_curves(leaderboard: Leaderboard, copies: pd.DataFrame, kind: str) -> Iterator[Curves]:
    """Samples that have different sets of degrees get separate curves, so that no point has other samples."""
    copies = copies[copies["perturbation"] == kind]
    originals = leaderboard.scored_results
    sample_count = originals["sample"].nunique()
    names_by_degrees: dict[frozenset[float], list[str]] = {}
    for name, rows in copies.groupby("original_sample", sort=False):
        names_by_degrees.setdefault(frozenset(rows["perturbation_degree"]), []).append(str(name))
    origin = PERTURBATION_KINDS[kind].origin
    for names in names_by_degrees.values():
        rows = copies[copies["original_sample"].isin(names)]
        origin_rows = originals.merge(rows[PAIR_COLUMNS].drop_duplicates()).assign(perturbation_degree=origin)
        points = _compute_points(pd.concat([origin_rows, rows], ignore_index=True), len(names), origin)
        sort_keys = {"entry": leaderboard.table.index.get_indexer, "degree": lambda degrees: abs(degrees - origin)}
        points = points.sort_values(list(sort_keys), key=lambda column, keys=sort_keys: keys[column.name](column))
        scope = f"only {names[0]}" if len(names) == 1 else f"{len(names)} of {format_count(sample_count, 'sample')}"
        points = points.assign(perturbation=kind)[POINT_COLUMNS].reset_index(drop=True)
        yield Curves(kind, "" if len(names) == sample_count else scope, points)


def _compute_points(trials: pd.DataFrame, sample_count: int, origin: float) -> pd.DataFrame:
    """Average over the seeds and then the samples. A failure counts as on a leaderboard."""
    keys = ["entry", "degree"]
    trials = trials.rename(columns={"perturbation_degree": "degree"})
    scored = select_counted_results(trials, has_labels=True)
    scored = scored.assign(
        ari=scored["ari"].where(scored["status"] == "ok", FAILURE_ARI), failed=scored["status"] != "ok"
    )
    points = trials.groupby(keys).size().to_frame("trials")
    sample_means = scored.groupby([*keys, "original_sample"])["ari"].mean().groupby(keys)
    seed_means = scored.groupby([*keys, "seed"])["ari"].agg(["mean", "size"])
    complete_seed_means = seed_means.loc[seed_means["size"] == sample_count, "mean"].groupby(keys)
    counts = {"samples": sample_means.size(), "failed": scored.groupby(keys)["failed"].sum()}
    counts["not_run"] = points["trials"].sub(scored.groupby(keys).size(), fill_value=0)
    points = points.assign(**counts).fillna(0).astype(int)
    points = points.assign(
        ari=sample_means.mean(), ari_min=complete_seed_means.min(), ari_max=complete_seed_means.max()
    )
    points["ari"] = points["ari"].where(points["samples"] == sample_count)
    points = points.reset_index()
    origin_scores = points[points["degree"] == origin].set_index("entry")["ari"]
    return points.assign(ari_change=points["ari"] - points["entry"].map(origin_scores))
