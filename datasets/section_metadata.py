"""What is known about a section besides its values: its donor and condition, its platform and its image's layout."""

from dataclasses import dataclass, field

from tissuebench.datasets.annotations.images import ImageLayout

PixelTransform = tuple[float, ...]  # (a, b, c, d, e, f) maps (x, y) to (a·x + b·y + c, d·x + e·y + f)


def make_scaling(scale: float) -> PixelTransform:
    """Return the transform that multiplies both coordinates by `scale`."""
    return (scale, 0.0, 0.0, 0.0, scale, 0.0)


IDENTITY = make_scaling(1.0)


@dataclass(frozen=True)
class SectionMetadata:
    """The metadata of one section. No method receives it, and it is not part of any content hash.

    Attributes:
        source: The name of the sample that contained the section before any concatenation.
        donor: The donor's name, or an empty string.
        condition: The experimental condition, or an empty string.
        is_xenium: Whether the spots are cells that Xenium Explorer can show.
        pixel_transform: From the coordinates to the pixels of the full-resolution image.
        image_layout: How the section's image is stored in `uns["spatial"]`.
    """

    source: str = ""
    donor: str = ""
    condition: str = ""
    is_xenium: bool = False
    pixel_transform: PixelTransform = IDENTITY
    image_layout: ImageLayout = field(default_factory=ImageLayout)
