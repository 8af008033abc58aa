"""SpaGCN's parameters, its graph kernel and its input."""

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy.optimize import brentq
from scipy.sparse import csr_array

from tissuebench.datasets.tissue import Tissue, iter_group_indices
from tissuebench.methods.blocks.image.tiles import extract_tiles
from tissuebench.methods.blocks.pca import compute_principal_components
from tissuebench.methods.blocks.preprocessing import log_normalise, select_detected_genes
from tissuebench.methods.blocks.spatial import (
    build_directed_graph,
    compute_neighbour_distances,
    nearest,
    normalise_coordinates,
)
from tissuebench.methods.interface import Feature, Method, Task

COLOUR_TILE_SPACINGS = 0.356  # 49 pixels of a DLPFC slide at full resolution
COLOUR_TILE_PIXELS = 7
KERNEL_NEIGHBOUR_COUNT = 64  # the kernel is truncated beyond these
EXCLUDED_GENE_PREFIXES = ("MT-", "ERCC")  # mitochondrial genes and spike-ins
MIN_LOG_RATE = -5.0
MAX_LOG_RATE = 40.0


class SpaGCN(Method):
    """One graph convolution, trained by deep embedded clustering from Louvain centres.

    Attributes:
        components: The number of principal components, which is also the width of the embedding.
        neighbourhood: The mean total kernel weight of all other spots, where the spot itself has the weight 1.
        epochs: The maximum number of full-batch steps.
    """

    name = "spagcn"
    kind = "port"
    image_optional = True
    gpu = True
    clustering = None
    refinement = "vote"
    corrected_feature = "x"
    citation = "Hu et al., Nature Methods 2021"
    search_space = {"components": [15, 30, 50], "neighbourhood": [0.25, 0.5, 1.0]}

    components: PositiveInt = 50
    neighbourhood: PositiveFloat = 0.5
    epochs: PositiveInt = 200

    def features(self) -> dict[str, Feature]:
        x = Feature(compute_spagcn_input, component_count=self.components, neighbourhood_weight=self.neighbourhood)
        return {"x": x}

    def fit(self, task: Task) -> None:
        from tissuebench.methods.baselines.spagcn.network import train_network

        self.embedding, self.domains = train_network(
            task.features["x"], task.required_k, self.epochs, task.seed, task.device
        )

    def embed(self) -> np.ndarray:
        return self.embedding

    def predict(self) -> np.ndarray:
        return self.domains


def compute_spagcn_input(tissue: Tissue, component_count: int, neighbourhood_weight: float) -> np.ndarray:
    """Compute AX, shape (spots, components), for the kernel A with a unit diagonal and the principal components X."""
    excluded_mask = np.array([str(gene).startswith(EXCLUDED_GENE_PREFIXES) for gene in tissue.genes])
    x = tissue.x[:, select_detected_genes(tissue, min_spots=3, candidate_mask=~excluded_mask)]
    scores = compute_principal_components(log_normalise(x, tissue.values), component_count)
    return scores + build_gaussian_kernel(tissue, neighbourhood_weight) @ scores


def build_gaussian_kernel(tissue: Tissue, neighbourhood_weight: float) -> csr_array:
    """Build the weights exp(−d² / 2l²), where the image's colour, if there is an image, is a further coordinate.

    Args:
        tissue: The sample.
        neighbourhood_weight: The mean row sum, from which the length scale l of each section is solved.

    Returns:
        Shape (spots, spots), with a zero diagonal.
    """
    points = _append_colour_coordinate(tissue)
    neighbour_indices = nearest(points, tissue.sections, KERNEL_NEIGHBOUR_COUNT)
    is_padding = neighbour_indices == np.arange(tissue.n_spots)[:, None]
    exponents = np.where(is_padding, np.inf, compute_neighbour_distances(points, neighbour_indices) ** 2)
    for spots in iter_group_indices(tissue.sections):
        exponents[spots] *= _solve_decay_rate(exponents[spots], neighbourhood_weight)
    return build_directed_graph(neighbour_indices, np.exp(-exponents))


def _append_colour_coordinate(tissue: Tissue) -> np.ndarray:
    """Append the variance-weighted sum of the channels, scaled to the larger standard deviation of x and y."""
    if tissue.images:
        colours = extract_tiles(tissue, COLOUR_TILE_SPACINGS, COLOUR_TILE_PIXELS).mean(axis=(2, 3))
    else:
        colours = np.zeros((tissue.n_spots, 3))
    points = np.zeros((tissue.n_spots, tissue.coords.shape[1] + 1))
    for spots in iter_group_indices(tissue.sections):
        coords = normalise_coordinates(tissue.coords[spots])
        intensity = colours[spots] @ colours[spots].var(axis=0)
        z_scores = (intensity - intensity.mean()) / (intensity.std() or 1)
        points[spots] = np.c_[coords, z_scores * coords[:, :2].std(axis=0).max()]
    return points


def _solve_decay_rate(squared_distances: np.ndarray, row_sum: float) -> float:
    """Return the 1 / 2l² at which the weights have the mean `row_sum`, or the bound that comes closest."""

    def compute_excess(log_rate: float) -> float:
        return np.exp(-np.exp(log_rate) * squared_distances).sum() / len(squared_distances) - row_sum

    if compute_excess(MAX_LOG_RATE) > 0:
        log_rate = MAX_LOG_RATE
    elif compute_excess(MIN_LOG_RATE) < 0:
        log_rate = MIN_LOG_RATE
    else:
        log_rate = brentq(compute_excess, MIN_LOG_RATE, MAX_LOG_RATE, xtol=1e-6)
    return float(np.exp(log_rate))
