import numpy as np
import pandas as pd
import pytest
from harmonypy import compute_lisi

from tissuebench.metrics import batch_silhouette, ilisi


@pytest.mark.parametrize("shift", [0, 1.5, 50])
def test_ilisi_equals_harmonypy(shift):
    sections = np.arange(600) % 3
    embedding = np.random.default_rng(0).normal(size=(600, 4)) + shift * np.eye(4)[sections]
    reference = np.median(compute_lisi(embedding, pd.DataFrame({"section": sections}), ["section"]))
    assert ilisi(embedding, sections, sections) == pytest.approx((reference - 1) / 2, abs=2e-3)


def test_batch_silhouette_is_computed_within_classes():
    """The sections are separate in class 0 and interleaved in class 1. Class 2 lies in one section."""
    embedding = np.array([0.0, 2, 10, 12, 100, 102, 101, 103, 500, 501, 7])[:, None]
    sections = np.array([0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 1])
    labels = np.array([0] * 4 + [1] * 4 + [2, 2, -1])
    assert batch_silhouette(embedding, sections, labels) == pytest.approx(((1 - (9 / 11 + 7 / 9) / 2) + (1 - 0.25)) / 2)
