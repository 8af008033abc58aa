from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.preprocessing import scale

from tissuebench.datasets.tissue import Image
from tissuebench.methods.baselines.spagcn.method import build_gaussian_kernel


@pytest.fixture
def kernel(tissue, coords):
    """The kernel on an image whose intensity is proportional to y."""
    ramp = np.broadcast_to(np.arange(250, dtype=np.uint8)[:, None, None], (250, 250, 3))
    return build_gaussian_kernel(replace(tissue, coords=0.1 + 0.8 * coords, images=(Image(ramp, 250),)), 0.5).toarray()


def test_kernel_is_the_dense_gaussian_with_colour_as_a_coordinate(kernel, coords):
    points = np.c_[coords, scale(coords[:, 1]) * coords.std(axis=0).max()]
    squared_distances = cdist(points, points, "sqeuclidean")
    rate = np.median(-np.log(kernel[kernel > 0.05]) / squared_distances[kernel > 0.05])
    expected = np.exp(-rate * squared_distances)
    np.testing.assert_allclose(kernel + np.eye(120), expected, atol=0.06)  # the image has 8 bits


def test_kernel_has_the_requested_mean_row_sum(kernel):
    assert kernel.sum(axis=1).mean() == pytest.approx(0.5, abs=1e-4)
