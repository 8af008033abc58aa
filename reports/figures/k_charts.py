"""Charts of the evidence against K, and of how domains split as K grows."""

import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tissuebench.reports.figures.style import BLUE, GREY, LIGHT_BLUE, NEAR_BLACK, WIDTH_INCHES, create_figure

MIN_EDGE_FRACTION = 0.1  # of the spots of the domain at the larger K
LEVEL_INCHES = 0.42
NODE_INCHES = 0.3


def draw_k_evidence(evidence: pd.DataFrame, recommended_k: int) -> Figure:
    """Plot each column of `evidence`, whose index is K, in a panel of its own, and mark `recommended_k`."""
    figure, panels = create_figure(1.5 * WIDTH_INCHES, 2.3, ncols=len(evidence.columns))
    for axes, column in zip(panels, evidence, strict=True):
        axes.axvline(recommended_k, color=LIGHT_BLUE, linewidth=6)
        axes.plot(evidence[column], "o-", color=BLUE, markersize=3)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(title=column, xlabel="K")
    return figure


def draw_split_tree(transitions: pd.DataFrame, recommended_k: int) -> Figure:
    """Draw a clustering tree (Zappia and Oshlack 2018), with a row for each K and a node for each domain.

    Args:
        transitions: The result of `count_transitions`.
        recommended_k: The row to highlight.
    """
    nodes = _lay_out_nodes(transitions)
    k_values = nodes.index.unique("k")
    width = max(WIDTH_INCHES, NODE_INCHES * nodes.groupby("k").size().max())
    figure, axes = create_figure(width, 0.4 + LEVEL_INCHES * len(k_values))
    child_sizes = transitions.groupby(["next_k", "next_domain"])["spots"].transform("sum")
    edges = transitions[transitions["spots"] >= MIN_EDGE_FRACTION * child_sizes]
    points = nodes[["x", "y"]].apply(tuple, axis=1)
    segments = [(points[edge.k, edge.domain], points[edge.next_k, edge.next_domain]) for edge in edges.itertuples()]
    spot_count = nodes["spots"].sum() / len(k_values)
    axes.add_collection(LineCollection(segments, linewidths=0.4 + 14 * edges["spots"] / spot_count, colors=GREY))
    is_recommended = nodes.index.get_level_values("k") == recommended_k
    colours = [BLUE if is_highlighted else LIGHT_BLUE for is_highlighted in is_recommended]
    axes.scatter(nodes["x"], nodes["y"], s=90 + 600 * nodes["spots"] / spot_count, c=colours, zorder=2)
    for domain, point, is_highlighted in zip(nodes.index.get_level_values(1), points, is_recommended, strict=True):
        axes.text(*point, str(domain), ha="center", va="center", size=7, c="white" if is_highlighted else NEAR_BLACK)
    axes.set_yticks(range(len(k_values)), [f"K = {k}" for k in k_values])
    axes.set(xticks=[], ylim=(len(k_values) - 0.5, -0.5))
    axes.grid(visible=False)
    return figure


def _lay_out_nodes(transitions: pd.DataFrame) -> pd.DataFrame:
    """Return `spots`, `x` and `y` by K and domain. Each row is sorted by the mean x of its nodes' parents."""
    first_k = transitions["k"].min()
    sizes = transitions[transitions["k"] == first_k].groupby("domain")["spots"].sum()

    def lay_out_row(row_sizes: pd.Series, row_index: int) -> pd.DataFrame:
        x = [position - (len(row_sizes) - 1) / 2 for position in range(len(row_sizes))]
        return pd.DataFrame({"spots": row_sizes, "x": x, "y": row_index})

    rows = {first_k: lay_out_row(sizes, 0)}
    for (k, next_k), edges in transitions.groupby(["k", "next_k"]):
        edges = edges.assign(moment=edges["domain"].map(rows[k]["x"]) * edges["spots"])
        totals = edges.groupby("next_domain")[["moment", "spots"]].sum()
        order = (totals["moment"] / totals["spots"]).sort_values(kind="stable").index
        rows[next_k] = lay_out_row(totals["spots"].loc[order], len(rows))
    return pd.concat(rows, names=["k", "domain"])
