"""BANKSY (Singhal et al. 2024): expression concatenated with its neighbourhood mean and azimuthal gradient."""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt
from scipy.sparse import csr_array, vstack

from tissuebench.datasets.tissue import Tissue
from tissuebench.methods.blocks.pca import compute_standardised_components
from tissuebench.methods.blocks.preprocessing import (
    log_normalise_variable_genes,
    normalise_counts,
    select_variable_genes,
)
from tissuebench.methods.blocks.spatial import (
    compute_neighbour_distances,
    detect_lattice_degree,
    nearest,
    normalise_coordinates,
)
from tissuebench.methods.blocks.spatial_smoothing import compute_weighted_sums, partition_spots, restore_spot_order
from tissuebench.methods.interface import EmbeddingMethod, Feature

LEGACY_ST_MAX_SPOTS = 1934  # on the square arrays that preceded Visium


class BANKSY(EmbeddingMethod):
    """Principal components of the neighbour-augmented expression matrix.

    `weight`, `neighbours` and `gradients` default to the authors' settings for the platform: the first value below
    for multicellular spots, and the second for single cells and small bins.

    Attributes:
        genes: The number of highly variable genes.
        components: The number of principal components.
        log: Whether to apply log1p. The authors do not, but some benchmarks do.
        weight: λ, the neighbourhood's fraction of the variance: 0.2 or 0.8.
        neighbours: The spots in the neighbourhood mean: 6 or 15. The gradient uses twice as many.
        gradients: Whether to include the gradient: False or True.
    """

    name = "banksy"
    kind = "port"
    clustering = "shared-leiden-50"
    refinement = "absolute-majority"
    spot_bytes = 2_000
    citation = "Singhal et al., Nature Genetics 2024"
    search_space = {"weight": [None, 0.5, 0.9], "neighbours": [None, 24], "log": [False, True]}

    genes: PositiveInt = 2000
    components: PositiveInt = 20
    log: bool = False
    weight: Annotated[float, Field(ge=0, le=1)] | None = None
    neighbours: PositiveInt | None = None
    gradients: bool | None = None

    def features(self) -> dict[str, Feature]:
        embedding = Feature(
            compute_banksy_components,
            gene_count=self.genes,
            component_count=self.components,
            weight=self.weight,
            neighbour_count=self.neighbours,
            gradients=self.gradients,
            log=self.log,
        )
        return {"embedding": embedding}


def compute_banksy_components(
    tissue: Tissue,
    gene_count: int,
    component_count: int,
    weight: float | None,
    neighbour_count: int | None,
    gradients: bool | None,
    log: bool = False,
) -> np.ndarray:
    """Compute the embedding, shape (spots, components). The arguments are the parameters of `BANKSY`."""
    is_multicellular = _has_multicellular_spots(tissue)
    if weight is None:
        weight = 0.2 if is_multicellular else 0.8
    if not neighbour_count:
        neighbour_count = 6 if is_multicellular else 15
    if gradients is None:
        gradients = not is_multicellular

    if log:
        x = log_normalise_variable_genes(tissue, gene_count)
    else:
        x = normalise_counts(tissue.x, tissue.values)[:, select_variable_genes(tissue, gene_count)]
    coords = normalise_coordinates(tissue.coords)
    neighbour_indices = nearest(coords, tissue.sections, 2 * neighbour_count if gradients else neighbour_count)
    variance_fractions = [1 - weight, 2 * weight / 3, weight / 3] if gradients else [1 - weight, weight]
    blocks = partition_spots(tissue, 4 * x.shape[1])
    scores = compute_standardised_components(
        lambda: (_augment_block(x, coords, spots, neighbour_indices[spots], neighbour_count) for spots in blocks),
        component_count,
        np.repeat(np.sqrt(variance_fractions), x.shape[1]),
    )
    return restore_spot_order(blocks, scores)


def _has_multicellular_spots(tissue: Tissue) -> bool:
    degree = detect_lattice_degree(tissue.coords, tissue.sections)
    return degree == 6 or (degree == 4 and bool(np.bincount(tissue.sections).max() <= LEGACY_ST_MAX_SPOTS))


def _augment_block(
    x: csr_array, coords: np.ndarray, spots: np.ndarray, neighbour_indices: np.ndarray, k: int
) -> np.ndarray:
    """Concatenate the expression of `spots` with the weighted mean of their k nearest neighbours.

    If `neighbour_indices` has more than k columns, the magnitude of the gradient over all of them follows.
    """
    distances = compute_neighbour_distances(coords, neighbour_indices, spots)
    kernels = [_compute_gaussian_weights(distances[:, :k])]
    has_gradient = neighbour_indices.shape[1] > k
    if has_gradient:
        offsets = coords[neighbour_indices, :2] - coords[spots, None, :2]
        azimuths = np.arctan2(offsets[..., 1], offsets[..., 0])
        gradient_kernel = _compute_gaussian_weights(distances) * np.exp(1j * azimuths)
        gradient_kernel -= gradient_kernel.mean(axis=1, keepdims=True)  # equivalent to centring the neighbours' values
        kernels += [gradient_kernel.real, gradient_kernel.imag]
    weights = vstack([_build_weight_matrix(kernel, neighbour_indices, len(coords)) for kernel in kernels])
    mean, *gradient_parts = np.split(compute_weighted_sums(weights, x), len(kernels))
    columns = [x[spots].toarray(), mean]
    if has_gradient:
        real, imaginary = gradient_parts
        columns.append(np.sqrt(real**2 + imaginary**2))
    return np.hstack(columns)


def _build_weight_matrix(kernel: np.ndarray, neighbour_indices: np.ndarray, spot_count: int) -> csr_array:
    """Convert weights of each row's first neighbours, shape (rows, k), to a matrix of shape (rows, spots)."""
    row_count, k = kernel.shape
    indptr = np.arange(0, kernel.size + 1, k)
    return csr_array((kernel.ravel(), neighbour_indices[:, :k].ravel(), indptr), (row_count, spot_count))


def _compute_gaussian_weights(distances: np.ndarray) -> np.ndarray:
    """Return weights that sum to 1 in each row, with the row's median distance as the bandwidth."""
    bandwidths = np.maximum(np.median(distances, axis=1, keepdims=True), 1e-12)
    weights = np.exp(-np.square(distances / bandwidths))
    return weights / weights.sum(axis=1, keepdims=True)
