"""The report: a directory of static pages, which need no server and no network.

A `Report` is planned from the results table alone. The caller then loads the `SampleData` for each of its
`sample_requests`, and passes them to `write`.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.datasets.source import K
from tissuebench.reports.analyses.options import AnalysisOptions, parse_domain_index
from tissuebench.reports.figures.maps import MapImage
from tissuebench.reports.figures.style import use_report_style
from tissuebench.reports.html import claims_page, index_page
from tissuebench.reports.html.assets import AssetWriter
from tissuebench.reports.html.domain_page import DomainSections
from tissuebench.reports.html.k_sections import iter_k_sections, list_tree_results
from tissuebench.reports.html.page_writer import PageWriter
from tissuebench.reports.html.robustness_sections import build_robustness_section
from tissuebench.reports.html.sample_page import SamplePage
from tissuebench.reports.html.study_page import write_study_page
from tissuebench.reports.html.viewer import copy_viewer_scripts, write_viewer
from tissuebench.reports.inputs import RunData, SampleData, SampleRequest
from tissuebench.reports.leaderboard_text import list_problems
from tissuebench.reports.robustness_text import list_skipped_perturbations
from tissuebench.reports.selection import remove_perturbed_copies
from tissuebench.reports.statistics.claims import evaluate_claims
from tissuebench.reports.statistics.k_choice import select_displayed_results
from tissuebench.reports.statistics.leaderboard import Leaderboard, build_leaderboards, get_typical_result
from tissuebench.reports.statistics.robustness import iter_robustness
from tissuebench.reports.study_inputs import StudyData
from tissuebench.reports.summary_files import write_summary_files
from tissuebench.reports.worker_pool import WorkerPool

DEFAULT_ANALYSED_SAMPLE_COUNT = 12
OVERVIEW_SAMPLE_COUNT = 8  # in the figure of all maps
MAX_ANALYSED_DOMAINS = 100
K_COLUMNS = ["k_requested", "k_found"]
MAX_NAMED_SAMPLES = 3  # in the message about an omission


@dataclass(frozen=True)
class _PagePlan:
    """The content of a sample's page."""

    request: SampleRequest
    drawn_rows: list[tuple[Leaderboard, list[pd.Series]]]
    rows: list[pd.Series]  # the viewer's: those of `drawn_rows`, `described_row`, and their other values of K
    described_row: pd.Series | None  # the result that `DomainSections` shows
    omission: str  # what the page leaves out regardless of the data, and why


class Report:
    """The report of a run.

    Args:
        run: The run's tables.
        options: The options of the analyses.
        method: The method or entry whose domains are analysed. By default, the best one that is not a control.
        sample_names: The samples to analyse. By default, the first 12.
        domains: The K of the analysed result: a number, or "auto". By default, that of the first leaderboard.

    Attributes:
        run: The run's tables without the perturbed copies, which only the robustness sections show.
        analysed_samples: `sample_names`, or its default.
        sample_requests: What `write` needs for each sample.

    Raises:
        InputError: If `method`, a sample or a region of `options` is unknown, or no result has the K `domains`.
    """

    def __init__(
        self,
        run: RunData,
        options: AnalysisOptions,
        method: str = "",
        sample_names: Sequence[str] = (),
        domains: K | None = None,
    ) -> None:
        self._complete_run = run
        self.run = run = remove_perturbed_copies(run)
        self.options = options
        self.method = method
        self.domains = domains
        displayed_results = select_displayed_results(run.results, run.manifest["samples"], domains)
        self._leaderboards = list(build_leaderboards(displayed_results, run.manifest["measures"]))
        all_samples = list(
            dict.fromkeys(name for leaderboard in self._leaderboards for name in leaderboard.results["sample"])
        )
        self.analysed_samples = tuple(sample_names or all_samples[:DEFAULT_ANALYSED_SAMPLE_COUNT])
        self._validate_names(all_samples)
        self._page_plans = {name: self._plan_page(name) for name in all_samples}
        self.sample_requests = [plan.request for plan in self._page_plans.values()]

    def write(
        self,
        directory: Path,
        samples: Iterable[SampleData],
        save_figures: bool = True,
        studies: Sequence[StudyData] = (),
        pool: WorkerPool | None = None,
    ) -> list[str]:
        """Write the pages, tables and figures.

        Args:
            directory: A directory that does not exist yet.
            samples: The data for each of `sample_requests`, in order. Each is released before the next is taken, so a
                lazy iterable keeps one sample in memory.
            save_figures: If False, the figures and the viewer's scripts are not written.
            studies: The content of the study page.
            pool: Workers that help to save the figures.

        Returns:
            A message for each thing that was left out, with the samples that lack it.
        """
        run = self.run
        pool = pool or WorkerPool()
        assets = AssetWriter(directory, save_figures, pool)
        write_summary_files(self._complete_run, directory)
        if save_figures:
            copy_viewer_scripts(directory)
        sample_paths = {name: f"{assets.allocate_path('samples', name)}.html" for name in self._page_plans}
        pages = PageWriter(directory, run, sample_paths)
        overview_thumbnails: dict[str, dict[str, MapImage]] = {}
        link_thumbnails = {}
        samples_by_omission: dict[str, list[str]] = {}
        with use_report_style():
            summary = index_page.write_summary(run, self._leaderboards, assets)
            leaderboard_sections = [
                index_page.build_leaderboard_section(run, leaderboard, assets) for leaderboard in self._leaderboards
            ]
            comparison_sections = list(index_page.iter_comparison_sections(run, self._leaderboards, assets))
            robustness_sections = [
                build_robustness_section(robustness, assets)
                for robustness in iter_robustness(self._leaderboards, self._complete_run.results)
            ]
            sample_iterator = iter(samples)
            for name in self._page_plans:
                thumbnails, omissions = self._write_sample_page(next(sample_iterator), assets, pages)
                link_thumbnails[name] = next(iter(thumbnails.values()), None)
                if len(overview_thumbnails) < OVERVIEW_SAMPLE_COUNT:
                    overview_thumbnails[name] = thumbnails
                for omission in omissions:
                    samples_by_omission.setdefault(omission, []).append(name)
            study_messages = write_study_page(run, studies, assets, pages)
            overview_grid = index_page.write_overview_grid(self._leaderboards, overview_thumbnails, assets)
        messages = [_format_omission(omission, names) for omission, names in samples_by_omission.items()]
        problems = list_problems(self._complete_run.results).to_dict("records")
        pages.write_page(
            "index.html",
            "index.html",
            summary=summary,
            leaderboard_sections=leaderboard_sections,
            comparison_sections=comparison_sections,
            robustness_sections=robustness_sections,
            skipped_perturbations=list_skipped_perturbations(run.manifest["samples"]),
            thumbnails=link_thumbnails,
            overview_grid=overview_grid,
            verdict_counts=self._write_claims_page(assets, pages),
            problems=[problem | {"traceback": run.tracebacks.get(problem["result_id"])} for problem in problems],
            omissions=messages,
        )
        pool.wait_for_tasks()
        return messages + study_messages

    def _validate_names(self, all_samples: list[str]) -> None:
        """Reject a name that is valid for no sample. One that only some samples lack becomes an omission."""
        succeeded = self.run.results.query("status == 'ok'")
        if self.method and self.method not in {*succeeded["entry"], *succeeded["method"]}:
            raise make_unknown_name_error("method with a result:", self.method, succeeded["entry"].unique())
        if self.domains is not None:
            candidates = self._select_method_rows(succeeded)
            if not any(self._has_requested_k(row) for _, row in candidates.drop_duplicates(K_COLUMNS).iterrows()):
                counts = map(str, sorted(candidates["k_requested"].dropna().unique()))
                choices = ", ".join([*counts, *(["auto"] if candidates["k_requested"].isna().any() else [])])
                raise InputError(
                    f"{self.method or 'The run'} has no result with --domains {self.domains}. Choose from: "
                    f"{choices or 'none'}. 'tissuebench run --domains' computes others."
                )
        for name in self.analysed_samples:
            if name not in all_samples:
                raise make_unknown_name_error("sample", name, all_samples)
        class_names = dict.fromkeys(
            class_name for name in self.analysed_samples for class_name in self.run.samples[name].class_names
        )
        domains = range(max(succeeded["k_found"], default=0))
        for region in self.options.regions:
            if region not in class_names and parse_domain_index(region) not in domains:
                valid_regions = [*class_names, *(f"domain {domain}" for domain in domains)]
                raise make_unknown_name_error("region", region, valid_regions)

    def _plan_page(self, sample_name: str) -> _PagePlan:
        drawn_rows = [
            (leaderboard, leaderboard.get_typical_results(sample_name))
            for leaderboard in sorted(self._leaderboards, key=lambda leaderboard: leaderboard.is_semi_supervised)
            if leaderboard.is_primary and (leaderboard.results["sample"] == sample_name).any()
        ]
        rows = [row for _, leaderboard_rows in drawn_rows for row in leaderboard_rows]
        described_row = self._select_described_row(sample_name, rows)
        analysed_result_id = None
        omission = ""
        if described_row is None:
            if self.method or self.domains is not None:
                subject = f"{self.method} has no" if self.method else "no method has a"
                k_text = "" if self.domains is None else f" with K = {self.domains}"
                omission = f"the analyses, since {subject} result{k_text} there."
        elif not 2 <= described_row["k_found"] <= MAX_ANALYSED_DOMAINS:
            omission = (
                f"the analyses, since {described_row['entry']} does not have 2 to {MAX_ANALYSED_DOMAINS} domains."
            )
            described_row = None
        elif sample_name not in self.analysed_samples:
            omission = "the analyses of the domains. Name the sample with 'tissuebench report --sample'."
        else:
            analysed_result_id = described_row["result_id"]
        if described_row is not None and all(row["result_id"] != described_row["result_id"] for row in rows):
            rows.append(described_row)
        rows += self._list_other_k_rows(sample_name, rows)
        result_ids = [*(row["result_id"] for row in rows), *list_tree_results(self.run, described_row).values()]
        request = SampleRequest(sample_name, tuple(result_ids), analysed_result_id)
        return _PagePlan(request, drawn_rows, rows, described_row, omission)

    def _list_other_k_rows(self, sample_name: str, rows: list[pd.Series]) -> list[pd.Series]:
        """Return the typical results of the entries of `rows` at each K of a range that no leaderboard shows."""
        results = self.run.results.query("sample == @sample_name and status == 'ok' and clustering == 'native'")
        shown_ids = {row["result_id"] for row in rows}
        other_rows = []
        for _, entry_rows in results.groupby(["entry", "split", "revealed"], sort=False, dropna=False):
            if entry_rows["k_requested"].nunique(dropna=False) == 1:
                continue
            shown_k = entry_rows.loc[entry_rows["result_id"].isin(shown_ids), "k_requested"]
            if len(shown_k):
                groups = entry_rows[~entry_rows["k_requested"].isin(shown_k)].groupby("k_requested")
                other_rows += [get_typical_result(group) for _, group in groups]
        return other_rows

    def _select_described_row(self, sample_name: str, drawn_rows: list[pd.Series]) -> pd.Series | None:
        rows = [row for row in drawn_rows if self._has_requested_k(row)]
        if not self.method:
            return next((row for row in rows if row["kind"] != "control"), None)
        results = self.run.results.query("sample == @sample_name and status == 'ok' and clustering == 'native'")
        # No leaderboard has the candidates of a tuned method, or the samples that chose among them.
        groups = self._select_method_rows(results).groupby(["entry", "track", "k_requested"], sort=False, dropna=False)
        rows += filter(self._has_requested_k, (get_typical_result(group) for _, group in groups))
        return next((row for column in ("entry", "method") for row in rows if row[column] == self.method), None)

    def _select_method_rows(self, results: pd.DataFrame) -> pd.DataFrame:
        return results[results[["entry", "method"]].eq(self.method).any(axis=1)] if self.method else results

    def _has_requested_k(self, row: pd.Series) -> bool:
        """A result whose K was chosen from the data has both "auto" and that K."""
        if self.domains is None:
            return True
        return self.domains in (("auto", row["k_found"]) if pd.isna(row["k_requested"]) else (row["k_requested"],))

    def _write_sample_page(
        self, sample: SampleData, assets: AssetWriter, pages: PageWriter
    ) -> tuple[dict[str, MapImage], list[str]]:
        """Return the page's thumbnails by title, and its omissions."""
        plan = self._page_plans[sample.name]
        page = SamplePage(sample, assets, next(iter(plan.rows), None))
        sections = [
            section for leaderboard, rows in plan.drawn_rows for section in page.iter_sections(leaderboard, rows)
        ]
        sections += iter_k_sections(self.run, sample, plan.described_row, assets)
        if plan.described_row is not None:
            sections += DomainSections(page, plan.described_row).iter_sections(sample.analysis)
        omissions = _list_omissions(plan, sample)
        path = pages.sample_paths[sample.name]
        data_path = f"{path.removesuffix('.html')}.js"
        pages.write_page(
            "page.html",
            path,
            viewer=write_viewer(page, plan.rows, pages.directory, data_path) if plan.rows else None,
            title=sample.name,
            description=page.format_description(self.run.manifest["samples"][sample.name]),
            sections=sections,
            omissions=omissions,
        )
        return page.thumbnails, omissions

    def _write_claims_page(self, assets: AssetWriter, pages: PageWriter) -> dict[str, Counter[str]]:
        """Write the page if the run bears on any claim, and return the number of each verdict, by paper."""
        sections = []
        verdict_counts = {}
        for paper, evaluations in evaluate_claims(self.run).items():
            sections.append(claims_page.build_paper_section(paper, evaluations, assets))
            verdict_counts[paper] = Counter(evaluation.verdict for evaluation in evaluations)
        if sections:
            pages.write_page(
                "page.html",
                "claims.html",
                title="The papers' claims",
                description=claims_page.INTRODUCTION,
                sections=sections,
                omissions=[],
            )
        return verdict_counts


def _list_omissions(plan: _PagePlan, sample: SampleData) -> list[str]:
    omissions = []
    if sample.histology_error:
        omissions.append(f"any image. {sample.histology_error}")
    if plan.omission:
        omissions.append(plan.omission)
    if sample.analysis_error:
        omissions.append(f"the analyses of the domains. {sample.analysis_error}")
    if sample.analysis:
        omissions += [f"{omission}." for omission in sample.analysis["left_out"]["what"].unique()]
    return omissions


def _format_omission(omission: str, sample_names: list[str]) -> str:
    names = ", ".join(sample_names[:MAX_NAMED_SAMPLES])
    if len(sample_names) > MAX_NAMED_SAMPLES:
        names += f" and {len(sample_names) - MAX_NAMED_SAMPLES} more"
    return f"Left out for {names}: {omission}"
