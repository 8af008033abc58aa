"""The colours, sizes and helpers that all charts share."""

import math
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import PIL.Image
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from tissuebench.reports.figures.fonts import load_fonts_into_memory
from tissuebench.reports.figures.png import encode_png

BLUE = "#1557a0"
LIGHT_BLUE = "#a9c7ea"
GREY = "#9aa7b8"
LIGHT_GREY = "#c5ccd6"
NEAR_BLACK = "#1c2430"
ROW_INCHES = 0.24
WIDTH_INCHES = 5.8
LEGEND_FONT_SIZE = 7.5
FIGURE_DPI = 150
FONT_FAMILY = "DejaVu Sans"


def use_report_style() -> AbstractContextManager[None]:
    """Return a context with the report's Matplotlib settings, in which users' text is never parsed as mathematics."""
    load_fonts_into_memory(FONT_FAMILY)
    overrides = {
        "text.parse_math": False,
        "text.hinting": "no_hinting",  # hinting doubles the time to draw a figure with many labels
        "font.family": FONT_FAMILY,
        "grid.color": "#e6e9ee",
        "axes.edgecolor": LIGHT_GREY,
    }
    return mpl.rc_context(sns.axes_style("whitegrid") | sns.plotting_context("paper") | overrides)


def create_figure(width: float, height: float, **subplot_options: Any) -> tuple[Figure, Any]:
    """Return a figure of `width` × `height` inches with a constrained layout, and its `subplots(**subplot_options)`."""
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(**subplot_options)


def save_figure(figure: Figure, path: Path) -> None:
    """Save `figure` in the report's style as PNG and PDF. `path` has no extension."""
    with use_report_style():
        figure.set_dpi(FIGURE_DPI)
        canvas = FigureCanvasAgg(figure)  # the layout and the PNG share its renderer, which caches the sizes of texts
        if layout_engine := figure.get_layout_engine():  # run it once; otherwise each `savefig` draws twice
            layout_engine.execute(figure)
            figure.set_layout_engine(None)
        canvas.draw()
        image = PIL.Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")  # the background is opaque
        Path(f"{path}.png").write_bytes(encode_png(np.asarray(image), FIGURE_DPI))
        FigureCanvasBase(figure)  # otherwise the figure's reference cycles keep the pixels until a garbage collection
        figure.savefig(f"{path}.pdf", dpi=FIGURE_DPI, metadata={"CreationDate": None})


def fix_label_positions(axes: Axes) -> None:
    """Stop `axes`, which has no axis labels, from measuring its tick labels in each draw to position them."""
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_label_coords(0, 0)


def shorten_label(text: str, max_length: int = 34) -> str:
    """Replace the middle of `text` with an ellipsis if it is longer than `max_length`."""
    return text if len(text) <= max_length else f"{text[: max_length // 2]}…{text[1 - max_length // 2 :]}"


def plan_legend(colours: dict[str, str], width_inches: float) -> tuple[int, float]:
    """Return the number of columns, and the height in inches, of a legend at `LEGEND_FONT_SIZE` that fits a width."""
    if not colours:
        return 1, 0.0
    column_inches = 0.4 + 0.07 * max(len(shorten_label(name)) for name in colours)
    column_count = max(1, min(len(colours), int(width_inches / column_inches)))
    return column_count, 0.15 + 0.165 * math.ceil(len(colours) / column_count)


def add_legend(figure: Figure, colours: dict[str, str], max_length: int = 34, **legend_options: Any) -> None:
    """Add a legend of `colours`, by names shortened to `max_length`. `legend_options` are passed to `Figure.legend`."""
    handles = [Patch(color=colour) for colour in colours.values()]
    labels = [shorten_label(name, max_length) for name in colours]
    figure.legend(handles, labels, frameon=False, handlelength=0.9, **legend_options)
