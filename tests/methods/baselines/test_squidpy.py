from dataclasses import replace

import numpy as np
import pytest

from tissuebench.datasets.tissue import Image
from tissuebench.methods.baselines.squidpy import compute_summary_components


def test_first_summary_component_follows_the_local_colour(tissue, coords):
    two_bands = np.broadcast_to((np.arange(400)[:, None, None] >= 200) * np.uint8(200), (400, 400, 3))
    scores = compute_summary_components(replace(tissue, images=(Image(two_bands, 400),)), 3)
    interior_mask = np.abs(coords[:, 1] - 0.5) > 0.1
    assert abs(np.corrcoef(scores[interior_mask, 0], coords[interior_mask, 1] > 0.5)[0, 1]) == pytest.approx(1)
