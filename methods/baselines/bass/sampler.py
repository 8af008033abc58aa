"""BASS's Gibbs sampler, and the summary of its draws."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csc_array

from tissuebench.methods.baselines.bass.potts import PottsGraph
from tissuebench.methods.blocks.wishart import draw_wishart

MIN_FEATURE_RANGE = 1e-6
MAX_RELABELLING_ITERATIONS = 100


class Chain:
    """The state of the sampler.

    A cell of type c is drawn from N(μ_c, Σ), and a cell in domain r has type c with probability π_rc. The priors are
    μ_cj ~ N(d_j, λ_j R_j²) with R_j the range of feature j, λ_j ~ Gamma(½, rate ½), a flat one on d,
    π_r ~ Dirichlet(1), and Σ ~ inverse-Wishart(1, I).

    Args:
        x: The features, shape (cells, features).
        graph: The spatial graph.
        cell_types: The initial types, shape (cells,).
        domains: The initial domains, shape (cells,).
        type_count: The number of cell types, at least 2.
        k: The number of domains.
        rng: The source of all draws.

    Attributes:
        means: μ, shape (types, features).
        precision: The inverse of Σ, shape (features, features).
        proportions: π, shape (k, types).
        prior_mean: d, shape (features,).
        shrinkage: λ, shape (features,).
    """

    def __init__(
        self,
        x: np.ndarray,
        graph: PottsGraph,
        cell_types: np.ndarray,
        domains: np.ndarray,
        type_count: int,
        k: int,
        rng: np.random.Generator,
    ) -> None:
        self.x = x - x.mean(axis=0, dtype=np.float64)
        self.transposed_x = np.ascontiguousarray(self.x.T, dtype=np.float32)
        self.scatter = self.x.T @ self.x
        self.squared_ranges = np.maximum(np.ptp(self.x, axis=0), MIN_FEATURE_RANGE) ** 2
        self.graph = graph
        self.cell_types = cell_types
        self.domains = domains
        self.type_count = type_count
        self.k = k
        self.rng = rng
        self.prior_mean = np.zeros(x.shape[1])
        self.shrinkage = np.ones(x.shape[1])
        sizes, sums = self.compute_type_statistics()
        self.means = sums / np.maximum(sizes, 1)[:, None]
        self.proportions = self.draw_proportions()
        self.precision = self.draw_precision(sizes, sums)

    def sweep(self, beta: float) -> None:
        """Update every variable once, in the authors' order, with the Potts interaction `beta`."""
        self.cell_types = self.draw_cell_types()
        self.domains = self.draw_domains(beta)
        sizes, sums = self.compute_type_statistics()
        self.means = self.draw_means(sizes, sums)
        self.prior_mean = self.draw_prior_mean()
        self.shrinkage = self.draw_shrinkage()
        self.proportions = self.draw_proportions()
        self.precision = self.draw_precision(sizes, sums)

    def compute_type_statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each type's number of cells, shape (types,), and their sum, shape (types, features)."""
        sizes = np.bincount(self.cell_types, minlength=self.type_count)
        return sizes, _sum_rows_by_group(self.x, self.cell_types, self.type_count)

    def draw_cell_types(self) -> np.ndarray:
        """Draw the types, shape (cells,), which are independent given the domains."""
        slopes = self.means @ self.precision
        intercepts = np.log(self.proportions) - (slopes * self.means).sum(axis=1) / 2
        logits = slopes.astype(np.float32) @ self.transposed_x
        logits += intercepts.T.astype(np.float32).take(self.domains, axis=1)
        return _draw_categories(logits, self.rng)

    def draw_domains(self, beta: float) -> np.ndarray:
        """Draw the domains, shape (cells,), by one Swendsen–Wang update."""
        clusters, cluster_count = self.graph.draw_clusters(self.domains, beta, self.rng)
        log_likelihoods = np.log(self.proportions).T.take(self.cell_types, axis=0)
        logits = _sum_rows_by_group(log_likelihoods, clusters, cluster_count)
        return _draw_categories(np.ascontiguousarray(logits.T), self.rng).take(clusters)

    def draw_means(self, sizes: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Draw μ. In a basis that whitens its prior and diagonalises the precision, all entries are independent."""
        prior_std = np.sqrt(self.shrinkage * self.squared_ranges)
        eigenvalues, eigenvectors = np.linalg.eigh(prior_std[:, None] * self.precision * prior_std)
        basis = prior_std[:, None] * eigenvectors
        posterior_precision = 1 + np.outer(sizes, eigenvalues)
        posterior_mean = (sums - np.outer(sizes, self.prior_mean)) @ self.precision @ basis / posterior_precision
        noise = self.rng.standard_normal(sums.shape)
        return self.prior_mean + (posterior_mean + noise / np.sqrt(posterior_precision)) @ basis.T

    def draw_prior_mean(self) -> np.ndarray:
        """Draw d from its Gaussian conditional."""
        return self.rng.normal(self.means.mean(axis=0), np.sqrt(self.shrinkage * self.squared_ranges / self.type_count))

    def draw_shrinkage(self) -> np.ndarray:
        """Update λ by a Metropolis step.

        Its conditional, a generalised inverse Gaussian, is the inverse-gamma proposal's density times exp(−λ / 2).
        """
        scales = np.square(self.means - self.prior_mean).sum(axis=0) / self.squared_ranges / 2
        proposed = scales / self.rng.standard_gamma((self.type_count - 1) / 2, len(scales))
        is_accepted = (proposed - self.shrinkage) / 2 < self.rng.standard_exponential(len(scales))
        return np.where(is_accepted, proposed, self.shrinkage)

    def draw_proportions(self) -> np.ndarray:
        """Draw π from its Dirichlet conditionals."""
        draws = self.rng.standard_gamma(_count_pairs(self.domains, self.cell_types, self.k, self.type_count) + 1)
        return draws / draws.sum(axis=1, keepdims=True)

    def draw_precision(self, sizes: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Draw the inverse of Σ from its Wishart conditional."""
        cell_count, feature_count = self.x.shape
        cross_products = sums.T @ self.means
        residual_scatter = self.scatter - cross_products - cross_products.T + (self.means.T * sizes) @ self.means
        return draw_wishart(cell_count + 1, residual_scatter + np.eye(feature_count), self.rng)


def find_modal_labels(draws: Sequence[np.ndarray], k: int) -> np.ndarray:
    """Undo label switching by the iterative ECR algorithm (Rodríguez and Walker 2014), and return the modal labels.

    Each draw's labels are permuted to agree best with the modal labels, until those no longer change.

    Args:
        draws: Arrays of labels below `k`, each of shape (cells,).
        k: The number of labels.

    Returns:
        Shape (cells,).
    """
    cell_count = len(draws[0])
    cell_indices = np.arange(cell_count)
    permutations = [np.arange(k)] * len(draws)
    modal_labels = np.full(cell_count, -1)
    for _ in range(MAX_RELABELLING_ITERATIONS):
        visit_counts = np.zeros((cell_count, k), dtype=np.int32)
        for labels, permutation in zip(draws, permutations, strict=True):
            visit_counts[cell_indices, permutation[labels]] += 1
        previous_labels, modal_labels = modal_labels, visit_counts.argmax(axis=1)
        if np.array_equal(modal_labels, previous_labels):
            break
        overlaps = (_count_pairs(labels, modal_labels, k, k) for labels in draws)
        permutations = [linear_sum_assignment(overlap, maximize=True)[1] for overlap in overlaps]
    return modal_labels


def _draw_categories(logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a row index for each column of `logits`, shape (categories, columns), which is overwritten."""
    logits -= logits.max(axis=0)
    # The floor avoids subnormal weights, on which arithmetic is slow.
    cumulative_weights = np.exp(np.maximum(logits, -50, out=logits), out=logits)
    for index in range(1, len(logits)):  # several times faster than np.cumsum along this axis
        cumulative_weights[index] += cumulative_weights[index - 1]
    thresholds = rng.random(logits.shape[1], dtype=logits.dtype) * cumulative_weights[-1]
    return (cumulative_weights[:-1] <= thresholds).sum(axis=0, dtype=np.int16)


def _sum_rows_by_group(rows: np.ndarray, groups: np.ndarray, group_count: int) -> np.ndarray:
    membership = csc_array((np.ones(len(rows)), groups, np.arange(len(rows) + 1)), (group_count, len(rows)))
    return membership @ rows


def _count_pairs(rows: np.ndarray, columns: np.ndarray, row_count: int, column_count: int) -> np.ndarray:
    """Return the contingency table of two label arrays, shape (row_count, column_count)."""
    flat_indices = rows.astype(np.intp) * column_count + columns
    return np.bincount(flat_indices, minlength=row_count * column_count).reshape(row_count, column_count)
