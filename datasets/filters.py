"""The user's quality filters. They are applied once, so every method receives the same spots and genes."""

from dataclasses import replace

import numpy as np

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.sample import Sample
from tissuebench.datasets.source import ReaderOptions


def apply_filters(sample: Sample, options: ReaderOptions) -> Sample:
    """Drop the spots that fail any filter, and then the genes that are detected in too few of the remaining spots.

    Args:
        sample: The unfiltered sample.
        options: Provides `min_counts`, `min_genes`, `max_mito` and `min_spots`.

    Returns:
        The filtered sample. Its note `filters` reports what was removed.

    Raises:
        InputError: A filter does not apply to the sample, or removes all spots or all genes.
    """
    removals = []
    original_classes = _get_classes(sample)
    if failure_masks := _find_failing_spots(sample, options):
        is_removed = np.any(list(failure_masks.values()), axis=0)
        reasons = ", ".join(f"{reason}: {mask.sum():,}" for reason, mask in failure_masks.items())
        removals.append(f"{is_removed.sum():,} of {len(is_removed):,} spots ({reasons})")
        if is_removed.all():
            raise InputError(f"{sample.name}: the filters remove {removals[-1]}. Loosen them.")
        sample = sample.take(np.flatnonzero(~is_removed))
    if options.min_spots is not None:
        _check_value_kind(sample, "min_spots", needs_counts=False)
        tissue = sample.tissue
        is_detected = np.bincount(tissue.x.indices, minlength=len(tissue.genes)) >= options.min_spots
        removals.append(f"{(~is_detected).sum():,} of {len(is_detected):,} genes (in under {options.min_spots} spots)")
        if not is_detected.any():
            raise InputError(f"{sample.name}: the filters remove {removals[-1]}. Loosen them.")
        sample = replace(sample, tissue=tissue.with_genes(is_detected))
    if removed_classes := original_classes - _get_classes(sample):
        removals.append(f"the classes {', '.join(sorted(removed_classes))}")
    notes = {"filters": f"filters removed {' and '.join(removals)}"} if removals else {}
    return replace(sample, notes=sample.notes | notes)


def _get_classes(sample: Sample) -> set[str]:
    return set() if sample.labels is None else set(sample.labels.categories)


def _find_failing_spots(sample: Sample, options: ReaderOptions) -> dict[str, np.ndarray]:
    """Return a mask of the failing spots for each active filter, by the filter's description."""
    x = sample.tissue.x
    masks = {}
    if options.min_counts is not None:
        _check_value_kind(sample, "min_counts")
        masks[f"under {options.min_counts} counts"] = x.sum(axis=1) < options.min_counts
    if options.min_genes is not None:
        _check_value_kind(sample, "min_genes", needs_counts=False)
        masks[f"under {options.min_genes} genes"] = np.diff(x.indptr) < options.min_genes
    if options.max_mito is not None:
        _check_value_kind(sample, "max_mito")
        fractions = _compute_mitochondrial_fractions(sample)
        masks[f"over {100 * options.max_mito:g}% mitochondrial"] = fractions > options.max_mito
    return masks


def _compute_mitochondrial_fractions(sample: Sample) -> np.ndarray:
    x = sample.tissue.x
    is_mitochondrial = np.char.startswith(np.char.lower(sample.tissue.genes), "mt-")
    if not is_mitochondrial.any():
        raise InputError(f"{sample.name} has no gene whose name starts with MT- or mt-. Leave max_mito out for it.")
    return x[:, is_mitochondrial].sum(axis=1, dtype=float) / np.maximum(x.sum(axis=1, dtype=float), 1)


def _check_value_kind(sample: Sample, option_name: str, needs_counts: bool = True) -> None:
    """Reject scaled values and, with `needs_counts`, all values other than counts."""
    kind = sample.tissue.values
    if kind == "scaled" or (needs_counts and kind != "counts"):
        raise InputError(f"{sample.name} holds {kind} values, and {option_name} needs counts. Leave it out for them.")
