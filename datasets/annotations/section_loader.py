"""Read the metadata of each section of a file."""

import re
from typing import Any

import numpy as np
import pandas as pd

from tissuebench.datasets import keys
from tissuebench.datasets.annotations.context import SampleContext
from tissuebench.datasets.annotations.image_loader import ImageLoader
from tissuebench.datasets.annotations.label_loader import XENIUM_PIXEL_SIZE
from tissuebench.datasets.annotations.labels import normalise_labels
from tissuebench.datasets.section_metadata import IDENTITY, PixelTransform, SectionMetadata, make_scaling
from tissuebench.datasets.tables.sample_sheet import HEADING_ALIASES
from tissuebench.datasets.tables.text import normalise_header
from tissuebench.datasets.tissue import Image, iter_group_indices

DONOR_HEADINGS = (keys.DONOR, *HEADING_ALIASES["donor"])
XENIUM_ID_PATTERN = re.compile(r"[a-p]{8}-\d+")
XENIUM_COLUMN = "control_codeword_counts"  # of `cells.parquet`; it identifies old output, whose ids are integers


def read_section_metadata(
    context: SampleContext, format_name: str, image_loader: ImageLoader, images: list[Image | None]
) -> tuple[SectionMetadata, ...]:
    """Collect the metadata of each section of a file.

    Args:
        context: The sample. A column of donors or conditions in its `obs` is used where a section has one value.
        format_name: The reader's name of the format.
        image_loader: The loader that returned `images`.
        images: For each section, its image or None.
    """
    obs = context.data.obs
    is_xenium = format_name == "Xenium" or XENIUM_COLUMN in obs or bool(XENIUM_ID_PATTERN.fullmatch(str(obs.index[0])))
    transform = _get_pixel_transform(context, is_xenium, images[0] if image_loader.image_file else None)
    donors = _read_section_values(obs, context.sections.codes, DONOR_HEADINGS)
    conditions = _read_section_values(obs, context.sections.codes, (keys.CONDITION,))
    return tuple(
        SectionMetadata("", donor, condition, is_xenium, transform, layout)
        for donor, condition, layout in zip(donors, conditions, image_loader.list_layouts(), strict=True)
    )


def _get_pixel_transform(context: SampleContext, is_xenium: bool, stated_image: Image | None) -> PixelTransform:
    """The coordinates of the platforms that have no case here are already pixels, or have no known relation to any."""
    if stated_image:
        return make_scaling(stated_image.scale)
    if context.options.coordinates:
        return IDENTITY
    info: dict[str, Any] = context.data.uns.get(keys.INFO, {})
    default = make_scaling(1 / XENIUM_PIXEL_SIZE) if is_xenium else IDENTITY
    return tuple(map(float, info.get("pixel_transform", default)))


def _read_section_values(obs: pd.DataFrame, sections: np.ndarray, headings: tuple[str, ...]) -> list[str]:
    """Return each section's only value in the first column that has one of `headings`, or else an empty string."""
    columns = [column for heading in headings for column in obs if normalise_header(column) == heading]
    if not columns:
        return [""] * (int(sections.max()) + 1)
    values = normalise_labels(obs[columns[0]].astype(str))
    distinct_values = (values[spots].dropna().unique() for spots in iter_group_indices(sections))
    return [str(section_values[0]) if len(section_values) == 1 else "" for section_values in distinct_values]
