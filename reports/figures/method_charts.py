"""The charts that compare methods."""

import math

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from tissuebench.reports.columns import HEADINGS
from tissuebench.reports.figures.maps import build_legend
from tissuebench.reports.figures.style import (
    BLUE,
    GREY,
    LIGHT_BLUE,
    LIGHT_GREY,
    NEAR_BLACK,
    ROW_INCHES,
    WIDTH_INCHES,
    add_legend,
    create_figure,
    fix_label_positions,
    shorten_label,
)
from tissuebench.reports.statistics.leaderboard import Leaderboard

LOSS_COLUMN_COUNT = 4


def plot_score_boxes(leaderboard: Leaderboard, unit_column: str) -> Figure:
    """Plot a box for each entry, over its mean score for each value of `unit_column`, "sample" or "seed"."""
    score_column = leaderboard.score_column
    means = leaderboard.scored_results.groupby(["entry", unit_column])[score_column].mean().dropna().reset_index()
    entries = [entry for entry in leaderboard.table.index if entry in set(means["entry"])]
    figure, axes = create_figure(WIDTH_INCHES, 0.7 + ROW_INCHES * len(entries))
    sns.boxplot(means, x=score_column, y="entry", order=entries, color=LIGHT_BLUE, fliersize=0, width=0.6, ax=axes)
    row_indices = means["entry"].map(entries.index)
    sns.scatterplot(x=means[score_column], y=row_indices, color=NEAR_BLACK, s=9, lw=0, zorder=3, ax=axes)
    _label_axes(axes, entries, HEADINGS[score_column].text)
    return figure


def plot_score_against_time(leaderboard: Leaderboard) -> Figure:
    """Plot each entry's score against its time, with the Pareto front. Names are stacked to avoid overlap."""
    score_column = leaderboard.score_column
    table = leaderboard.table.dropna(subset=[score_column, "seconds"]).sort_values(score_column)
    seconds = table["seconds"].clip(lower=0.01)
    scores = table[score_column]
    figure, axes = create_figure(WIDTH_INCHES, max(3, 0.7 + ROW_INCHES * len(table)))
    controls = set(leaderboard.results.query("kind == 'control'")["entry"])
    colours = [GREY if entry in controls else BLUE for entry in table.index]
    sns.scatterplot(x=seconds, y=scores, c=colours, s=36, zorder=3, ax=axes)
    pareto_front = scores[seconds.sort_values(kind="stable").index].cummax().drop_duplicates()
    axes.step(seconds[pareto_front.index], pareto_front, where="post", color=LIGHT_BLUE, lw=2)
    axes.set(xscale="log", xlabel="Seconds for a trial", ylabel=HEADINGS[score_column].text)
    tick_locator = LogLocator(subs=(1, 2, 5) if seconds.max() < 100 * seconds.min() else (1,))
    axes.xaxis.set(major_locator=tick_locator, major_formatter="{x:g}", minor_formatter="")
    for index, entry in enumerate(table.index):
        axes.annotate(
            shorten_label(entry),
            xy=(seconds[entry], scores[entry]),
            xytext=(1.03, (index + 0.5) / len(table)),
            textcoords="axes fraction",
            arrowprops={"arrowstyle": "-", "color": LIGHT_GREY, "lw": 0.5, "relpos": (0, 0.5), "patchA": None},
            va="center",
        )
    return figure


def plot_ablations(ablations: pd.DataFrame) -> Figure:
    """Plot the mean and the interval of each row of a table from `compute_ablations`."""
    figure, axes = create_figure(WIDTH_INCHES, 0.8 + 0.3 * len(ablations))
    axes.axvline(0, color=NEAR_BLACK, lw=0.8)
    axes.hlines(ablations.index, ablations["low"], ablations["high"], color=LIGHT_BLUE, lw=4)
    sns.scatterplot(x=ablations["mean"], y=ablations.index, color=BLUE, marker="D", zorder=3, ax=axes)
    _label_axes(axes, list(ablations["part"]), "Gain in ARI")
    return figure


def plot_parameter_sweep(means: pd.DataFrame) -> Figure:
    """Plot a table from `iter_parameter_sweeps`, with a dot for each sample and a diamond for their mean."""
    values = list(means["value"].unique())
    figure, axes = create_figure(4.6, 0.8 + 0.3 * len(values))
    sns.stripplot(means, x="ari", y="value", color=GREY, jitter=False, ax=axes)
    sns.pointplot(means, x="ari", y="value", color=BLUE, marker="D", errorbar=None, linestyle="none", ax=axes)
    _label_axes(axes, values, "ARI")
    return figure


def plot_label_curves(points: pd.DataFrame) -> Figure:
    """Plot a table from `iter_label_curves`, with a line for each entry, and a band if it has intervals."""
    figure, axes = create_figure(WIDTH_INCHES + 1, max(3.4, 0.2 * points["entry"].nunique()))
    colours = build_legend(list(points["entry"].unique()))
    sns.lineplot(points, x="revealed", y="ari", hue="entry", palette=colours, marker="o", legend=False, ax=axes)
    for entry, rows in points.sort_values("revealed").groupby("entry"):
        axes.fill_between(rows["revealed"], rows["low"], rows["high"], color=colours[entry], alpha=0.1, lw=0)
    axes.set(xlabel="Fraction of labels revealed", ylabel="ARI on hidden labels")
    add_legend(figure, colours, loc="outside right upper")
    return figure


def plot_loss_curves(losses_by_entry: dict[str, dict[str, np.ndarray]]) -> Figure:
    """Plot a panel for each entry, with a line for each of its curves, which have a value for each epoch."""
    column_count = min(len(losses_by_entry), LOSS_COLUMN_COUNT)
    row_count = math.ceil(len(losses_by_entry) / column_count)
    # The margins are fixed, because a layout engine would take as long as drawing the panels.
    width, height = 2.5 * column_count + 0.3, 1.8 * row_count + 0.3
    margins = {"left": 0.95 / width, "right": 1 - 0.1 / width, "bottom": 0.6 / height, "top": 1 - 0.3 / height}
    margins |= {"wspace": 0.38, "hspace": 0.5}
    figure = Figure(figsize=(width, height))
    figure.supxlabel("Epoch", y=0.06 / height, size="medium")
    figure.supylabel("Loss", x=0.06 / width, size="medium")
    panels = figure.subplots(row_count, column_count, squeeze=False, gridspec_kw=margins)
    for axes in panels.flat[len(losses_by_entry) :]:
        axes.remove()
    for axes, (entry, losses) in zip(panels.flat, losses_by_entry.items(), strict=False):
        lines = [axes.plot(np.arange(1, len(curve) + 1), curve, lw=1)[0] for curve in losses.values()]
        axes.legend(lines, map(shorten_label, losses), frameon=False, fontsize=7, loc="upper right")
        axes.locator_params(nbins=3)
        axes.set_title(shorten_label(entry), y=1)
        fix_label_positions(axes)
    return figure


def _label_axes(axes: Axes, row_names: list[str], x_label: str) -> None:
    axes.set_yticks(range(len(row_names)), [shorten_label(name) for name in row_names])
    axes.set(xlabel=x_label, ylabel=None, ylim=(len(row_names) - 0.5, -0.5))
