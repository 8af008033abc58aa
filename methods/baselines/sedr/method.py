"""SEDR's parameters and input."""

import numpy as np
from pydantic import PositiveInt

from tissuebench.datasets.tissue import Tissue
from tissuebench.methods.blocks.preprocessing import (
    compute_scaled_components,
    normalise_counts,
    select_detected_genes,
    select_variable_genes,
)
from tissuebench.methods.blocks.spatial import build_knn_graph
from tissuebench.methods.interface import EmbeddingMethod, Feature, Task


class SEDR(EmbeddingMethod):
    """A masked autoencoder and a variational graph autoencoder, fine-tuned by deep embedded clustering (DEC).

    Attributes:
        genes: The number of highly variable genes.
        components: The number of principal components in the input.
        neighbours: The k of the spatial graph.
        epochs: The full-batch steps of masked pretraining.
        dec_epochs: The full-batch steps of DEC.
    """

    name = "sedr"
    kind = "port"
    gpu = True
    clustering = "standardised-mixture"
    spot_bytes = 14_000
    citation = "Xu et al., Genome Medicine 2024"
    search_space = {"components": [50, 100, 200], "neighbours": [6, 12, 18]}

    genes: PositiveInt = 2000
    components: PositiveInt = 200
    neighbours: PositiveInt = 12
    epochs: PositiveInt = 200
    dec_epochs: PositiveInt = 200

    def features(self) -> dict[str, Feature]:
        return {"x": Feature(compute_sedr_input, gene_count=self.genes, component_count=self.components)}

    def fit(self, task: Task) -> None:
        from tissuebench.methods.baselines.sedr.network import train_network

        graph = build_knn_graph(task.tissue.coords, task.tissue.sections, self.neighbours)
        self.embedding, self.curves = train_network(
            task.features["x"], graph, self.epochs, self.dec_epochs, task.seed, task.device
        )


def compute_sedr_input(tissue: Tissue, gene_count: int, component_count: int) -> np.ndarray:
    """Reduce the z-scores of counts per million, without a logarithm, to shape (spots, components).

    The variable genes are selected among those detected in at least 50 spots.
    """
    tissue = tissue.with_genes(select_detected_genes(tissue, min_spots=50))
    x = normalise_counts(tissue.x, tissue.values, 1e6)[:, select_variable_genes(tissue, gene_count)]
    return compute_scaled_components(x, tissue.values, component_count)
