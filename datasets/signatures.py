"""Identify a slide by a hash of its spots' names, which does not depend on its genes, units or file format."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd

from tissuebench.datasets.annotations.labels import normalise_labels


def compute_signature(spot_names: Iterable[str]) -> str:
    """Return 12 hexadecimal digits of the SHA-256 of the sorted names."""
    return hashlib.sha256("\n".join(sorted(map(str, spot_names))).encode()).hexdigest()[:12]


def compute_section_signatures(
    obs: pd.DataFrame,
    selection_masks: Iterable[np.ndarray],
    section_column: str | None,
    section_names: Iterable[str],
    saved_lines: Iterable[str],
) -> tuple[frozenset[str], ...]:
    """Compute, for each section, the signatures of the sets of spots that contain it.

    Each set is the whole file or one of the selections, either entire or restricted to the section.

    Args:
        obs: The metadata of all spots of the file.
        selection_masks: Masks over the rows of `obs`.
        section_column: The column of `obs` that defines the sections, if any.
        section_names: The loaded sections, in the order of the result.
        saved_lines: The `SIGNATURE SECTION` lines that `Sample.to_anndata` wrote. Their signatures are inherited.
    """
    spot_names = obs.index.to_numpy(dtype=object)
    all_masks = [np.ones(len(obs), dtype=bool), *selection_masks]
    distinct_masks = {mask.tobytes(): mask for mask in all_masks}.values()
    common_signatures = {compute_signature(spot_names[mask]) for mask in distinct_masks}
    signatures_by_section = {name: set(common_signatures) for name in section_names}

    sections = normalise_labels(obs[section_column]) if section_column in obs else None
    if sections is not None and len(sections.categories) > 1:
        for mask in distinct_masks:
            for name, section_spots in pd.Series(spot_names[mask]).groupby(sections[mask], observed=True):
                if name in signatures_by_section:
                    signatures_by_section[name].add(compute_signature(section_spots))

    saved_pairs = [str(line).partition(" ")[::2] for line in saved_lines]
    for name, signatures in signatures_by_section.items():
        inherited = [signature for signature, section in saved_pairs if section == name]
        # A renamed section may be any of the saved ones.
        signatures.update(inherited or [signature for signature, _ in saved_pairs])
    return tuple(map(frozenset, signatures_by_section.values()))
