"""SimCLR's random augmentations, vectorised over a batch with independent draws for each tile.

`tiles` has the shape (batch, 3, size, size) and values in [0, 1]. Every other tensor argument has the shape (batch,).
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

LUMA_WEIGHTS = (0.299, 0.587, 0.114)
FLIP_PROBABILITY = 0.5
JITTER_PROBABILITY = 0.8
GREYSCALE_PROBABILITY = 0.8


def augment_tiles(tiles: Tensor) -> Tensor:
    """Apply a random resized crop, horizontal flip, colour jitter and greyscale conversion."""

    def draw_uniform(low: float, high: float) -> Tensor:
        return torch.rand(len(tiles), device=tiles.device) * (high - low) + low

    area = draw_uniform(0.08, 1)
    aspect_ratio = draw_uniform(math.log(3 / 4), math.log(4 / 3)).exp()
    width = (area * aspect_ratio).sqrt().clamp(max=1)
    height = (area / aspect_ratio).sqrt().clamp(max=1)
    flip_sign = (draw_uniform(0, 1) < FLIP_PROBABILITY) * 2.0 - 1
    centre_x = draw_uniform(-1, 1) * (1 - width)
    centre_y = draw_uniform(-1, 1) * (1 - height)
    views = crop_and_resize(tiles, centre_x, centre_y, width * flip_sign, height)

    jitter_mask = draw_uniform(0, 1) < JITTER_PROBABILITY
    brightness = 1 + draw_uniform(-0.4, 0.4) * jitter_mask
    contrast = 1 + draw_uniform(-0.4, 0.4) * jitter_mask
    saturation = 1 + draw_uniform(-0.4, 0.4) * jitter_mask
    hue_shift = draw_uniform(-0.1, 0.1) * jitter_mask
    views = shift_hue(adjust_colours(views, brightness, contrast, saturation), hue_shift)

    greyscale_mask = draw_uniform(0, 1) < GREYSCALE_PROBABILITY
    return torch.where(_broadcast_to_pixels(greyscale_mask), convert_to_greyscale(views), views)


def crop_and_resize(tiles: Tensor, centre_x: Tensor, centre_y: Tensor, width: Tensor, height: Tensor) -> Tensor:
    """Crop a rectangle from each tile, and resize it bilinearly to the tile's size.

    Args:
        tiles: The batch.
        centre_x: The rectangle's centre, from −1 at the left edge to 1 at the right.
        centre_y: The same, from top to bottom.
        width: A fraction of the tile's width. A negative one flips the crop horizontally.
        height: A fraction of the tile's height.

    Returns:
        A tensor with the shape of `tiles`.
    """
    size = tiles.shape[-1]
    pixel_centres = (2 * torch.arange(size, device=tiles.device) + 1) / size - 1
    columns = centre_x[:, None] + width[:, None] * pixel_centres
    rows = centre_y[:, None] + height[:, None] * pixel_centres
    grid = torch.stack(torch.broadcast_tensors(columns[:, None, :], rows[:, :, None]), dim=-1)
    return functional.grid_sample(tiles, grid, padding_mode="border", align_corners=False)


def adjust_colours(tiles: Tensor, brightness: Tensor, contrast: Tensor, saturation: Tensor) -> Tensor:
    """Apply torchvision's three adjustments in the order of the arguments. A factor of 1 changes nothing."""
    tiles = (tiles * _broadcast_to_pixels(brightness)).clamp_(0, 1)
    mean_luma = convert_to_greyscale(tiles).mean((2, 3), keepdim=True)
    tiles = torch.lerp(mean_luma, tiles, _broadcast_to_pixels(contrast)).clamp_(0, 1)
    return torch.lerp(convert_to_greyscale(tiles), tiles, _broadcast_to_pixels(saturation)).clamp_(0, 1)


def shift_hue(tiles: Tensor, hue_shift: Tensor) -> Tensor:
    """Rotate the HSV hue by `hue_shift`, a fraction of the full circle."""
    red, green, blue = tiles.split(1, dim=1)
    value = red.maximum(green).maximum(blue)
    chroma = value - red.minimum(green).minimum(blue)
    hue = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    hue = torch.where(value == red, green - blue, hue) / chroma.clamp(min=1e-8)  # in sixths of the circle
    hue = hue + _broadcast_to_pixels(6 * hue_shift)
    phase = torch.cat([hue + 5, hue + 3, hue + 1], dim=1).remainder_(6)
    return value - chroma * phase.minimum(4 - phase).clamp_(0, 1)


def convert_to_greyscale(tiles: Tensor) -> Tensor:
    """Return the luma, shape (batch, 1, size, size)."""
    red, green, blue = tiles.split(1, dim=1)
    return (red * LUMA_WEIGHTS[0]).add_(green, alpha=LUMA_WEIGHTS[1]).add_(blue, alpha=LUMA_WEIGHTS[2])


def _broadcast_to_pixels(values: Tensor) -> Tensor:
    return values[:, None, None, None]
