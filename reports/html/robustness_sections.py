"""The sections of the index page that show the ARI on perturbed copies."""

import pandas as pd

from tissuebench.reports.figures.robustness_charts import plot_robustness_curves
from tissuebench.reports.html.assets import AssetWriter
from tissuebench.reports.html.components import PageSection
from tissuebench.reports.robustness_text import format_curve_cells, format_failure_summary, format_robustness_note
from tissuebench.reports.statistics.robustness import Robustness
from tissuebench.reports.table_formats import MISSING_CELL


def build_robustness_section(robustness: Robustness, assets: AssetWriter) -> PageSection:
    """Return the figure of `robustness` and its table, whose CSV has a row for each point and the figure's name."""
    title = robustness.leaderboard.title
    name = f"robustness {title}"
    caption = (
        "The ARI against the degree of each perturbation, starting on the left from the unperturbed samples. A band "
        "is the range over seeds, which tells nothing about other tissue. Controls are dashed."
    )
    chart = assets.write_chart(name, plot_robustness_curves(robustness), caption)
    table = assets.write_table(name, _join_cells(robustness), robustness.points, format_robustness_note(robustness))
    return PageSection(title=title, conclusion=format_failure_summary(robustness), charts=[chart], tables=[table])


def _join_cells(robustness: Robustness) -> pd.DataFrame:
    """Put the tables of all curves side by side. An unperturbed column is shown again only if it differs."""
    columns = []
    origin_cells = None
    for curves in robustness.curves:
        cells = format_curve_cells(curves).set_index("Method")
        cells = cells.add_suffix(f" ({curves.scope})" if curves.scope else "")
        is_repeated = origin_cells is not None and cells.iloc[:, :1].equals(origin_cells)
        origin_cells = cells.iloc[:, :1]
        columns.append(cells.iloc[:, 1:] if is_repeated else cells)
    return pd.concat(columns, axis=1).fillna(MISSING_CELL).reset_index()
