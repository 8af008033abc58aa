"""This project's hidden Markov random field: domains with a Potts prior, fitted by mean-field EM."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt
from scipy.sparse import csr_array
from scipy.special import entr, softmax

from tissuebench.datasets.tissue import Tissue
from tissuebench.methods.blocks.clustering.kmeans import cluster_kmeans
from tissuebench.methods.blocks.clustering.mixture import encode_one_hot, estimate_components
from tissuebench.methods.blocks.spatial import build_averaging_matrix, build_knn_graph, detect_lattice_degree
from tissuebench.methods.development_samples import DEVELOPMENT_SAMPLE_SIGNATURES
from tissuebench.methods.interface import Feature, Method, Task
from tissuebench.methods.smooth_pca import (
    build_transition_matrix,
    choose_predictive_steps,
    compute_spatial_gene_components,
)

NEIGHBOUR_COUNT = 8
START_STEPS = (0, 1, 2, 4, 8, 16, 32)  # the smoothing steps before k-means, for each start
ITERATION_COUNT = 50
STATE_ITERATION_COUNT = 30
RIDGE_FRACTION = 1e-3  # of the mean variance of the components
STATE_PSEUDOCOUNT = 0.1

Emission = Callable[[np.ndarray], np.ndarray]
"""Refits itself to posteriors of shape (k, spots), and returns log-likelihoods of the same shape."""


class MeanFieldFit(NamedTuple):
    """The `posteriors` of the domains, shape (k, spots), and their evidence `lower_bound`, up to a constant."""

    posteriors: np.ndarray
    lower_bound: float


class PottsMixture(Method):
    """Assigns each spot to the domain that best explains its expression and its neighbours' domains.

    It has no embedding. Its output `confidence` is the mean-field posterior of the spot's domain, from 1/K to 1.

    Attributes:
        genes: The number of genes, by Moran's I.
        components: The number of principal components.
        states: The number of cell states.
        beta: The Potts prior's log-odds for each neighbour in the same domain.
        emission: "states" models a domain as a mixture of cell states, and "gaussian" as one Gaussian. By default,
            `choose_emission` decides.
    """

    name = "potts-mixture"
    kind = "own"
    clustering = None
    corrected_feature = "components"
    spot_bytes = 2_000
    developed_on = DEVELOPMENT_SAMPLE_SIGNATURES
    search_space = {"states": [10, 20], "beta": [0.8, 1.2, 1.6], "emission": [None, "gaussian"]}

    genes: PositiveInt = 2000
    components: PositiveInt = 20
    states: PositiveInt = 20
    beta: NonNegativeFloat = 1.2
    emission: Literal["states", "gaussian"] | None = None

    def features(self) -> dict[str, Feature]:
        components = Feature(compute_spatial_gene_components, gene_count=self.genes, component_count=self.components)
        return {"components": components}

    def fit(self, task: Task) -> None:
        coords, sections = task.tissue.coords, task.tissue.sections
        x = task.features["components"].astype(np.float32)
        graph = build_knn_graph(coords, sections, NEIGHBOUR_COUNT)
        state_likelihoods, state_posteriors = fit_cell_states(x, min(self.states, len(x)), task.seed)
        create_emission: Callable[[], Emission] = partial(GaussianEmission, x)
        if (self.emission or choose_emission(task.tissue, x)) == "states":
            create_emission = partial(StateEmission, state_likelihoods, state_posteriors)
        fits = (
            run_mean_field_em(create_emission(), graph, start, self.beta)
            for start in iter_starts(x, state_posteriors, graph, task.required_k, task.seed)
        )
        # The prior can empty a domain, so the bound decides only among the fits with the most domains.
        best_fit = max(fits, key=lambda fit: (len(np.unique(fit.posteriors.argmax(axis=0))), fit.lower_bound))
        self.posteriors = best_fit.posteriors

    def embed(self) -> None:
        return None

    def predict(self) -> np.ndarray:
        return self.posteriors.argmax(axis=0)

    def outputs(self) -> dict[str, np.ndarray]:
        return {"confidence": self.posteriors.max(axis=0)}


class GaussianEmission:
    """Gaussians with one covariance, for `x` of shape (spots, d). See `Emission`.

    Attributes:
        sizes: The sum of each Gaussian's posteriors in the last call, shape (k,).
    """

    def __init__(self, x: np.ndarray) -> None:
        self._x = x
        self._scatter = np.matmul(x.T, x, dtype=np.float64) / len(x)
        self._ridge = RIDGE_FRACTION * float(self._scatter.diagonal().mean()) or 1.0

    def __call__(self, posteriors: np.ndarray) -> np.ndarray:
        self.sizes, slopes, offsets, shared_term = estimate_components(self._x, self._scatter, posteriors, self._ridge)
        return slopes.astype(np.float32) @ self._x.T - (offsets + shared_term).astype(np.float32)[:, None]


class StateEmission:
    """Mixtures of fixed cell states, in proportions that differ between domains. See `Emission`.

    Args:
        state_likelihoods: Shape (states, spots), in any scale for each spot.
        state_posteriors: Shape (states, spots). They give the first proportions.

    Attributes:
        proportions: Those of the last call, shape (k, states).
    """

    def __init__(self, state_likelihoods: np.ndarray, state_posteriors: np.ndarray) -> None:
        self._state_likelihoods = state_likelihoods
        self._state_posteriors = state_posteriors
        self._likelihoods: np.ndarray | None = None
        self.proportions = np.empty(0)

    def __call__(self, posteriors: np.ndarray) -> np.ndarray:
        if self._likelihoods is None:
            counts = posteriors @ self._state_posteriors.T
        else:
            counts = self.proportions * ((posteriors / self._likelihoods) @ self._state_likelihoods.T)
        counts += STATE_PSEUDOCOUNT
        self.proportions = counts / counts.sum(axis=1, keepdims=True)
        self._likelihoods = self.proportions @ self._state_likelihoods
        return np.log(self._likelihoods)


def choose_emission(tissue: Tissue, x: np.ndarray) -> Literal["states", "gaussian"]:
    """Return "gaussian" on a lattice whose spots, `x`, are best predicted by the adjacent ones, and else "states".

    Such spots are precise, and their domains may be thin. On noisy spots, one Gaussian would absorb the others.
    """
    is_lattice = detect_lattice_degree(tissue.coords, tissue.sections)
    is_precise = is_lattice and choose_predictive_steps(tissue, x, build_transition_matrix(tissue)) == 1
    return "gaussian" if is_precise else "states"


def fit_cell_states(x: np.ndarray, state_count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Fit a tied Gaussian mixture to `x`, shape (spots, d), starting from k-means.

    Returns:
        The likelihoods, scaled to a maximum of 1 for each spot, and the posteriors. Each has shape (states, spots).
    """
    emission = GaussianEmission(x)
    posteriors = encode_one_hot(cluster_kmeans(x, state_count, seed, start_count=1), np.float32)
    for _ in range(STATE_ITERATION_COUNT):
        log_likelihoods = emission(posteriors)
        posteriors = _compute_posteriors(log_likelihoods + np.log(emission.sizes, dtype=np.float32)[:, None])
    return np.exp(log_likelihoods - log_likelihoods.max(axis=0)) + 1e-20, posteriors


def iter_starts(
    x: np.ndarray, state_posteriors: np.ndarray, graph: csr_array, k: int, seed: int
) -> Iterator[np.ndarray]:
    """Yield k-means partitions of the states and of `x`, smoothed by each of `START_STEPS`, as one-hot (k, spots)."""
    transition = build_averaging_matrix(graph)
    rng = np.random.default_rng(seed)
    state_fractions = state_posteriors.T
    for step_count in np.diff(START_STEPS, prepend=0):
        for _ in range(step_count):
            x = transition @ x
            state_fractions = transition @ state_fractions
        for points in (np.sqrt(state_fractions), x):
            yield encode_one_hot(cluster_kmeans(points, k, int(rng.integers(2**31)), start_count=1), np.float32)


def run_mean_field_em(emission: Emission, graph: csr_array, posteriors: np.ndarray, beta: float) -> MeanFieldFit:
    """Alternate between refitting `emission` and updating all posteriors at once.

    Each update is averaged with the previous posteriors, because simultaneous updates would oscillate.

    Args:
        emission: The model of the expression.
        graph: Symmetric and binary, shape (spots, spots).
        posteriors: The start, shape (k, spots).
        beta: The log-odds for each neighbour in the same domain.
    """
    for _ in range(ITERATION_COUNT):
        posteriors = (posteriors + _compute_posteriors(emission(posteriors) + beta * (posteriors @ graph))) / 2
    energies = emission(posteriors) + beta / 2 * (posteriors @ graph)  # each edge is counted from both ends
    return MeanFieldFit(posteriors, float((posteriors * energies + entr(posteriors)).sum(dtype=np.float64)))


def _compute_posteriors(logits: np.ndarray) -> np.ndarray:
    """The softmax over the first axis. Its floor avoids subnormal numbers, whose arithmetic is slow."""
    return softmax(np.maximum(logits, logits.max(axis=0) - 30), axis=0)
