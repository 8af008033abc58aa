"""DR-SC (Liu et al. 2022): factor analysis whose factors follow a Gaussian mixture with a Potts prior.

An energy is a negative log-probability, up to a constant. q is the number of factors.
"""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveInt
from scipy.sparse import csr_array
from scipy.special import log_softmax, logsumexp

from tissuebench.methods.blocks.clustering.kmeans import compute_centroids
from tissuebench.methods.blocks.clustering.mixture import cluster_tied_mixture
from tissuebench.methods.blocks.pca import compute_moments, compute_principal_components
from tissuebench.methods.blocks.preprocessing import log_normalise
from tissuebench.methods.blocks.spatial import build_lattice_graph
from tissuebench.methods.blocks.spatial_genes import select_spatially_variable_genes
from tissuebench.methods.interface import Method, Task

BETA_GRID = np.arange(1, 11) / 2  # the candidate strengths of the Potts prior
INITIAL_BETA = 1.5
MAX_ICM_ITERATIONS = 5
CONVERGENCE_TOLERANCE = 1e-5
MIN_VARIANCE_FRACTION = 1e-6  # the floor of the noise variances and of the mixture's covariances


class DRSC(Method):
    """Fits the model by ICM-EM. The embedding is the posterior mean of the factors.

    Attributes:
        genes: The number of spatially variable genes.
        factors: The number of latent factors, q.
        iterations: The maximum number of EM iterations.
    """

    name = "dr-sc"
    kind = "port"
    clustering = None
    citation = "Liu et al., Nucleic Acids Research 2022"
    search_space = {"genes": [240, 480, 1000], "factors": [10, 15, 20]}

    genes: PositiveInt = 480
    factors: PositiveInt = 15
    iterations: PositiveInt = 24

    def fit(self, task: Task) -> None:
        tissue = task.tissue
        columns = select_spatially_variable_genes(tissue, self.genes)
        x = CentredMatrix(log_normalise(tissue.x, tissue.values, 1e4)[:, columns])
        graph = build_lattice_graph(tissue.coords, tissue.sections, 6)
        model, self.domains = initialise_model(x, self.factors, task.required_k, task.seed)
        beta = INITIAL_BETA
        self.energies: list[float] = []
        for _ in range(self.iterations):
            data_energy, posterior_means, posterior_covariances = model.compute_posterior(x)
            self.domains, total_energy = run_iterated_conditional_modes(data_energy, graph, self.domains, beta)
            log_evidence = logsumexp(-total_energy, axis=1, keepdims=True)
            responsibilities = np.exp(-total_energy - log_evidence)
            self.embedding = np.einsum("ik,kiq->iq", responsibilities, posterior_means)

            beta = _select_beta(graph, self.domains, responsibilities)
            model = Model.from_m_step(x, responsibilities, posterior_means, posterior_covariances)
            self.energies.append(-log_evidence.sum())
            if len(self.energies) > 1 and abs(self.energies[-1] / self.energies[-2] - 1) < CONVERGENCE_TOLERANCE:
                break

    def embed(self) -> np.ndarray:
        return self.embedding

    def predict(self) -> np.ndarray:
        return self.domains

    def losses(self) -> dict[str, np.ndarray]:
        return {"energy": np.array(self.energies)}


class CentredMatrix:
    """The non-constant columns of a sparse matrix X, centred implicitly so that they stay sparse.

    Attributes:
        uncentred: Shape (spots, genes), float64.
        mean: Shape (genes,).
        variance: The maximum-likelihood variances, shape (genes,).
        spot_count: The number of rows.
    """

    def __init__(self, x: csr_array) -> None:
        mean, variance = compute_moments(x)
        varying_mask = variance > 0
        self.uncentred = x[:, varying_mask].astype(np.float64)
        self.mean = mean[varying_mask]
        self.spot_count = x.shape[0]
        self.variance = variance[varying_mask] * (self.spot_count - 1) / self.spot_count

    def multiply(self, matrix: np.ndarray) -> np.ndarray:
        """Return X M for `matrix` of shape (genes, q)."""
        return self.uncentred @ matrix - self.mean @ matrix

    def multiply_transposed(self, matrix: np.ndarray) -> np.ndarray:
        """Return Xᵀ M for `matrix` of shape (spots, q)."""
        return self.uncentred.T @ matrix - np.outer(self.mean, matrix.sum(axis=0))

    def compute_residual_variance(self, loadings: np.ndarray, cross_products: np.ndarray) -> np.ndarray:
        """Return each gene's residual variance, given least-squares `loadings` and Xᵀ Z, both of shape (genes, q)."""
        explained_variance = (loadings * cross_products).sum(axis=1) / self.spot_count
        return np.maximum(self.variance - explained_variance, MIN_VARIANCE_FRACTION * self.variance)


@dataclass(frozen=True)
class Model:
    """The parameters of x = W z + ε, with z ~ N(μ_k, Σ_k) in domain k.

    Attributes:
        loadings: W, shape (genes, q).
        noise_variance: The diagonal covariance of ε, shape (genes,).
        means: μ, shape (k, q).
        covariances: Σ, shape (k, q, q).
    """

    loadings: np.ndarray
    noise_variance: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    def compute_posterior(self, x: CentredMatrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Run the E-step for the factors, conditional on each domain.

        Woodbury's identity keeps every inverse q × q. The energy term that all domains share is averaged over spots.

        Returns:
            The energy of the data, shape (spots, k), and the factors' posterior means, shape (k, spots, q), and
            covariances, shape (k, q, q).
        """
        weighted_loadings = self.loadings / self.noise_variance[:, None]
        prior_precisions = np.linalg.inv(self.covariances)
        posterior_covariances = np.linalg.inv(self.loadings.T @ weighted_loadings + prior_precisions)
        prior_information = np.einsum("kqr,kr->kq", prior_precisions, self.means)
        information = x.multiply(weighted_loadings) + prior_information[:, None]
        posterior_means = information @ posterior_covariances
        log_determinant_ratio = np.linalg.slogdet(self.covariances)[1] - np.linalg.slogdet(posterior_covariances)[1]
        shared_term = (np.log(self.noise_variance) + x.variance / self.noise_variance).sum()
        constant = log_determinant_ratio + (prior_information * self.means).sum(axis=1) + shared_term
        energy = (constant - np.einsum("kiq,kiq->ik", information, posterior_means)) / 2
        return energy, posterior_means, posterior_covariances

    @classmethod
    def from_m_step(
        cls,
        x: CentredMatrix,
        responsibilities: np.ndarray,
        posterior_means: np.ndarray,
        posterior_covariances: np.ndarray,
    ) -> "Model":
        """Maximise the expected log-likelihood.

        Args:
            x: The data.
            responsibilities: The posterior probability of each domain, shape (spots, k).
            posterior_means: From `compute_posterior`.
            posterior_covariances: From `compute_posterior`.
        """
        sizes = responsibilities.sum(axis=0) + 1e-12
        weighted_means = responsibilities.T[:, :, None] * posterior_means
        means = weighted_means.sum(axis=1) / sizes[:, None]
        second_moments = weighted_means.mT @ posterior_means + sizes[:, None, None] * posterior_covariances
        cross_products = x.multiply_transposed(weighted_means.sum(axis=0))
        loadings = np.linalg.solve(second_moments.sum(axis=0), cross_products.T).T
        noise_variance = x.compute_residual_variance(loadings, cross_products)
        covariances = second_moments / sizes[:, None, None] - means[:, :, None] * means[:, None]
        return cls(loadings, noise_variance, means, covariances + 1e-12 * np.eye(means.shape[1]))


def initialise_model(x: CentredMatrix, factor_count: int, k: int, seed: int) -> tuple[Model, np.ndarray]:
    """Initialise by PCA and a tied Gaussian mixture.

    Returns:
        The model, and the domains, shape (spots,). A mixture component without spots is dropped.
    """
    component_count = max(1, min(factor_count, len(x.mean) - 1))
    scores = compute_principal_components(x.uncentred, component_count).astype(np.float64)
    cross_products = x.multiply_transposed(scores)
    loadings = np.linalg.lstsq(scores.T @ scores, cross_products.T)[0].T
    noise_variance = x.compute_residual_variance(loadings, cross_products)
    _, domains = np.unique(cluster_tied_mixture(scores, k, seed), return_inverse=True)
    means = compute_centroids(scores, domains)
    residuals = scores - means[domains]
    ridge = MIN_VARIANCE_FRACTION * scores.var() * np.eye(scores.shape[1])
    covariance = residuals.T @ residuals / x.spot_count + ridge
    return Model(loadings, noise_variance, means, np.stack([covariance] * len(means))), domains


def run_iterated_conditional_modes(
    data_energy: np.ndarray, graph: csr_array, domains: np.ndarray, beta: float
) -> tuple[np.ndarray, np.ndarray]:
    """Move all spots simultaneously to their domain of lowest total energy, until the sum stops decreasing.

    Args:
        data_energy: Shape (spots, k).
        graph: The spatial graph.
        domains: The initial domains, shape (spots,).
        beta: The strength of the Potts prior.

    Returns:
        The domains, and the data energy plus the prior energy, shape (spots, k).
    """
    previous_energy = np.inf
    for _ in range(MAX_ICM_ITERATIONS):
        neighbour_counts = _count_neighbour_domains(graph, domains, data_energy.shape[1])
        total_energy = data_energy + _compute_prior_energy(neighbour_counts, beta)
        domains = total_energy.argmin(axis=1)
        current_energy = total_energy.min(axis=1).sum()
        if previous_energy - current_energy < CONVERGENCE_TOLERANCE:
            break
        previous_energy = current_energy
    return domains, total_energy


def _select_beta(graph: csr_array, domains: np.ndarray, responsibilities: np.ndarray) -> float:
    """Return the value of `BETA_GRID` with the lowest expected prior energy."""
    neighbour_counts = _count_neighbour_domains(graph, domains, responsibilities.shape[1])
    return min(BETA_GRID, key=lambda beta: (responsibilities * _compute_prior_energy(neighbour_counts, beta)).sum())


def _count_neighbour_domains(graph: csr_array, domains: np.ndarray, k: int) -> np.ndarray:
    return graph @ np.eye(k)[domains]


def _compute_prior_energy(neighbour_counts: np.ndarray, beta: float) -> np.ndarray:
    return -log_softmax(beta * neighbour_counts / 2, axis=1)
