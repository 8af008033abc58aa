"""Simulated inputs: the default shape at any size, and shapes that no method was tuned on."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from tissuebench.datasets.simulator import simulate_sample
from tissuebench.datasets.source import Simulation


def simulate_input(spots, **settings):
    return simulate_sample(Simulation(spots=spots, **settings))


def simulate_dense_input():
    """Intensities of single cells: no zeros, and no regular grid."""
    sample = simulate_input(3000, genes=1000, image=False)
    rng = np.random.default_rng(0)
    x = np.log1p(sample.tissue.x.toarray()) + rng.random(sample.tissue.x.shape, dtype=np.float32)
    coords = sample.tissue.coords + rng.normal(0, 50, sample.tissue.coords.shape)
    return replace(sample, tissue=replace(sample.tissue, x=csr_array(x), values="log", coords=coords, grid=None))


SHAPES = {
    "30000-genes": lambda: simulate_input(3000, genes=30_000, depth=0.1, image=False),
    "33-genes": lambda: simulate_input(3000, genes=33, image=False),
    "dense": simulate_dense_input,
    "60-sections": lambda: simulate_input(3000, sections=60, image=False),
}
