import io

import numpy as np
import PIL.Image
import pytest
from matplotlib import font_manager

from tissuebench.reports.figures import style


@pytest.fixture(autouse=True)
def empty_font_cache():
    font_manager._get_font.cache_clear()


def save_labelled_figure(path):
    with style.use_report_style():
        figure, axes = style.create_figure(2, 1.5)
        axes.set_title("Größe", weight="bold")
    style.save_figure(figure, path)
    return figure


def test_report_style_reads_its_font_from_memory():
    with style.use_report_style():
        font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    assert isinstance(font.fname, io.BytesIO)


def test_fonts_in_memory_give_the_same_files_as_fonts_on_disk(tmp_path, monkeypatch):
    save_labelled_figure(tmp_path / "memory")
    font_manager._get_font.cache_clear()
    monkeypatch.setattr(style, "load_fonts_into_memory", lambda family: None)
    save_labelled_figure(tmp_path / "disk")
    for extension in ("png", "pdf"):
        assert (tmp_path / f"memory.{extension}").read_bytes() == (tmp_path / f"disk.{extension}").read_bytes()


def test_png_has_the_pixels_and_resolution_of_savefig(tmp_path):
    figure = save_labelled_figure(tmp_path / "actual")
    with style.use_report_style():
        figure.savefig(tmp_path / "expected.png", dpi=style.FIGURE_DPI)
    with PIL.Image.open(tmp_path / "actual.png") as actual, PIL.Image.open(tmp_path / "expected.png") as expected:
        np.testing.assert_array_equal(actual.convert("RGBA"), expected)
        assert actual.info["dpi"] == expected.info["dpi"]
