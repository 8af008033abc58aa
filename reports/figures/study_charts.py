"""The charts of the study page."""

import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tissuebench.reports.figures.maps import build_legend
from tissuebench.reports.figures.style import (
    GREY,
    NEAR_BLACK,
    ROW_INCHES,
    WIDTH_INCHES,
    add_legend,
    create_figure,
    shorten_label,
)

PANEL_COLUMN_COUNT = 4
PANEL_INCHES = 2.1
MAX_PANEL_COUNT = 24


def plot_condition_fractions(fractions: pd.DataFrame, domain_names: list[str]) -> Figure:
    """Plot each donor's fraction of each domain as a point, and each condition's mean as a bar.

    Args:
        fractions: The result of `compute_condition_fractions`.
        domain_names: The display name of each domain.
    """
    legend = build_legend(list(fractions["condition"].unique()))
    height = min(1.1 + 0.8 * ROW_INCHES * len(domain_names) * len(legend), 24)
    figure, axes = create_figure(WIDTH_INCHES, height)
    bar_height = 0.8 / len(legend)
    for index, (condition, colour) in enumerate(legend.items()):
        rows = fractions[fractions["condition"] == condition]
        offset = (index + 0.5) * bar_height - 0.4
        means = rows.groupby("domain")["fraction"].mean()
        axes.barh(means.index + offset, means, bar_height, color=colour, lw=0)
        axes.scatter(rows["fraction"], rows["domain"] + offset, s=10, c="white", edgecolors=NEAR_BLACK, lw=0.7)
    axes.set_yticks(range(len(domain_names)), [shorten_label(name) for name in domain_names])
    axes.set(xlabel="Fraction of the donor's spots", ylim=(len(domain_names) - 0.5, -0.5))
    axes.grid(False, axis="y")
    add_legend(figure, legend, loc="outside upper center", ncols=min(len(legend), PANEL_COLUMN_COUNT))
    return figure


def plot_volcanoes(differences: pd.DataFrame, domain_names: list[str], max_fdr: float, change_label: str) -> Figure:
    """Plot the p-value of each gene against its change, in a panel for each of the first 24 domains.

    Args:
        differences: The tested rows of one condition, from `compare_conditions`.
        domain_names: The display name of each domain.
        max_fdr: Genes with a lower false discovery rate are highlighted.
        change_label: The title of the x-axis.
    """
    groups = list(differences.groupby("domain"))[:MAX_PANEL_COUNT]
    column_count = min(len(groups), PANEL_COLUMN_COUNT)
    row_count = math.ceil(len(groups) / column_count)
    size = (0.4 + PANEL_INCHES * column_count, 0.4 + PANEL_INCHES * row_count)
    figure, grid = create_figure(*size, nrows=row_count, ncols=column_count, sharey=True, squeeze=False)
    for axes, (domain, rows) in zip(grid.flat, groups, strict=False):
        heights = -np.log10(rows["p"].clip(lower=1e-300))
        for mask, colour in ((rows["fdr"] >= max_fdr, GREY), (rows["fdr"] < max_fdr, "#b3261e")):
            axes.scatter(rows["change"][mask], heights[mask], s=6, color=colour, lw=0, rasterized=True)
        axes.set_title(shorten_label(domain_names[domain], 26))
    for axes in grid.flat[len(groups) :]:
        axes.remove()
    figure.supxlabel(change_label, size="medium")
    figure.supylabel("−log₁₀ p", size="medium")
    return figure
