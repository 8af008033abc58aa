"""DeepST as in its paper's code of 2022, its ablations, and DeepST as in the tutorial of deepstkit 2.0.3."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from tissuebench.datasets.tissue import Tissue
from tissuebench.methods.blocks.clustering.community import cluster_scanpy_louvain
from tissuebench.methods.blocks.clustering.kmeans import cluster_kmeans, compute_centroids
from tissuebench.methods.blocks.image.morphology import TIMM_MODEL_NAMES, compute_morphology_features
from tissuebench.methods.blocks.image.tiles import ENCODER_GPU_BYTES
from tissuebench.methods.blocks.image.weights import resolve_weights_file
from tissuebench.methods.deepst.config import LayerName, TrainingConfig
from tissuebench.methods.deepst.graphs import GraphType, build_spatial_graph
from tissuebench.methods.deepst.inputs import build_augmentation_weights, compute_paper_input, compute_tutorial_input
from tissuebench.methods.interface import Budget, EmbeddingMethod, Feature, Task

DEC_CENTRE_COUNT = 20  # for k-means, in the 2022 code
LOUVAIN_NEIGHBOUR_COUNT = 20  # for DEC's centres, in the 2025 code
TILE_SPACINGS = 2.42  # 50 pixels of a DLPFC slide's hires image
LIGHT_TILE_PIXELS = {"resnet50": 64, "inception_v3": 80}  # Inception needs at least 75
PAPER_TILE_PIXELS = 224
MORPHOLOGY_COMPONENT_COUNT = 200


class DeepSTBase(EmbeddingMethod):
    """The parameters and training that all variants share.

    Attributes:
        augmentation: The factor of the neighbours' weighted mean that is added to each spot.
        components: The number of principal components in the input.
        graph: The type of spatial graph; see `build_spatial_graph`.
        neighbours: The k of the spatial graph.
        learning_rate: Adam's learning rate.
        domain_weight: The weight of the discriminator's loss in a joint fit.
    """

    kind = "port"
    gpu = True
    clustering = "leiden"
    refinement = "vote"
    batch_correction = False  # the discriminator integrates the sections
    citation = "Xu et al., Nucleic Acids Research 2022"
    search_space = {"components": [50, 100, 200], "neighbours": [6, 12, 18]}

    augmentation: NonNegativeFloat = 0.3
    components: PositiveInt = 200
    graph: GraphType = "knn"
    neighbours: PositiveInt = 12
    learning_rate: PositiveFloat = 5e-4
    domain_weight: NonNegativeFloat = 1

    def get_skip_reason(self, tissue: Tissue, labelled: bool) -> str | None:
        if self.graph == "3d" and tissue.coords.shape[1] < 3:
            return "needs 3D coordinates"
        return super().get_skip_reason(tissue, labelled)

    def _fit_network(self, task: Task, config: TrainingConfig, cluster: Callable[[np.ndarray], np.ndarray]) -> None:
        """Train on the feature "x". `cluster` partitions the pretrained embedding, to initialise DEC's centres."""
        from tissuebench.methods.deepst.training import train_network  # imports torch, which planning does not need

        self.embedding, self.curves = train_network(
            task.features["x"],
            build_spatial_graph(task.tissue, self.graph, self.neighbours),
            task.tissue.sections,
            config,
            lambda z: compute_centroids(z, cluster(z)),
            task.seed,
            task.device,
        )


class DeepST2025(DeepSTBase):
    """DeepST as in the tutorial of deepstkit 2.0.3, which uses no image.

    Attributes:
        layer: The type of graph convolution.
        epochs: The steps of the denoising stage.
        dec_epochs: The steps of deep embedded clustering.
    """

    name = "deepst-2025"

    layer: LayerName = "GAT"
    epochs: PositiveInt = 500
    dec_epochs: NonNegativeInt = 500

    def features(self) -> dict[str, Feature]:
        x = Feature(
            compute_tutorial_input,
            neighbour_weights=Feature(build_augmentation_weights, component_count=100),
            augmentation=self.augmentation,
            component_count=self.components,
        )
        return {"x": x}

    def fit(self, task: Task) -> None:
        config = TrainingConfig(
            layer=self.layer,
            epochs=self.epochs,
            dec_epochs=self.dec_epochs,
            learning_rate=self.learning_rate,
            domain_weight=self.domain_weight,
        )
        self._fit_network(task, config, lambda z: cluster_scanpy_louvain(z, LOUVAIN_NEIGHBOUR_COUNT, task.seed))


class DeepSTWithoutMorphology(DeepSTBase):
    """DeepST as in the 2022 code, with neighbours weighted by expression alone.

    Attributes:
        layer: The type of graph convolution.
        epochs: The steps of the denoising stage. By default 800 for one section, and 1,000 for several.
        dec_epochs: The steps of deep embedded clustering. By default 0 for one section, and 500 for several.
    """

    name = "deepst-nomorph"
    spot_bytes = 12_000

    layer: LayerName = "GCN"
    epochs: PositiveInt | None = None
    dec_epochs: NonNegativeInt | None = None

    def build_morphology_feature(self) -> Feature | None:
        """Declare the morphology features that weight the augmentation, if the variant has any."""
        return None

    def features(self) -> dict[str, Feature]:
        neighbour_weights = Feature(
            build_augmentation_weights, component_count=50, use_lattice=True, morphology=self.build_morphology_feature()
        )
        x = Feature(
            compute_paper_input,
            neighbour_weights=neighbour_weights,
            augmentation=self.augmentation,
            component_count=self.components,
        )
        return {"x": x}

    def fit(self, task: Task) -> None:
        is_joint = task.tissue.n_sections > 1
        centre_count = min(DEC_CENTRE_COUNT, task.tissue.n_spots)
        default_epochs = 1000 if is_joint else 800
        default_dec_epochs = 500 if is_joint else 0
        config = TrainingConfig(
            layer=self.layer,
            epochs=self.epochs or default_epochs,
            dec_epochs=default_dec_epochs if self.dec_epochs is None else self.dec_epochs,
            learning_rate=self.learning_rate,
            sigmoid_output=True,
            reconstruction_weight=10,
            edge_weight=1 if is_joint else 0.1,
            prior_weight=0.1,
            dec_weight=100 / centre_count,
            dec_alpha=0.8,
            domain_weight=self.domain_weight,
            tied_discriminator=True,
        )
        self._fit_network(task, config, lambda z: cluster_kmeans(z, centre_count, task.seed, start_count=40))


class DeepSTWithoutAugmentation(DeepSTWithoutMorphology):
    """DeepST with `augmentation` fixed at 0. Morphology acts only through it, so no image features are computed."""

    name = "deepst-noaug"

    augmentation: Literal[0] = 0


class DeepST(DeepSTWithoutMorphology):
    """DeepST as in the 2022 code, with morphology if the sample has an image.

    Attributes:
        network: The pretrained image encoder.
        weights: Its weights file, or that file's directory. By default it is downloaded.
        budget: `paper` encodes tiles of 224 pixels, and `light` those of `LIGHT_TILE_PIXELS`.
    """

    name = "deepst"
    image_optional = True
    spot_bytes = 17_000

    network: Literal["resnet50", "inception_v3"] = "resnet50"
    weights: Path | None = None
    budget: Budget = "light"

    def build_morphology_feature(self) -> Feature:
        return Feature(
            compute_morphology_features,
            network=self.network,
            weights=resolve_weights_file(self.weights, TIMM_MODEL_NAMES[self.network]),
            tile_spacings=TILE_SPACINGS,
            tile_pixels=LIGHT_TILE_PIXELS[self.network] if self.budget == "light" else PAPER_TILE_PIXELS,
            component_count=MORPHOLOGY_COMPONENT_COUNT,
        )

    def get_fixed_gpu_bytes(self) -> int:
        return ENCODER_GPU_BYTES


class DeepSTWithoutDiscriminator(DeepST):
    """DeepST without its domain adversarial network. On one section it would equal `deepst`."""

    name = "deepst-nodan"
    needs = ("sections",)

    domain_weight: Literal[0] = 0
