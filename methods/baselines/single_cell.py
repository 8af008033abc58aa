"""Non-spatial single-cell pipelines: principal components of highly variable genes, then clustering."""

from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from tissuebench.datasets.tissue import Tissue
from tissuebench.methods.blocks.preprocessing import (
    compute_scaled_components,
    log_normalise,
    select_variable_genes,
    variable_gene_components,
)
from tissuebench.methods.interface import EmbeddingMethod, Feature, Kind

GIOTTO_TOTAL = 6000


class PCAMethod(EmbeddingMethod):
    """The base class of methods that start from principal components, by default with Seurat's preprocessing.

    Attributes:
        genes: The number of highly variable genes.
        components: The number of principal components.
    """

    kind: ClassVar[Kind] = "port"
    spot_bytes = 2_000
    search_space = {"genes": [1000, 2000, 3000], "components": [10, 20, 30, 50]}

    genes: PositiveInt = 2000
    components: PositiveInt = 30

    def features(self) -> dict[str, Feature]:
        return {"embedding": Feature(variable_gene_components, genes=self.genes, components=self.components)}


class KMeans(PCAMethod):
    """k-means on Seurat's principal components."""

    name = "kmeans"
    clustering = "kmeans"


class Seurat(PCAMethod):
    """Seurat's default pipeline: Louvain on a shared-nearest-neighbour graph."""

    name = "seurat"
    clustering = "louvain"
    citation = "Satija et al., Nature Biotechnology 2015"


class Giotto(PCAMethod):
    """Giotto's pipeline (Dries et al. 2021): Leiden on a pruned shared-nearest-neighbour graph."""

    name = "giotto"
    clustering = "shared-leiden-30"
    citation = "Dries et al., Genome Biology 2021"

    components: PositiveInt = 10

    def features(self) -> dict[str, Feature]:
        return {"embedding": Feature(compute_giotto_components, gene_count=self.genes, component_count=self.components)}


def compute_giotto_components(tissue: Tissue, gene_count: int, component_count: int) -> np.ndarray:
    """Compute scores, shape (spots, components), after totals of 6,000, log1p, vst genes and unclipped z-scores."""
    x = log_normalise(tissue.x, tissue.values, GIOTTO_TOTAL)[:, select_variable_genes(tissue, gene_count)]
    return compute_scaled_components(x, tissue.values, component_count)
