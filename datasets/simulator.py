"""Simulate tissue: curved layers and tumour-like islands on a hexagonal array, with counts and an image."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack
from scipy.spatial.distance import pdist

from tissuebench.datasets.expression_matrix import to_canonical_csr
from tissuebench.datasets.sample import Sample
from tissuebench.datasets.source import Simulation
from tissuebench.datasets.tissue import Image, Tissue

PITCH = 100.0  # coordinate units between neighbouring spots
ROW_SPACING = np.sqrt(3) / 2  # of the hexagonal array, in units of `PITCH`
BORDER_AMPLITUDE = 0.07
BORDER_FREQUENCY = 5  # radians over the width of the section
DISPERSION = 4.0  # the negative binomial's size: variance = mean + mean² / size
MARKER_FRACTION = 0.12  # of the genes, for each domain
NUISANCE_PROGRAMME_COUNT = 5  # expression programmes that vary between spots, independently of the domain
NUISANCE_LOADING_STD = 0.09
UNIFORM_MIXTURE_WEIGHT = 0.2  # so that every cell type occurs in every domain
MIXTURE_CANDIDATE_COUNT = 50
PIXELS_PER_PITCH = 16
MAX_IMAGE_SIDE = 4096  # pixels
BLOCK_VALUE_COUNT = 2**22  # counts drawn at a time


class DomainLayout:
    """A random partition of the unit square into layers and islands.

    Attributes:
        layer_borders: The mean y of each border, shape (layers − 1,).
        thin_layer_borders: Those of `layer_borders` that a thin layer follows, shape (thin layers,).
        phase: The phase of the borders' curvature, in radians.
        island_centres: Shape (islands, 2).
        island_radii: Shape (islands,).
    """

    def __init__(self, design: Simulation, rng: np.random.Generator) -> None:
        thicknesses = rng.uniform(0.6, 1.6, design.layers)
        self.layer_borders = np.cumsum(thicknesses / thicknesses.sum())[:-1]
        border_indices = (np.arange(design.thin_layers) + 0.5) * (design.layers - 1) // max(design.thin_layers, 1)
        self.thin_layer_borders = self.layer_borders[border_indices.astype(int)]
        self.phase = rng.uniform(0, 2 * np.pi)
        relative_x = (rng.permutation(design.islands) + 0.5) / max(design.islands, 1)
        self.island_centres = np.c_[0.1 + 0.8 * relative_x, rng.uniform(0.2, 0.8, design.islands)]
        self.island_radii = rng.uniform(0.11, 0.16, design.islands) * min(1, 3 / max(design.islands, 1))

    def assign_domains(self, x: np.ndarray, y: np.ndarray, section: int, pitch: float) -> np.ndarray:
        """Find the domain of each point.

        Args:
            x: Coordinates in [0, 1], of any shape.
            y: Coordinates in [0, 1], of the same shape.
            section: The section's index. It shifts the borders, so consecutive sections are similar but not equal.
            pitch: The distance between neighbouring spots, in the unit of `x`.

        Returns:
            Domain indices with the shape of `x`: first the layers, then the islands, then the thin layers.
        """
        phase = self.phase + 0.25 * section
        angles = BORDER_FREQUENCY * x + phase
        heights = y + BORDER_AMPLITUDE * np.sin(angles)
        domains = np.searchsorted(self.layer_borders, heights)
        first_thin_layer = len(self.layer_borders) + 1 + len(self.island_radii)
        for thin_layer, border in enumerate(self.thin_layer_borders, first_thin_layer):
            # The largest difference in height to a neighbour. The layer holds the spots with one across the border.
            thickness = pitch * (ROW_SPACING + np.abs(BORDER_AMPLITUDE * BORDER_FREQUENCY * np.cos(angles)) / 2)
            domains[(border < heights) & (heights <= border + thickness)] = thin_layer
        for island, (centre, radius) in enumerate(zip(self.island_centres, self.island_radii, strict=True)):
            offset_x = x - centre[0]
            offset_y = y - centre[1]
            radius_factor = 1 + 0.15 * np.sin(3 * np.arctan2(offset_y, offset_x) + phase + island)
            domains[np.hypot(offset_x, offset_y) < radius * radius_factor] = len(self.layer_borders) + 1 + island
        return domains


def simulate_sample(design: Simulation) -> Sample:
    """Simulate a labelled sample of counts. The same `design` always gives the same sample."""
    layout_rng, gene_rng, count_rng, image_rng, mixture_rng = np.random.default_rng(design.seed).spawn(5)
    layout = DomainLayout(design, layout_rng)
    counts_by_kind = {"layer": design.layers, "tumour": design.islands, "thin layer": design.thin_layers}
    domain_names = [f"{kind} {index + 1}" for kind, count in counts_by_kind.items() for index in range(count)]
    log_profiles = _draw_log_profiles(design, design.cell_types or len(domain_names), gene_rng)
    nuisance_loadings = gene_rng.normal(0, NUISANCE_LOADING_STD, (NUISANCE_PROGRAMME_COUNT, design.genes))
    textures = image_rng.uniform(size=(len(domain_names), 4))
    mixtures = None
    if design.cell_types:
        mixtures = _draw_mixtures(len(domain_names), design.cell_types, mixture_rng)
        textures[1:] = textures[0]  # the image must not distinguish the domains either

    section_sizes = np.diff(np.linspace(0, design.spots, design.sections + 1).astype(int))
    counts = []
    grids = []
    coords = []
    domains = []
    profile_indices = []
    images = []
    for section, spot_count in enumerate(section_sizes):
        grid, xy = _build_hexagonal_array(spot_count)
        extent = xy.max() + PITCH
        section_domains = layout.assign_domains(xy[:, 0] / extent, xy[:, 1] / extent, section, PITCH / extent)
        indices = (
            section_domains if mixtures is None else mixture_rng.multinomial(1, mixtures[section_domains]).argmax(1)
        )
        batch_effect = gene_rng.normal(0, design.batch_effect if design.sections > 1 else 0, design.genes)
        section_profiles = log_profiles + batch_effect
        counts.append(_draw_counts(section_profiles, nuisance_loadings, indices, design.depth, count_rng))
        if design.image:
            images.append(_render_image(layout, section, extent, textures, image_rng))
        grids.append(grid)
        coords.append(xy)
        domains.append(section_domains)
        profile_indices.append(indices)

    obs = None
    if design.cell_types:
        type_names = [f"type {index + 1}" for index in range(design.cell_types)]
        obs = pd.DataFrame({"cell_type": pd.Categorical.from_codes(np.concatenate(profile_indices), type_names)})
    tissue = Tissue(
        x=to_canonical_csr(vstack(counts)),
        values="counts",
        genes=np.char.add("gene", np.arange(design.genes).astype(str)),
        coords=np.vstack(coords),
        sections=np.repeat(np.arange(design.sections), section_sizes),
        grid=np.vstack(grids),
        images=tuple(images),
    )
    return Sample(
        name=f"simulated-{design.seed}",
        tissue=tissue,
        spots=np.array([f"spot{index}" for index in range(design.spots)], dtype=object),
        section_names=tuple(f"s{index + 1}" for index in range(design.sections)),
        labels=pd.Categorical.from_codes(np.concatenate(domains), domain_names).remove_unused_categories(),
        dataset="simulated",
        simulated=True,
        obs=obs,
    )


def _build_hexagonal_array(spot_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return array positions in Visium's numbering, and coordinates that fill a square, each of shape (spots, 2)."""
    row, index_in_row = np.divmod(np.arange(spot_count), int(np.ceil(np.sqrt(spot_count * ROW_SPACING))))
    column = 2 * index_in_row + row % 2
    return np.c_[row, column], PITCH * (np.c_[column / 2, row * ROW_SPACING] + 1)


def _draw_mixtures(domain_count: int, type_count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw the fraction of each cell type in each domain, shape (domains, types).

    Of `MIXTURE_CANDIDATE_COUNT` draws, it is the one whose two most similar domains differ most.
    """
    candidates = rng.dirichlet(np.ones(type_count), (MIXTURE_CANDIDATE_COUNT, domain_count))
    mixtures = max(candidates, key=lambda candidate: pdist(candidate, "cityblock").min())
    return UNIFORM_MIXTURE_WEIGHT / type_count + (1 - UNIFORM_MIXTURE_WEIGHT) * mixtures


def _draw_log_profiles(design: Simulation, profile_count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw the log expression of each domain, or of each cell type if `design` has any, shape (profiles, genes).

    The markers of a layer extend, weakened, to adjacent layers.
    """
    shape = (profile_count, design.genes)
    marker_effects = rng.normal(0, design.signal, shape) * (rng.random(shape) < MARKER_FRACTION)
    if not design.cell_types:
        layers = np.arange(design.layers)
        marker_effects[layers] = 0.4 ** np.abs(layers[:, None] - layers) @ marker_effects[layers]
    return rng.normal(0, 1.1, design.genes) + marker_effects


def _draw_counts(
    log_profiles: np.ndarray, nuisance_loadings: np.ndarray, indices: np.ndarray, depth: float, rng: np.random.Generator
) -> csr_array:
    """Draw negative binomial counts, shape (spots, genes), with log-normal totals. `indices` selects the profiles."""
    gene_count = log_profiles.shape[1]
    block_count = -(-len(indices) * gene_count // BLOCK_VALUE_COUNT)
    blocks = []
    for block_indices in np.array_split(indices, block_count):
        activities = rng.normal(size=(len(block_indices), len(nuisance_loadings)))
        mean = np.exp(log_profiles[block_indices] + activities @ nuisance_loadings)
        library_sizes = depth * gene_count * rng.lognormal(0, 0.35, len(block_indices))
        mean *= (library_sizes / mean.sum(axis=1))[:, None]
        blocks.append(csr_array(rng.negative_binomial(DISPERSION, DISPERSION / (DISPERSION + mean)), dtype=np.float32))
    return vstack(blocks)


def _render_image(
    layout: DomainLayout, section: int, extent: float, textures: np.ndarray, rng: np.random.Generator
) -> Image:
    """Render an H&E-like image. `textures`, shape (domains, 4), holds the shade and the fibres of each domain."""
    side = min(int(extent / PITCH * PIXELS_PER_PITCH), MAX_IMAGE_SIDE)
    y, x = np.indices((side, side), dtype=np.float32)
    shade, angle, width, contrast = textures.astype(np.float32).T
    domains = layout.assign_domains(x / side, y / side, section, PITCH / extent)
    projection = x * np.cos(np.pi * angle)[domains] + y * np.sin(np.pi * angle)[domains]
    fibres = (0.08 + 0.12 * contrast)[domains] * np.sin(projection / (0.6 + width)[domains])
    stain = (0.3 + 0.25 * shade)[domains] + fibres
    stain += 0.15 * rng.standard_normal((side, side), dtype=np.float32)
    eosin = np.array([244, 196, 220], dtype=np.float32)
    haematoxylin = np.array([84, 40, 132], dtype=np.float32)
    return Image((eosin + stain.clip(0, 1)[..., None] * (haematoxylin - eosin)).astype(np.uint8), side / extent)
