"""Rewrite the published leaderboard in a checkout: the marked parts of two pages, two figures and a CSV."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps
from matplotlib.figure import Figure

from tissuebench.datasets.errors import InputError, wrap_read_errors
from tissuebench.harness.core.atomic_write import write_file
from tissuebench.harness.outputs.merge import MergedRuns
from tissuebench.harness.outputs.run_data import build_run_data
from tissuebench.harness.storage.run import Run
from tissuebench.methods import registry
from tissuebench.reports.figures.grids import plot_map_grid
from tissuebench.reports.figures.maps import MapImage, MapRenderer, match_domain_colours
from tissuebench.reports.figures.overall_charts import plot_overview
from tissuebench.reports.figures.style import FIGURE_DPI, use_report_style
from tissuebench.reports.published_leaderboard import PublishedLeaderboard
from tissuebench.reports.selection import remove_perturbed_copies
from tissuebench.reports.spreadsheet import format_csv
from tissuebench.reports.statistics.leaderboard import get_typical_result

SUITE_NAME = "standard"
START_MARKER = "<!-- leaderboard: start -->"
END_MARKER = "<!-- leaderboard: end -->"
README_LINKS = "![One annotated sample of each data set, and the domains of the best methods](docs/maps.png)\n\n"
PAGE_LINKS = (
    "![The ARI of each method by platform, with its stability, time and memory](leaderboard.png)\n\n"
    "[leaderboard.csv](leaderboard.csv) has the scores on each sample.\n\n"
)
MAPPED_ENTRY_COUNT = 2
MAP_PIXELS = 240


def write_published_docs(runs: Sequence[Run], checkout: Path) -> list[Path]:
    """Rewrite the leaderboard in the directory `checkout` from `runs`, which are merged. No data is read.

    Returns:
        The paths that were written.

    Raises:
        InputError: If a run is of another suite, or a page lacks its markers. Nothing is written then.
    """
    for run in runs:
        if (name := run.manifest["suite"]["name"]) != SUITE_NAME:
            raise InputError(
                f"{run.output_directory} holds the suite {name!r}, and the leaderboard needs {SUITE_NAME!r}."
            )
    merged = MergedRuns(runs)
    leaderboard = PublishedLeaderboard(remove_perturbed_copies(build_run_data(merged)))
    omission_note = _format_omission_note(merged)
    sections = {
        "README.md": README_LINKS + omission_note + leaderboard.format_readme_section(),
        "docs/leaderboard.md": omission_note + PAGE_LINKS + leaderboard.format_page_section(),
    }
    contents: dict[str, str | bytes] = {
        name: _replace_section(checkout / name, text) for name, text in sections.items()
    }
    contents["docs/leaderboard.csv"] = format_csv(leaderboard.build_score_table())
    platforms = {name: record.get("platform", "") for name, record in merged.manifest["samples"].items()}
    with use_report_style():
        contents["docs/leaderboard.png"] = _encode_png(plot_overview(leaderboard.main_ranking, platforms))
        contents["docs/maps.png"] = _encode_png(_plot_best_maps(merged, leaderboard))
    for name, content in contents.items():
        write_file(checkout / name, content)
    return [checkout / name for name in contents]


def _format_omission_note(merged: MergedRuns) -> str:
    """Return a paragraph that names the built-in methods for single sections that have no result, or "" if all have."""
    included_names = set(merged.results["method"])
    omitted_names = [
        f"`{name}`"
        for name in registry.METHODS
        if name not in included_names and "sections" not in registry.get_method_class(name).needs
    ]
    if not omitted_names:
        return ""
    return f"**This leaderboard is incomplete.** It has no results of {', '.join(omitted_names)}.\n\n"


def _replace_section(path: Path, section: str) -> str:
    """Return the text of the page at `path`, with `section` between its markers."""
    with wrap_read_errors(path):
        text = path.read_text("utf-8")
    if re.findall(f"{START_MARKER}|{END_MARKER}", text) != [START_MARKER, END_MARKER]:
        raise InputError(f"{path} must contain {START_MARKER} and then {END_MARKER}, once each.")
    return f"{text.partition(START_MARKER)[0]}{START_MARKER}\n\n{section}\n{END_MARKER}{text.partition(END_MARKER)[2]}"


def _plot_best_maps(merged: MergedRuns, leaderboard: PublishedLeaderboard) -> Figure:
    """Map the first sample of each data set: its annotation, and the typical seed of the best entries overall."""
    ranking = leaderboard.main_ranking
    succeeded = ranking.scored_results.query("status == 'ok'")
    columns = []
    for sample_name in ranking.samples.drop_duplicates("dataset")["sample"]:
        renderer = MapRenderer(merged.read_spots(sample_name))
        maps: list[MapImage | None] = [MapImage(sample_name, _draw_map(renderer, renderer.labels), ("Annotation",))]
        for entry in ranking.table.dropna(subset="rank").index[:MAPPED_ENTRY_COUNT]:
            rows = succeeded[(succeeded["sample"] == sample_name) & (succeeded["entry"] == entry)]
            if rows.empty:
                maps.append(None)
                continue
            row = get_typical_result(rows)
            domains = merged.read_domains(row["result_id"])
            colours = match_domain_colours(domains, renderer.labels, len(renderer.class_names))
            maps.append(MapImage(entry, _draw_map(renderer, colours[domains]), (f"ARI {row['ari']:z.2f}",)))
        columns.append(maps)
    return plot_map_grid(
        [cell for row_maps in zip(*columns, strict=True) for cell in row_maps], len(columns), legend={}
    )


def _draw_map(renderer: MapRenderer, colour_indices: np.ndarray) -> np.ndarray:
    """Draw a map at one size for all samples, because a grid draws all its maps at one scale."""
    image = PIL.Image.fromarray(renderer.draw_categories(colour_indices))
    return np.asarray(PIL.ImageOps.contain(image, (MAP_PIXELS, MAP_PIXELS), PIL.Image.Resampling.BOX))


def _encode_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=FIGURE_DPI)
    return buffer.getvalue()
