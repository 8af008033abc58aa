"""Split the labels into those that a semi-supervised method receives and those that are scored."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.spatial import KDTree

from tissuebench.datasets.tissue import iter_group_indices

SplitKind = Literal["blocks", "random"]

MIN_BLOCKS_PER_SIDE = 3
MAX_BLOCKS_PER_SIDE = 5  # exceeded only if revealing every class would otherwise reveal too many labels
TARGET_BLOCK_SIZE = 60  # spots
LARGE_BLOCK_SIZE = 100  # spots
SMALL_MARGIN_NEIGHBOUR_COUNT = 6  # one hexagonal ring, around small blocks
LARGE_MARGIN_NEIGHBOUR_COUNT = 18  # two rings, around large blocks
MIN_REVEALED_PER_CLASS = 5  # spots


@dataclass(frozen=True)
class Split:
    """Two disjoint subsets of the labels. Each has shape (spots,), with −1 for the spots outside it.

    Attributes:
        revealed: The labels that the method receives.
        scored: The labels against which it is scored.
    """

    revealed: np.ndarray
    scored: np.ndarray


def split_labels(
    labels: np.ndarray, coords: np.ndarray, sections: np.ndarray, kind: SplitKind, revealed_fraction: float, seed: int
) -> Split:
    """Split the labels of each section. Every class has revealed spots.

    Args:
        labels: Class indices, shape (spots,), with −1 for an unlabelled spot.
        coords: Shape (spots, 2 or 3), in any unit.
        sections: Section indices, shape (spots,).
        kind: `random` reveals single spots, stratified by class. `blocks` reveals contiguous blocks, and does not
            score a margin around them.
        revealed_fraction: The approximate fraction of the labels to reveal.
        seed: The seed of the random choices.
    """
    rng = np.random.default_rng(seed)
    is_revealed = np.zeros(len(labels), dtype=bool)
    is_scored = np.zeros(len(labels), dtype=bool)
    for spots in iter_group_indices(sections):
        if kind == "random":
            is_revealed[spots] = _reveal_random_spots(labels[spots], revealed_fraction, rng)
            is_scored[spots] = ~is_revealed[spots]
        elif (labels[spots] >= 0).any():
            is_revealed[spots], is_scored[spots] = _split_by_blocks(
                labels[spots], coords[spots], revealed_fraction, rng
            )
    return Split(np.where(is_revealed, labels, -1), np.where(is_scored, labels, -1))


def _reveal_random_spots(labels: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    is_revealed = np.ones(len(labels), dtype=bool)
    for spots in iter_group_indices(labels):
        hidden_count = int((1 - fraction) * len(spots) + 1e-9)
        is_revealed[rng.permutation(spots)[:hidden_count]] = False
    return is_revealed


def _split_by_blocks(
    labels: np.ndarray, coords: np.ndarray, fraction: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of the labelled spots in revealed blocks, and one of the spots beyond the margin around them."""
    is_labelled = labels >= 0
    blocks_per_side = int(np.clip(np.sqrt(len(labels) / TARGET_BLOCK_SIZE), MIN_BLOCKS_PER_SIDE, MAX_BLOCKS_PER_SIDE))
    while True:
        blocks = _assign_blocks(coords, blocks_per_side, rng)
        block_size = len(labels) / blocks_per_side**2
        class_counts = np.zeros((blocks_per_side**2, labels.max() + 1), dtype=int)
        np.add.at(class_counts, (blocks[is_labelled], labels[is_labelled]), 1)
        is_block_revealed = _select_covering_blocks(class_counts)
        block_fractions = class_counts.sum(axis=1) / class_counts.sum()
        if block_fractions[is_block_revealed].sum() <= fraction + 0.03 or block_size < 2 * MIN_REVEALED_PER_CLASS:
            break
        blocks_per_side += 1
    for block in np.flatnonzero(~is_block_revealed)[:-1]:  # at least one block stays hidden
        is_block_revealed[block] = block_fractions[is_block_revealed].sum() + block_fractions[block] / 2 < fraction
    is_revealed = is_block_revealed[blocks] & is_labelled

    neighbour_count = LARGE_MARGIN_NEIGHBOUR_COUNT if block_size >= LARGE_BLOCK_SIZE else SMALL_MARGIN_NEIGHBOUR_COUNT
    neighbour_count = min(neighbour_count, len(labels) - 1)
    ring_radii, _ = KDTree(coords).query(coords[:: len(coords) // 5000 + 1], [neighbour_count + 1])
    margin = 1.05 * np.median(ring_radii)
    distances, _ = KDTree(coords[is_revealed]).query(coords, distance_upper_bound=margin)
    return is_revealed, distances > margin


def _assign_blocks(coords: np.ndarray, blocks_per_side: int, rng: np.random.Generator) -> np.ndarray:
    """Return each spot's block. The blocks have equal sizes, a random orientation and a random numbering."""
    angle = rng.uniform(0, np.pi)
    rotated_x, rotated_y = (coords[:, :2] @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]).T
    spots_by_block = []
    for strip in np.array_split(np.argsort(rotated_x), blocks_per_side):
        spots_by_block += np.array_split(strip[np.argsort(rotated_y[strip])], blocks_per_side)
    blocks = np.empty(len(coords), dtype=int)
    for block, spots in zip(rng.permutation(blocks_per_side**2), spots_by_block, strict=True):
        blocks[spots] = block
    return blocks


def _select_covering_blocks(class_counts: np.ndarray) -> np.ndarray:
    """Greedily select blocks until every class is revealed, rarest first. `class_counts` is (blocks, classes)."""
    is_selected = np.zeros(len(class_counts), dtype=bool)
    for counts in class_counts.T[np.argsort(class_counts.sum(axis=0), kind="stable")]:
        required_count = min(MIN_REVEALED_PER_CLASS, counts.max())
        if counts[is_selected].sum() < required_count:
            is_selected[np.argmax(counts >= required_count)] = True
    return is_selected
