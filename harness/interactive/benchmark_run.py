"""A finished run, with the accessors and figures of the Python API."""

import html
import io
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.datasets.source import K, parse_list
from tissuebench.harness.outputs.merge import MergedRuns
from tissuebench.harness.outputs.run_data import compute_stability_column
from tissuebench.harness.steps.fit import LOSS_PREFIX
from tissuebench.harness.storage.npz import select_arrays
from tissuebench.harness.storage.run import Run
from tissuebench.reports.figures import method_charts
from tissuebench.reports.figures.grids import plot_map_grid
from tissuebench.reports.figures.maps import MapImage, MapRenderer, build_legend, match_domain_colours
from tissuebench.reports.figures.robustness_charts import plot_robustness_curves
from tissuebench.reports.figures.style import use_report_style
from tissuebench.reports.leaderboard_text import (
    format_summary,
    iter_robustness_texts,
    iter_table_texts,
    list_caveats,
    list_dataset_notes,
    list_problems,
)
from tissuebench.reports.robustness_text import list_skipped_perturbations
from tissuebench.reports.statistics.entries import show_swept_values
from tissuebench.reports.statistics.k_choice import select_displayed_results
from tissuebench.reports.statistics.leaderboard import Leaderboard, build_leaderboards, get_typical_result
from tissuebench.reports.statistics.originals import select_original_samples
from tissuebench.reports.statistics.overall import build_overall_rankings, has_several_datasets
from tissuebench.reports.statistics.robustness import Robustness, iter_robustness

MAP_COLUMN_COUNT = 4
LEADING_COLUMNS = ["rank", "ari", "low", "high", "p", "matched_ari"]


class BenchmarkRun(Run):
    """The result of `tissuebench.run` or `tissuebench.open_run`. A notebook displays it as its leaderboards.

    The methods select a result by these arguments, and raise `InputError` unless exactly one matches:

    - `method`: the name of an entry, such as "banksy (tuned)", or of a method.
    - `sample`: a sample's name. It can be omitted if there is only one.
    - `seed`: by default, the seed nearest the mean score.
    - `k`: the requested K, or "auto". It can be omitted if there is only one.

    Attributes:
        results: A row for each result, as in `results.csv`.
        manifest: The content of `manifest.json`.
        output_directory: The directory that holds the tables and the report.
    """

    def get_leaderboard(self, dataset: str | None = None, track: str | None = None) -> pd.DataFrame:
        """Return the ranking of one data set or, if there are several and `dataset` is omitted, that over all of them.

        Args:
            dataset: Only this data set's leaderboards.
            track: Only those of the track "unsupervised", "semi-supervised" or "integration".

        Returns:
            A row for each entry, best first, indexed by its name. It has the `rank`, the mean `ari`, its 95% interval
            from `low` to `high` if there is enough data, the other scores, and the counts of trials. The overall
            ranking also has `mean_rank`, and `ari/DATASET` for each data set. If several tables match, they are
            concatenated; the column `leaderboard` has the title of each.

        Raises:
            InputError: If no leaderboard matches.
        """
        leaderboards = _select_leaderboards(self._leaderboards, dataset, track)
        tables = []
        if has_several_datasets(leaderboards):
            rankings = (overall for overall in build_overall_rankings(leaderboards) if overall.is_primary)
            tables = [overall.table.join(overall.dataset_scores.add_prefix("ari/")) for overall in rankings]
        tables = tables or [leaderboard.table.assign(leaderboard=leaderboard.title) for leaderboard in leaderboards]
        table = pd.concat(tables)
        other_columns = table.drop(columns=LEADING_COLUMNS).dropna(axis=1, how="all")
        return pd.concat([table[LEADING_COLUMNS], other_columns], axis=1)

    def get_robustness(self, dataset: str | None = None, track: str | None = None) -> pd.DataFrame:
        """Return the ARI of each entry at each degree of each perturbation, as in the CSV of the report's curves.

        The arguments are those of `get_leaderboard`. The column `leaderboard` has the title of each row's leaderboard.
        """
        tables = [
            robustness.points.assign(leaderboard=robustness.leaderboard.title)
            for robustness in _list_robustness(self._leaderboards, self.results, dataset, track)
        ]
        return pd.concat(tables, ignore_index=True)

    def get_domains(
        self, method: str, sample: str | None = None, seed: int | None = None, k: K | None = None
    ) -> pd.Series:
        """Return a result's native domains as a categorical, indexed by the spots' names.

        If the sections of a joint fit share names, the index is the pair of the section and the spot.
        """
        row = self._find_result(method, sample, seed, k)
        domains = self.read_domains(row["result_id"])
        spots = self.read_spots(row["sample"])
        index = spots.set_index("spot" if spots["spot"].is_unique else ["section", "spot"]).index
        categories = np.arange(domains.max() + 1).astype(str)
        return pd.Series(pd.Categorical.from_codes(domains, categories), index, name=row["entry"])

    def get_embedding(
        self, method: str, sample: str | None = None, seed: int | None = None, k: K | None = None
    ) -> np.ndarray:
        """Return a result's embedding, (spots, dimensions), in the order of `get_domains`."""
        row = self._find_result(method, sample, seed, k)
        arrays = self.fitted(row["result_id"])
        if "embedding" not in arrays:
            raise InputError(f"{row['entry']} assigns domains without an embedding. Use `get_domains`.")
        return arrays["embedding"]

    def get_log(self, method: str, sample: str | None = None, seed: int | None = None, k: K | None = None) -> str:
        """Return what a trial printed. For a failed trial, that follows its traceback."""
        return self.read_log(self._find_result(method, sample, seed, k, requires_success=False)["result_id"])

    def plot_leaderboard(self, dataset: str | None = None, track: str | None = None) -> Figure:
        """Plot each entry's score on each sample or, if there is one sample, with each seed.

        The arguments are those of `get_leaderboard`. Of several matching leaderboards, the first is plotted.
        """
        leaderboard = _select_leaderboards(self._shown_leaderboards, dataset, track)[0]
        if leaderboard.scored_results[leaderboard.score_column].isna().all():
            raise InputError(f"No entry of {leaderboard.title} has a score to plot.")
        unit_column = "sample" if leaderboard.scored_results["sample"].nunique() > 1 else "seed"
        with use_report_style():
            figure = method_charts.plot_score_boxes(leaderboard, unit_column)
            figure.suptitle(f"{leaderboard.title}, by {unit_column}")
        return _enable_display(figure)

    def plot_robustness(self, dataset: str | None = None, track: str | None = None) -> Figure:
        """Plot the points of `get_robustness`. Of several matching leaderboards, the first is plotted."""
        robustness = _list_robustness(self._shown_leaderboards, show_swept_values(self.results), dataset, track)[0]
        with use_report_style():
            return _enable_display(plot_robustness_curves(robustness))

    def plot_domains(self, sample: str | None = None, methods: str | Sequence[str] | None = None) -> Figure:
        """Map the annotation of `sample`, and the default seed of each of `methods`, by default of all entries."""
        sample = self._resolve_sample(sample)
        if methods is None:
            leaderboards = [leaderboard for leaderboard in self._shown_leaderboards if leaderboard.is_primary]
            rows = [row for leaderboard in leaderboards for row in leaderboard.get_typical_results(sample)]
        else:
            rows = [self._find_result(method, sample, None, None) for method in parse_list(methods)]
        if not rows:
            raise InputError(f"No leaderboard has a result on {sample}. Name the `methods` to plot.")
        renderer = MapRenderer(self.read_spots(sample))
        maps = [MapImage("Annotation", renderer.draw_categories(renderer.labels))] if renderer.class_names else []
        reference = renderer.labels if renderer.class_names else self.read_domains(rows[0]["result_id"])
        for row in rows:
            domains = self.read_domains(row["result_id"])
            details = (*([f"ARI {row['ari']:z.3f}"] if row["n_scored"] else []), f"seed {row['seed']}")
            pixels = renderer.draw_categories(
                match_domain_colours(domains, reference, len(renderer.class_names))[domains]
            )
            maps.append(MapImage(row["entry"], pixels, details))
        legend = renderer.build_class_legend() or build_legend(list(map(str, range(reference.max() + 1))))
        with use_report_style():
            return _enable_display(plot_map_grid(maps, MAP_COLUMN_COUNT, legend))

    def plot_losses(
        self, method: str, sample: str | None = None, seed: int | None = None, k: K | None = None
    ) -> Figure:
        """Plot the training curves of a result."""
        row = self._find_result(method, sample, seed, k)
        losses = select_arrays(self.fitted(row["result_id"]), LOSS_PREFIX)
        if not losses:
            raise InputError(f"{row['entry']} reports no training curves.")
        with use_report_style():
            return _enable_display(method_charts.plot_loss_curves({row["entry"]: losses}))

    def __repr__(self) -> str:
        return f"BenchmarkRun in {self.output_directory}\n{format_summary(self)}"

    def _repr_html_(self) -> str:
        parts = []
        robustness_tables = iter_robustness_texts(self._shown_leaderboards, show_swept_values(self.results))
        for table in [*iter_table_texts(self._shown_leaderboards), *robustness_tables]:
            parts += [
                f"<h4>{html.escape(table.title)}</h4>",
                table.cells.to_html(index=False, border=0),
                f"<p>{html.escape(table.conclusion)}</p>",
                f"<p><small>{html.escape(table.note)}</small></p>",
            ]
        lines = [
            f"{problem.entry} {problem.outcome} on {problem.sample}: {problem.message}"
            for problem in list_problems(self.results).itertuples()
        ]
        lines += [
            *list_skipped_perturbations(self.manifest["samples"]),
            *list_dataset_notes(self),
            *list_caveats(self),
            f"Report: {self.output_directory / 'report' / 'index.html'}",
        ]
        return "\n".join([*parts, f"<p>{'<br>'.join(map(html.escape, lines))}</p>"])

    @cached_property
    def _scored_results(self) -> pd.DataFrame:
        return self.results.assign(stability=compute_stability_column(MergedRuns([self])))

    @cached_property
    def _leaderboards(self) -> list[Leaderboard]:
        return list(build_leaderboards(self._scored_results, self.manifest["measures"]))

    @cached_property
    def _shown_leaderboards(self) -> list[Leaderboard]:
        results = select_displayed_results(self._scored_results, self.manifest["samples"])
        return list(build_leaderboards(show_swept_values(results), self.manifest["measures"]))

    def _resolve_sample(self, sample: str | None) -> str:
        names = list(select_original_samples(self.manifest["samples"]))
        if sample is None and len(names) > 1:
            raise InputError(f"The run has {len(names)} samples. Name one as `sample`, such as {names[0]!r}.")
        if sample is not None and sample not in self.manifest["samples"]:
            raise make_unknown_name_error("sample", str(sample), self.manifest["samples"])
        return sample or names[0]

    def _find_result(
        self, method: str, sample: str | None, seed: int | None, k: K | None, requires_success: bool = True
    ) -> pd.Series:
        sample = self._resolve_sample(sample)
        rows = self.results[(self.results["sample"] == sample) & (self.results["clustering"] == "native")]
        column = "entry" if method in set(rows["entry"]) else "method"
        if method not in set(rows[column]):
            raise make_unknown_name_error(f"method on {sample}:", str(method), rows["entry"].unique())
        rows = rows[rows[column] == method]
        if column == "method" and (rows["tuning"] == "").any():
            rows = rows[rows["tuning"] == ""]
        if (rows["split"] == "").any():  # a label-free method may also be scored on the hidden spots of splits
            rows = rows[rows["split"] == ""]
        rows = rows.assign(k=rows["k_requested"].astype("string").fillna("auto"))
        for name, requested in {"seed": seed, "k": k}.items():
            if requested is not None:
                values = rows[name].astype(str)
                if str(requested) not in set(values):
                    raise make_unknown_name_error(name, str(requested), values.unique())
                rows = rows[values == str(requested)]
        for name, argument in {"entry": "method", "k": "k"}.items():
            if rows[name].nunique() > 1:
                raise InputError(f"Several results match. Choose `{argument}` from: {', '.join(rows[name].unique())}.")
        if rows["seed"].duplicated().any():
            raise InputError(f"{method} ran on several label splits. Pass a `result_id` of `results` to `fitted`.")
        succeeded_rows = rows[rows["status"] == "ok"]
        if succeeded_rows.empty and requires_success:
            row = rows.iloc[0]
            raise InputError(f"{row['entry']} has the status {row['status']!r} on {sample}: {row['message']}")
        return get_typical_result(rows if succeeded_rows.empty else succeeded_rows)


def _select_leaderboards(leaderboards: list[Leaderboard], dataset: str | None, track: str | None) -> list[Leaderboard]:
    for column, requested in {"dataset": dataset, "track": track}.items():
        names = [leaderboard.results[column].iloc[0] for leaderboard in leaderboards]
        if requested is not None and requested not in names:
            raise make_unknown_name_error(column, str(requested), dict.fromkeys(names))
        leaderboards = [
            leaderboard for leaderboard, name in zip(leaderboards, names, strict=True) if requested in (None, name)
        ]
    if not leaderboards:
        raise InputError("Every trial was skipped, so there is no leaderboard. `results` has the reasons.")
    return leaderboards


def _list_robustness(
    leaderboards: list[Leaderboard], results: pd.DataFrame, dataset: str | None, track: str | None
) -> list[Robustness]:
    if matches := list(iter_robustness(_select_leaderboards(leaderboards, dataset, track), results)):
        return matches
    raise InputError("No matching leaderboard has results on perturbed copies. Give `perturb` to `tissuebench.run`.")


def _enable_display(figure: Figure) -> Figure:
    """IPython renders a `Figure` by itself only after pyplot has been used."""
    figure._repr_png_ = partial(_render_png, figure)  # type: ignore[attr-defined]
    return figure


def _render_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with use_report_style():
        figure.savefig(buffer, format="png", dpi=120)
    return buffer.getvalue()
