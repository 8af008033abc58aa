import numpy as np
import pytest
from scipy.stats import f_oneway
from sklearn.metrics import silhouette_samples

from tissuebench.metrics import calinski_harabasz, davies_bouldin, silhouette
from tissuebench.metrics.separation import compute_silhouette_samples

EMBEDDING = np.array([[0.0], [2], [10], [12]])
DOMAINS = np.array([0, 0, 1, 1])


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        (silhouette, (9 / 11 + 7 / 9) / 2),
        (davies_bouldin, (1 + 1) / 10),
        (calinski_harabasz, f_oneway([0, 2], [10, 12]).statistic),
    ],
)
def test_separation_metric_equals_its_formula_on_four_points(metric, expected):
    assert metric(EMBEDDING, DOMAINS) == pytest.approx(expected)


@pytest.mark.parametrize("metric", [silhouette, davies_bouldin, calinski_harabasz])
def test_separation_metric_is_nan_for_one_domain(metric):
    assert np.isnan(metric(EMBEDDING, np.zeros_like(DOMAINS)))


def test_silhouette_samples_equal_scikit_learn():
    rng = np.random.default_rng(0)
    domains = np.r_[rng.choice([2, 5, 9], 200), 7]  # with gaps in the indices, and a domain of one spot
    embedding = 1000 + rng.normal(size=(201, 6)) + 0.3 * domains[:, None]
    embedding[:20] = embedding[20:40]
    reference = silhouette_samples(embedding, domains)
    np.testing.assert_allclose(compute_silhouette_samples(embedding, domains), reference, atol=1e-5)
