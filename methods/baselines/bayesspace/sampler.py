"""BayesSpace's Metropolis-within-Gibbs sampler."""

import numba
import numpy as np
from scipy.sparse import csr_array

from tissuebench.methods.blocks.wishart import draw_wishart

PRIOR_PRECISION = 0.01  # of the means' Gaussian prior; also the inverse scale of the precision's Wishart prior
DEGREES_OF_FREEDOM = 4


class Chain:
    """The state of the sampler.

    Args:
        y: The principal components, shape (spots, components).
        graph: The symmetric spatial graph.
        initial_domains: Shape (spots,).
        k: The number of domains.
        smoothing: γ, the strength of the Potts prior.
        seed: Seeds all draws.

    Attributes:
        y: The centred components, shape (components, spots).
        domains: The current domains, shape (spots,).
        weights: The latent precision weights of the t distribution, shape (spots,).
        precision: The shared precision matrix, shape (components, components).
        potts_weights: The log prior odds per agreeing neighbour, 2γ / degree, shape (spots,).
    """

    def __init__(
        self, y: np.ndarray, graph: csr_array, initial_domains: np.ndarray, k: int, smoothing: float, seed: int
    ) -> None:
        self.rng = np.random.Generator(np.random.SFC64(seed))  # the fastest of NumPy's bit generators
        self.k = k
        # Unsigned indices spare Numba its check for negative ones.
        self.domains = initial_domains.astype(np.uint32)
        self._neighbour_offsets = graph.indptr.astype(np.uint32)
        self._neighbours = graph.indices.astype(np.uint32)
        self.y = np.ascontiguousarray((y - y.mean(axis=0)).T, dtype=np.float32)
        self.weights = np.ones(len(y), dtype=np.float32)
        self._y_by_spot = self.y.T.copy()
        self._prior_precision = PRIOR_PRECISION * np.eye(y.shape[1])
        self.precision = self._prior_precision
        self.potts_weights = 2 * smoothing / np.maximum(np.diff(graph.indptr), 1)

    def sweep(self) -> None:
        """Update the means, the precision, the weights and the domains, in this order."""
        means = self.draw_means()
        residuals = np.empty_like(self.y)
        _subtract_means(self.y, means.astype(np.float32), self.domains, residuals)
        self.precision = self.draw_precision(residuals)
        self.weights = self.draw_weights(residuals)
        self.update_domains(means)

    def draw_means(self) -> np.ndarray:
        """Draw the domain means, shape (components, k). In the precision's eigenbasis, all entries are independent."""
        sums = np.zeros((self.k, len(self.y)), dtype=np.float32)
        total_weights = np.zeros(self.k)
        _add_weighted_rows(self._y_by_spot, self.weights, self.domains, sums, total_weights)
        eigenvalues, eigenvectors = np.linalg.eigh(self.precision)
        posterior_precision = PRIOR_PRECISION + eigenvalues[:, None] * total_weights
        posterior_mean = eigenvalues[:, None] * (sums @ eigenvectors).T / posterior_precision
        noise = self.rng.standard_normal(posterior_mean.shape)
        return eigenvectors @ (posterior_mean + noise / np.sqrt(posterior_precision))

    def draw_precision(self, residuals: np.ndarray) -> np.ndarray:
        """Draw the precision from its Wishart conditional. `residuals` is like `y`."""
        inverse_scale = self._prior_precision.copy()
        _add_weighted_gram_matrix(residuals, self.weights, np.empty_like(self.weights), inverse_scale)
        return draw_wishart(len(self.weights) + 1, inverse_scale, self.rng)

    def draw_weights(self, residuals: np.ndarray) -> np.ndarray:
        """Draw the weights, shape (spots,), from their gamma conditional. `residuals` is like `y`."""
        component_count, spot_count = residuals.shape
        squared_distances = np.einsum("ij,ij->j", self.precision.astype(np.float32) @ residuals, residuals)
        # The authors' integer division makes the shape 9, not 9.5, for 15 components.
        gamma_shape = (component_count + DEGREES_OF_FREEDOM) // 2
        draws = self.rng.standard_gamma(gamma_shape, spot_count, dtype=np.float32)
        return draws * 2 / (DEGREES_OF_FREEDOM + squared_distances)

    def update_domains(self, means: np.ndarray) -> None:
        """Propose a different domain for each spot in turn, and accept it by the Metropolis rule."""
        spot_count = len(self.domains)
        proposed = self.rng.integers(self.k - 1, size=spot_count, dtype=np.uint32)
        proposed += proposed >= self.domains
        slopes = means.T @ self.precision
        _accept_proposals(
            self.domains,
            proposed,
            slopes.astype(np.float32) @ self.y,
            (slopes * means.T).sum(axis=1) / 2,
            self.weights,
            self.rng.standard_exponential(spot_count, dtype=np.float32),
            self.potts_weights,
            self._neighbour_offsets,
            self._neighbours,
        )


@numba.njit
def _accept_proposals(
    domains: np.ndarray,
    proposed: np.ndarray,
    scores: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    exponential_draws: np.ndarray,
    potts_weights: np.ndarray,
    neighbour_offsets: np.ndarray,
    neighbours: np.ndarray,
) -> None:
    """Update `domains` in place. Up to a constant, a log likelihood is weight × (score − offset) of the domain."""
    for spot in range(len(domains)):
        old = domains[spot]
        new = proposed[spot]
        log_ratio = weights[spot] * (scores[new, spot] - offsets[new] - scores[old, spot] + offsets[old])
        agreement_gain = 0
        for edge in range(neighbour_offsets[spot], neighbour_offsets[spot + 1]):
            neighbour_domain = domains[neighbours[edge]]
            agreement_gain += int(neighbour_domain == new) - int(neighbour_domain == old)
        if log_ratio + potts_weights[spot] * agreement_gain > -exponential_draws[spot]:  # log U is −exponential
            domains[spot] = new


@numba.njit
def _subtract_means(y: np.ndarray, means: np.ndarray, domains: np.ndarray, out: np.ndarray) -> None:
    for component in range(y.shape[0]):
        for spot in range(y.shape[1]):
            out[component, spot] = y[component, spot] - means[component, domains[spot]]


@numba.njit
def _add_weighted_rows(
    rows: np.ndarray, weights: np.ndarray, domains: np.ndarray, sums: np.ndarray, total_weights: np.ndarray
) -> None:
    for spot in range(rows.shape[0]):
        domain = domains[spot]
        weight = weights[spot]
        total_weights[domain] += weight
        for column in range(rows.shape[1]):
            sums[domain, column] += weight * rows[spot, column]


@numba.njit(fastmath={"reassoc", "contract"})
def _add_weighted_gram_matrix(x: np.ndarray, weights: np.ndarray, buffer: np.ndarray, out: np.ndarray) -> None:
    """Add `(x * weights) @ x.T` to `out`. BLAS takes three times as long for so few rows."""
    for row in range(x.shape[0]):
        for spot in range(x.shape[1]):
            buffer[spot] = x[row, spot] * weights[spot]
        for column in range(row + 1):
            total = np.float32(0)
            for spot in range(x.shape[1]):
                total += buffer[spot] * x[column, spot]
            out[row, column] += total
            out[column, row] = out[row, column]
