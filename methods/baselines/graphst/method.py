"""GraphST's parameters and input."""

from pydantic import PositiveInt

from tissuebench.methods.blocks.preprocessing import log_normalise_variable_genes, scale_to_unit_variance
from tissuebench.methods.blocks.spatial import nearest
from tissuebench.methods.interface import EmbeddingMethod, Task


class GraphST(EmbeddingMethod):
    """A linear graph autoencoder with a contrastive loss. The embedding is the PCA of its reconstruction.

    Attributes:
        genes: The number of highly variable genes.
        neighbours: The k of the spatial graph.
        components: The number of principal components.
        epochs: The number of full-batch steps.
    """

    name = "graphst"
    kind = "port"
    gpu = True
    refinement = "majority"
    spot_bytes = 13_000
    citation = "Long et al., Nature Communications 2023"
    search_space = {"neighbours": [3, 6, 12], "components": [10, 20, 30]}

    genes: PositiveInt = 3000
    neighbours: PositiveInt = 3
    components: PositiveInt = 20
    epochs: PositiveInt = 600

    def fit(self, task: Task) -> None:
        from tissuebench.methods.baselines.graphst.network import train_network

        tissue = task.tissue
        x = scale_to_unit_variance(log_normalise_variable_genes(tissue, self.genes), tissue.values, max_value=10)
        neighbour_indices = nearest(tissue.coords, tissue.sections, self.neighbours)
        self.embedding, self.curves = train_network(
            x, neighbour_indices, self.components, self.epochs, task.seed, task.device
        )
