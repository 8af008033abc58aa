"""The charts of one result's domains. A `legend` has the colour of each domain, by name, in the domains' order."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from tissuebench.datasets.subsample import subsample_indices
from tissuebench.metrics.trajectory import compute_paga_tree
from tissuebench.reports.figures.maps import build_legend
from tissuebench.reports.figures.style import (
    GREY,
    LEGEND_FONT_SIZE,
    NEAR_BLACK,
    ROW_INCHES,
    WIDTH_INCHES,
    add_legend,
    create_figure,
    plan_legend,
    shorten_label,
)

MIN_DRAWN_CONNECTIVITY = 0.05  # for PAGA edges outside the spanning tree
VOLUME_MAX_SPOTS = 12_000


def plot_umap_and_paga(points: pd.DataFrame, connectivities: np.ndarray, legend: dict[str, str]) -> Figure:
    """Plot the UMAP beside the PAGA graph, whose nodes are at their domains' median positions.

    Args:
        points: A row for each spot: `u`, `v` and `domain`.
        connectivities: PAGA's edge weights, (domains, domains).
        legend: The domains' colours.
    """
    figure, (umap_axes, paga_axes) = create_figure(WIDTH_INCHES + 2.4, 4, ncols=2, sharex=True, sharey=True)
    domain_colours = np.array(list(legend.values()))
    _scatter_points(umap_axes, points, domain_colours[points["domain"]], "UMAP")
    nodes = points.groupby("domain")[["u", "v"]].median()
    tree_edges = {frozenset(edge) for edge in compute_paga_tree(connectivities)}
    for edge in np.argwhere(np.triu(connectivities) > 0).tolist():
        is_tree_edge = frozenset(edge) in tree_edges
        connectivity = connectivities[*edge]
        if is_tree_edge or connectivity >= MIN_DRAWN_CONNECTIVITY:
            colour = NEAR_BLACK if is_tree_edge else GREY
            paga_axes.plot(*nodes.loc[edge].to_numpy().T, color=colour, lw=0.6 + 6 * connectivity)
    _scatter_points(paga_axes, nodes, domain_colours[nodes.index], "PAGA", size=260)
    for domain, node in nodes.iterrows():
        paga_axes.text(
            node["u"], node["v"], str(domain), ha="center", va="center", color="white", weight="bold", zorder=4
        )
    _add_legend_below(figure, legend)
    return figure


def plot_umap_by_section(points: pd.DataFrame, sections: pd.Series) -> Figure:
    """Plot the `u` and `v` of `points`, coloured by the categorical `sections`, in random order."""
    figure, axes = create_figure(WIDTH_INCHES, 3.8)
    legend = build_legend(list(sections.cat.categories))
    order = np.random.default_rng(0).permutation(len(points))
    _scatter_points(axes, points.iloc[order], sections.astype(str).map(legend).to_numpy()[order], "UMAP by section")
    _add_legend_below(figure, legend)
    return figure


def plot_composition(fractions: pd.DataFrame, legend: dict[str, str]) -> Figure:
    """Plot `fractions`, a table of sections × domain names, as a stacked bar for each section."""
    figure, axes = create_figure(WIDTH_INCHES, min(0.8 + ROW_INCHES * len(fractions), 24))
    fractions.plot.barh(stacked=True, color=legend, width=0.8, lw=0, legend=False, ax=axes)
    axes.set_yticks(range(len(fractions)), [shorten_label(name) for name in fractions.index])
    axes.set(xlabel="Fraction of the section's spots", ylabel=None, xlim=(0, 1), ylim=(len(fractions) - 0.5, -0.5))
    _add_legend_below(figure, legend)
    return figure


def plot_volume(spots: pd.DataFrame, domains: np.ndarray, legend: dict[str, str]) -> Figure:
    """Plot the `x`, `y` and `z` of a subsample of `spots`, coloured by `domains`, (spots,)."""
    figure, axes = create_figure(WIDTH_INCHES, 5, subplot_kw={"projection": "3d"})
    indices = subsample_indices(len(spots), VOLUME_MAX_SPOTS)
    colours = np.array(list(legend.values()))[domains[indices]]
    axes.scatter(*spots[["x", "y", "z"]].to_numpy()[indices].T, c=colours, s=3, lw=0, depthshade=False, rasterized=True)
    axes.set(xlabel="x", ylabel="y", zlabel="z")
    axes.set_box_aspect(None, zoom=0.9)
    axes.view_init(elev=18)
    _add_legend_below(figure, legend)
    return figure


def _scatter_points(axes: Axes, points: pd.DataFrame, colours: np.ndarray, title: str, size: int = 7) -> None:
    unique_colours, indices = np.unique(colours.astype(str), return_inverse=True)
    rgba_values = to_rgba_array(unique_colours)[indices]
    axes.scatter(points["u"], points["v"], c=rgba_values, s=size, lw=0, zorder=3, rasterized=size < 50)
    axes.set(title=title, xticks=[], yticks=[])


def _add_legend_below(figure: Figure, legend: dict[str, str]) -> None:
    """Make `figure` taller by the height of the legend."""
    column_count, legend_inches = plan_legend(legend, figure.get_figwidth())
    figure.set_figheight(figure.get_figheight() + legend_inches)
    add_legend(figure, legend, loc="outside lower center", ncols=column_count, fontsize=LEGEND_FONT_SIZE)
