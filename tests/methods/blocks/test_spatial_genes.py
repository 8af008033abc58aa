from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from tissuebench.methods.blocks.spatial_genes import select_spatially_variable_genes


def test_gene_selection_prefers_spatial_variation(simulated):
    coords = np.random.default_rng(0).random((120, 2))
    tissue = replace(simulated(spots=120).tissue, coords=coords, grid=None, images=())
    rates = np.ones((120, 30))
    rates[:, 3] = 6 * coords[:, 0]
    rates[:, 17] = 6 * np.exp(-20 * (coords[:, 1] - 0.5) ** 2)
    rates[:, 8] = np.random.default_rng(0).permutation(rates[:, 17]) * 3  # more variable, but not spatially
    counts = csr_array(np.random.default_rng(0).poisson(rates).astype(np.float32))
    assert list(select_spatially_variable_genes(replace(tissue, x=counts), 2)) == [3, 17]
