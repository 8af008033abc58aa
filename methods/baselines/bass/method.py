"""BASS's parameters, preprocessing and sampling schedule."""

from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from tissuebench.datasets.tissue import Tissue, iter_group_indices
from tissuebench.methods.blocks.clustering.kmeans import cluster_kmeans
from tissuebench.methods.blocks.clustering.mixture import cluster_tied_mixture
from tissuebench.methods.blocks.harmony import run_harmony
from tissuebench.methods.blocks.pca import compute_principal_components
from tissuebench.methods.blocks.preprocessing import compute_scaled_components, log2_normalise_to_mean_depth
from tissuebench.methods.blocks.spatial import build_knn_graph, detect_lattice_degree
from tissuebench.methods.blocks.spatial_genes import select_spatially_variable_genes
from tissuebench.methods.interface import Feature, Method, Task

RECORDED_SWEEP_COUNT = 500  # evenly spaced


class BASS(Method):
    """Samples cell types and domains together, and assigns each cell its modal domain. It has no embedding.

    Attributes:
        genes: The number of spatially variable genes of each section.
        components: The number of principal components.
        cell_types: The number of cell types.
        neighbours: The number of nearest spots in the graph of the Potts prior.
        beta: The strength of the Potts prior. By default it is estimated during the burn-in.
        burn_in: The number of Gibbs sweeps that are discarded.
        sweeps: The number of Gibbs sweeps after the burn-in.
    """

    name = "bass"
    kind = "port"
    clustering = None
    batch_correction = False
    spot_bytes = 3_000
    citation = "Li and Zhou, Genome Biology 2022"
    search_space = {"cell_types": [10, 15, 20, 30], "components": [10, 20, 30]}

    genes: PositiveInt = 3000
    components: PositiveInt = 20
    cell_types: Annotated[int, Field(ge=2, le=1000)] = 20
    neighbours: PositiveInt = 4
    beta: NonNegativeFloat | None = None
    burn_in: NonNegativeInt = 2000
    sweeps: PositiveInt = 5000

    def features(self) -> dict[str, Feature]:
        return {"x": Feature(compute_bass_input, gene_count=self.genes, component_count=self.components)}

    def get_skip_reason(self, tissue: Tissue, labelled: bool) -> str | None:
        if tissue.n_spots < self.cell_types:
            return f"needs at least cell_types={self.cell_types} spots, and there are {tissue.n_spots}"
        return super().get_skip_reason(tissue, labelled)

    def fit(self, task: Task) -> None:
        # These import Numba, which planning does not need.
        from tissuebench.methods.baselines.bass.potts import BetaEstimator, PottsGraph
        from tissuebench.methods.baselines.bass.sampler import Chain, find_modal_labels

        tissue = task.tissue
        k = task.required_k
        x = task.features["x"]
        if tissue.n_sections > 1:
            x = run_harmony(x, tissue.sections, task.seed)
        cluster = cluster_tied_mixture if detect_lattice_degree(tissue.coords, tissue.sections) else cluster_kmeans
        cell_types = cluster(x, self.cell_types, task.seed)
        graph = build_knn_graph(tissue.coords, tissue.sections, self.neighbours)
        rng = np.random.default_rng(task.seed)
        chain = Chain(x, PottsGraph(graph), cell_types, cluster(x, k, task.seed), self.cell_types, k, rng)

        self.beta_trace = []
        if self.beta is None:
            first_section = next(iter_group_indices(tissue.sections))
            estimator = BetaEstimator(PottsGraph(graph[first_section][:, first_section]), k, rng)
            for _ in range(self.burn_in):
                chain.sweep(estimator.beta)
                estimator.update(chain.domains[first_section])
                self.beta_trace.append(estimator.beta)
            beta = estimator.estimate
        else:
            beta = self.beta
            for _ in range(self.burn_in):
                chain.sweep(beta)

        draws = []
        thinning_interval = -(-self.sweeps // RECORDED_SWEEP_COUNT)
        for remaining_sweeps in reversed(range(self.sweeps)):
            chain.sweep(beta)
            if remaining_sweeps % thinning_interval == 0:
                draws.append(chain.domains)
        self.domains = find_modal_labels(draws, k)

    def embed(self) -> None:
        return None

    def predict(self) -> np.ndarray:
        return self.domains

    def losses(self) -> dict[str, np.ndarray]:
        return {"beta": np.array(self.beta_trace)} if self.beta_trace else {}


def compute_bass_input(tissue: Tissue, gene_count: int, component_count: int) -> np.ndarray:
    """Compute the principal components of log₂ counts at the mean depth, which are z-scored except on a lattice.

    Args:
        tissue: The sample.
        gene_count: The number of spatially variable genes to select in each section. Their union is used.
        component_count: The number of components.

    Returns:
        Scores of shape (spots, components).
    """
    x = log2_normalise_to_mean_depth(tissue.x, tissue.values)
    if x.shape[1] > gene_count:
        sections = (tissue.take(spots) for spots in iter_group_indices(tissue.sections))
        x = x[:, np.unique([select_spatially_variable_genes(section, gene_count) for section in sections])]
    if detect_lattice_degree(tissue.coords, tissue.sections):
        return compute_principal_components(x, component_count)
    return compute_scaled_components(x, tissue.values, component_count)
