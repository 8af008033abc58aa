"""SimCLR (Chen et al. 2020), trained on the tiles of one sample."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tissuebench.methods.blocks.image.encoder import ChannelNormalisation, encode_tiles
from tissuebench.methods.blocks.nn.training import TrainingLoop, build_adam, enable_determinism
from tissuebench.methods.stmvc.augmentations import augment_tiles

BATCH_SIZE = 128
TEMPERATURE = 0.5
CHANNEL_MEAN = (0.4914, 0.4822, 0.4465)
CHANNEL_STD = (0.2023, 0.1994, 0.2010)
SMALL_ENCODER_LAYERS = ((3, 24, 2), (24, 48, 2), (48, 48, 1), (48, 96, 2), (96, 128, 2))  # in, out, stride


class GlobalAveragePool(nn.Module):
    """The mean over height and width. `AdaptiveAvgPool2d` has no deterministic gradient on CUDA."""

    def forward(self, x: Tensor) -> Tensor:
        return x.mean((2, 3))


def build_resnet50() -> tuple[nn.Module, int]:
    """Return a ResNet-50 and its output width. Its stem suits small images: 3 × 3, stride 1, and no pooling."""
    import torchvision

    network = torchvision.models.resnet50()
    network.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
    network.maxpool = nn.Identity()
    network.avgpool = GlobalAveragePool()
    network.fc = nn.Identity()
    return network, 2048


def build_small_encoder() -> tuple[nn.Module, int]:
    """Return an encoder of five convolutions, and its output width."""
    layers: list[nn.Module] = []
    for in_channels, out_channels, stride in SMALL_ENCODER_LAYERS:
        layers.append(nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False))
        layers.append(nn.BatchNorm2d(out_channels))
        layers.append(nn.ReLU(inplace=True))
    return nn.Sequential(*layers, GlobalAveragePool()), out_channels


@dataclass(frozen=True)
class SimCLRConfig:
    """The encoder and its training schedule, which sets either `epochs` or `steps`.

    Attributes:
        build_encoder: Returns a new encoder and its output width.
        learning_rate: Adam's learning rate.
        epochs: Train for this many epochs, and keep the one with the lowest loss on new augmentations.
        steps: Train for this many batches, and keep the final weights.
    """

    build_encoder: Callable[[], tuple[nn.Module, int]]
    learning_rate: float
    epochs: int = 0
    steps: int = 0


CONFIG_BY_BUDGET = {
    "paper": SimCLRConfig(build_resnet50, 1e-4, epochs=500),
    "light": SimCLRConfig(build_small_encoder, 1e-3, steps=400),
}


def compute_contrastive_loss(first_view: Tensor, second_view: Tensor) -> Tensor:
    """Compute NT-Xent: the cross-entropy of identifying a view's partner among all other views of the batch.

    Args:
        first_view: Projections of shape (batch, dimensions).
        second_view: The projections of another augmentation of the same tiles.

    Returns:
        A scalar.
    """
    views = functional.normalize(torch.cat([first_view, second_view]))
    logits = views @ views.T / TEMPERATURE
    off_diagonal_logits = logits.masked_fill(torch.eye(len(views), dtype=torch.bool, device=views.device), -math.inf)
    return off_diagonal_logits.logsumexp(1).mean() - logits.diagonal(len(first_view)).mean()


def train_encoder(tiles: np.ndarray, config: SimCLRConfig, seed: int, device: str) -> tuple[nn.Module, np.ndarray]:
    """Train an encoder with a projection head. An epoch drops its last incomplete batch.

    Args:
        tiles: Shape (spots, 3, 32, 32), uint8.
        config: The encoder and the schedule.
        seed: Seeds torch.
        device: The torch device.

    Returns:
        The encoder without the head, and the loss of each step.
    """
    enable_determinism(seed)
    encoder, width = config.build_encoder()
    projection_head = [nn.Linear(width, 512, bias=False), nn.BatchNorm1d(512), nn.ReLU(), nn.Linear(512, 128)]
    network = nn.Sequential(ChannelNormalisation(CHANNEL_MEAN, CHANNEL_STD), encoder, *projection_head)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    images = torch.tensor(tiles, device=device)
    batch_size = min(BATCH_SIZE, len(tiles))
    batches_per_epoch = len(images) // batch_size
    batch = images[:batch_size] / 255  # overwritten in place, for the CUDA graph

    def iter_batch_indices() -> Iterator[Tensor]:
        while True:
            permutation = torch.randperm(len(images), device=device)
            yield from permutation[: batches_per_epoch * batch_size].view(-1, batch_size)

    batch_indices = iter_batch_indices()

    def load_batch() -> None:
        torch.div(images.index_select(0, next(batch_indices)), 255, out=batch)

    def compute_loss() -> Tensor:
        return compute_contrastive_loss(network(augment_tiles(batch)), network(augment_tiles(batch)))

    loop = TrainingLoop(compute_loss, build_adam(network.parameters(), lr=config.learning_rate, weight_decay=1e-6))
    loop.run(config.steps, load_batch)

    best_loss = math.inf
    best_encoder = encoder
    for _ in range(config.epochs):
        network.train()
        loop.run(batches_per_epoch, load_batch)
        network.eval()
        epoch_loss = batch.new_zeros(())
        with torch.no_grad():
            for _ in range(batches_per_epoch):
                load_batch()
                epoch_loss += compute_loss()
        if epoch_loss < best_loss:
            best_loss = float(epoch_loss)
            best_encoder = copy.deepcopy(encoder)
    # The encoder of the best epoch remains valid if a later epoch diverges.
    return best_encoder, loop.get_loss_curve(allow_divergence=best_loss < math.inf).numpy()


def compute_tile_features(encoder: nn.Module, tiles: np.ndarray, device: str) -> np.ndarray:
    """Encode uint8 `tiles` without augmentation, and return rows of unit length, shape (spots, width)."""
    batches = np.split(tiles, range(BATCH_SIZE, len(tiles), BATCH_SIZE))
    features = encode_tiles(encoder, batches, CHANNEL_MEAN, CHANNEL_STD, device)
    return functional.normalize(torch.from_numpy(features)).numpy()
