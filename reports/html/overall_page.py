"""The sections of the index page that rank the methods over all data sets."""

from collections.abc import Iterator

from tissuebench.reports.figures import overall_charts
from tissuebench.reports.html.assets import AssetWriter
from tissuebench.reports.html.components import Chart, PageSection
from tissuebench.reports.inputs import RunData
from tissuebench.reports.leaderboard_columns import build_overall_columns
from tissuebench.reports.leaderboard_text import format_overall_note
from tissuebench.reports.statistics.overall import OverallRanking

MIN_DIAGRAM_ENTRY_COUNT = 3


def build_overall_section(run: RunData, overall: OverallRanking, assets: AssetWriter) -> PageSection:
    """Return the table of `overall` and, if it is a primary one of several data sets, its figures."""
    columns = build_overall_columns(overall, run.selection.columns)
    note = format_overall_note(overall, columns)
    table = assets.write_columns(f"overall {overall.title}", columns, note, rows=overall.table)
    has_charts = overall.is_primary and min(overall.dataset_scores.shape) > 1
    charts = list(_iter_charts(run, overall, assets)) if has_charts else []
    return PageSection(
        title=overall.title, conclusion=overall.conclusion, tables=[table], charts=charts, has_tables_first=True
    )


def _iter_charts(run: RunData, overall: OverallRanking, assets: AssetWriter) -> Iterator[Chart]:
    platforms = {name: record.get("platform", "") for name, record in run.manifest["samples"].items()}
    caption = (
        "The mean ARI, with grey bars for controls; the ARI on each platform, or on a data set whose platform is "
        "unknown; the ARI between seeds; the mean time; and the largest memory use."
    )
    yield assets.write_chart(f"overview {overall.title}", overall_charts.plot_overview(overall, platforms), caption)
    scores = overall.ranking.scores
    if scores.is_testable and len(overall.ranking.entries) >= MIN_DIAGRAM_ENTRY_COUNT:
        caption = (
            f"Critical-difference diagram {scores.scope}. A bar joins methods of which the table's paired test can "
            "tell no two apart."
        )
        figure = overall_charts.plot_critical_differences(overall)
        yield assets.write_chart(f"critical difference {overall.title}", figure, caption)
