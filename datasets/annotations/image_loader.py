"""Load the image of each section: from the `--image` file, or from the matching entry of `uns["spatial"]`."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tissuebench.datasets import keys
from tissuebench.datasets.annotations import images
from tissuebench.datasets.annotations.context import SampleContext
from tissuebench.datasets.annotations.labels import normalise_labels
from tissuebench.datasets.errors import InputError
from tissuebench.datasets.notes import format_names
from tissuebench.datasets.overlap import find_overlap
from tissuebench.datasets.source import NONE
from tissuebench.datasets.tissue import Image, iter_group_indices


@dataclass(eq=False)
class ImageLoader:
    """Loads the images of one sample, and records how.

    Attributes:
        context: The sample.
        notes: Display text on the decisions so far, by topic.
        image_file: The resolved path of the `--image` file, once it has been read.
    """

    context: SampleContext
    notes: dict[str, str] = field(default_factory=dict)
    image_file: Path | None = None

    def load_images(self) -> list[Image | None]:
        """Load the images that the options `image` and `image_scale` specify.

        Returns:
            For each section, its image or None.

        Raises:
            InputError: The image file is missing or has no scale, or the scale does not fit the coordinates.
        """
        context = self.context
        requested = context.options.image
        scale = context.options.image_scale
        if requested == NONE:
            return [None] * context.section_count
        is_file = requested not in self._entries
        section_images = [self._read_image_file(requested)] if requested and is_file else self.embedded_images
        if scale and not any(section_images):
            raise InputError(f"{context.path} has no image for --image-scale to apply to. Give one with --image.")
        section_images = [image and replace(image, scale=scale or image.scale) for image in section_images]

        # A pipeline's output always includes an image, so one that no longer fits a cropped slide is not an error.
        is_optional = not scale and "positions" in context.data.uns.get(keys.INFO, {})
        for section, spots in enumerate(iter_group_indices(context.sections.codes)):
            image = section_images[section]
            scale_error = image and images.get_scale_error(image, context.coords[spots])
            if not scale_error:
                continue
            if not is_optional:
                raise InputError(
                    f"{context.path}: {scale_error}. Give --image-scale in image pixels per coordinate unit, or leave "
                    "the image out with '--image none'."
                )
            self.notes["no image"] = f"image left out, since {scale_error}"
            section_images[section] = None
        return section_images

    def list_layouts(self) -> list[images.ImageLayout]:
        """Return the layout of each section's image, after `load_images`."""
        is_replaced = bool(self.image_file or self.context.options.image_scale)
        return [images.get_entry_layout(entry, is_replaced) for entry in self._section_entries]

    @cached_property
    def embedded_images(self) -> list[Image | None]:
        """For each section, its image in `uns["spatial"]` or None. The first access adds notes."""
        section_keys, evidence = self._entry_match
        section_images = [images.entry_to_image(entry) for entry in self._section_entries]
        if any(section_images):
            self.notes["image evidence"] = evidence
        if all(section_images):
            return section_images

        image_keys = [key for key, entry in self._entries.items() if len(entry.get("images", ()))]
        failed_sections = [section for section, image in enumerate(section_images) if not image]
        problems = []
        if unmatched_keys := [key for key in image_keys if key not in section_keys]:
            problems.append(f"{format_names(unmatched_keys)}: no section matches; '--image KEY' chooses one")
        if unscaled_keys := [section_keys[index] for index in failed_sections if section_keys[index] in image_keys]:
            problems.append(f"{format_names(unscaled_keys)}: no hires or lowres image has a scale factor")
        if problems:
            self.notes["images left out"] = "; ".join(problems)
        if any(section_images):
            section_names = format_names(self.context.sections.categories[failed_sections])
            self.notes["no image"] = f"no image of {section_names}, so a joint fit uses none"
        return section_images

    @property
    def hires_scale(self) -> float | None:
        """Space Ranger's hires scale of the first section, if `uns["spatial"]` records it."""
        return images.get_hires_scale(self._section_entries[0])

    def _read_image_file(self, name: str) -> Image | None:
        context = self.context
        file = context.find_sidecar_file(name)
        if file is None:
            raise InputError(
                f"The image {name} is neither in {context.directories[0]} nor in the working directory. Check the path."
            )
        context.check_single_section(file)
        if context.options.image_scale is None:
            raise InputError(f"{file} needs --image-scale: its pixels per coordinate unit, 1 if those are its pixels.")
        self.image_file = file.resolve()
        self.notes["image file"] = str(self.image_file)
        return Image(images.read_pixels(file), context.options.image_scale)

    @cached_property
    def _entries(self) -> dict[str, Any]:
        """The entries of `uns["spatial"]`, without the flag that CELLxGENE stores among them."""
        entries = self.context.data.uns.get(keys.SPATIAL)
        if not isinstance(entries, dict):
            return {}
        return {key: entry for key, entry in entries.items() if isinstance(entry, dict)}

    @cached_property
    def _entry_match(self) -> tuple[list[str | None], str]:
        if self.context.options.image in self._entries:
            return [self.context.options.image] * self.context.section_count, "stated"
        return _match_entries(self._entries, self.context)

    @property
    def _section_entries(self) -> list[Any]:
        section_keys, _ = self._entry_match
        return [self._entries[key] if key else None for key in section_keys]


def _match_entries(entries: dict[str, Any], context: SampleContext) -> tuple[list[str | None], str]:
    """Return, for each section, its key in `entries` or None, and the evidence for the match."""
    all_obs = context.all_obs
    name_keys = [images.get_entry_key(name) for name in context.sections.categories]
    if not entries or entries.keys() & set(name_keys):
        return [key if key in entries else None for key in name_keys], "its key is the section's name"

    for column in sorted(all_obs, key=lambda column: column != keys.LIBRARY):
        is_text = all_obs[column].dtype.kind == "O"
        if (is_text and all_obs[column].isin(list(entries)).any()) or column == keys.LIBRARY:
            values = normalise_labels(context.data.obs[column])
            section_keys = []
            for spots in iter_group_indices(context.sections.codes):
                distinct_values = values[spots].unique()
                key = images.get_entry_key(str(distinct_values[0])) if len(distinct_values) == 1 else None
                section_keys.append(key if key in entries else None)
            return section_keys, f"its key is in the column {column!r}"

    is_single_section = len(name_keys) == len(entries) == 1
    if is_single_section and context.data.n_obs < len(all_obs):  # the image may show a section that was not selected
        has_position = np.isfinite(context.all_coords).all(axis=1)
        is_single_section = not find_overlap(context.all_coords[has_position], None, all_obs[has_position])
    only_key = next(iter(entries)) if is_single_section else None
    return [only_key] * len(name_keys), "the file has one section and one image"
