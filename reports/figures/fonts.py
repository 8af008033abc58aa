"""Make Matplotlib read the report's fonts from memory.

FreeType reads each glyph through the Python file object of its font, and each seek refills that object's buffer. With
the file's content in memory, text is measured and drawn about five times as fast, and looks the same.
"""

import io
from pathlib import Path
from typing import Any
from unittest.mock import patch

from matplotlib import font_manager, ft2font
from matplotlib.ft2font import FT2Font


def load_fonts_into_memory(family: str) -> None:
    """Put the regular and the bold font of `family` into Matplotlib's font cache, unless they are already there."""
    with patch.object(ft2font, "FT2Font", _open_font):  # Matplotlib has no option for this
        for weight in ("normal", "bold"):
            font_manager.get_font(font_manager.findfont(font_manager.FontProperties(family=family, weight=weight)))


def _open_font(path: str, **options: Any) -> FT2Font:
    return FT2Font(_FontFile(path), **options)


class _FontFile(io.BytesIO):
    """The content of the file at `path`. The PDF backend converts it to a string to find the font that it embeds."""

    def __init__(self, path: str) -> None:
        super().__init__(Path(path).read_bytes())
        self._path = path

    def __str__(self) -> str:
        return str(self._path)
