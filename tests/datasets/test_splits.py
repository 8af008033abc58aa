"""The split of labels into revealed and scored spots."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from tissuebench.datasets.loading import load_sample
from tissuebench.datasets.simulator import PITCH
from tissuebench.datasets.splits import split_labels


@pytest.fixture(scope="module")
def split_inputs(simulated):
    sample = simulated(spots=3600, genes=10, layers=5, islands=2, image=False)
    labels = sample.labels.codes.copy()
    labels[::50] = -1
    labels[1801:1804] = 7  # a very rare class
    return labels, sample.tissue.coords, sample.tissue.sections


for_any_split = given(
    kind=st.sampled_from(["blocks", "random"]), fraction=st.floats(0.1, 0.9), seed=st.integers(0, 999)
)


@for_any_split
def test_split_reveals_fraction_of_labels_and_every_class(split_inputs, kind, fraction, seed):
    labels, _, _ = split_inputs
    split = split_labels(*split_inputs, kind, fraction, seed)
    is_revealed = split.revealed >= 0
    assert is_revealed.sum() / (labels >= 0).sum() == pytest.approx(fraction, abs=0.035)
    assert set(split.revealed[is_revealed]) == set(range(8))


@for_any_split
def test_split_gives_disjoint_subsets_of_labels(split_inputs, kind, fraction, seed):
    labels, _, _ = split_inputs
    split = split_labels(*split_inputs, kind, fraction, seed)
    is_revealed = split.revealed >= 0
    is_scored = split.scored >= 0
    is_used = is_revealed | is_scored
    assert is_scored.any()
    assert not (is_revealed & is_scored).any()
    np.testing.assert_array_equal(np.maximum(split.revealed, split.scored)[is_used], labels[is_used])


@pytest.fixture(scope="module")
def block_split(split_inputs):
    return split_labels(*split_inputs, "blocks", 0.7, 0)


def test_block_split_has_margin_of_two_spots(split_inputs, block_split):
    labels, coords, _ = split_inputs
    distances = cdist(coords, coords[block_split.revealed >= 0]).min(axis=1) / PITCH
    np.testing.assert_array_equal(block_split.scored >= 0, (distances > 2.01) & (labels >= 0))


def test_block_split_is_unit_invariant(split_inputs, block_split):
    labels, coords, sections = split_inputs
    actual = split_labels(labels, coords / 64 + 5, sections, "blocks", 0.7, 0)
    np.testing.assert_array_equal(actual.scored, block_split.scored)


def test_block_split_depends_on_seed(split_inputs, block_split):
    assert not np.array_equal(split_labels(*split_inputs, "blocks", 0.7, 1).scored, block_split.scored)


def test_random_split_reveals_as_many_spots_as_stmvc(real_data):

    sample = load_sample(real_data / "dlpfc/151673")
    reference = pd.read_csv(real_data / "oracles/151673_stmvc_split.csv", index_col=0)["Train_test"]
    split = split_labels(sample.labels.codes, sample.tissue.coords, sample.tissue.sections, "random", 0.7, 0)
    assert (split.revealed >= 0).sum() == reference.value_counts().max() == 2533
