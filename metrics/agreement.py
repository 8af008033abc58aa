"""Agreement between domains and an annotation."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn import metrics


def ari(labels: np.ndarray, domains: np.ndarray) -> float:
    """Compute the adjusted Rand index (Hubert and Arabie 1985).

    Args:
        labels: Class indices, (spots,).
        domains: Domain indices, (spots,).

    Returns:
        1 for identical partitions, and about 0 for independent ones.
    """
    return float(metrics.adjusted_rand_score(labels, domains))


def nmi(labels: np.ndarray, domains: np.ndarray, average: str = "arithmetic") -> float:
    """Compute the normalised mutual information.

    Args:
        labels: Class indices, (spots,).
        domains: Domain indices, (spots,).
        average: How the two entropies are combined into the denominator. Some papers use "max".

    Returns:
        A score from 0 to 1.
    """
    return float(metrics.normalized_mutual_info_score(labels, domains, average_method=average))


def ami(labels: np.ndarray, domains: np.ndarray) -> float:
    """Compute the mutual information adjusted for chance (Vinh et al. 2010).

    Args:
        labels: Class indices, (spots,).
        domains: Domain indices, (spots,).

    Returns:
        1 for identical partitions, and about 0 for independent ones.
    """
    return float(metrics.adjusted_mutual_info_score(labels, domains))


def homogeneity(labels: np.ndarray, domains: np.ndarray) -> float:
    """Compute the homogeneity (Rosenberg and Hirschberg 2007).

    Args:
        labels: Class indices, (spots,).
        domains: Domain indices, (spots,).

    Returns:
        A score from 0 to 1, which is 1 if each domain holds one class.
    """
    return float(metrics.homogeneity_score(labels, domains))


def completeness(labels: np.ndarray, domains: np.ndarray) -> float:
    """Compute the completeness (Rosenberg and Hirschberg 2007).

    Args:
        labels: Class indices, (spots,).
        domains: Domain indices, (spots,).

    Returns:
        A score from 0 to 1, which is 1 if each class lies in one domain.
    """
    return float(metrics.completeness_score(labels, domains))


def accuracy(labels: np.ndarray, domains: np.ndarray) -> float:
    """Compute the accuracy after matching domains to classes one to one.

    Args:
        labels: Class indices, (spots,).
        domains: Domain indices, (spots,).

    Returns:
        The fraction of spots whose domain is matched to their class.
    """
    return float((match_domains_to_classes(labels, domains)[domains] == labels).mean())


def f1(labels: np.ndarray, domains: np.ndarray) -> float:
    """Compute the macro-averaged F1 score, in which a thin layer counts as much as a thick one.

    Args:
        labels: Class indices, (spots,).
        domains: Domain indices, (spots,).

    Returns:
        The mean of `compute_class_f1` over the classes that have spots.
    """
    return float(np.nanmean(compute_class_f1(labels, domains)))


def compute_class_f1(labels: np.ndarray, domains: np.ndarray) -> np.ndarray:
    """Compute the F1 score of each class against its matched domain.

    Args:
        labels: Non-negative class indices, (spots,).
        domains: Domain indices, (spots,).

    Returns:
        The scores, (classes,): 0 for a class without a matched domain, and NaN for a class without spots.
    """
    class_sizes = np.bincount(labels)
    predictions = match_domains_to_classes(labels, domains)[domains]
    true_positives = np.bincount(predictions[predictions == labels], minlength=len(class_sizes))
    predicted_sizes = np.bincount(predictions[predictions >= 0], minlength=len(class_sizes))
    return np.where(class_sizes > 0, 2 * true_positives / np.maximum(class_sizes + predicted_sizes, 1), np.nan)


def match_domains_to_classes(labels: np.ndarray, domains: np.ndarray) -> np.ndarray:
    """Find the one-to-one match of domains to classes that has the largest total overlap.

    Args:
        labels: Class indices, (spots,). Spots with −1 are ignored.
        domains: Domain indices, (spots,).

    Returns:
        The class index of each domain, (domains,), or −1 for an unmatched domain.
    """
    class_by_domain = np.full(domains.max() + 1, -1)
    domain_indices, class_indices = linear_sum_assignment(compute_contingency_table(labels, domains), maximize=True)
    class_by_domain[domain_indices] = class_indices
    return class_by_domain


def compute_contingency_table(labels: np.ndarray, domains: np.ndarray) -> np.ndarray:
    """Count the spots of each class in each domain.

    Args:
        labels: Class indices, (spots,). Spots with −1 are ignored.
        domains: Domain indices, (spots,).

    Returns:
        The counts, (domains, classes).
    """
    labelled_mask = labels >= 0
    domain_count = int(domains.max()) + 1
    class_count = int(labels.max()) + 1
    flat_indices = domains[labelled_mask].astype(np.int64) * class_count + labels[labelled_mask]
    return np.bincount(flat_indices, minlength=domain_count * class_count).reshape(domain_count, class_count)
