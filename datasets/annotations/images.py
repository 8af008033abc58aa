"""Read histology images from files, and convert them to and from scanpy's entries of `uns["spatial"]`."""

from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from tissuebench.datasets import limits
from tissuebench.datasets.compression import decompress_file
from tissuebench.datasets.errors import wrap_read_errors
from tissuebench.datasets.tissue import Image

MIN_INSIDE_FRACTION = 0.9  # of the spots that lie on the image
MIN_SPAN_FRACTION = 0.1  # of the image's width or height that the spots span
SPAN_CHECK_MIN_SPOTS = 500  # fewer spots may span any fraction
DIAMETER_FACTOR = "spot_diameter_fullres"


@dataclass(frozen=True)
class ImageLayout:
    """The parts of an entry of `uns["spatial"]` that an `Image` does not hold.

    Attributes:
        resolution: The key of the image.
        scale_factors: Space Ranger's scale factors, by name.
    """

    resolution: str = "hires"
    scale_factors: dict[str, float] = field(default_factory=dict)


def read_pixels(path: Path) -> np.ndarray:
    """Read an image file, which may be gzipped.

    Returns:
        RGB values, shape (height, width, 3), uint8.

    Raises:
        InputError: The file is unreadable, or exceeds the pixel limit.
    """
    pillow_limit = PIL.Image.MAX_IMAGE_PIXELS
    PIL.Image.MAX_IMAGE_PIXELS = None  # Pillow's default is below the size of a scanned slide
    try:
        with wrap_read_errors(path), decompress_file(path) as plain_path, PIL.Image.open(plain_path) as file:
            limits.check_size(path, file.width * file.height, "pixels")
            return convert_to_rgb(np.asarray(file if file.mode.startswith(("I", "F", "RGB")) else file.convert("RGB")))
    finally:
        PIL.Image.MAX_IMAGE_PIXELS = pillow_limit


def convert_to_rgb(pixels: np.ndarray) -> np.ndarray:
    """Convert greyscale, RGBA, 16-bit or floating-point pixels to uint8 RGB, shape (height, width, 3)."""
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    if pixels.dtype != np.uint8:
        max_value = float(pixels.max())
        white_level = 1 if max_value <= 1 else max(max_value, 255)
        pixels = np.rint(pixels * np.float32(255 / white_level)).clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(pixels if pixels.ndim == 3 else np.repeat(pixels[..., None], 3, axis=2))


def get_entry_key(section: str) -> str:
    """Return a section's key in `uns["spatial"]`. It has no slash, which HDF5 treats as a group separator."""
    return section.replace("/", "_")


def image_to_entry(image: Image, layout: ImageLayout | None = None) -> dict[str, Any]:
    """Build an entry of `uns["spatial"]` that holds `image` in `layout`, or by default as its hires image."""
    layout = layout or ImageLayout()
    scale_factors = layout.scale_factors | {f"tissue_{layout.resolution}_scalef": image.scale}
    return {"images": {layout.resolution: image.pixels}, "scalefactors": scale_factors}


def entry_to_image(entry: Any) -> Image | None:
    """Return the first of an entry's hires, lowres and fullres images that has a scale, or None."""
    if not (found := _find_scaled_image(entry)):
        return None
    resolution, scale = found
    return Image(convert_to_rgb(np.asarray(entry["images"][resolution])), scale)


def get_entry_layout(entry: Any, is_replaced: bool) -> ImageLayout:
    """Return the layout of `entry`. If its image or scale `is_replaced`, the images' scales no longer apply."""
    factors = select_scale_factors(entry.get("scalefactors", {}) if isinstance(entry, dict) else {})
    found = _find_scaled_image(entry)
    if is_replaced or not found:
        return ImageLayout("hires", {name: value for name, value in factors.items() if not name.endswith("_scalef")})
    return ImageLayout("hires" if found[0] == "fullres" else found[0], factors)  # scanpy does not look for fullres


def select_scale_factors(factors: dict[str, Any]) -> dict[str, float]:
    """Return those of `factors` that are numbers. R stores a number as an array of one element."""
    arrays = {name: np.ravel(value) for name, value in factors.items()}
    return {name: float(array[0]) for name, array in arrays.items() if array.size == 1 and isinstance(array[0], Real)}


def get_hires_scale(entry: Any) -> float | None:
    """Return the scale of Space Ranger's hires image, whether or not `entry` holds that image."""
    factors = entry.get("scalefactors", {}) if isinstance(entry, dict) else {}
    return factors.get("tissue_hires_scalef") if "tissue_lowres_scalef" in factors else None


def get_scale_error(image: Image, coords: np.ndarray) -> str | None:
    """Check that the image's scale maps the spots onto the image, and not into a tiny part of it.

    Args:
        image: The image of one section.
        coords: That section's coordinates, shape (spots, 2 or 3).

    Returns:
        A description of the mismatch, or None.
    """
    size = np.array(image.pixels.shape[1::-1])
    pixel_coords = coords[:, :2] * image.scale
    low = pixel_coords.min(axis=0)
    high = pixel_coords.max(axis=0)
    inside_fraction = ((pixel_coords >= -0.01 * size) & (pixel_coords <= 1.01 * size)).all(axis=1).mean()
    has_plausible_span = len(coords) < SPAN_CHECK_MIN_SPOTS or (high - low >= MIN_SPAN_FRACTION * size).any()
    if inside_fraction >= MIN_INSIDE_FRACTION and has_plausible_span:
        return None
    return (
        f"at scale {image.scale:g} the spots span x {low[0]:.0f} to {high[0]:.0f} and y {low[1]:.0f} to "
        f"{high[1]:.0f} on an image of {size[0]} × {size[1]} pixels"
    )


def _find_scaled_image(entry: Any) -> tuple[str, float] | None:
    """Return the key and the scale of the image that `entry_to_image` reads."""
    if not isinstance(entry, dict):
        return None
    for resolution in ("hires", "lowres", "fullres"):
        default_scale = 1 if resolution == "fullres" else None
        scale = entry.get("scalefactors", {}).get(f"tissue_{resolution}_scalef", default_scale)
        if entry.get("images", {}).get(resolution) is not None and scale is not None:
            return resolution, float(np.ravel(scale)[0])
    return None
