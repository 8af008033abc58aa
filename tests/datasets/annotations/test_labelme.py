"""Regions drawn in labelme."""

import json

import numpy as np
import pytest
from matplotlib.path import Path as Outline

from tissuebench.datasets.annotations.labelme import read_regions
from tissuebench.datasets.errors import InputError
from tissuebench.datasets.loading import load_sample
from tissuebench.datasets.tissue import Image


@pytest.fixture
def write_drawing(tmp_path):
    def write_file(*shapes, size=(2000, 2000), zoom=1):
        shapes = [
            {"label": label, "shape_type": shape_type, "points": (zoom * np.array(points)).tolist()}
            for label, shape_type, points in shapes
        ]
        drawing = {"shapes": shapes, "imageWidth": round(zoom * size[0]), "imageHeight": round(zoom * size[1])}
        (tmp_path / "regions.json").write_text(json.dumps(drawing))
        return tmp_path / "regions.json"

    return write_file


@pytest.mark.parametrize("zoom", [1, 0.3, 5], ids=["hires", "lowres", "full"])
@pytest.mark.parametrize("image_side", [2000, 600])
def test_spot_gets_first_shape_covering_over_half_of_its_square(write_drawing, zoom, image_side):
    file = write_drawing(
        ("first", "rectangle", [[500, 500], [100, 100]]),
        ("second", "polygon", [[400, 100], [900, 100], [900, 500], [400, 500]]),
        ("21 wide", "rectangle", [[1000, 0], [1021, 900]]),
        ("19 wide", "rectangle", [[1200, 0], [1219, 900]]),
        ("disc", "circle", [[1500, 1500], [1500, 1600]]),
        ("crossed", "polygon", [[0, 1000], [800, 1800], [800, 1000], [0, 1800]]),
        ("note", "point", [[5, 5]]),
        zoom=zoom,
    )
    expected_by_position = {
        (450, 300): "first",
        (499, 300): "first",
        (501, 300): "second",
        (100, 300): "outside",  # exactly half
        (105, 105): "outside",  # the centre is inside, and 39% of the square
        (1010, 300): "21 wide",
        (1210, 300): "outside",
        (1430, 1500): "disc",
        (700, 1400): "crossed",
    }
    image = Image(np.zeros((image_side, image_side, 3), dtype=np.uint8), 0.1 * image_side / 2000)
    actual = read_regions(file, json.loads(file.read_text()), 10 * np.array(list(expected_by_position)), image, None)
    assert list(actual.labels) == list(expected_by_position.values())


def test_square_size_follows_hires_scale(outs_directory, write_drawing, sample):
    (image,) = sample.tissue.images
    factors = {"tissue_lowres_scalef": image.scale, "tissue_hires_scalef": 0.2}  # the square is 200 units wide
    (outs_directory / "spatial/scalefactors_json.json").write_text(json.dumps(factors))
    corners = np.array([[310, 220], [1530, 480], [820, 790], [610, 1490]])
    file = write_drawing(("tumour", "polygon", corners * image.scale), size=image.pixels.shape[:2])
    offsets = np.stack(np.meshgrid(*[np.linspace(-99, 99, 100)] * 2), axis=-1).reshape(-1, 2)
    covered_fraction = np.array([Outline(corners).contains_points(xy + offsets).mean() for xy in sample.tissue.coords])
    is_unambiguous = abs(covered_fraction - 0.5) > 0.005
    actual = load_sample(outs_directory, labels=str(file), image="none")
    assert ((actual.labels == "tumour") == (covered_fraction > 0.5))[is_unambiguous].all()
    assert is_unambiguous.mean() > 0.98


def test_drawing_with_other_aspect_ratio_is_rejected(outs_directory, write_drawing):
    with pytest.raises(InputError, match="not the shape of the sample's image"):
        load_sample(
            outs_directory, labels=str(write_drawing(("a", "rectangle", [[0, 0], [500, 500]]), size=(2000, 1500)))
        )


def test_unrelated_json_is_rejected(outs_directory):
    (outs_directory / "other.json").write_text("[]")
    with pytest.raises(InputError, match="not a labelme file"):
        load_sample(outs_directory, labels="other.json")
