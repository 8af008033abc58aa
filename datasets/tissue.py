"""The input of a method. It has no field for labels, spot identifiers or a path."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy.sparse import csr_array

# How far the values were processed. `normalised` is not log-transformed; `scaled` includes reduced dimensions.
Values = Literal["counts", "normalised", "log", "scaled"]


@dataclass(frozen=True, eq=False)
class Image:
    """A histology image. The spot with coordinates (x, y) is at `pixels[y * scale, x * scale]`.

    Attributes:
        pixels: RGB values, shape (height, width, 3), uint8.
        scale: Pixels per coordinate unit.
    """

    pixels: np.ndarray
    scale: float


@dataclass(frozen=True, eq=False)
class Tissue:
    """The expression, coordinates and images of one or more sections.

    Attributes:
        x: Expression, shape (spots, genes), float32.
        values: How far `x` was processed.
        genes: Unique names, shape (genes,).
        coords: Shape (spots, 2 or 3), in any unit.
        sections: Section indices from 0, shape (spots,).
        grid: The row and column on the platform's array, shape (spots, 2), or None.
        images: One image per section, or none at all.
    """

    x: csr_array
    values: Values
    genes: np.ndarray
    coords: np.ndarray
    sections: np.ndarray
    grid: np.ndarray | None = None
    images: tuple[Image, ...] = ()

    @property
    def n_spots(self) -> int:
        """The number of spots in all sections."""
        return len(self.coords)

    @property
    def n_sections(self) -> int:
        """The number of sections."""
        return int(self.sections.max()) + 1

    def with_genes(self, columns: np.ndarray) -> Self:
        """Return the tissue restricted to `columns`, which are indices or a mask of `genes`."""
        return replace(self, x=self.x[:, columns], genes=self.genes[columns])

    def take(self, spots: np.ndarray) -> Self:
        """Return the tissue restricted to the spot indices `spots`, with the remaining sections renumbered from 0."""
        remaining_sections, sections = np.unique(self.sections[spots], return_inverse=True)
        return replace(
            self,
            x=self.x[spots],
            coords=self.coords[spots],
            sections=sections,
            grid=None if self.grid is None else self.grid[spots],
            images=tuple(self.images[section] for section in remaining_sections) if self.images else (),
        )


def iter_group_indices(groups: np.ndarray) -> Iterator[np.ndarray]:
    """Iterate over the groups of equal values in `groups`, shape (spots,).

    Yields:
        The ascending indices of each group, in ascending order of the groups' values.
    """
    order = np.argsort(groups, kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
