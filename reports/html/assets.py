"""Write the figure and table files that the pages link to."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tissuebench.reports.columns import Column, convert_cells, get_cells, get_values
from tissuebench.reports.figures.style import save_figure
from tissuebench.reports.file_names import NameAllocator
from tissuebench.reports.html.components import Chart, Table
from tissuebench.reports.latex import format_latex_table
from tissuebench.reports.spreadsheet import format_csv
from tissuebench.reports.table_formats import format_markdown_table
from tissuebench.reports.worker_pool import WorkerPool

CSS_PIXELS_PER_INCH = 96
SUBDIRECTORIES = ("figures", "tables", "samples")


class AssetWriter:
    """Writes files under unique names.

    Args:
        directory: The report's directory, in which the `SUBDIRECTORIES` are created.
        save_figures: If False, charts get their paths but are not rendered.
        pool: Workers that help to render them. The files exist after its `wait_for_tasks`.
    """

    def __init__(self, directory: Path, save_figures: bool = True, pool: WorkerPool | None = None) -> None:
        self._pool = pool or WorkerPool()
        self._directory = directory
        self._save_figures = save_figures
        self._allocators = {subdirectory: NameAllocator() for subdirectory in SUBDIRECTORIES}
        for subdirectory in SUBDIRECTORIES:
            (directory / subdirectory).mkdir(parents=True)

    def allocate_path(self, subdirectory: str, name: str) -> str:
        """Return an unused relative path in `subdirectory`, without an extension, that is derived from `name`."""
        return f"{subdirectory}/{self._allocators[subdirectory].allocate_name(name)}"

    def write_chart(self, name: str, figure: Figure, caption: str = "") -> Chart:
        """Save `figure` as PNG and PDF, under a file name that is derived from `name`."""
        path = self.allocate_path("figures", name)
        chart = Chart(path, caption, round(CSS_PIXELS_PER_INCH * figure.get_figwidth()))
        if self._save_figures:
            self._pool.run_task(partial(save_figure, figure, self._directory / path))
        return chart

    def write_table(
        self,
        name: str,
        cells: pd.DataFrame,
        values: pd.DataFrame | None = None,
        note: str = "",
        collapsed_title: str = "",
    ) -> Table:
        """Save a table as CSV, Markdown and LaTeX.

        Args:
            name: The text that the file name is derived from.
            cells: The displayed text.
            values: The complete, unrounded data for the CSV. By default, it holds `cells`.
            note: The text below the table.
            collapsed_title: If set, the page collapses the table under this title.
        """
        columns = convert_cells(cells, values)
        return self._write_files(name, columns, cells if values is None else values, note, collapsed_title, None)

    def write_columns(
        self,
        name: str,
        columns: list[Column],
        note: str = "",
        collapsed_title: str = "",
        rows: pd.DataFrame | None = None,
    ) -> Table:
        """Like `write_table`, with the same headings in every format.

        `rows` is the leaderboard's table behind `columns`. The best values of its ranked entries are set in bold.
        """
        return self._write_files(name, columns, get_values(columns), note, collapsed_title, rows)

    def write_text(self, path: str, content: str) -> None:
        """Write a file with a fixed `path`, relative to the report's directory."""
        (self._directory / path).parent.mkdir(exist_ok=True)
        (self._directory / path).write_text(content, "utf-8")

    def _write_files(
        self,
        name: str,
        columns: list[Column],
        values: pd.DataFrame,
        note: str,
        collapsed_title: str,
        rows: pd.DataFrame | None,
    ) -> Table:
        path = self.allocate_path("tables", name)
        cells = get_cells(columns)
        best_mask = np.zeros(cells.shape, dtype=bool)
        if rows is None:
            row_kinds = list(cells["Verdict"]) if "Verdict" in cells else [""] * len(cells)
        else:
            row_kinds = list(rows["kind"].mask(rows["follows_sections"], "follows sections"))
            candidate_mask = rows["rank"].notna() & ~rows["follows_sections"]
            best_mask = np.array([column.find_best(candidate_mask) for column in columns]).T
        self.write_text(f"{path}.csv", format_csv(values))
        self.write_text(f"{path}.md", format_markdown_table(cells, note))
        if best_mask.any():
            note = f"{note} Bold is a column's best value among the ranked methods, which is not a test.".strip()
        self.write_text(f"{path}.tex", format_latex_table(cells, note, best_mask))
        return Table(path, cells, columns, best_mask, row_kinds, note, collapsed_title)
