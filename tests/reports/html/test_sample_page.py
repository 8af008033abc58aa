import numpy as np
import pytest

from tissuebench.reports.html.sample_page import compute_disagreement


def test_disagreement_is_the_fraction_outside_the_majority():
    assert compute_disagreement(np.array([[0, 0, 0], [0, 1, 1], [0, 1, 2]])) == pytest.approx([0, 1 / 3, 2 / 3])
