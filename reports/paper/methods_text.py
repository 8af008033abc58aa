"""The paragraph that describes a run in the methods section of a paper."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import pandas as pd

from tissuebench.reports.inputs import RunData
from tissuebench.reports.latex import escape_latex
from tissuebench.reports.paper.references import Bibliography, Reference
from tissuebench.reports.schema import Manifest
from tissuebench.reports.statistics.leaderboard import Leaderboard
from tissuebench.reports.statistics.overall import OverallRanking
from tissuebench.reports.statistics.uncertainty import MIN_UNIT_COUNT
from tissuebench.reports.table_formats import format_count, join_names

Part = str | Reference

NAMED_PACKAGES = ("numpy", "scipy", "scikit-learn", "scanpy", "torch", "torch-geometric")
PACKAGE_BY_METHOD = {"harmony": "harmonypy", "scanorama": "scanorama"}
KIND_INTRODUCTIONS = {
    "port": "Reimplementations in tissuebench, and not the authors' code, were used for",
    "package": "The authors' own packages were used for",
    "own": "Of tissuebench's own methods, the benchmark included",
    "plug-in": "Plug-ins provided",
    "command": "External commands ran",
    "imported": "Domains that were computed elsewhere were imported for",
    "control": "As controls without expression data, the benchmark included",
}
K_SENTENCES = {
    "": "The number of domains was given to each method.",
    "shared": "One number of domains was chosen automatically for each sample, and given to all methods.",
    "method": "The number of domains was chosen separately for each method, without labels.",
}


class MethodsText:
    """The methods paragraph of a report.

    Args:
        run: The report's input.
        leaderboards: Its leaderboards.
        overall_rankings: The rankings over data sets that it shows.

    Attributes:
        bibliography: The works that the paragraph cites.
        uncited_datasets: The real data sets whose source is unknown.
    """

    def __init__(
        self, run: RunData, leaderboards: Sequence[Leaderboard], overall_rankings: Sequence[OverallRanking]
    ) -> None:
        self._run = run
        self._leaderboards = [leaderboard for leaderboard in leaderboards if leaderboard.is_primary]
        self._overall_rankings = overall_rankings
        self._manifests = list(cast(dict[str, Manifest], run.manifest.get("merged", {"": run.manifest})).values())
        self.bibliography = Bibliography()
        self.uncited_datasets: list[str] = []
        self._parts: list[Part] = list(self._describe_software())
        if self._leaderboards:
            results = pd.concat([leaderboard.results for leaderboard in self._leaderboards])
            trials = results.query("status != 'skipped' and clustering == 'native'")
            self._parts += [*self._describe_data(trials), *self._describe_methods(trials)]
            self._parts += [*self._describe_protocol(trials), *self._describe_scores(trials)]

    def format_text(self) -> str:
        """Return the paragraph with author–year citations."""
        return "".join(part if isinstance(part, str) else f" [{part.label}]" for part in self._parts).strip()

    def format_latex(self) -> str:
        """Return the paragraph with a `\\cite` for each reference of `bibliography`."""
        parts = (escape_latex(part) if isinstance(part, str) else rf"~\cite{{{part.key}}}" for part in self._parts)
        return "".join(parts).strip() + "\n"

    def _describe_software(self) -> Iterator[Part]:
        method_names = set(self._run.results["method"])
        names = [*NAMED_PACKAGES, *(name for method, name in PACKAGE_BY_METHOD.items() if method in method_names)]
        descriptions = []
        for manifest in self._manifests:
            versions = {name.lower().replace("_", "-"): version for name, version in manifest["packages"].items()}
            packages = [f"{name} {versions[name]}" for name in names if name in versions]
            hardware = manifest["hardware"]
            descriptions.append(
                f"tissuebench {manifest['code']['version']} ({', '.join([f'Python {manifest["python"]}', *packages])}) "
                f"on {join_names([hardware['cpu'], *dict.fromkeys(hardware['gpus'])])}"
            )
        yield f"The benchmark ran with {', and with '.join(dict.fromkeys(descriptions))}. "

    def _describe_data(self, trials: pd.DataFrame) -> Iterator[Part]:
        items: list[list[Part]] = []
        for dataset, rows in trials.groupby("dataset", sort=False):
            records = [self._run.manifest["samples"][name] for name in rows["sample"].unique()]
            is_simulated = all(record["simulated"] for record in records)
            details = [*dict.fromkeys(filter(None, (record.get("platform") for record in records)))]
            details += ["simulated"] if is_simulated else []
            details.append(format_count(len(records), "sample"))
            if "" not in set(rows["donor"]):
                details.append(format_count(rows["donor"].nunique(), "donor"))
            details.append(f"{sum(record['spots'] for record in records):,} spots")
            notes = (note for record in records for note in record["notes"].items())
            citations = [text for topic, text in notes if topic.rpartition(": ")[2] == "citation"]
            if not (citations or is_simulated):
                self.uncited_datasets.append(dataset)
            references = dict.fromkeys(map(self.bibliography.cite_data, citations))
            items.append([f"{dataset} ({', '.join(details)})", *references])
        yield from _join_items("The data were", items)

    def _describe_methods(self, trials: pd.DataFrame) -> Iterator[Part]:
        entries = trials.drop_duplicates("entry").sort_values("tuning", kind="stable")
        listed_entries = entries.drop_duplicates(["method", "variant"])
        for kind in sorted(listed_entries["kind"].unique(), key=list(KIND_INTRODUCTIONS).index):
            items: list[list[Part]] = []
            for row in listed_entries[listed_entries["kind"] == kind].itertuples():
                record: Any = self._run.manifest["methods"].get(row.configuration, {})
                versions = f" ({'; '.join(record['versions'])})" if record.get("versions") else ""
                reference = self.bibliography.cite_method(row.method, record.get("citation", ""))
                items.append([row.entry + versions, *filter(None, [reference])])
            yield from _join_items(KIND_INTRODUCTIONS[kind], items)
        if any('"budget": "light"' in parameters for parameters in entries["params"]):
            yield "Methods marked 'light' used a smaller image encoder than their papers. "
        if (entries["tuning"] == "sweep").any():
            yield "Where a parameter had several values, only its default was ranked. "
        if (entries["tuning"] == "tuned").any():
            yield "The parameters of tuned entries were chosen by ARI on other samples than those that scored them. "
        if developed_entries := list(trials.loc[trials["developed_on"].eq(True), "entry"].unique()):
            yield f"Some of these samples were used to develop {join_names(developed_entries)}. "

    def _describe_protocol(self, trials: pd.DataFrame) -> Iterator[Part]:
        seed_counts = trials[trials["kind"] != "imported"].groupby("entry")["seed"].nunique()
        if len(seed_counts):
            prefix = f"{seed_counts.min()} to " if seed_counts.nunique() > 1 else ""
            yield f"Each method ran with {prefix}{format_count(seed_counts.max(), 'seed')}. "
        for index, rule in enumerate(trials["k_rule"].unique()):
            sentence = K_SENTENCES[rule]
            yield f"In further trials, {sentence[0].lower()}{sentence[1:]} " if index else f"{sentence} "
        if (trials["track"] == "integration").any():
            yield "For integration, all sections were fitted jointly. "
        if trials.filter(["batch_corrected"]).isin([True]).any(axis=None):
            yield "MNN-corrected marks an alignment of the sections by their mutual nearest neighbours. "
        for split, fractions in trials[trials["split"] != ""].groupby("split")["revealed"].unique().items():
            percentages = join_names([f"{fraction:.0%}" for fraction in sorted(fractions)])
            hidden_spots = "spatial blocks" if split == "blocks" else "random spots"
            yield (
                f"Semi-supervised methods received {percentages} of the labels, and were scored on {hidden_spots} "
                "whose labels were hidden. "
            )

    def _describe_scores(self, trials: pd.DataFrame) -> Iterator[Part]:
        if not all(leaderboard.ranked for leaderboard in self._leaderboards):
            yield "Without labels, methods were compared by the spatial variation in expression that they explain. "
        all_scores = [leaderboard.scores for leaderboard in self._leaderboards if leaderboard.scores]
        if not all_scores:
            return
        yield "Methods were ranked by the adjusted Rand index (ARI)"
        yield self.bibliography.cite_article("hubert1985ari")
        yield " against the annotation, averaged over seeds and then samples"
        yield ", and then over data sets with equal weights. " if self._overall_rankings else ". "
        if trials["spari"].notna().any():
            yield from ("The spatially aware ARI", self.bibliography.cite_article("yan2025spari"))
            yield " was also computed. "
        if failure_count := sum(int(leaderboard.table["failed"].sum()) for leaderboard in self._leaderboards):
            yield f"Failed trials, of which there were {failure_count}, scored an ARI of 0. "
        all_scores += [overall.ranking.scores for overall in self._overall_rankings]
        if units := list(dict.fromkeys(scores.unit for scores in all_scores if scores.is_testable)):
            yield (
                f"Intervals (95%) and two-sided paired tests used Student's t over {' or '.join(units)}, with "
                "Bonferroni's correction of the tests for all pairs of methods. "
            )
        if "samples" in units:
            yield "Tests over samples do not account for shared donors, and apply to these slices only. "
        if not all(scores.is_testable for scores in all_scores):
            yield f"Comparisons on fewer than {MIN_UNIT_COUNT} samples or data sets were not tested. "


def _join_items(introduction: str, items: Sequence[Sequence[Part]]) -> Iterator[Part]:
    yield f"{introduction} "
    for index, item in enumerate(items):
        yield "" if not index else " and " if index == len(items) - 1 else ", "
        yield from item
    yield ". "
