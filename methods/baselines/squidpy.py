"""Squidpy's H&E tutorial (Palla et al. 2022): expression components joined with summary features of the image."""

import numpy as np
from pydantic import PositiveInt
from scipy.sparse import csr_array

from tissuebench.datasets.tissue import Tissue
from tissuebench.methods.baselines.single_cell import PCAMethod
from tissuebench.methods.blocks.image.tiles import extract_tiles
from tissuebench.methods.blocks.preprocessing import compute_scaled_components
from tissuebench.methods.interface import Feature, Task

CROP_SPACINGS = (0.7, 1.4)  # one and two of the spot diameters that Space Ranger records
CROP_PIXELS = 16
QUANTILES = (0.1, 0.5, 0.9)


class Squidpy(PCAMethod):
    """Concatenates Seurat's principal components with those of the image's summary features.

    Attributes:
        image_components: The number of principal components of the summary features.
    """

    name = "squidpy"
    needs = ("image",)
    clustering = "leiden"
    citation = "Palla et al., Nature Methods 2022"
    search_space = {"components": [15, 30, 50], "image_components": [5, 10, 20]}

    image_components: PositiveInt = 10

    def features(self) -> dict[str, Feature]:
        image = Feature(compute_summary_components, component_count=self.image_components)
        return super().features() | {"image": image}

    def fit(self, task: Task) -> None:
        self.embedding = np.c_[task.features["embedding"], task.features["image"]]


def compute_summary_components(tissue: Tissue, component_count: int) -> np.ndarray:
    """Reduce each channel's mean, standard deviation and quantiles in two crops to shape (spots, components)."""
    statistics = []
    for crop_spacings in CROP_SPACINGS:
        pixels = extract_tiles(tissue, crop_spacings, CROP_PIXELS).reshape(tissue.n_spots, 3, -1)
        statistics += [pixels.mean(axis=2), pixels.std(axis=2, dtype=np.float32), *np.quantile(pixels, QUANTILES, 2)]
    return compute_scaled_components(csr_array(np.hstack(statistics, dtype=np.float32)), "log", component_count)
