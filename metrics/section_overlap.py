"""Detect a joint result whose domains follow the sections instead of the tissue."""

import numpy as np
from scipy.spatial.distance import cdist

MIN_OVERLAP = 0.4
MAX_ISOLATED_FRACTION = 0.1  # of the spots


def compute_section_overlaps(domains: np.ndarray, sections: np.ndarray) -> np.ndarray:
    """Compute how much of its domain composition each section has in common with another, on average.

    The overlap of two sections is the sum, over the domains, of the smaller of the domain's two fractions. A domain
    that only one of them has lowers it by that domain's fraction, and no more.

    Args:
        domains: Domain indices from 0, shape (spots,).
        sections: The indices, from 0, of at least two sections, shape (spots,).

    Returns:
        Values from 0 to 1, shape (sections,).
    """
    counts = np.zeros((sections.max() + 1, domains.max() + 1))
    np.add.at(counts, (sections, domains), 1)
    fractions = counts / counts.sum(axis=1, keepdims=True)
    return 1 - cdist(fractions, fractions, "cityblock").sum(axis=1) / 2 / (len(fractions) - 1)


def follows_sections(domains: np.ndarray, sections: np.ndarray) -> bool:
    """Whether the sections with an overlap under `MIN_OVERLAP` hold more than `MAX_ISOLATED_FRACTION` of the spots.

    The arguments are those of `compute_section_overlaps`. For a single section the result is False.
    """
    if not sections.any():
        return False
    is_isolated = compute_section_overlaps(domains, sections) < MIN_OVERLAP
    return bool(is_isolated[sections].mean() > MAX_ISOLATED_FRACTION)
