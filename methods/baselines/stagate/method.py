"""STAGATE's parameters and input."""

from pydantic import PositiveInt

from tissuebench.methods.blocks.preprocessing import log_normalise_variable_genes
from tissuebench.methods.blocks.spatial import build_lattice_graph
from tissuebench.methods.interface import EmbeddingMethod, Task


class STAGATE(EmbeddingMethod):
    """A graph attention autoencoder of log-normalised expression.

    Attributes:
        genes: The number of highly variable genes.
        neighbours: The k of the spatial graph off a lattice. On a lattice, adjacent spots are connected.
        hidden: The width of the hidden layer.
        dimensions: The width of the embedding.
        epochs: The number of full-batch steps.
    """

    name = "stagate"
    kind = "port"
    gpu = True
    threads = 2
    spot_bytes = 33_000
    citation = "Dong and Zhang, Nature Communications 2022"
    search_space = {"genes": [1000, 3000], "neighbours": [6, 10, 20], "dimensions": [15, 30]}

    genes: PositiveInt = 3000
    neighbours: PositiveInt = 10
    hidden: PositiveInt = 512
    dimensions: PositiveInt = 30
    epochs: PositiveInt = 1000

    def fit(self, task: Task) -> None:
        from tissuebench.methods.baselines.stagate.network import train_network

        tissue = task.tissue
        x = log_normalise_variable_genes(tissue, self.genes)
        graph = build_lattice_graph(tissue.coords, tissue.sections, self.neighbours)
        self.embedding, self.curves = train_network(
            x, graph, self.hidden, self.dimensions, self.epochs, task.seed, task.device
        )
