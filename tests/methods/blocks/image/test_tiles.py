from dataclasses import replace

import numpy as np
import pytest

from tissuebench.datasets.tissue import Image
from tissuebench.methods.blocks.image.tiles import extract_tiles


@pytest.mark.parametrize("scale", [0.06, 0.25, 1.3])
def test_tiles_cover_the_same_tissue_at_any_resolution(sample, scale):
    """Red encodes x and green encodes y, so a tile's pixels give the coordinates that they were sampled at."""
    y, x = (np.indices((int(1900 * scale),) * 2) + 0.5) / scale
    pixels = np.rint(np.dstack([x, y, 0 * x]) / 8).astype(np.uint8)
    tissue = replace(sample.tissue, images=(Image(pixels, scale),))

    tiles = extract_tiles(tissue, tile_spacings=1.6, tile_pixels=8) * 8.0

    offsets = (np.arange(8) - 3.5) * 160 / 8
    np.testing.assert_allclose(tiles[:, 0].mean(axis=1), tissue.coords[:, [0]] + offsets, atol=9)
    np.testing.assert_allclose(tiles[:, 1].mean(axis=2), tissue.coords[:, [1]] + offsets, atol=9)


def test_tiles_repeat_the_edge_of_the_image(sample):
    tissue = replace(sample.tissue, images=(Image(np.full((170, 170, 3), 200, np.uint8), 0.1),))
    assert (extract_tiles(tissue, tile_spacings=6, tile_pixels=8) == 200).all()
