"""The seven methods of the stMVC paper. Torch is imported only when one is fitted, so that planning is fast."""

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy.sparse import csr_array

from tissuebench.methods.blocks.image.tiles import ENCODER_GPU_BYTES
from tissuebench.methods.blocks.image.weights import resolve_weights_file
from tissuebench.methods.blocks.spatial import build_knn_graph
from tissuebench.methods.interface import Budget, EmbeddingMethod, Feature, Need, Task
from tissuebench.methods.stmvc.expression import compute_expression_features, get_variable_gene_counts
from tissuebench.methods.stmvc.histology import (
    IMAGENET_MODEL_NAME,
    build_histology_graph,
    compute_imagenet_features,
    compute_simclr_features,
)

if TYPE_CHECKING:
    from tissuebench.methods.stmvc.training import Trainer

PAPER_SIMCLR_GPU_BYTES = 12 * 10**9  # mostly the activations of ResNet-50 for two views of 128 tiles


class AE(EmbeddingMethod):
    """The negative-binomial autoencoder alone. Its code is also the input of the graph networks.

    Attributes:
        genes: The number of highly variable genes.
        ae_epochs: The autoencoder's maximum number of epochs.
    """

    name = "ae"
    kind = "port"
    needs: ClassVar[tuple[Need, ...]] = ("counts",)
    gpu = True
    clustering = "louvain"
    citation = "Zuo et al., Nature Communications 2022, doi:10.1038/s41467-022-33619-9"
    search_space = {"genes": [1000, 2000, 3000]}

    genes: PositiveInt = 2000
    ae_epochs: PositiveInt = 500

    def features(self) -> dict[str, Feature]:
        return {"embedding": Feature(compute_expression_features, gene_count=self.genes, epochs=self.ae_epochs)}


class SemiAE(AE):
    """The autoencoder with a linear classifier of the revealed labels on its code.

    Attributes:
        label_weight: The weight of the classifier's cross-entropy.
    """

    name = "semi-ae"
    needs = ("counts", "labels")
    search_space = {"label_weight": [2, 8, 32]}

    label_weight: PositiveFloat = 8

    def features(self) -> dict[str, Feature]:
        return {}

    def fit(self, task: Task) -> None:
        from tissuebench.methods.stmvc.autoencoder import train_autoencoder

        counts = get_variable_gene_counts(task.tissue, self.genes)
        self.embedding, self.curves["validation"] = train_autoencoder(
            counts, self.ae_epochs, task.seed, task.device, task.revealed, self.label_weight
        )


class SpatialSGATE(AE):
    """A semi-supervised graph attention autoencoder (SGATE) on the spatial location graph.

    Attributes:
        neighbours: The k of each graph.
        hidden: The width of each of the two attention heads in the first layer.
        dimensions: The width of the embedding.
        steps: The full-batch steps in each training phase.
        learning_rate: Adam's learning rate.
    """

    name = "sgate-slg"
    search_space = {"neighbours": [4, 6, 12], "dimensions": [10, 20], "learning_rate": [0.001, 0.002]}
    needs: ClassVar[tuple[Need, ...]] = ("counts", "labels")

    neighbours: PositiveInt = 6
    hidden: PositiveInt = 25
    dimensions: PositiveInt = 10
    steps: PositiveInt = 500
    learning_rate: PositiveFloat = 0.002

    def fit(self, task: Task) -> None:
        self.trainer = self._create_trainer(task)
        self.embedding = self.trainer.train_single_view(self._build_spatial_graph(task))

    def losses(self) -> dict[str, np.ndarray]:
        return self.trainer.get_loss_curves()

    def _build_spatial_graph(self, task: Task) -> csr_array:
        return build_knn_graph(task.tissue.coords, task.tissue.sections, self.neighbours)

    def _create_trainer(self, task: Task) -> "Trainer":
        from tissuebench.methods.stmvc.training import Trainer

        return Trainer(
            task.features["embedding"],
            task.revealed,
            hidden_channels=self.hidden,
            out_channels=self.dimensions,
            step_count=self.steps,
            learning_rate=self.learning_rate,
            seed=task.seed,
            device=task.device,
        )


class HistologySGATEBase(SpatialSGATE):
    """SGATE on the histological similarity graph. A subclass chooses the tile features."""

    needs = ("counts", "image", "labels")
    spot_bytes = 20_000

    def build_tile_feature(self) -> Feature:
        """Declare the tile features, which must have rows of unit length."""
        raise NotImplementedError

    def features(self) -> dict[str, Feature]:
        graph = Feature(build_histology_graph, tile_features=self.build_tile_feature(), neighbour_count=self.neighbours)
        return super().features() | {"histology": graph}

    def fit(self, task: Task) -> None:
        self.trainer = self._create_trainer(task)
        self.embedding = self.trainer.train_single_view(task.features["histology"])


class ImageNetSGATE(HistologySGATEBase):
    """The histology view alone, on the features of a ResNet-50 pretrained on ImageNet.

    Attributes:
        weights: ResNet-50's weights file, or its directory. By default it is downloaded.
    """

    name = "sgate-hsg-n"

    weights: Path | None = None

    def build_tile_feature(self) -> Feature:
        return Feature(compute_imagenet_features, weights=resolve_weights_file(self.weights, IMAGENET_MODEL_NAME))

    def get_fixed_gpu_bytes(self) -> int:
        return ENCODER_GPU_BYTES


class HistologySGATE(HistologySGATEBase):
    """The histology view alone, on SimCLR's features.

    Attributes:
        budget: `paper` trains a ResNet-50 for 500 epochs, and `light` five convolutions for 400 steps.
    """

    name = "sgate-hsg"

    budget: Budget = "light"

    def build_tile_feature(self) -> Feature:
        return Feature(compute_simclr_features, budget=self.budget)

    def get_fixed_gpu_bytes(self) -> int:
        return PAPER_SIMCLR_GPU_BYTES if self.budget == "paper" else ENCODER_GPU_BYTES

    def get_warning(self, device: str) -> str | None:
        if self.budget == "paper" and device == "cpu":
            return (
                "Without a GPU, the paper's SimCLR takes days for each slide and seed. --budget light takes a minute."
            )
        return None


class StMVC(HistologySGATE):
    """The histology and spatial views, fused by attention. Its outputs are each spot's two view weights.

    Attributes:
        rounds: The maximum number of rounds of single-view and joint training.
    """

    name = "stmvc"
    use_attention: ClassVar[bool] = True

    rounds: PositiveInt = 11

    def fit(self, task: Task) -> None:
        self.trainer = self._create_trainer(task)
        self.embedding, self.view_weights = self.trainer.train_multi_view(
            task.features["histology"], self._build_spatial_graph(task), self.use_attention, self.rounds
        )

    def outputs(self) -> dict[str, np.ndarray]:
        return {"histology_weight": self.view_weights[0], "spatial_weight": self.view_weights[1]}


class MeanStMVC(StMVC):
    """stMVC with the mean of the two views in place of attention."""

    name = "stmvc-m"
    use_attention = False
