import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import tissuebench as tb
from tissuebench.datasets.errors import InputError
from tissuebench.methods import consensus
from tissuebench.methods.interface import Task


@pytest.fixture
def noisy_partitions():
    """The labels, and seven partitions as columns. Each has its own numbering, and is wrong on 30% of the spots."""
    rng = np.random.default_rng(0)
    labels = rng.choice(4, 900, p=[0.5, 0.3, 0.1, 0.1])
    partitions = np.where(rng.random((7, 900)) < 0.4, rng.integers(4, size=(7, 900)), labels)
    return labels, np.column_stack([rng.permutation(4)[partition] for partition in partitions])


@pytest.fixture
def fitted_consensus(noisy_partitions, sample, monkeypatch):
    monkeypatch.setattr(consensus, "LINKAGE_SPOT_COUNT", 400)
    _, partitions = noisy_partitions
    method = consensus.Consensus()
    method.fit(Task(sample.tissue, 4, 0, members={str(index): domains for index, domains in enumerate(partitions.T)}))
    return method


def test_consensus_is_more_accurate_than_its_members(fitted_consensus, noisy_partitions):
    labels, partitions = noisy_partitions
    assert adjusted_rand_score(labels, fitted_consensus.predict()) > 0.85
    assert max(adjusted_rand_score(labels, domains) for domains in partitions.T) < 0.85 / 2


def test_confidence_predicts_correct_assignments(fitted_consensus, noisy_partitions):
    labels, _ = noisy_partitions
    domains = fitted_consensus.predict()
    label_by_domain = np.array([np.bincount(labels[domains == domain]).argmax() for domain in range(4)])
    assert roc_auc_score(label_by_domain[domains] == labels, fitted_consensus.outputs()["confidence"]) > 0.8


def test_affinities_equal_the_mean_dense_co_association(noisy_partitions):
    _, partitions = noisy_partitions
    subsample = partitions[np.random.default_rng(0).permutation(900)]
    co_association = (partitions[:, None] == subsample).mean(axis=2)
    cores = consensus.find_core_clusters(subsample, 4)
    expected = np.column_stack([co_association[:, core].mean(axis=1) for core in cores])
    np.testing.assert_allclose(consensus.compute_affinities(partitions, 4, 0), expected, atol=1e-6)


@pytest.mark.parametrize("member_count", [2, 3])
def test_few_members_give_k_domains(noisy_partitions, member_count):
    """Their distances take so few values that nearly all are tied."""
    _, partitions = noisy_partitions
    assert len(np.unique(consensus.compute_affinities(partitions[:, :member_count], 4, 0).argmax(axis=1))) == 4


def test_majority_of_the_chosen_members_decides(sample):
    adata = sample.to_anndata()
    tb.fit(adata, "coordinates")
    tb.fit(adata, "consensus", methods="coordinates + kmeans + coordinates + coordinates")
    assert adjusted_rand_score(adata.obs["coordinates"], adata.obs["consensus"]) > 0.95
    assert adjusted_rand_score(adata.obs["label"], adata.obs["consensus"]) < 0.8


@pytest.mark.parametrize(
    ("methods", "message"),
    [("banksy", "two or more"), ("banksy+stmvc", "stmvc, which needs labels"), ("banksy+stagat", "'stagate'")],
)
def test_invalid_members_are_refused(methods, message):
    with pytest.raises(InputError, match=message):
        consensus.Consensus(methods=methods)


def test_consensus_is_skipped_if_a_chosen_member_is(sample):
    reason = consensus.Consensus(methods="banksy+harmony").get_skip_reason(sample.tissue, labelled=True)
    assert reason == "has the member harmony, which needs several sections"
