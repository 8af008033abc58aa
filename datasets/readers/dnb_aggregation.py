"""Sum Stereo-seq's counts per DNA nanoball (DNB) into square bins or segmented cells."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_array

from tissuebench.datasets import keys, limits
from tissuebench.datasets.errors import InputError
from tissuebench.datasets.notes import add_note
from tissuebench.datasets.readers.anndata_builder import build_anndata

MAX_CELL_SPREAD = 5  # times the median; a cell numbered 0 that is wider is the background


class CountBlock(NamedTuple):
    """Consecutive rows of a GEM or GEF file. Every field has shape (rows,).

    Attributes:
        genes: Gene indices.
        x: Coordinates, in DNBs.
        y: Coordinates, in DNBs.
        counts: The gene's count at that position.
        cells: Cell identifiers, if they were read.
    """

    genes: np.ndarray
    x: np.ndarray
    y: np.ndarray
    counts: np.ndarray
    cells: pd.Categorical | None = None


def sum_into_bins(path: Path, blocks: Iterable[CountBlock], gene_symbols: list[str], bin_size: int) -> AnnData:
    """Sum counts into square bins.

    Args:
        path: The file, for messages.
        blocks: Its rows.
        gene_symbols: The symbol of each gene index. It is read after `blocks` is exhausted, which may extend it.
        bin_size: The side of a bin, in DNBs.

    Returns:
        Bins named `X_Y` after their lowest corner, with the coordinates of their centre. Bins and genes are sorted, so
        the result does not depend on the order of the rows.

    Raises:
        InputError: There are no counts, or a size limit is exceeded.
    """
    x, corners = _accumulate_bins(path, blocks, bin_size)
    symbols = np.array(gene_symbols, dtype=object)
    bin_order = np.lexsort(corners.T[::-1])
    gene_order = np.argsort(symbols[: x.shape[1]], kind="stable")
    corners = corners[bin_order]
    names = [f"{corner_x}_{corner_y}" for corner_x, corner_y in corners.tolist()]
    data = build_anndata(x[bin_order][:, gene_order], names, symbols[gene_order])
    data.obsm[keys.SPATIAL] = corners + bin_size / 2
    return data


def sum_into_cells(path: Path, blocks: Iterable[CountBlock], gene_symbols: list[str]) -> AnnData:
    """Sum counts by cell, and drop those of the background.

    Args:
        path: The file, for messages.
        blocks: Its rows, with `cells`.
        gene_symbols: See `sum_into_bins`.

    Returns:
        Cells in the order of their numbers, each with the mean position of its counts.

    Raises:
        InputError: There are no counts, or a size limit is exceeded.
    """
    names = pd.Index([], dtype=object)
    triplets = []
    block_moments = []
    value_count = 0
    for block in blocks:
        assert block.cells is not None
        names = names.append(block.cells.categories.difference(names))
        value_count += len(block.counts)
        limits.check_size(path, len(names), "spots")
        limits.check_size(path, value_count, "stored values")
        rows = names.get_indexer(block.cells.categories).astype(np.int32)[block.cells.codes]
        triplets.append((rows, block.genes.astype(np.int32), block.counts.astype(np.float32)))
        terms = (1, block.x, block.y, block.x**2 + block.y**2)
        block_moments.append(pd.DataFrame(np.column_stack([block.counts * term for term in terms])).groupby(rows).sum())
    if not value_count:
        raise InputError(f"{path} holds no counts.")

    moments = pd.concat(block_moments).groupby(level=0).sum().reindex(range(len(names))).to_numpy()
    totals = moments[:, 0]
    centres = moments[:, 1:3] / totals[:, None]
    spreads = np.sqrt(np.maximum(moments[:, 3] / totals - (centres**2).sum(axis=1), 0))
    is_too_wide = spreads > MAX_CELL_SPREAD * np.nanmedian(spreads)
    is_background = names.isin(["", "NA", "-1"]) | ((names == "0") & is_too_wide)
    cell_order = sorted(np.flatnonzero(~is_background & (totals > 0)), key=lambda row: (len(names[row]), names[row]))

    symbols = np.array(gene_symbols, dtype=object)
    gene_order = np.argsort(symbols, kind="stable")
    rows, columns, counts = map(np.concatenate, zip(*triplets, strict=True))
    x = csr_array((counts, (rows, columns)), shape=(len(names), len(symbols)))
    data = build_anndata(x[cell_order][:, gene_order], names[cell_order], symbols[gene_order])
    data.obsm[keys.SPATIAL] = centres[cell_order]
    if is_background.any():
        add_note(data, "counts left out", f"{np.nansum(totals[is_background]):,.0f} that lie in no cell")
    return data


def _accumulate_bins(path: Path, blocks: Iterable[CountBlock], bin_size: int) -> tuple[csr_array, np.ndarray]:
    """Return counts by bin and gene, and each bin's lowest x and y. A row needs 12 bytes until it is summed."""
    bin_keys = pd.Index([], dtype=np.int64)  # a bin's column in the high 32 bits, and its row + 2³¹ in the low ones
    triplets = []
    value_count = 0
    for block in blocks:
        codes, block_keys = pd.factorize(
            (block.x.astype(np.int64) // bin_size << 32) + (block.y.astype(np.int64) // bin_size + 2**31)
        )
        is_new = bin_keys.get_indexer(block_keys) < 0
        if is_new.any():
            bin_keys = bin_keys.append(pd.Index(block_keys[is_new]))
        value_count += len(codes)
        limits.check_size(f"{path}, in bins of {bin_size},", len(bin_keys), "spots")
        limits.check_size(path, value_count, "stored values")
        rows = bin_keys.get_indexer(block_keys).astype(np.int32)[codes]
        triplets.append((rows, block.genes.astype(np.int32), block.counts.astype(np.float32)))
    if not value_count:
        raise InputError(f"{path} holds no counts.")
    rows, columns, counts = map(np.concatenate, zip(*triplets, strict=True))
    triplets.clear()
    packed_keys = bin_keys.to_numpy()
    corners = bin_size * np.c_[packed_keys >> 32, (packed_keys & (2**32 - 1)) - 2**31]
    return csr_array((counts, (rows, columns))), corners
