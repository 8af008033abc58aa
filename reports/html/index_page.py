"""The sections of the index page: the leaderboards, and the figures that compare the methods."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from tissuebench.reports import label_free, leaderboard_columns, leaderboard_text
from tissuebench.reports.columns import HEADINGS, Column, Heading, drop_empty_columns, get_heading
from tissuebench.reports.figures import method_charts
from tissuebench.reports.figures.grids import plot_heat_map, plot_map_grid
from tissuebench.reports.figures.maps import MapImage
from tissuebench.reports.figures.style import shorten_label
from tissuebench.reports.html.assets import AssetWriter
from tissuebench.reports.html.components import Chart, PageSection
from tissuebench.reports.html.overall_page import build_overall_section
from tissuebench.reports.html.sample_page import ANNOTATION_TITLE
from tissuebench.reports.inputs import RunData
from tissuebench.reports.paper.methods_text import MethodsText
from tissuebench.reports.spreadsheet import format_csv
from tissuebench.reports.statistics.ablations import compute_ablations
from tissuebench.reports.statistics.leaderboard import Leaderboard
from tissuebench.reports.statistics.overall import build_overall_rankings, build_overall_table, has_several_datasets
from tissuebench.reports.statistics.sweeps import iter_label_curves, iter_parameter_sweeps, list_tuned_configurations


def write_summary(run: RunData, leaderboards: list[Leaderboard], assets: AssetWriter) -> dict[str, Any]:
    """Write the overall tables and the files for a paper.

    Returns:
        The variable `summary` of the index page's template.
    """
    rankings = list(build_overall_rankings(leaderboards))
    shown_rankings = rankings if has_several_datasets(leaderboards) else []
    methods_text = MethodsText(run, leaderboards, shown_rankings)
    content_by_path = {
        "tables/overall.csv": format_csv(build_overall_table(rankings)),
        "paper/methods.txt": methods_text.format_text() + "\n",
        "paper/methods.tex": methods_text.format_latex(),
        "paper/references.bib": methods_text.bibliography.format_bibtex(),
    }
    for path, content in content_by_path.items():
        assets.write_text(path, content)
    return {
        "overall_sections": [build_overall_section(run, overall, assets) for overall in shown_rankings],
        "dataset_notes": leaderboard_text.list_dataset_notes(run),
        "methods_text": methods_text,
    }


def build_leaderboard_section(run: RunData, leaderboard: Leaderboard, assets: AssetWriter) -> PageSection:
    """Return the main table of `leaderboard`, and collapsed tables of all its scores and of its tissue sections."""
    title = leaderboard.title
    rows = leaderboard.table
    main_columns = leaderboard_columns.build_leaderboard_columns(leaderboard, run.selection.columns)
    main_note = leaderboard_text.format_leaderboard_note(leaderboard, main_columns)
    score_columns = leaderboard_columns.build_score_columns(leaderboard, run.manifest["measures"])
    score_note = " ".join(leaderboard_columns.list_column_notes(leaderboard.scored_results, score_columns))
    tables = [
        assets.write_columns(f"leaderboard {title}", main_columns, main_note, rows=rows),
        assets.write_columns(f"scores {title}", score_columns, score_note, "All scores", rows),
    ]
    if columns := leaderboard_columns.build_section_columns(leaderboard, run.sections):
        tables.append(assets.write_columns(f"sections {title}", columns, "", "ARI in each section", rows))
    configurations = list_tuned_configurations(leaderboard)
    if not configurations.empty:
        columns = [
            Column(HEADINGS["method"], configurations["entry"]),
            Column(Heading("Chosen configuration", "The best one on other samples."), configurations["configuration"]),
            Column(Heading("Scored on", "The samples that it was then run on."), configurations["samples"]),
        ]
        tables.append(assets.write_columns(f"tuning {title}", columns, collapsed_title="Chosen parameters"))
    return PageSection(title=title, conclusion=leaderboard.conclusion, tables=tables)


def iter_comparison_sections(
    run: RunData, leaderboards: list[Leaderboard], assets: AssetWriter
) -> Iterator[PageSection]:
    """Yield each leaderboard's charts, ablations and sweeps, then the label curves and the label-free evaluation."""
    for leaderboard in leaderboards:
        if score_charts := list(_iter_score_charts(leaderboard, assets)):
            yield PageSection(title=leaderboard.title, charts=score_charts)
        ablations, note = compute_ablations(leaderboard)
        if not ablations.empty:
            yield _build_ablation_section(leaderboard.title, ablations, note, assets)
        if sweep_charts := list(_iter_sweep_charts(leaderboard, assets)):
            note = "A sensitivity analysis. The best value on these samples is not an estimate for other samples."
            yield PageSection(title=f"Parameter sweeps · {leaderboard.title}", note=note, charts=sweep_charts)
    for title, points in iter_label_curves(leaderboards):
        figure = method_charts.plot_label_curves(points)
        caption = "The mean ARI." + (" Bands are 95% intervals." if points["low"].notna().any() else "")
        chart = assets.write_chart(f"label share {title}", figure, caption)
        yield PageSection(title=f"Fraction of labels revealed · {title}", charts=[chart])
    tracking = label_free.tracking(run.results)
    if not tracking.empty:
        yield _build_tracking_section(tracking, assets)


def write_overview_grid(
    leaderboards: list[Leaderboard], thumbnails: dict[str, dict[str, MapImage]], assets: AssetWriter
) -> Chart | None:
    """Save a figure of maps, with a column for each sample and a row for the annotation and for each entry.

    Args:
        leaderboards: They give the order of the entries.
        thumbnails: The maps, by sample name and then by title.
        assets: Writes the figure.

    Returns:
        The chart, or None if there is no map or only one sample.
    """
    leaderboards = sorted(leaderboards, key=lambda leaderboard: leaderboard.is_semi_supervised)
    entries = (entry for leaderboard in leaderboards for entry in leaderboard.table.index)
    cells = [
        _add_sample_name(maps[title], sample_name) if title in maps else None
        for title in dict.fromkeys([ANNOTATION_TITLE, *entries])
        if any(title in maps for maps in thumbnails.values())
        for sample_name, maps in thumbnails.items()
    ]
    if not cells or len(thumbnails) < 2:
        return None
    return assets.write_chart("maps", plot_map_grid(cells, len(thumbnails)))


def _add_sample_name(thumbnail: MapImage, sample_name: str) -> MapImage:
    return replace(thumbnail, details=(shorten_label(sample_name, 18), *thumbnail.details[:1]))


def _iter_score_charts(leaderboard: Leaderboard, assets: AssetWriter) -> Iterator[Chart]:
    trials = leaderboard.scored_results.dropna(subset=leaderboard.score_column)
    if trials["entry"].nunique() < 2:
        return
    heading = HEADINGS[leaderboard.score_column].text
    unit_column = "sample" if trials["sample"].nunique() > 1 else "seed"
    if trials[unit_column].nunique() > 1:
        figure = method_charts.plot_score_boxes(leaderboard, unit_column)
        caption = f"{heading}, with a dot for each {unit_column}."
        if unit_column == "seed":
            caption += " It shows how much a rerun varies, and nothing about other tissue."
        yield assets.write_chart(f"boxes {leaderboard.title}", figure, caption)
    if leaderboard.table["seconds"].notna().sum() > 2:
        figure = method_charts.plot_score_against_time(leaderboard)
        caption = f"{heading} against time. The line joins the methods that no faster one beats; controls are grey."
        yield assets.write_chart(f"time {leaderboard.title}", figure, caption)
    native_results = leaderboard.results.query("clustering == 'native'")
    means = native_results.pivot_table(leaderboard.score_column, "entry", "sample", sort=False)
    if means.shape[1] > 1:
        figure = plot_heat_map(means.reindex(leaderboard.table.index), heading)
        caption = f"{heading} on each sample. A blank is a missing result."
        yield assets.write_chart(f"heat map {leaderboard.title}", figure, caption)


def _iter_sweep_charts(leaderboard: Leaderboard, assets: AssetWriter) -> Iterator[Chart]:
    for title, means in iter_parameter_sweeps(leaderboard):
        caption = f"{title}. A dot for each sample, and a diamond for their mean."
        yield assets.write_chart(f"sweep {title}", method_charts.plot_parameter_sweep(means), caption)


def _build_ablation_section(title: str, ablations: pd.DataFrame, note: str, assets: AssetWriter) -> PageSection:
    columns = [
        Column(Heading("Part", "The part of the method that is removed."), ablations["part"]),
        Column(Heading("With", "The method that has the part."), ablations["with"]),
        Column(Heading("Without", "The method that lacks it."), ablations["without"]),
        Column(replace(HEADINGS["gain"], description="The ARI with the part minus that without."), ablations["mean"]),
        Column(Heading("Wins", "How often the part raises the ARI.", "higher", "d"), ablations["wins"]),
        Column(Heading("95% interval", "That of the gain.", "higher", "z.2f"), ablations["low"], ablations["high"]),
        leaderboard_columns.build_p_column(Heading("p", "The paired test of a gain of 0."), ablations["p"]),
    ]
    figure = method_charts.plot_ablations(ablations)
    return PageSection(
        title=f"Ablations · {title}",
        charts=[assets.write_chart(f"ablations {title}", figure, "The gain in ARI from each part.")],
        tables=[assets.write_columns(f"ablations {title}", drop_empty_columns(columns), note)],
    )


def _build_tracking_section(tracking: pd.DataFrame, assets: AssetWriter) -> PageSection:
    by_score = tracking.groupby("score", sort=False)
    means = by_score[["spearman", "first", "shortlist"]].mean()
    correlations = by_score["spearman"]
    loss_text = "How far {} is below that of the sample's best method."
    headings = [
        Heading("Score", "The label-free score. 'any method' is a random choice."),
        Heading("Samples", "The number of annotated samples that have the score.", number_format="d"),
        Heading("Spearman with ARI", "The rank correlation over the methods.", "higher", "z.2f"),
        Heading("Range", "The lowest and the highest correlation of a sample.", "higher", "z.2f"),
        Heading("ARI lost by its first", loss_text.format("the ARI of the score's first choice"), "lower"),
        Heading("By the best of its three", loss_text.format("the best ARI of its first three"), "lower"),
    ]
    columns = [
        Column(headings[0], means.index.to_series().map(lambda name: get_heading(name).text)),
        Column(headings[1], by_score["sample"].nunique()),
        Column(headings[2], means["spearman"]),
        Column(headings[3], correlations.min(), correlations.max()),
        Column(headings[4], means["first"]),
        Column(headings[5], means["shortlist"]),
    ]
    note = (
        "Means over the annotated samples. Each correlation is over the label-free methods that found the requested K, "
        "without the controls."
    )
    table = assets.write_columns("label-free", columns, note)
    return PageSection(title="Selecting a method by label-free scores", tables=[table])
