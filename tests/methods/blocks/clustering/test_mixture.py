import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import tissuebench as tb
from tissuebench.methods.blocks.clustering.mixture import cluster_tied_mixture, run_expectation_maximisation


@pytest.fixture(scope="module")
def sheared_blobs():
    """Overlapping blobs with a shared full covariance, their labels, and scikit-learn's fitted mixture."""
    x, labels = make_blobs(400, 3, centers=3, cluster_std=2.5, random_state=3)
    x = x @ [[1, 0.9, 0], [0, 0.3, 0], [0, 0, 2]]
    reference = GaussianMixture(3, covariance_type="tied", n_init=5, tol=1e-7, max_iter=999, random_state=0).fit(x)
    return x, labels, reference


def test_em_reaches_scikit_learns_likelihood(sheared_blobs):
    x, labels, reference = sheared_blobs
    _, log_likelihood = run_expectation_maximisation(x, labels)
    assert log_likelihood == pytest.approx(reference.score(x), abs=1e-3)


def test_mixture_finds_scikit_learns_partition(sheared_blobs):
    x, _, reference = sheared_blobs
    assert adjusted_rand_score(cluster_tied_mixture(x, 3, 0), reference.predict(x)) > 0.97


def test_mixture_does_not_split_a_minor_discrete_direction():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 30))
    labels = rng.integers(2, size=600)
    x[:, 0] += 6 * labels
    x[:, 1] = rng.integers(2, size=600) + rng.normal(0, 0.06, 600)
    assert adjusted_rand_score(labels, cluster_tied_mixture(x, 2, 0)) > 0.95


def test_mixture_separates_parallel_elongated_groups():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=600)
    x = np.c_[rng.normal(0, 10, 600), labels + rng.normal(0, 0.1, 600)]
    assert adjusted_rand_score(labels, cluster_tied_mixture(x, 2, 0)) > 0.95


@pytest.mark.parametrize("package", ["stagate", "graphst"])
def test_mixture_is_at_least_as_likely_as_mclust(real_data, package):
    table = pd.read_csv(real_data / f"oracles/151673_{package}_embedding.csv.gz", index_col=0)
    mclust_partition = table.pop("mclust").to_numpy()
    x = table.to_numpy()
    _, actual = run_expectation_maximisation(x, cluster_tied_mixture(x, 7, 0))
    _, reference = run_expectation_maximisation(x, mclust_partition)
    assert actual >= reference


@pytest.fixture
def three_groups():
    labels = np.arange(900) % 3
    return np.random.default_rng(0).normal(size=(900, 10)) + 5 * np.eye(10)[labels], labels


def test_outliers_get_no_component(three_groups):
    x, labels = three_groups
    x[:20] += 50 * np.random.default_rng(1).standard_t(2, size=(20, 10))
    reference = GaussianMixture(3, covariance_type="tied", random_state=0).fit_predict(x)
    assert adjusted_rand_score(labels[20:], reference[20:]) < 0.6
    assert adjusted_rand_score(labels[20:], cluster_tied_mixture(x, 3, 0)[20:]) > 0.95


def test_rare_distant_group_keeps_its_component(three_groups):
    x, labels = three_groups
    x[:12] += 40 * np.eye(10)[9] - 5 * np.eye(10)[labels[:12]]
    labels[:12] = 3
    clusters = cluster_tied_mixture(x, 4, 0)
    np.testing.assert_array_equal(clusters == clusters[0], labels == 3)


def test_small_panel_is_clustered_as_by_kmeans(real_data):
    adata = tb.read(real_data.parent / "regressions/harness/panel35.h5ad")
    tb.fit(adata, "kmeans")
    for seed in range(3):
        clusters = cluster_tied_mixture(adata.obsm["X_kmeans"], adata.obs["label"].nunique(), seed)
        assert adjusted_rand_score(adata.obs["label"], clusters) > 0.95


def test_skewed_minor_axes_get_no_component():
    """As after smoothing cell types: a few types are rare, and occur in all domains."""
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=6000)
    x = np.c_[rng.normal(size=(6000, 3)) + 3.5 * np.eye(3)[labels], 0.5 * (rng.random((6000, 6)) < 0.1)]
    x += rng.normal(0, 0.06, x.shape)
    assert adjusted_rand_score(labels, cluster_tied_mixture(x, 3, 0)) > 0.9


def test_ridge_does_not_merge_many_tight_groups():
    x, labels = make_blobs(1000, 2, centers=np.indices((4, 5)).reshape(2, -1).T, cluster_std=0.1, random_state=0)
    assert adjusted_rand_score(labels, cluster_tied_mixture(x, 20, 0)) > 0.99


@pytest.mark.parametrize("k", [3, 5])
def test_ridge_does_not_merge_tight_groups_along_one_axis(k):
    labels = np.arange(300) % k
    x = np.random.default_rng(0).normal(size=(300, 3))
    x[:, 0] += 10 * labels
    assert adjusted_rand_score(labels, cluster_tied_mixture(x / x.std(axis=0), k, 0)) == 1
