"""The settings of DeepST's network and training that differ between its releases."""

from dataclasses import dataclass
from typing import Literal

LayerName = Literal[
    "GCN",
    "GAT",
    "SGC",
    "ResGatedGraph",
    "SAGE",
    "Graph",
    "Transformer",
    "TAG",
    "ARMA",
    "MF",
    "FeaSt",
    "LE",
    "ClusterGCN",
]


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """The defaults are those of the 2025 tutorial.

    Attributes:
        layer: The type of graph convolution.
        epochs: The steps of the denoising stage.
        dec_epochs: The steps of deep embedded clustering (DEC). With 0, that stage is skipped.
        learning_rate: Adam's learning rate.
        sigmoid_output: Whether the decoder ends in a dense block with a sigmoid, instead of a linear layer.
        reconstruction_weight: The weight of the mean squared error.
        edge_weight: The weight of the graph reconstruction loss.
        prior_weight: The weight of the KL divergence from the prior.
        dec_weight: The weight of DEC's KL divergence.
        dec_alpha: The degrees of freedom of DEC's Student's t kernel.
        domain_weight: The weight of the discriminator's loss, if there are several sections. With 0, it is omitted.
        tied_discriminator: Whether the discriminator's two hidden layers share their weights.
    """

    layer: LayerName = "GAT"
    epochs: int = 500
    dec_epochs: int = 500
    learning_rate: float = 5e-4
    sigmoid_output: bool = False
    reconstruction_weight: float = 1
    edge_weight: float = 1
    prior_weight: float = 1
    dec_weight: float = 1
    dec_alpha: float = 0.9
    domain_weight: float = 1
    tied_discriminator: bool = False
