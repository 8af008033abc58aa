"""Figures that are grids: heat maps of tables, and panels of spatial maps."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import PIL.Image
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D, Bbox

from tissuebench.reports.figures.maps import MapImage
from tissuebench.reports.figures.style import (
    LEGEND_FONT_SIZE,
    ROW_INCHES,
    add_legend,
    fix_label_positions,
    plan_legend,
    shorten_label,
)

MAX_ANNOTATED_COLUMNS = 14
MAX_TICK_COUNT = 90
PANEL_INCHES = 1.7  # the width of a map with its margins
MAP_INCHES = 1.6  # the longer side of a map
CAPTION_INCHES = 0.32
COLUMN_LEGEND_LABEL_LENGTH = 22


def plot_heat_map(table: pd.DataFrame, colour_bar_label: str, **heatmap_options: Any) -> Figure:
    """Plot a table as a heat map.

    Args:
        table: The values. They are written into the cells if there are at most 14 columns.
        colour_bar_label: What the values are.
        **heatmap_options: Passed to `seaborn.heatmap`.
    """
    is_annotated = table.shape[1] <= MAX_ANNOTATED_COLUMNS
    label_inches = 0.07 * max(len(shorten_label(str(name))) for name in table.index)
    width = min(1.4 + label_inches + (0.42 if is_annotated else 0.17) * table.shape[1], 12)
    figure = Figure(figsize=(width, min(1.3 + ROW_INCHES * len(table), 24)))
    axes = figure.subplots()
    options = {"cmap": "mako_r", "cbar_kws": {"label": colour_bar_label, "aspect": 30}, "annot_kws": {"size": 7}}
    options |= heatmap_options
    sns.heatmap(table, annot=is_annotated, fmt="z.2f", xticklabels=False, yticklabels=False, ax=axes, **options)
    for text in axes.texts:
        text.set_in_layout(False)
    for axis, names, rotation in ((axes.yaxis, table.index, 0), (axes.xaxis, table.columns, 90)):
        step = math.ceil(len(names) / MAX_TICK_COUNT)
        labels = [shorten_label(str(name)) for name in names[::step]]
        axis.set_ticks(np.arange(0.5, len(names), step), labels, rotation=rotation)
    axes.set(xlabel=None, ylabel=None)
    fix_label_positions(axes)
    axes.grid(False)
    figure.set_layout_engine("tight")
    return figure


def plot_map_grid(maps: Sequence[MapImage | None], column_count: int, legend: dict[str, str] | None = None) -> Figure:
    """Arrange maps under their captions.

    Args:
        maps: The cells, row by row. None leaves a cell blank.
        column_count: The largest number of columns.
        legend: The colours to list below the grid, by name. By default, each column gets the legend of its first map,
            or the grid gets one if these are all equal.
    """
    column_count = min(column_count, len(maps))
    legends = [legend] if legend is not None else _list_column_legends(maps, column_count)
    width = PANEL_INCHES * column_count
    legend_plans = [plan_legend(colours, width / len(legends)) for colours in legends]
    legend_height = max(height for _, height in legend_plans)
    shapes = np.array([map_image.pixels.shape[:2] for map_image in maps if map_image])
    pixel_inches = MAP_INCHES / shapes.max()
    cell_height = CAPTION_INCHES + pixel_inches * shapes[:, 0].max() + 0.05
    height = math.ceil(len(maps) / column_count) * cell_height + legend_height
    figure = Figure(figsize=(width, height))
    for index, map_image in enumerate(maps):
        if map_image is None:
            continue
        row, column = divmod(index, column_count)
        map_height, map_width = pixel_inches * np.array(map_image.pixels.shape[:2])
        centre = (column + 0.5) * PANEL_INCHES
        top = height - row * cell_height - CAPTION_INCHES
        box = Bbox.from_bounds(centre - map_width / 2, top - map_height, map_width, map_height)
        figure.add_artist(_MapArtist(map_image.pixels, box.transformed(Affine2D().scale(1 / width, 1 / height))))
        caption = f"{shorten_label(map_image.title, 28)}\n{textwrap.shorten(map_image.subtitle, 32, placeholder='…')}"
        figure.text(centre / width, (top + 0.02) / height, caption.strip(), ha="center", va="bottom", size=7.5)
    label_options = {"max_length": COLUMN_LEGEND_LABEL_LENGTH} if width / len(legends) < 2 * PANEL_INCHES else {}
    for index, (colours, (legend_column_count, _)) in enumerate(zip(legends, legend_plans, strict=True)):
        if colours:
            add_legend(
                figure,
                colours,
                loc="upper center",
                bbox_to_anchor=((index + 0.5) / len(legends), legend_height / height),
                ncols=legend_column_count,
                fontsize=LEGEND_FONT_SIZE,
                **label_options,
            )
    return figure


def _list_column_legends(maps: Sequence[MapImage | None], column_count: int) -> list[dict[str, str]]:
    legends = [
        next((map_image.legend for map_image in maps[column::column_count] if map_image), {})
        for column in range(column_count)
    ]
    return legends[:1] if all(legend == legends[0] for legend in legends) else legends


class _MapArtist(Artist):
    """Draws RGB `pixels` into `box`, in figure coordinates. `imshow` takes several times as long."""

    def __init__(self, pixels: np.ndarray, box: Bbox) -> None:
        super().__init__()
        self._pixels = pixels
        self._box = box

    def draw(self, renderer: RendererBase) -> None:
        """Embed the pixels unchanged in a vector format, and resize them for a raster format."""
        box = self._box.transformed(self.get_transform())
        pixels = self._pixels[::-1]  # a renderer takes the bottom row first
        context = renderer.new_gc()
        if renderer.option_scale_image():
            transform = Affine2D().scale(box.width, box.height)
            renderer.draw_image(context, box.x0, box.y0, pixels, transform)
        else:
            size = (math.ceil(box.width), math.ceil(box.height))
            image = PIL.Image.fromarray(pixels).resize(size, PIL.Image.Resampling.BOX)
            renderer.draw_image(context, round(box.x0), round(box.y0), np.array(image.convert("RGBA")))
        context.restore()
