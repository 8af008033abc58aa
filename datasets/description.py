"""The description of a sample that `tissuebench inspect` prints."""

import numpy as np

from tissuebench.datasets.sample import Sample

MAX_LISTED_COUNT = 12


def describe_sample(sample: Sample) -> dict[str, str]:
    """Describe the content of a sample and how it was read.

    Returns:
        Display text by topic, in print order. It includes `sample.notes`.
    """
    tissue = sample.tissue
    bounds = zip("xyz", tissue.coords.min(axis=0), tissue.coords.max(axis=0), strict=False)
    image_descriptions = [
        f"{image.pixels.shape[1]} × {image.pixels.shape[0]} at scale {image.scale:.4g}" if image else "none"
        for image in tissue.images or sample.partial_images
    ]
    lines = {
        "sample": sample.name + (" (simulated)" if sample.simulated else ""),
        "spots": f"{tissue.n_spots:,}",
        "features": f"{len(tissue.genes):,}: {_format_truncated(list(tissue.genes), 4)}",
        "values": tissue.values,
        "coordinates": ", ".join(f"{axis} {low:.6g} to {high:.6g}" for axis, low, high in bounds),
        "sections": f"{tissue.n_sections}: {_format_group_sizes(sample.section_names, tissue.sections)}",
        "image": _format_truncated(image_descriptions, 3) or "none",
        "labels": "none",
    } | sample.notes
    if sample.donor:
        lines["donor"] = sample.donor
    if sample.condition:
        lines["condition"] = sample.condition
    if sample.domains:
        lines["K"] = ", ".join(map(str, sample.domains))
    if sample.labels is not None:
        classes = sample.labels.categories
        codes = sample.labels.codes[sample.labels.codes >= 0]
        lines["labelled"] = f"{len(codes):,} of {tissue.n_spots:,} spots, with {sample.label_kind}"
        lines["classes"] = f"{len(classes)}: {_format_group_sizes(classes, codes)}"
    return lines


def _format_group_sizes(names: tuple[str, ...], codes: np.ndarray) -> str:
    return _format_truncated([f"{name} ({count:,})" for name, count in zip(names, np.bincount(codes), strict=True)])


def _format_truncated(texts: list[str], max_count: int = MAX_LISTED_COUNT) -> str:
    return ", ".join(texts[:max_count]) + (", …" if len(texts) > max_count else "")
