"""Refinement of domains by the votes of spatial neighbours. All spots are updated simultaneously, in one pass."""

import numpy as np

from tissuebench.methods.blocks.spatial import detect_lattice_degree, nearest

MAJORITY_NEIGHBOUR_COUNT = 50
ABSOLUTE_MAJORITY_NEIGHBOUR_COUNT = 6


def refine_by_vote(domains: np.ndarray, coords: np.ndarray, sections: np.ndarray) -> np.ndarray:
    """Apply SpaGCN's and DeepST's refinement.

    A spot and its m nearest neighbours vote, where m is 4 on a square lattice and 6 elsewhere. The spot moves to the
    most frequent domain if that has more than m/2 votes and its current domain has fewer.

    Args:
        domains: Shape (spots,).
        coords: Shape (spots, dimensions).
        sections: Shape (spots,).

    Returns:
        The refined domains, shape (spots,).
    """
    neighbour_count = detect_lattice_degree(coords, sections) or 6
    modal_domains, modal_counts, current_counts = _count_votes(domains, nearest(coords, sections, neighbour_count))
    is_outvoted = (current_counts < neighbour_count / 2) & (modal_counts > neighbour_count / 2)
    return np.where(is_outvoted, modal_domains, domains)


def refine_by_absolute_majority(domains: np.ndarray, coords: np.ndarray, sections: np.ndarray) -> np.ndarray:
    """Apply BANKSY's refinement: a spot moves to a domain that has at least 4 votes of itself and its 6 nearest spots.

    The arguments and the result are those of `refine_by_vote`.
    """
    neighbour_indices = nearest(coords, sections, ABSOLUTE_MAJORITY_NEIGHBOUR_COUNT)
    modal_domains, modal_counts, _ = _count_votes(domains, neighbour_indices)
    return np.where(modal_counts > ABSOLUTE_MAJORITY_NEIGHBOUR_COUNT / 2, modal_domains, domains)


def refine_by_majority(domains: np.ndarray, coords: np.ndarray, sections: np.ndarray) -> np.ndarray:
    """Apply GraphST's refinement: the most frequent domain of the 50 nearest other spots, with ties to the nearest.

    Args:
        domains: Numbered from 0, shape (spots,).
        coords: Shape (spots, dimensions).
        sections: Shape (spots,).

    Returns:
        The refined domains, shape (spots,).
    """
    neighbour_indices = nearest(coords, sections, MAJORITY_NEIGHBOUR_COUNT)
    rows = np.arange(len(domains))[:, None]
    votes = domains[neighbour_indices]
    domain_count = domains.max() + 1
    vote_counts = np.bincount(
        (rows * domain_count + votes)[neighbour_indices != rows], minlength=len(domains) * domain_count
    ).reshape(-1, domain_count)
    return votes[rows, vote_counts[rows, votes].argmax(axis=1, keepdims=True)].ravel()


def _count_votes(domains: np.ndarray, neighbour_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the modal domain among each spot and its neighbours, its votes, and the votes of the spot's domain."""
    votes = np.c_[domains, domains[neighbour_indices]]
    vote_counts = (votes[:, :, None] == votes[:, None, :]).sum(axis=2)
    return votes[np.arange(len(votes)), vote_counts.argmax(axis=1)], vote_counts.max(axis=1), vote_counts[:, 0]
