"""The spatial continuity of domains. A spot's neighbours are always in its own section."""

import numpy as np
from scipy.spatial import KDTree

from tissuebench.datasets.tissue import iter_group_indices
from tissuebench.metrics.agreement import match_domains_to_classes


def pas(domains: np.ndarray, coords: np.ndarray, sections: np.ndarray) -> float:
    """Compute the proportion of abnormal spots, as in SDMBench. Lower is smoother.

    Args:
        domains: Domain indices, (spots,).
        coords: Coordinates, (spots, 2 or 3).
        sections: Section indices, (spots,).

    Returns:
        The fraction of spots that have more than 5 of their 10 nearest neighbours in another domain.
    """
    return float((_count_discordant_neighbours(domains, coords, sections, neighbour_count=10) > 5).mean())


def chaos(domains: np.ndarray, coords: np.ndarray, sections: np.ndarray) -> float:
    """Compute the spatial chaos score, as in SDMBench. Lower is more compact.

    Args:
        domains: Domain indices, (spots,).
        coords: Coordinates, (spots, 2 or 3), which are z-scored within each section.
        sections: Section indices, (spots,).

    Returns:
        The mean distance to the nearest spot of the same domain. Domains of one or two spots contribute 0.
    """
    total_distance = 0.0
    for indices in iter_group_indices(sections):
        deviations = coords[indices].std(axis=0)
        scaled_coords = coords[indices] / np.where(deviations > 0, deviations, 1)
        domain_points = (scaled_coords[members] for members in iter_group_indices(domains[indices]) if len(members) > 2)
        total_distance += sum(KDTree(points).query(points, [2])[0].sum() for points in domain_points)
    return float(total_distance / len(domains))


def boundary_accuracy(labels: np.ndarray, domains: np.ndarray, coords: np.ndarray, sections: np.ndarray) -> float:
    """Compute the matched accuracy on the spots that have another class among their 6 nearest neighbours.

    Args:
        labels: Class indices, (spots,), with −1 for a spot that is not scored.
        domains: Domain indices, (spots,).
        coords: Coordinates, (spots, 2 or 3).
        sections: Section indices, (spots,).

    Returns:
        A score from 0 to 1, or NaN if no spot is at a boundary.
    """
    boundary_mask = (labels >= 0) & (_count_discordant_neighbours(labels, coords, sections, neighbour_count=6) > 0)
    if not boundary_mask.any():
        return np.nan
    predictions = match_domains_to_classes(labels, domains)[domains[boundary_mask]]
    return float((predictions == labels[boundary_mask]).mean())


def _count_discordant_neighbours(
    groups: np.ndarray, coords: np.ndarray, sections: np.ndarray, neighbour_count: int
) -> np.ndarray:
    """Count each spot's nearest neighbours that are in another group. Those with the group −1 are not counted."""
    counts = np.zeros(len(groups), dtype=int)
    for indices in iter_group_indices(sections):
        ranks = range(1, min(neighbour_count + 1, len(indices)) + 1)  # with the spot itself, which is never discordant
        neighbour_indices = KDTree(coords[indices]).query(coords[indices], ranks)[1]
        neighbour_groups = groups[indices][neighbour_indices]
        counts[indices] = ((neighbour_groups != groups[indices, None]) & (neighbour_groups >= 0)).sum(axis=1)
    return counts
