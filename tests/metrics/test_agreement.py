from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy
from sklearn.metrics import f1_score, mutual_info_score

from tissuebench.metrics import accuracy, ami, ari, completeness, f1, homogeneity, nmi
from tissuebench.metrics.agreement import compute_class_f1

LABELS = np.array([0, 0, 0, 1, 1, 2, 2, 2])
DOMAINS = np.array([1, 1, 0, 0, 0, 2, 2, 1])
BINARY_DOMAINS = DOMAINS % 2
LABEL_ENTROPY = entropy(np.bincount(LABELS))
DOMAIN_ENTROPY = entropy(np.bincount(BINARY_DOMAINS))
MEAN_ENTROPY = (LABEL_ENTROPY + DOMAIN_ENTROPY) / 2
MUTUAL_INFORMATION = LABEL_ENTROPY + DOMAIN_ENTROPY - entropy(np.bincount(3 * LABELS + BINARY_DOMAINS))


@pytest.fixture(scope="module", params=[2, 3, 5])
def exhaustive_match(request):
    """Labels, domains, and the predicted classes under the best of all one-to-one matches."""
    domain_count = request.param
    rng = np.random.default_rng(domain_count)
    labels = rng.integers(3, size=200)
    domains = np.where(rng.random(200) < 0.6, (labels + 1) % domain_count, rng.integers(domain_count, size=200))
    candidates = (np.array(match)[domains] for match in permutations(range(5), domain_count))
    return labels, domains, max(candidates, key=lambda predictions: (predictions == labels).sum())


def test_ari_equals_the_pair_counting_formula():
    same_class = np.array([first == second for first, second in combinations(LABELS, 2)])
    same_domain = np.array([first == second for first, second in combinations(DOMAINS, 2)])
    chance = same_class.sum() * same_domain.mean()
    expected = ((same_class & same_domain).sum() - chance) / ((same_class.sum() + same_domain.sum()) / 2 - chance)
    assert ari(LABELS, DOMAINS) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("metric", "denominator"), [(nmi, MEAN_ENTROPY), (homogeneity, LABEL_ENTROPY), (completeness, DOMAIN_ENTROPY)]
)
def test_information_metric_equals_its_entropy_formula(metric, denominator):
    assert metric(LABELS, BINARY_DOMAINS) == pytest.approx(MUTUAL_INFORMATION / denominator)


def test_ami_subtracts_the_mean_over_all_permutations():
    chance = np.mean([mutual_info_score(LABELS, domains) for domains in set(permutations(BINARY_DOMAINS))])
    assert ami(LABELS, BINARY_DOMAINS) == pytest.approx((MUTUAL_INFORMATION - chance) / (MEAN_ENTROPY - chance))


def test_accuracy_equals_that_of_the_best_match(exhaustive_match):
    labels, domains, predictions = exhaustive_match
    assert accuracy(labels, domains) == (predictions == labels).mean()


def test_class_f1_equals_scikit_learn_on_the_best_match(exhaustive_match):
    labels, domains, predictions = exhaustive_match
    reference = f1_score(labels, predictions, labels=range(3), average=None)
    assert compute_class_f1(labels, domains) == pytest.approx(reference)


def test_f1_averages_only_the_classes_with_spots(exhaustive_match):
    labels, domains, predictions = exhaustive_match
    assert f1(2 * labels, domains) == pytest.approx(f1_score(labels, predictions, labels=range(3), average="macro"))


def test_agreement_reproduces_published_scores(real_data):
    clusters = pd.read_csv(real_data / "oracles/151673_published_clusters.csv.gz", dtype=str)
    published = pd.read_csv(real_data / "oracles/151673_published_scores.csv")
    assert len(published) == 14
    for row in published.itertuples():
        columns = clusters[["PRECAST_paper:truth", row.column]].dropna()
        labels, domains = (pd.factorize(column)[0] for _, column in columns.items())
        assert ari(labels, domains) == pytest.approx(row.ari_published, abs=1e-9)
        assert nmi(labels, domains, "max") == pytest.approx(row.nmi_published, abs=1e-9)
