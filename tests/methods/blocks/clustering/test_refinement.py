from collections import Counter

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tissuebench.methods.blocks.clustering.refinement import (
    refine_by_absolute_majority,
    refine_by_majority,
    refine_by_vote,
)


@pytest.mark.parametrize(("layout", "neighbour_count"), [("square", 4), ("scattered", 6)])
def test_vote_equals_the_published_loop(layout, neighbour_count):
    rng = np.random.default_rng(0)
    square_lattice = np.indices((15, 15)).reshape(2, -1).T
    coords = square_lattice + rng.normal(0, 0.01, (225, 2)) if layout == "square" else rng.random((225, 2))
    domains = rng.integers(3, size=225)
    expected = domains.copy()
    for spot, order in enumerate(cdist(coords, coords).argsort()):
        votes = Counter(domains[order[: neighbour_count + 1]])
        modal_domain, modal_count = votes.most_common(1)[0]
        if votes[domains[spot]] < neighbour_count / 2 < modal_count:
            expected[spot] = modal_domain
    assert (expected != domains).any()

    np.testing.assert_array_equal(refine_by_vote(domains, coords, np.zeros(225, int)), expected)


def test_majority_takes_the_mode_of_fifty_with_ties_to_the_nearest():
    rng = np.random.default_rng(0)
    coords = rng.random((200, 2))
    domains = rng.integers(4, size=200)
    votes_by_spot = [list(domains[order[1:51]]) for order in cdist(coords, coords).argsort()]
    expected = [max(votes, key=votes.count) for votes in votes_by_spot]

    assert list(refine_by_majority(domains, coords, np.zeros(200, int))) == expected


@pytest.mark.parametrize(
    ("neighbour_domains", "expected"), [([1, 1, 1, 1, 0, 0], 1), ([1, 1, 1, 2, 2, 0], 0), ([1, 1, 1, 0, 0, 0], 0)]
)
def test_absolute_majority_needs_four_of_seven_votes(neighbour_domains, expected):
    domains = np.array([0, *neighbour_domains, 1, 1])
    coords = np.c_[np.arange(9.0), np.zeros(9)]

    assert refine_by_absolute_majority(domains, coords, np.zeros(9, int))[0] == expected
