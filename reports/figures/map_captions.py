"""Text and colour bars that are drawn into a map's pixels, so that they reach every page and figure that shows it."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import matplotlib as mpl
import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont

from tissuebench.reports.figures.style import NEAR_BLACK, shorten_label

FONT_PATH = Path(mpl.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
LINE_HEIGHT = 1.35  # in units of the font size
COLOUR_BAR_FONT_FRACTION = 0.06  # of the map's longer side


def draw_text_line(width: int, font_size: int, texts: Iterable[tuple[str, float, float]]) -> np.ndarray:
    """Draw centred texts on a white strip.

    Args:
        width: The strip's width, in pixels.
        font_size: In pixels.
        texts: Each text, the x of its centre, and the width to which it is shortened.

    Returns:
        RGB values, (height, width, 3).
    """
    font = _load_font(font_size)
    strip = PIL.Image.new("RGB", (width, round(LINE_HEIGHT * font_size)), "white")
    drawing = PIL.ImageDraw.Draw(strip)
    for text, centre, max_width in texts:
        line = " ".join(text.split())
        candidates = [line, *(shorten_label(line, length) for length in range(min(len(line) - 1, 80), 3, -1))]
        line = next((candidate for candidate in candidates if font.getlength(candidate) <= max_width), candidates[-1])
        half_width = font.getlength(line) / 2
        drawing.text((np.clip(centre, half_width, width - half_width), strip.height / 2), line, NEAR_BLACK, font, "mm")
    return np.asarray(strip)


def append_colour_bar(pixels: np.ndarray, colour_map_name: str, low_text: str, high_text: str) -> np.ndarray:
    """Return `pixels`, (height, width, 3), above a bar of a Matplotlib colour map whose ends have the two texts."""
    side_length = max(pixels.shape[:2])
    font_size = round(COLOUR_BAR_FONT_FRACTION * side_length)
    width = max(pixels.shape[1], 12 * font_size)
    left = width // 5
    right = width - left
    bar = np.full((font_size, width, 3), 255, dtype=np.uint8)
    bar[font_size // 2 :, left:right] = mpl.colormaps[colour_map_name](np.linspace(0, 1, right - left), bytes=True)[
        :, :3
    ]
    labels = draw_text_line(width, font_size, [(low_text, left, width / 2), (high_text, right, width / 2)])
    padding = width - pixels.shape[1]
    centred = np.pad(pixels, [(0, 0), (padding // 2, padding - padding // 2), (0, 0)], constant_values=255)
    return np.vstack([centred, bar, labels])


@cache
def _load_font(size: int) -> PIL.ImageFont.FreeTypeFont:
    return PIL.ImageFont.truetype(FONT_PATH, size)
