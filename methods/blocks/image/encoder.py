"""Loading of pretrained image encoders through timm, and inference on tiles."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tissuebench.datasets.errors import EnvironmentFaultError
from tissuebench.methods.blocks.image.weights import download_weights
from tissuebench.methods.blocks.nn.training import enable_determinism


def load_imagenet_network(name: str, weights: Path | None) -> Any:
    """Load a pretrained network without its classifier. It never falls back to random weights.

    Args:
        name: A timm model name, such as `resnet50.tv_in1k`.
        weights: A weights file, or None to download the pinned one from Hugging Face.

    Returns:
        The timm model, in evaluation mode.

    Raises:
        EnvironmentFaultError: If the weights cannot be downloaded or loaded.
    """
    import timm

    try:
        with TemporaryDirectory() as fallback_directory:
            overlay = {"file": str(weights or download_weights(name, Path(fallback_directory)))}
            return timm.create_model(name, pretrained=True, num_classes=0, pretrained_cfg_overlay=overlay).eval()
    except Exception as error:
        raise EnvironmentFaultError(
            f"The weights of {name} could not be loaded. Save model.safetensors from huggingface.co/timm/{name} in a "
            "directory, and set the parameter 'weights' to that directory."
        ) from error


class ChannelNormalisation(nn.Module):
    """Standardises the channels of tiles in [0, 1], and converts them to the channels-last memory format.

    Attributes:
        mean: Shape (3, 1, 1).
        std: Shape (3, 1, 1).
    """

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.tensor(mean)[:, None, None])
        self.std = nn.Buffer(torch.tensor(std)[:, None, None])

    def forward(self, tiles: Tensor) -> Tensor:
        return ((tiles - self.mean) / self.std).contiguous(memory_format=torch.channels_last)


@torch.no_grad()
def encode_tiles(
    network: nn.Module, batches: Iterable[np.ndarray], mean: Sequence[float], std: Sequence[float], device: str
) -> np.ndarray:
    """Run an image encoder on batches of tiles.

    Args:
        network: The encoder. It is moved to `device` and put in evaluation mode.
        batches: Arrays of shape (batch, 3, size, size), uint8.
        mean: The channel means that the encoder expects, on a scale of 0 to 1.
        std: The channel standard deviations, on the same scale.
        device: The torch device.

    Returns:
        Features of shape (tiles, features).
    """
    enable_determinism(0)
    pipeline = nn.Sequential(ChannelNormalisation(mean, std), network).to(device).eval()
    return torch.cat([pipeline(torch.from_numpy(batch).to(device) / 255).cpu() for batch in batches]).numpy()
