"""The chart of the ARI against the degree of each perturbation."""

import math
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tissuebench.reports.figures.maps import build_legend
from tissuebench.reports.figures.style import LEGEND_FONT_SIZE, NEAR_BLACK, create_figure, shorten_label
from tissuebench.reports.statistics.robustness import PERTURBATION_KINDS, Robustness

COLUMN_COUNT = 2
PANEL_INCHES = (3.3, 2.5)
LEGEND_INCHES = (1.8, 0.17)  # its width, and the height of a row
FAILURE_STYLE: dict[str, Any] = {"marker": "x", "markersize": 8, "markeredgewidth": 1.5, "linestyle": "none"}


def plot_robustness_curves(robustness: Robustness) -> Figure:
    """Plot a panel for each of `robustness.curves`. Each starts on the left with the unperturbed samples."""
    points = robustness.points
    table = robustness.leaderboard.table
    colours = build_legend([entry for entry in table.index if entry in set(points["entry"])])
    styles: dict[str, dict[str, Any]] = {
        entry: {"color": colour, "marker": "o", "markersize": 3, "linestyle": "--" if is_control else "-"}
        for (entry, colour), is_control in zip(
            colours.items(), table.loc[list(colours), "kind"] == "control", strict=True
        )
    }
    column_count = min(len(robustness.curves), COLUMN_COUNT)
    row_count = math.ceil(len(robustness.curves) / column_count)
    width = PANEL_INCHES[0] * column_count + LEGEND_INCHES[0]
    height = max(PANEL_INCHES[1] * row_count, LEGEND_INCHES[1] * (len(styles) + 3))
    figure, panels = create_figure(width, height, nrows=row_count, ncols=column_count, sharey=True, squeeze=False)
    for axes in panels.flat[len(robustness.curves) :]:
        axes.remove()
    for axes, curves in zip(panels.flat, robustness.curves, strict=False):
        for entry, rows in curves.points.groupby("entry", sort=False):
            axes.plot(rows["degree"], rows["ari"], **styles[entry])
            axes.fill_between(rows["degree"], rows["ari_min"], rows["ari_max"], color=colours[entry], alpha=0.12, lw=0)
            failed_rows = rows[rows["failed"] > 0]
            axes.plot(failed_rows["degree"], failed_rows["ari"], color=colours[entry], **FAILURE_STYLE)
        if PERTURBATION_KINDS[curves.kind].origin:  # a fraction
            axes.set_xscale("log")
            axes.invert_xaxis()
        degrees = curves.points["degree"].unique()
        axes.set_xticks(degrees, [f"{degree:g}" for degree in degrees])
        axes.minorticks_off()
        axes.set_xlabel(shorten_label(curves.label, 52))
    for axes in panels[:, 0]:
        axes.set_ylabel("ARI")
    handles = [Line2D([], [], label=shorten_label(entry), **style) for entry, style in styles.items()]
    if points["failed"].any():
        handles.append(Line2D([], [], label="A trial failed", color=NEAR_BLACK, **FAILURE_STYLE))
    figure.legend(handles=handles, loc="outside right upper", frameon=False, fontsize=LEGEND_FONT_SIZE)
    return figure
