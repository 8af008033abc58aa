import io

import numpy as np
import PIL.Image
import pytest

from tissuebench.reports.figures.grids import plot_map_grid
from tissuebench.reports.figures.maps import MapImage

RED_ABOVE_BLUE = np.repeat(np.array([[[255, 0, 0]] * 4, [[0, 0, 255]] * 4], dtype=np.uint8), 2, axis=0)


def list_legend_names(figure):
    return [[text.get_text() for text in legend.get_texts()] for legend in figure.legends]


def test_grid_draws_a_map_upright():
    buffer = io.BytesIO()
    plot_map_grid([MapImage("", RED_ABOVE_BLUE)], 1).savefig(buffer, format="png")
    pixels = np.asarray(PIL.Image.open(buffer).convert("RGB"))
    red_rows, blue_rows = (np.nonzero((pixels == colour).all(axis=2))[0] for colour in RED_ABOVE_BLUE[[0, -1], 0])
    assert red_rows.max() < blue_rows.min()


@pytest.mark.parametrize(("second_name", "expected"), [("a", [["a"]]), ("b", [["a"], ["b"]])])
def test_grid_has_a_legend_for_each_column_unless_they_are_equal(second_name, expected):
    maps = [MapImage("", RED_ABOVE_BLUE, legend={name: "red"}) for name in ("a", second_name)]
    assert list_legend_names(plot_map_grid(maps, 2)) == expected
