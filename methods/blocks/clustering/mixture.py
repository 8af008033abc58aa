"""The Gaussian mixture whose components share one full covariance matrix: mclust's model EEE."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import entr

from tissuebench.datasets.subsample import subsample_indices
from tissuebench.methods.blocks.clustering.kmeans import cluster_kmeans
from tissuebench.methods.blocks.clustering.outliers import OutlierClipper, compute_whitening_matrix
from tissuebench.methods.blocks.clustering.subsample import CLUSTERING_MAX_SPOTS

START_COUNT = 20
CONVERGENCE_TOLERANCE = 1e-5  # in the mean log-likelihood per spot
MAX_ITERATIONS = 500
MIN_RIDGE = 1e-6
RIDGE_FRACTION = 0.2  # of the mean variance within the clusters of k-means
SMALL_SAMPLE_RIDGE_FACTOR = 3  # times the dimensions per spot, which is added to that fraction
SEPARATED_START_COUNT = 10
SEPARATED_MAX_ITERATIONS = 100
MIN_SEPARATED_GAIN = 0.2  # in the mean log-likelihood per spot
MIN_EXPLAINED_FRACTION = 0.9  # of the largest between-group variance among the optima
MIN_SIZE_ENTROPY_FRACTION = 0.9


class Components(NamedTuple):
    """Gaussians with one covariance. The log density of a point is `slopes @ point - offsets`, less a shared term.

    Attributes:
        sizes: The sum of each component's responsibilities, shape (k,).
        slopes: Shape (k, d).
        offsets: Shape (k,).
        shared_term: The mean, over the fitted points, of the term that is the same for all components.
    """

    sizes: np.ndarray
    slopes: np.ndarray
    offsets: np.ndarray
    shared_term: float


def cluster_tied_mixture(embedding: np.ndarray, k: int, seed: int) -> np.ndarray:
    """Cluster with a tied-covariance Gaussian mixture, fitted on at most `CLUSTERING_MAX_SPOTS` spots.

    Distant spots are clipped, so that outliers get no component. A ridge keeps the covariance from fitting noise.

    Args:
        embedding: Shape (spots, dimensions).
        k: The number of mixture components.
        seed: Seeds the initialisations.

    Returns:
        The most likely component of each spot, shape (spots,).
    """
    unclipped = embedding[subsample_indices(len(embedding), CLUSTERING_MAX_SPOTS)].astype(np.float64)
    if (unclipped == unclipped[0]).all():
        return np.zeros(len(embedding), dtype=int)
    clipper = OutlierClipper(unclipped)
    x = clipper.clip_spots(unclipped)

    centre = x.mean(axis=0)
    centred = x - centre
    whitening, variances = compute_whitening_matrix(centred)
    whitened = centred @ whitening
    start_seeds = np.random.default_rng(seed).integers(2**31, size=START_COUNT).tolist()
    # k-means on the whitened form finds other optima than on the embedding.
    starts = [
        cluster_kmeans(whitened if index % 2 else centred, k, start_seed, start_count=1)
        for index, start_seed in enumerate(start_seeds)
    ]
    ridge: np.ndarray | float = _compute_ridge(centred, variances, k, seed)
    responsibilities = _find_best_fit(centred, whitened, ridge, starts)
    if (separated := _find_separated_fit(whitened, starts, responsibilities)) is not None:
        responsibilities, ridge = separated, MIN_RIDGE
    # Clipping pulls a rare domain inwards, where it would take the spots on its border too.
    if clipper.include_clusters(unclipped, responsibilities.argmax(axis=0)):
        whitened = (clipper.clip_spots(unclipped) - centre) @ whitening
        responsibilities = run_expectation_maximisation(whitened, responsibilities.argmax(axis=0), ridge)[0]
    components = estimate_components(whitened, whitened.T @ whitened / len(x), responsibilities, ridge)
    logits = (clipper.clip_spots(embedding) - centre) @ (whitening @ components.slopes.T)
    return (logits + np.log(components.sizes) - components.offsets).argmax(axis=1)


def run_expectation_maximisation(
    x: np.ndarray,
    initial_partition: np.ndarray,
    ridge: np.ndarray | float = MIN_RIDGE,
    max_iterations: int = MAX_ITERATIONS,
) -> tuple[np.ndarray, float]:
    """Fit the mixture by EM.

    With one covariance, the quadratic term is the same for all components and needs only the scatter matrix. An
    iteration then costs spots × d × k, where scikit-learn's costs spots × d² × k.

    Args:
        x: Shape (spots, d).
        initial_partition: Shape (spots,). Each distinct value starts a component.
        ridge: Added to the diagonal of the covariance.
        max_iterations: EM stops earlier if it converges.

    Returns:
        The responsibilities, shape (k, spots), and the mean log-likelihood per spot.
    """
    scatter = x.T @ x / len(x)
    responsibilities = encode_one_hot(initial_partition, x.dtype)
    log_likelihood = -np.inf
    for _ in range(max_iterations):
        sizes, slopes, offsets, shared_term = estimate_components(x, scatter, responsibilities, ridge)

        # E-step: a softmax of linear discriminants, in one variable so that only one such array stays allocated.
        intercepts = np.log(sizes / len(x)) - offsets
        responsibilities = slopes @ x.T + intercepts[:, None]
        max_logits = responsibilities.max(axis=0)
        responsibilities = np.exp(responsibilities - max_logits)
        normalisers = responsibilities.sum(axis=0)
        responsibilities /= normalisers

        previous_log_likelihood = log_likelihood
        log_likelihood = float((max_logits + np.log(normalisers)).mean() - shared_term)
        if log_likelihood - previous_log_likelihood < CONVERGENCE_TOLERANCE:
            break
    return responsibilities, log_likelihood


def encode_one_hot(partition: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Return the indicator of each distinct value of `partition`, shape (clusters, spots)."""
    return (np.unique(partition)[:, None] == partition).astype(dtype)


def estimate_components(
    x: np.ndarray, scatter: np.ndarray, responsibilities: np.ndarray, ridge: np.ndarray | float
) -> Components:
    """Run the M-step of a tied-covariance mixture.

    Args:
        x: Shape (spots, d).
        scatter: `x.T @ x / spots`.
        responsibilities: Shape (k, spots).
        ridge: Added to the diagonal of the covariance.
    """
    spot_count, dimension_count = x.shape
    sizes = responsibilities.sum(axis=1, dtype=np.float64) + 1e-12
    means = responsibilities @ x / sizes[:, None]
    covariance = scatter - (means.T * sizes) @ means / spot_count + ridge * np.eye(dimension_count)
    precision = np.linalg.inv(covariance)
    slopes = means @ precision
    log_determinant = np.linalg.slogdet(covariance)[1]
    shared_term = (precision * scatter).sum() + log_determinant + dimension_count * np.log(2 * np.pi)
    return Components(sizes, slopes, (slopes * means).sum(axis=1) / 2, shared_term / 2)


def _compute_ridge(centred: np.ndarray, variances: np.ndarray, k: int, seed: int) -> np.ndarray:
    """Return the ridge of each whitened axis, whose variance before the whitening is in `variances`.

    It shrinks the covariance towards a sphere. Without it, a minor axis with a skewed distribution, such as that of a
    rare cell type, counts as much as a major one. It is capped, so that it cannot hide groups along a narrow axis.
    """
    explained = _compute_explained_variance(centred, cluster_kmeans(centred, k, seed, start_count=1)) / len(centred)
    within_variance = max(variances.sum() - explained, 0) / len(variances)
    fraction = RIDGE_FRACTION + SMALL_SAMPLE_RIDGE_FACTOR * len(variances) / len(centred)
    return MIN_RIDGE + fraction * np.minimum(within_variance / variances, 1)


def _find_best_fit(
    centred: np.ndarray, whitened: np.ndarray, ridge: np.ndarray | float, starts: list[np.ndarray]
) -> np.ndarray:
    """Return the responsibilities with the highest likelihood among the runs of EM from `starts`.

    The likelihood ignores scale, so an optimum can split a minor direction, such as one gene's zeros from its ones.
    A partition that explains much less variance than the best must therefore win by the BIC cost of the covariance.
    It is rejected if its sizes are also less even, because its small components then hold skewed tails.
    """
    fits, log_likelihoods = zip(
        *(run_expectation_maximisation(whitened, start, ridge) for start in starts), strict=True
    )
    explained = np.array([_compute_explained_variance(centred, fit.argmax(axis=0)) for fit in fits])
    is_uneven = [_is_less_even(fit, fits[explained.argmax()]) for fit in fits]
    penalties = np.where(is_uneven, np.inf, _compute_bic_cost(whitened))
    penalties[explained >= MIN_EXPLAINED_FRACTION * explained.max()] = 0
    return fits[int(np.argmax(log_likelihoods - penalties))]


def _find_separated_fit(whitened: np.ndarray, starts: list[np.ndarray], reference: np.ndarray) -> np.ndarray | None:
    """Return the responsibilities of a fit without the ridge, if it is far more likely than `reference` and as even.

    The ridge merges several tight groups that lie along one minor axis.
    """
    best_fit = None
    min_log_likelihood = run_expectation_maximisation(whitened, reference.argmax(axis=0), max_iterations=1)[1]
    min_log_likelihood += MIN_SEPARATED_GAIN + _compute_bic_cost(whitened)
    for start in starts[:SEPARATED_START_COUNT]:
        fit, log_likelihood = run_expectation_maximisation(whitened, start, max_iterations=SEPARATED_MAX_ITERATIONS)
        if log_likelihood > min_log_likelihood and not _is_less_even(fit, reference):
            best_fit, min_log_likelihood = fit, log_likelihood
    return best_fit


def _is_less_even(responsibilities: np.ndarray, reference: np.ndarray) -> bool:
    """Whether the entropy of the component sizes is under `MIN_SIZE_ENTROPY_FRACTION` of that in `reference`."""
    return entr(responsibilities.mean(axis=1)).sum() < MIN_SIZE_ENTROPY_FRACTION * entr(reference.mean(axis=1)).sum()


def _compute_bic_cost(x: np.ndarray) -> float:
    """Return the BIC penalty of a full covariance, per spot of `x`."""
    spot_count, dimension_count = x.shape
    return dimension_count * (dimension_count + 1) / 4 * np.log(spot_count) / spot_count


def _compute_explained_variance(centred: np.ndarray, partition: np.ndarray) -> float:
    """Return the between-group sum of squares of `partition`."""
    membership = encode_one_hot(partition, np.float64)
    return float((((membership @ centred) ** 2).sum(axis=1) / membership.sum(axis=1)).sum())
