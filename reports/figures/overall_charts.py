"""The charts of a ranking over several data sets."""

from collections.abc import Mapping
from itertools import combinations

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from tissuebench.reports.columns import HEADINGS
from tissuebench.reports.figures.style import BLUE, GREY, LIGHT_BLUE, NEAR_BLACK, ROW_INCHES, shorten_label
from tissuebench.reports.statistics.overall import OverallRanking
from tissuebench.reports.table_formats import MISSING_CELL

CELL_INCHES = 0.55
CHARACTER_INCHES = 0.068
BAR_CELLS = 2.2  # the width of the bars of the mean ARI
COLOUR_MAP = "Blues"


def compute_platform_scores(overall: OverallRanking, platforms: Mapping[str, str]) -> pd.DataFrame:
    """Average the ARI of each entry over the data sets of each platform.

    Args:
        overall: The ranking.
        platforms: The platform of each sample. A data set of unknown or mixed platforms keeps its own column.
    """
    sample_platforms = overall.samples["sample"].map(platforms).groupby(overall.samples["dataset"]).unique()
    groups = {name: (values[0] if len(values) == 1 else "") or name for name, values in sample_platforms.items()}
    return overall.dataset_scores.T.groupby(groups, sort=False).mean(skipna=False).T


def plot_overview(overall: OverallRanking, platforms: Mapping[str, str]) -> Figure:
    """Plot a bar of each entry's mean ARI, and cells of its ARI by platform, stability, time and memory."""
    table = overall.table
    platform_scores = compute_platform_scores(overall, platforms)
    columns = [(str(name), values, HEADINGS["ari"]) for name, values in platform_scores.items()]
    columns += [(HEADINGS[name].text, table[name], HEADINGS[name]) for name in ("stability", "seconds", "peak_mb")]
    columns = [column for column in columns if column[1].notna().any()]
    labels = _list_labels(table)
    left_inches = 0.2 + CHARACTER_INCHES * max(map(len, labels))
    top_inches = 0.3 + 0.7 * CHARACTER_INCHES * max(len(shorten_label(name, 22)) for name, _, _ in columns)
    grid_inches = (CELL_INCHES * (BAR_CELLS + len(columns)), ROW_INCHES * len(table))
    width, height = left_inches + grid_inches[0] + 0.5, top_inches + grid_inches[1] + 0.6
    figure = Figure(figsize=(width, height))
    axes = figure.add_axes((left_inches / width, 0.6 / height, grid_inches[0] / width, grid_inches[1] / height))

    shades = np.array([_scale_values(values, heading.better) for _, values, heading in columns]).T
    axes.pcolormesh(np.arange(len(columns) + 1), np.arange(len(table) + 1), shades, cmap=COLOUR_MAP, vmin=0, vmax=1.25)
    for index, (_, values, heading) in enumerate(columns):
        number_format = "z.2f" if heading.better == "higher" else heading.number_format
        for row, value in enumerate(values):
            text = MISSING_CELL if pd.isna(value) else format(value, number_format)
            colour = "white" if shades[row, index] > 0.75 else NEAR_BLACK
            axes.text(index + 0.5, row + 0.5, text, ha="center", va="center", size=7, color=colour)
    _draw_mean_bars(axes, table)
    headings = ["Mean ARI", *(shorten_label(name, 22) for name, _, _ in columns)]
    axes.set(xlim=(-BAR_CELLS, len(columns)), ylim=(len(table), 0), frame_on=False)
    axes.xaxis.tick_top()
    positions = [-BAR_CELLS + 0.3, *(np.arange(len(columns)) + 0.4)]
    axes.set_xticks(positions, headings, rotation=40, ha="left", rotation_mode="anchor", size=8)
    axes.set_yticks(np.arange(len(table)) + 0.5, labels, size=8)
    axes.tick_params(length=0)
    axes.grid(False)
    axes.axvline(platform_scores.notna().any().sum(), color="white", lw=4)

    bar_axes = figure.add_axes(((width - 2.3) / width, 0.35 / height, 1.5 / width, 0.09 / height))
    mappable = ScalarMappable(Normalize(0, 1.25), mpl.colormaps[COLOUR_MAP])
    colour_bar = figure.colorbar(mappable, bar_axes, orientation="horizontal", boundaries=np.linspace(0, 1, 21))
    colour_bar.set_ticks([0, 1], labels=["worst in column", "best"], size=7)
    return figure


def find_tied_groups(overall: OverallRanking) -> list[tuple[str, ...]]:
    """Return each longest run of entries, in the order of their mean rank, in which every pair is tied."""
    ranking = overall.ranking
    tied_pairs = {frozenset(pair) for pair in combinations(ranking.entries, 2) if ranking.is_tied(*pair)}
    entries = list(overall.table["mean_rank"].dropna().sort_values(kind="stable").index)
    groups = []
    end = 0
    for start in range(len(entries)):
        previous_end = end
        end = max(end, start + 1)
        while end < len(entries) and all(
            frozenset((entry, entries[end])) in tied_pairs for entry in entries[start:end]
        ):
            end += 1
        if end > previous_end and end - start > 1:
            groups.append(tuple(entries[start:end]))
    return groups


def plot_critical_differences(overall: OverallRanking) -> Figure:
    """Plot the entries on an axis of their mean rank, with a bar under each group of `find_tied_groups`."""
    table = overall.table.dropna(subset="mean_rank").sort_values("mean_rank", kind="stable")
    mean_ranks = table["mean_rank"]
    labels = [f"{label} ({rank:.1f})" for label, rank in zip(_list_labels(table), mean_ranks, strict=True)]
    groups = find_tied_groups(overall)
    left_count = (len(table) + 1) // 2
    first_depth = 1 + 0.4 * len(groups)
    depth = first_depth + left_count - 0.4
    label_inches = 0.2 + CHARACTER_INCHES * max(map(len, labels))
    width, height = 3.2 + 2 * label_inches, 0.55 + 0.2 * depth
    figure = Figure(figsize=(width, height))
    axes = figure.add_axes((label_inches / width, 0.05 / height, 3.2 / width, 0.2 * depth / height))
    for index, (label, rank) in enumerate(zip(labels, mean_ranks, strict=True)):
        is_left = index < left_count
        y = first_depth + (index if is_left else len(table) - 1 - index)
        edge = 1 if is_left else len(table)
        axes.plot([rank, rank, edge], [0, y, y], color=GREY, lw=0.8, clip_on=False)
        axes.text(edge, y, f" {label} ", ha="right" if is_left else "left", va="center", size=8)
    for index, group in enumerate(groups):
        ends = mean_ranks[[group[0], group[-1]]]
        axes.plot(ends, [0.5 + 0.4 * index] * 2, color=BLUE, lw=3, solid_capstyle="round", clip_on=False, zorder=3)
    axes.set(xlim=(1, len(table)), ylim=(depth, 0), yticks=[], xlabel="Mean rank")
    axes.set_xticks(range(1, len(table) + 1, 1 + len(table) // 14))
    axes.xaxis.tick_top()
    axes.xaxis.set_label_position("top")
    axes.spines[["left", "right", "bottom"]].set_visible(False)
    axes.spines["top"].set_color(NEAR_BLACK)
    axes.grid(False)
    return figure


def _list_labels(table: pd.DataFrame) -> list[str]:
    return [
        shorten_label(row.Index) + " †" * pd.notna(row.developed_on) + " [follows sections]" * row.follows_sections
        for row in table.itertuples()
    ]


def _scale_values(values: pd.Series, better: str) -> np.ndarray:
    """Scale from 0 for the worst to 1 for the best. Costs, for which lower is better, are on a log scale."""
    scores = values.to_numpy(float) if better == "higher" else -np.log(values.to_numpy(float).clip(min=0.01))
    extent = np.nanmax(scores) - np.nanmin(scores)
    return (scores - np.nanmin(scores)) / extent if extent else scores * 0 + 1


def _draw_mean_bars(axes: Axes, table: pd.DataFrame) -> None:
    means = table["ari"]
    lengths = (BAR_CELLS - 0.8) * means.clip(lower=0).fillna(0) / max(means.fillna(0).max(), 1e-9)
    colours = [GREY if kind == "control" else LIGHT_BLUE for kind in table["kind"]]
    axes.barh(np.arange(len(table)) + 0.5, lengths, 0.7, -BAR_CELLS, color=colours, lw=0)
    for row, (mean, length) in enumerate(zip(means, lengths, strict=True)):
        text = MISSING_CELL if pd.isna(mean) else f"{mean:z.3f}"
        axes.text(length - BAR_CELLS + 0.05, row + 0.5, text, va="center", size=7, weight="bold")
