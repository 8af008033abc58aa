import io

import numpy as np
import PIL.Image
import pytest

from tissuebench.reports.figures.png import encode_png


@pytest.mark.parametrize("shape", [(1, 1, 3), (7, 300, 3), (300, 7, 3)])
def test_pillow_decodes_the_same_pixels(shape):
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)[::-1]
    content = encode_png(pixels)
    PIL.Image.open(io.BytesIO(content)).verify()  # raises for a wrong checksum
    np.testing.assert_array_equal(PIL.Image.open(io.BytesIO(content)), pixels)
