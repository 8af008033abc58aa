"""The parts of a page, as the templates receive them. Paths are relative to the report's directory."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from tissuebench.reports.columns import Column
from tissuebench.reports.figures.maps import MapImage
from tissuebench.reports.table_formats import detect_numeric_columns


@dataclass(frozen=True)
class Chart:
    """A figure that is saved as PNG and PDF.

    Attributes:
        path: The path of its files, without an extension.
        caption: The text below it.
        width: In CSS pixels.
    """

    path: str
    caption: str
    width: int


@dataclass(frozen=True)
class Table:
    """A table that is saved as CSV, Markdown and LaTeX.

    Attributes:
        path: The path of its files, without an extension.
        cells: The displayed text.
        columns: The heading and the values of each column of `cells`.
        best_mask: The cells that have the best value of their column, (rows, columns).
        row_kinds: A word for each row that styles it, such as "control".
        note: The text below it.
        collapsed_title: If set, the table is collapsed under this title.
    """

    path: str
    cells: pd.DataFrame
    columns: list[Column]
    best_mask: np.ndarray
    row_kinds: list[str]
    note: str
    collapsed_title: str = ""

    @property
    def numeric_columns(self) -> list[bool]:
        """Whether each column holds numbers."""
        return detect_numeric_columns(self.cells)

    @property
    def rows(self) -> list[list[tuple[str, str, bool]]]:
        """For each cell: its text, its unrounded number or "", and whether it is the best."""
        sort_values = zip(*(column.sort_values for column in self.columns), strict=True)
        rows = zip(self.cells.to_numpy(), sort_values, self.best_mask, strict=True)
        return [list(zip(*row, strict=True)) for row in rows]


@dataclass(kw_only=True)
class PageSection:
    """A heading and its content, which is displayed in the order of these attributes.

    Attributes:
        title: The heading.
        heading_level: 2 for `<h2>`, and so on.
        conclusion: A highlighted sentence.
        note: An explanation in small print.
        map_grid: `maps` as one figure, for download.
        legend: The colours of the maps, by name.
        maps: Maps that are embedded in the page.
        has_wide_maps: Whether each map shows several tissue sections.
        charts: Linked figures.
        tables: Sortable tables.
        has_tables_first: Whether `tables` precede the maps and charts.
    """

    title: str
    heading_level: int = 3
    conclusion: str = ""
    note: str = ""
    map_grid: Chart | None = None
    legend: dict[str, str] = field(default_factory=dict)
    maps: list[MapImage] = field(default_factory=list)
    has_wide_maps: bool = False
    charts: list[Chart] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    has_tables_first: bool = False
