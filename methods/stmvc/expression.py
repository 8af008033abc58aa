"""stMVC's expression features."""

import numpy as np
from scipy.sparse import csr_array

from tissuebench.datasets.tissue import Tissue
from tissuebench.methods.blocks.preprocessing import select_dispersed_genes


def get_variable_gene_counts(tissue: Tissue, gene_count: int) -> csr_array:
    """Return the counts of the `gene_count` genes with the highest normalised dispersion."""
    return tissue.x[:, select_dispersed_genes(tissue.x, gene_count)]


def compute_expression_features(tissue: Tissue, gene_count: int, epochs: int, seed: int, device: str) -> np.ndarray:
    """Train the autoencoder without labels for at most `epochs`, and return its code, shape (spots, 50)."""
    from tissuebench.methods.stmvc.autoencoder import train_autoencoder  # imports torch, which planning does not need

    code, _ = train_autoencoder(get_variable_gene_counts(tissue, gene_count), epochs, seed, device)
    return code
