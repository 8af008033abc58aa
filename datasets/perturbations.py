"""Degrade a sample: fewer counts, genes or spots, or jittered positions. No draw depends on the labels."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from tissuebench.datasets.concatenation import COMPONENT_NAME_PATTERN
from tissuebench.datasets.expression_matrix import to_canonical_csr
from tissuebench.datasets.sample import Perturbation, Sample
from tissuebench.datasets.spacing import estimate_spacing
from tissuebench.datasets.tissue import Tissue, iter_group_indices

MIN_GENE_COUNT = 2


def perturb_sample(sample: Sample, perturbation: Perturbation) -> Sample:
    """Return a perturbed copy of `sample`, for which `get_perturbation_error` must be None.

    The draws depend only on the `Tissue` and on the perturbation's kind and seed. With one seed, a smaller fraction of
    the genes or spots is a subset of a larger one, and each spot is displaced in one direction at every degree.
    """
    kind = perturbation.kind
    rng = np.random.default_rng([perturbation.seed, *kind.encode()])  # another stream than any method's
    if kind == "spots":
        copy = sample.take(_select_spots(sample.tissue, perturbation.degree, rng))
    else:
        copy = replace(sample, tissue=_TISSUE_PERTURBATIONS[kind](sample.tissue, perturbation.degree, rng))
    name = f"{sample.name} ({kind}={perturbation.degree:.15g}, seed {perturbation.seed})"
    return replace(copy, name=name, perturbation=perturbation, skipped_perturbations=())


def get_perturbation_error(tissue: Tissue, kind: str, degree: float, min_spot_count: int) -> str | None:
    """Return why `tissue` cannot take a perturbation that must leave `min_spot_count` spots, or None if it can."""
    if kind == "counts" and tissue.values != "counts":
        return f"its values are {tissue.values}, and not counts"
    if kind == "genes":
        if tissue.values == "scaled" and all(map(COMPONENT_NAME_PATTERN.fullmatch, tissue.genes)):
            return "its features are components, and not genes"
        if round(degree * len(tissue.genes)) < MIN_GENE_COUNT:
            return f"fewer than {MIN_GENE_COUNT} of its {len(tissue.genes):,} genes would remain"
    if kind == "spots":
        spot_counts = [round(degree * count) for count in np.bincount(tissue.sections)]
        if sum(spot_counts) < min_spot_count:
            return f"fewer than {min_spot_count} of its {tissue.n_spots:,} spots would remain"
        if min(spot_counts) == 0:
            return "one of its sections would have no spot"
    return None


def _thin_counts(tissue: Tissue, fraction: float, rng: np.random.Generator) -> Tissue:
    """Keep each count with the probability `fraction`. Spots and genes that lose all their counts remain."""
    x = tissue.x.copy()
    x.data[:] = rng.binomial(np.rint(x.data).astype(np.int64), fraction)
    return replace(tissue, x=to_canonical_csr(x))


def _select_genes(tissue: Tissue, fraction: float, rng: np.random.Generator) -> Tissue:
    return tissue.with_genes(np.sort(_draw_indices(len(tissue.genes), fraction, rng)))


def _select_spots(tissue: Tissue, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Return the ascending indices of `fraction` of the spots of each section."""
    subsets = [spots[_draw_indices(len(spots), fraction, rng)] for spots in iter_group_indices(tissue.sections)]
    return np.sort(np.concatenate(subsets))


def _draw_indices(count: int, fraction: float, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(count)[: round(fraction * count)]


def _jitter_positions(tissue: Tissue, spacings: float, rng: np.random.Generator) -> Tissue:
    """Add normal noise to each coordinate, with a standard deviation of `spacings` spot spacings of its section.

    A spot's array position becomes that of the nearest original spot, so that `grid` does not reveal the true layout.
    """
    coords = tissue.coords.astype(float)
    nearest_indices = np.arange(tissue.n_spots)
    for spots in iter_group_indices(tissue.sections):
        original_coords = tissue.coords[spots]
        scale = spacings * estimate_spacing(original_coords, neighbour_rank=1)
        coords[spots] += scale * rng.standard_normal(original_coords.shape)
        if tissue.grid is not None:
            nearest_indices[spots] = spots[KDTree(original_coords).query(coords[spots])[1]]
    return replace(tissue, coords=coords, grid=None if tissue.grid is None else tissue.grid[nearest_indices])


_TISSUE_PERTURBATIONS: dict[str, Callable[[Tissue, float, np.random.Generator], Tissue]] = {
    "counts": _thin_counts,
    "genes": _select_genes,
    "jitter": _jitter_positions,
}
