"""The project's published leaderboard: Markdown for the README and the manual, and a small table of scores."""

from collections.abc import Iterator
from typing import cast

import pandas as pd

from tissuebench.datasets.errors import InputError
from tissuebench.reports.columns import get_cells
from tissuebench.reports.inputs import RunData
from tissuebench.reports.leaderboard_columns import build_leaderboard_columns, build_overall_columns
from tissuebench.reports.leaderboard_text import (
    format_leaderboard_note,
    format_overall_note,
    list_caveats,
    list_problems,
)
from tissuebench.reports.schema import Manifest
from tissuebench.reports.statistics.leaderboard import (
    FAILURE_ARI,
    Leaderboard,
    build_leaderboards,
    select_counted_results,
)
from tissuebench.reports.statistics.overall import build_overall_rankings
from tissuebench.reports.table_formats import format_count, format_markdown_table, format_numbers

MAIN_SETTING = "unsupervised"
README_ENTRY_COUNT = 5
REFERENCE_METHODS = ("kmeans", "coordinates")  # in the README whatever their rank: no position, and no expression
VERSIONED_PACKAGES = ("numpy", "scikit-learn", "torch")
PAGE_COLUMNS = ("rank", "method", "ari", "p", "matched_ari", "seconds", "trials")


class PublishedLeaderboard:
    """The text and the scores of a run of the suite `standard`.

    Args:
        run: One run or several merged runs, without perturbed copies.

    Attributes:
        main_ranking: The overall ranking of the label-free methods on annotated domains.

    Raises:
        InputError: If no label-free method has a result on every sample with annotated domains.
    """

    def __init__(self, run: RunData) -> None:
        self._run = run
        self._leaderboards = list(build_leaderboards(run.results, run.manifest["measures"]))
        self._rankings = list(build_overall_rankings(self._leaderboards))
        main_ranking = next((ranking for ranking in self._rankings if ranking.title == MAIN_SETTING), None)
        if main_ranking is None or not main_ranking.ranking.entries:
            raise InputError("No label-free method has a result on every sample with annotated domains.")
        self.main_ranking = main_ranking

    def format_readme_section(self) -> str:
        """Return the table of the best entries of `main_ranking`, and a paragraph on what it covers."""
        ranking = self.main_ranking
        table = ranking.table
        is_listed = table["rank"].notna() & (table["rank"].notna().cumsum() <= README_ENTRY_COUNT)
        is_listed |= table["method"].isin(REFERENCE_METHODS)
        cells = get_cells(build_overall_columns(ranking, ("rank", "method", "ari")))[is_listed]
        ranked_count = table["rank"].notna().sum()
        sentences = [
            f"The adjusted Rand index (ARI) on {format_count(len(ranking.samples), 'sample')} of "
            f"{format_count(ranking.dataset_scores.shape[1], 'data set')}, for {len(cells)} of {len(table)} methods, "
            f"of which {ranked_count} ran on all samples.",
            "The first score is the mean over the data sets, and = marks methods that the data cannot tell apart.",
        ]
        if any("origin" in record["notes"] for record in self._run.manifest["samples"].values()):
            sentences.append("The data are local copies, which can have fewer genes than the published files.")
        if table.loc[is_listed, "developed_on"].notna().any():
            sentences.append("† marks a method that was developed on some of these samples, which favours it.")
        return format_markdown_table(cells, " ".join(sentences))

    def format_page_section(self) -> str:
        """Return a section for each ranking, and sections on the samples, the failures and the conditions."""
        parts = []
        for ranking in self._rankings:
            columns = build_overall_columns(ranking, PAGE_COLUMNS)
            note = f"{ranking.conclusion} {format_overall_note(ranking, columns)}"
            parts += [f"## {ranking.title[0].upper()}{ranking.title[1:]}\n"]
            parts += [format_markdown_table(get_cells(columns), note)]
        for leaderboard in self._iter_subset_leaderboards():
            columns = build_leaderboard_columns(leaderboard, PAGE_COLUMNS)
            note = f"{leaderboard.conclusion} {format_leaderboard_note(leaderboard, columns)}"
            parts += [f"## {leaderboard.title}\n", format_markdown_table(get_cells(columns), note)]
        parts += ["## Samples\n", format_markdown_table(self._build_sample_cells())]
        problems = list_problems(self._run.results).query("status != 'skipped'")
        if len(problems):
            cells = problems.groupby(["entry", "outcome"], sort=False)["sample"].unique().map(", ".join).reset_index()
            parts += ["## Failures\n", format_markdown_table(cells.set_axis(["Method", "Outcome", "Samples"], axis=1))]
        conditions = [
            *dict.fromkeys(map(_format_environment, self._get_manifests().values())),
            *list_caveats(self._run),
        ]
        parts += ["## Conditions\n", "".join(f"- {line}\n" for line in conditions)]
        return "\n".join(parts)

    def build_score_table(self) -> pd.DataFrame:
        """Return a row for each sample and entry, with the means over its seeds and the versions that computed them."""
        results = select_counted_results(self._run.results, has_labels=True)
        failed_mask = results["status"] != "ok"
        results = results.assign(ari=results["ari"].mask(failed_mask, FAILURE_ARI), failed=failed_mask)
        if "run" not in results:
            results = results.assign(run="")
        keys = ["dataset", "sample", "track", "entry"]
        scores = (
            results.query("clustering == 'native'")
            .groupby(keys)
            .agg(
                seeds=("seed", "size"),
                failed=("failed", "sum"),
                ari=("ari", "mean"),
                ari_min=("ari", "min"),
                ari_max=("ari", "max"),
                nmi=("nmi", "mean"),
                seconds=("seconds", "mean"),
                run=("run", "first"),
            )
        )
        scores.insert(5, "matched_ari", results.query("clustering == 'matched'").groupby(keys)["ari"].mean())
        versions = pd.DataFrame({name: _get_versions(manifest) for name, manifest in self._get_manifests().items()})
        return scores.round({"seconds": 1}).round(4).join(versions.T, on="run").drop(columns="run").reset_index()

    def _iter_subset_leaderboards(self) -> Iterator[Leaderboard]:
        """Yield those with a method that ran on only part of the data set, and so has no overall score for it."""
        trials = select_counted_results(self._run.results, has_labels=True)
        for leaderboard in self._leaderboards:
            rows = trials[trials["dataset"] == leaderboard.dataset]
            sample_counts = rows.groupby("method")["sample"].nunique()
            is_partial = leaderboard.scored_results["method"].map(sample_counts) < rows["sample"].nunique()
            if is_partial.any():
                yield leaderboard

    def _get_manifests(self) -> dict[str, Manifest]:
        return cast(dict[str, Manifest], self._run.manifest.get("merged", {"": self._run.manifest}))

    def _build_sample_cells(self) -> pd.DataFrame:
        records = pd.DataFrame(self._run.manifest["samples"]).T
        cells = {
            "Sample": records.index,
            "Platform": records["platform"],
            "Spots": format_numbers(records["spots"], ","),
            "Features": format_numbers(records["genes"], ","),
            "Values": records["values"],
            "Image": records["has_image"].map({True: "yes", False: "no"}),
            "Classes": [str(len(self._run.samples[name].class_names)) for name in records.index],
            "Labels": records["label_kind"],
            "Read from": records["notes"].map(lambda notes: "a local copy" if "origin" in notes else "the download"),
        }
        return pd.DataFrame(cells)


def _format_environment(manifest: Manifest) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in _get_versions(manifest).items())
    hardware = manifest["hardware"]
    processors = ", ".join([f"{hardware['cpus']} × {hardware['cpu']}", *hardware["gpus"]])
    return f"Finished on {manifest['finished'][:10]}, with {versions}, on {processors}."


def _get_versions(manifest: Manifest) -> dict[str, str]:
    packages = {name.lower().replace("_", "-"): version for name, version in manifest["packages"].items()}
    code = manifest["code"]
    versions = {"tissuebench": f"{code['version']}+{code['source_hash'][:7]}", "python": manifest["python"]}
    return versions | {name: packages[name] for name in VERSIONED_PACKAGES if name in packages}
