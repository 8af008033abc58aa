"""The spatial scale of expression, estimated without labels: how far to average to predict held-out spots."""

import math

import numpy as np
from scipy.sparse import csr_array

FOLD_COUNT = 10
MIN_HELD_OUT_SPOTS = 4000  # a large sample uses only as many folds as hold this many spots
MAX_STEP_COUNT = 32
LOOKAHEAD_STEP_COUNT = 6  # the search stops after this many steps without a higher score


def estimate_predictive_steps(x: np.ndarray, transition: csr_array) -> int:
    """Find the number of smoothing steps after which the other spots best predict held-out spots.

    Thin domains give few steps. Wide domains of noisy spots, or of mixed cell types, give many. The score is the
    variance that the prediction explains with a slope for each column, so that a column of noise favours no scale.

    Args:
        x: Centred values that have not been smoothed, shape (spots, d).
        transition: A row-stochastic averaging matrix, shape (spots, spots).

    Returns:
        The number of steps, from 1 to `MAX_STEP_COUNT`.
    """
    folds = np.random.default_rng(0).permutation(len(x)) % FOLD_COUNT
    used_fold_count = min(FOLD_COUNT, math.ceil(FOLD_COUNT * MIN_HELD_OUT_SPOTS / len(x)))
    held_out_spots = np.flatnonzero(folds < used_fold_count)
    is_visible = folds[:, None] != np.arange(used_fold_count)
    # The last column carries the total weight of the visible spots. Shape (spots, folds, d + 1).
    sums = is_visible[:, :, None] * np.c_[x, np.ones(len(x))].astype(np.float32)[:, None]
    scores = []
    for step_index in range(MAX_STEP_COUNT):
        sums = (transition @ sums.reshape(len(x), -1)).reshape(sums.shape)
        held_out_sums = sums[held_out_spots, folds[held_out_spots]].astype(np.float64)
        predicted = held_out_sums[:, :-1] / np.maximum(held_out_sums[:, -1:], 1e-12)
        covariances = np.maximum((predicted * x[held_out_spots]).sum(axis=0), 0)
        scores.append((covariances**2 / np.maximum((predicted**2).sum(axis=0), 1e-30)).sum())
        if step_index - np.argmax(scores) >= LOOKAHEAD_STEP_COUNT:
            break
    return int(np.argmax(scores)) + 1
