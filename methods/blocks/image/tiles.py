"""Square tiles of the histology image, centred on the spots.

A tile's side is given in spot spacings, so it covers the same tissue at any image resolution. Where it extends past
the image, the edge pixels are repeated.
"""

from collections.abc import Iterator

import numpy as np
import PIL.Image

from tissuebench.datasets.tissue import Image, Tissue, iter_group_indices
from tissuebench.methods.blocks.spatial import estimate_spot_spacing

BATCH_PIXEL_COUNT = 2**19
ENCODER_GPU_BYTES = 10**9  # for the weights of an image encoder, and the activations of one batch


def iter_tile_batches(image: Image, coords: np.ndarray, tile_spacings: float, tile_pixels: int) -> Iterator[np.ndarray]:
    """Extract the tiles of one section in batches of about `BATCH_PIXEL_COUNT` pixels.

    Args:
        image: The section's image.
        coords: The section's spots, shape (spots, 2 or 3).
        tile_spacings: The side of a tile, in spot spacings.
        tile_pixels: The side of a tile after bilinear resampling.

    Yields:
        Arrays of shape (batch, 3, tile_pixels, tile_pixels), uint8, in the order of `coords`.
    """
    centres = coords[:, :2] * image.scale
    batch_size = max(1, BATCH_PIXEL_COUNT // tile_pixels**2)
    side = tile_spacings * estimate_spot_spacing(centres)
    for batch in np.split(centres, range(batch_size, len(centres), batch_size)):
        tiles = np.stack([_resample_tile(image.pixels, centre - side / 2, side, tile_pixels) for centre in batch])
        yield tiles.transpose(0, 3, 1, 2)


def extract_tiles(tissue: Tissue, tile_spacings: float, tile_pixels: int) -> np.ndarray:
    """Extract the tiles of all spots.

    Args:
        tissue: A sample with an image for each section.
        tile_spacings: The side of a tile, in spot spacings.
        tile_pixels: The side of a tile after bilinear resampling.

    Returns:
        Shape (spots, 3, tile_pixels, tile_pixels), uint8.
    """
    tiles = np.empty((tissue.n_spots, 3, tile_pixels, tile_pixels), dtype=np.uint8)
    for image, spots in zip(tissue.images, iter_group_indices(tissue.sections), strict=True):
        batches = iter_tile_batches(image, tissue.coords[spots], tile_spacings, tile_pixels)
        tiles[spots] = np.concatenate(list(batches))
    return tiles


def _resample_tile(pixels: np.ndarray, corner: np.ndarray, side: float, tile_pixels: int) -> np.ndarray:
    """Resample the square whose top left `corner` (x, y) and `side` are in fractional image pixels."""
    margin = int(side / tile_pixels) + 2  # the support of the resampling filter
    origin = np.floor(corner).astype(int) - margin
    offsets = np.arange(int(side) + 2 * margin + 2)
    rows = (origin[1] + offsets).clip(0, pixels.shape[0] - 1)
    columns = (origin[0] + offsets).clip(0, pixels.shape[1] - 1)
    window = pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    if window.shape[:2] != (len(offsets), len(offsets)):  # it extends past the image
        window = pixels[rows[:, None], columns]
    left, top = corner - origin
    box = (left, top, left + side, top + side)
    return np.asarray(
        PIL.Image.fromarray(window).resize((tile_pixels, tile_pixels), PIL.Image.Resampling.BILINEAR, box)
    )
