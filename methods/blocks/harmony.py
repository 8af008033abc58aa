"""Harmony (Korsunsky et al. 2019), through the package harmonypy."""

import os

import numpy as np


def run_harmony(embedding: np.ndarray, sections: np.ndarray, seed: int) -> np.ndarray:
    """Correct `embedding`, shape (spots, dimensions), with the `sections`, shape (spots,), as batches."""
    import harmonypy

    result = harmonypy.run_harmony(
        embedding,
        {"section": sections},
        "section",
        random_state=seed,
        ncores=int(os.environ.get("OMP_NUM_THREADS", "1")),
        verbose=False,
    )
    return result.Z_corr
