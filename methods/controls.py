"""Negative controls, which use no expression. Their scores are the floor against which methods are compared."""

import numpy as np
from scipy.spatial import KDTree

from tissuebench.datasets.tissue import iter_group_indices
from tissuebench.methods.blocks.spatial import normalise_coordinates
from tissuebench.methods.interface import EmbeddingMethod, Method, Task


class Random(EmbeddingMethod):
    """k-means on two dimensions of uniform noise."""

    name = "random"
    kind = "control"
    spot_bytes = 500
    clustering = "kmeans"
    batch_correction = False

    def fit(self, task: Task) -> None:
        self.embedding = np.random.default_rng(task.seed).random((task.tissue.n_spots, 2))


class Coordinates(EmbeddingMethod):
    """k-means on the spatial coordinates."""

    name = "coordinates"
    kind = "control"
    spot_bytes = 500
    clustering = "kmeans"
    batch_correction = False

    def fit(self, task: Task) -> None:
        self.embedding = normalise_coordinates(task.tissue.coords)


class NearestLabel(Method):
    """Assigns each spot the nearest revealed label of its section, or −1 if the section has none."""

    name = "nearest-label"
    kind = "control"
    spot_bytes = 500
    needs = ("labels",)
    uses_k = False
    clustering = None

    def fit(self, task: Task) -> None:
        self.domains = task.revealed.copy()
        for spots in iter_group_indices(task.tissue.sections):
            coords = normalise_coordinates(task.tissue.coords[spots])
            labels = task.revealed[spots]
            revealed_mask = labels >= 0
            if revealed_mask.any():
                _, nearest_indices = KDTree(coords[revealed_mask]).query(coords)
                self.domains[spots] = labels[revealed_mask][nearest_indices]

    def embed(self) -> None:
        return None

    def predict(self) -> np.ndarray:
        return self.domains
