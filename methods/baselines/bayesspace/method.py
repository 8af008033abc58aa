"""BayesSpace's parameters and input."""

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy.sparse import csr_array
from skmisc.loess import loess

from tissuebench.datasets.tissue import Tissue
from tissuebench.methods.blocks.clustering.mixture import cluster_tied_mixture
from tissuebench.methods.blocks.pca import compute_moments, compute_principal_components
from tissuebench.methods.blocks.preprocessing import log2_normalise_to_mean_depth, select_top_genes
from tissuebench.methods.blocks.spatial import build_lattice_graph, detect_lattice_degree
from tissuebench.methods.interface import Feature, Method, Task

BURN_IN_FRACTION = 0.02
RECORDED_SWEEP_COUNT = 500  # evenly spaced


class BayesSpace(Method):
    """Assigns each spot its posterior modal domain. It has no embedding.

    Attributes:
        genes: The number of highly variable genes.
        components: The number of principal components.
        smoothing: γ, the strength of the Potts prior. By default 2 on a square lattice, and 3 elsewhere.
        sweeps: The number of MCMC iterations.
    """

    name = "bayesspace"
    kind = "port"
    clustering = None
    corrected_feature = "y"
    spot_bytes = 5_000
    citation = "Zhao et al., Nature Biotechnology 2021"
    search_space = {"components": [10, 15, 20], "smoothing": [None, 1.0, 4.0]}

    genes: PositiveInt = 2000
    components: PositiveInt = 15
    smoothing: PositiveFloat | None = None
    sweeps: PositiveInt = 50_000

    def features(self) -> dict[str, Feature]:
        return {"y": Feature(compute_bayesspace_input, gene_count=self.genes, component_count=self.components)}

    def fit(self, task: Task) -> None:
        from tissuebench.methods.baselines.bayesspace.sampler import Chain  # planning does not need Numba

        tissue = task.tissue
        y = task.features["y"]
        k = task.required_k
        smoothing = self.smoothing or (2 if detect_lattice_degree(tissue.coords, tissue.sections) == 4 else 3)
        initial_domains = cluster_tied_mixture(y, k, task.seed)
        graph = build_lattice_graph(tissue.coords, tissue.sections, 6)
        chain = Chain(y, graph, initial_domains, k, smoothing, task.seed)

        visit_counts = np.zeros((len(y), k), dtype=np.int32)
        thinning_interval = max(1, self.sweeps // RECORDED_SWEEP_COUNT)
        for remaining_sweeps in reversed(range(self.sweeps)):
            chain.sweep()
            if remaining_sweeps % thinning_interval == 0 and remaining_sweeps <= self.sweeps * (1 - BURN_IN_FRACTION):
                visit_counts[np.arange(len(y)), chain.domains] += 1
        self.domains = visit_counts.argmax(axis=1)

    def embed(self) -> None:
        return None

    def predict(self) -> np.ndarray:
        return self.domains


def compute_bayesspace_input(tissue: Tissue, gene_count: int, component_count: int) -> np.ndarray:
    """Compute the principal components of log₂ counts at the mean depth.

    Args:
        tissue: The sample.
        gene_count: The number of genes to select by their variance above the mean-variance trend.
        component_count: The number of components.

    Returns:
        Scores of shape (spots, components).
    """
    x = log2_normalise_to_mean_depth(tissue.x, tissue.values)
    if tissue.values != "scaled" and x.shape[1] > gene_count:
        x = x[:, _select_genes_above_trend(x, gene_count)]
    return compute_principal_components(x, component_count)


def _select_genes_above_trend(x: csr_array, gene_count: int) -> np.ndarray:
    """Select at most `gene_count` genes by their excess variance.

    As in scran, the trend is fitted where the mean exceeds 0.1, and is linear through the origin below.
    """
    mean, variance = compute_moments(x)
    min_mean = min(0.1, np.sort(mean)[-min(len(mean), 200)])  # lowered so that 200 genes qualify
    fit_mask = (variance > 0) & (mean >= min_mean)
    trend = loess(np.log(mean[fit_mask]), np.log(variance[fit_mask]), span=0.3, family="symmetric")
    trend.fit()
    order = np.argsort(mean[fit_mask])
    trend_variance = np.exp(trend.outputs.fitted_values)[order] * np.median(np.exp(trend.outputs.fitted_residuals))
    excess_variance = variance - np.interp(mean, np.r_[0, mean[fit_mask][order]], np.r_[0, trend_variance])
    columns = select_top_genes(excess_variance, gene_count)
    return columns[excess_variance[columns] > 0]
