"""Read Stereo-seq data: GEM text, GEF (HDF5) and the output directory of SAW 8. Coordinates are in DNBs."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
from anndata import AnnData
from pyarrow import csv
from scipy.sparse import csr_array

from tissuebench.datasets import keys, limits
from tissuebench.datasets.annotations import images
from tissuebench.datasets.compression import decompress_file, get_suffix
from tissuebench.datasets.errors import InputError
from tissuebench.datasets.notes import add_note, format_names
from tissuebench.datasets.readers.anndata_builder import build_anndata
from tissuebench.datasets.readers.dnb_aggregation import CountBlock, sum_into_bins, sum_into_cells
from tissuebench.datasets.readers.sample_files import SampleFiles
from tissuebench.datasets.tables import text
from tissuebench.datasets.tissue import Image

DEFAULT_BIN_SIZE = 50  # DNBs along a bin's side
GEM_HEADINGS_BY_ROLE = {
    "gene": ("geneid", "gene", "genename"),
    "x": ("x",),
    "y": ("y",),
    "count": ("midcount", "midcounts", "umicount", "umicounts", "count", "counts"),
    "symbol": ("genename",),
    "cell": ("cellid", "cell", "celllabel"),
}
NUMERIC_ROLES = ("x", "y", "count")
REQUIRED_ROLES = {"gene", *NUMERIC_ROLES}
GEM_BLOCK_BYTES = 2**24
GEF_BLOCK_ROW_COUNT = 2**22


def is_gem(path: Path) -> bool:
    """Return whether a table is text whose header has columns for the gene, x, y and the count."""
    if get_suffix(path) == ".parquet":
        return False
    _, header = next(text.iterate_rows(path))
    return _find_gem_columns(header).keys() >= REQUIRED_ROLES


def read_saw_output(directory: Path, bin_size: int | None) -> tuple[AnnData, str] | None:
    """Read the `outs/` of SAW 8: preferably the bins under the tissue, with the H&E image.

    Returns:
        The result of `read_gef`, or None if `directory` is not SAW's.
    """
    expression_files = SampleFiles(directory / "feature_expression")
    path = expression_files.find_entry("*.tissue.gef", "*.raw.gef", "*.adjusted.cellbin.gef", "*.cellbin.gef")
    if not path:
        return None
    data, format_name = read_gef(path, bin_size)
    other_names = [other.name for other in expression_files.paths if other != path and other.suffix == ".gef"]
    hint = f"; give another by its path: {format_names(other_names)}" if other_names else ""
    add_note(data, "counts", path.name + hint)

    image_files = SampleFiles(directory / "image")
    if image_path := image_files.find_entry("*_HE_regist.tif"):  # registered to the chip, with one pixel per DNB
        try:
            data.uns[keys.SPATIAL] = {"image": images.image_to_entry(Image(images.read_pixels(image_path), 1))}
        except InputError as error:
            add_note(data, "image files left out", str(error))
    elif any("_regist" in file.name for file in image_files.paths):
        add_note(data, "no image", "its fluorescence images are not read")
    return data, format_name


def read_gem(path: Path, bin_size: int | None) -> tuple[AnnData, str]:
    """Read a GEM file of bin size 1.

    Args:
        path: The file, which may be gzipped.
        bin_size: The side of a bin in DNBs. By default, sum by cell if the file has a cell column, or else use 50.

    Returns:
        The data in the chip's coordinates, and the name of its format.

    Raises:
        InputError: The file is already binned, malformed, empty or too large.
    """
    metadata = _read_gem_metadata(path)
    if metadata.get("BinSize", "").isdigit() and int(metadata["BinSize"]) > 1:
        raise InputError(f"{path} is already in bins of {metadata['BinSize']}. Give the GEM of bin 1, or the GEF.")
    offset = int(metadata.get("OffsetX") or 0), int(metadata.get("OffsetY") or 0)
    _, header = next(text.iterate_rows(path))
    use_cells = not bin_size and "cell" in _find_gem_columns(header)
    gene_symbols: list[str] = []
    blocks = _shift_blocks(_iterate_gem_blocks(path, gene_symbols, use_cells), offset)
    if use_cells:
        data = sum_into_cells(path, blocks, gene_symbols)
        format_name = "Stereo-seq GEM, cells"
    else:
        bin_size = bin_size or DEFAULT_BIN_SIZE
        data = sum_into_bins(path, blocks, gene_symbols, bin_size)
        format_name = f"Stereo-seq GEM, bins of {bin_size}"
    _add_offset_note(data, offset)
    return data, format_name


def read_gef(path: Path, bin_size: int | None) -> tuple[AnnData, str]:
    """Read a GEF file of cells or of bin size 1.

    Args:
        path: The file, which may be gzipped.
        bin_size: The side of a bin in DNBs, 50 by default. Ignored for a file of cells.

    Returns:
        The data in the chip's coordinates, and the name of its format.

    Raises:
        InputError: The file holds neither cells nor bins of size 1, or is too large.
    """
    with decompress_file(path) as plain_path, h5py.File(plain_path) as file:
        if "cellBin" in file:
            data = _read_gef_cells(path, file["cellBin"])
            offset = _read_xy_attributes(file, "offset")
            data.obsm[keys.SPATIAL] = data.obsm[keys.SPATIAL] + offset
            format_name = "Stereo-seq GEF, cells"
        elif "geneExp/bin1" in file:
            bin_size = bin_size or DEFAULT_BIN_SIZE
            genes = file["geneExp/bin1/gene"][:]
            expression = file["geneExp/bin1/expression"]
            offset = _find_gef_offset(expression, genes["offset"])
            blocks = _shift_blocks(_iterate_gef_blocks(expression, genes["offset"]), offset)
            data = sum_into_bins(path, blocks, _decode_gene_symbols(genes), bin_size)
            format_name = f"Stereo-seq GEF, bins of {bin_size}"
        else:
            raise InputError(f"{path} holds neither bin 1 nor cells. Give the tissue GEF or the cell-bin GEF.")
    _add_offset_note(data, offset)
    return data, format_name


def _shift_blocks(blocks: Iterable[CountBlock], offset: tuple[int, int]) -> Iterator[CountBlock]:
    for block in blocks:
        yield block._replace(x=block.x + np.int64(offset[0]), y=block.y + np.int64(offset[1])) if any(offset) else block


def _add_offset_note(data: AnnData, offset: tuple[int, int]) -> None:
    if any(offset):
        add_note(data, "offset", f"{offset} added, which gives the chip's coordinates")


def _read_gem_metadata(path: Path) -> dict[str, str]:
    """Parse the leading `#KEY=VALUE` lines."""
    metadata = {}
    with text.open_text(path) as file:
        for line in takewhile(lambda line: line.startswith("#"), file):
            key, _, value = line.strip("# \r\n").partition("=")
            metadata[key] = value
    return metadata


def _find_gem_columns(header: list[str]) -> dict[str, int]:
    """Return the column index of each role that the header has."""
    headings = [text.normalise_header(heading) for heading in header]
    columns = {}
    for role, accepted_headings in GEM_HEADINGS_BY_ROLE.items():
        if matches := [heading for heading in accepted_headings if heading in headings]:
            columns[role] = headings.index(matches[0])
    return columns


def _iterate_gem_blocks(path: Path, gene_symbols: list[str], use_cells: bool) -> Iterator[CountBlock]:
    """Yield the rows, and append to `gene_symbols` for each new gene identifier. Two genes may have one symbol."""
    header_line, header = next(text.iterate_rows(path))
    columns = {role: str(index) for role, index in _find_gem_columns(header).items() if use_cells or role != "cell"}
    if not columns.keys() >= REQUIRED_ROLES:
        raise InputError(
            f"{path}, line {header_line}: expected the columns geneID, x, y and MIDCount; found {header[:8]}."
        )
    string_type = pa.dictionary(pa.int32(), pa.string())
    column_types = {name: pa.float64() if role in NUMERIC_ROLES else string_type for role, name in columns.items()}
    column_names = [str(index) for index in range(len(header))]
    batches = csv.open_csv(
        path,
        csv.ReadOptions(skip_rows=header_line, column_names=column_names, block_size=GEM_BLOCK_BYTES),
        csv.ParseOptions(delimiter=text.detect_layout(path).delimiter),
        csv.ConvertOptions(column_types=column_types, include_columns=list(column_types)),
    )
    index_by_gene: dict[str, int] = {}
    for batch in batches:
        null_counts = [batch[columns[role]].null_count for role in NUMERIC_ROLES]
        if len(set(null_counts)) > 1:
            raise InputError(f"{path} has a row without x, y or a count. If it is truncated, copy it again.")
        if any(null_counts):
            batch = batch.drop_null()
        symbol_column = batch[columns.get("symbol", columns["gene"])]
        genes = _index_genes(batch[columns["gene"]], symbol_column, index_by_gene, gene_symbols)
        for invalid_name in ("", "Total"):
            if invalid_name in index_by_gene:
                raise InputError(f"{path} has rows whose gene is {invalid_name!r}. Remove them.")
        x, y, counts = (batch[columns[role]].to_numpy() for role in NUMERIC_ROLES)
        if not all(map(_fits_int32, (x, y, counts))):
            raise InputError(f"{path} has an x, y or count that is not an integer. Give the GEM as SAW wrote it.")
        yield CountBlock(genes, x, y, counts, batch[columns["cell"]].to_pandas().array if use_cells else None)


def _index_genes(
    identifiers: pa.DictionaryArray, symbols: pa.DictionaryArray, index_by_gene: dict[str, int], gene_symbols: list[str]
) -> np.ndarray:
    """Return the gene index of each row, and add the batch's new genes to `index_by_gene` and `gene_symbols`."""
    codes = identifiers.indices.to_numpy()
    distinct_codes = pd.Series(codes).drop_duplicates()
    first_rows = distinct_codes.index.to_numpy()
    distinct_identifiers = identifiers.take(first_rows).dictionary_decode().to_pylist()
    distinct_symbols = symbols.take(first_rows).dictionary_decode().to_pylist()
    index_by_code = np.zeros(len(identifiers.dictionary), dtype=np.int32)
    for code, identifier, symbol in zip(distinct_codes, distinct_identifiers, distinct_symbols, strict=True):
        identifier = identifier.strip()
        if identifier not in index_by_gene:
            index_by_gene[identifier] = len(gene_symbols)
            gene_symbols.append(symbol.strip() or identifier)
        index_by_code[code] = index_by_gene[identifier]
    return index_by_code[codes]


def _fits_int32(values: np.ndarray) -> bool:
    return bool((np.rint(values) == values).all() and np.abs(values).max(initial=0) < 2**31)


def _read_xy_attributes(node: h5py.HLObject, prefix: str) -> tuple[int, int]:
    """Read the attributes `{prefix}X` and `{prefix}Y`, which default to 0."""
    x, y = (int(np.ravel(node.attrs.get(f"{prefix}{axis}", 0))[0]) for axis in "XY")
    return x, y


def _find_gef_offset(expression: h5py.Dataset, gene_starts: np.ndarray) -> tuple[int, int]:
    """`minX` and `minY` are an offset in some GEFs. In the others they are the minimum of absolute coordinates."""
    stated_min = _read_xy_attributes(expression, "min")
    stated_max = _read_xy_attributes(expression, "max")
    if not any(stated_min):
        return stated_min
    blocks = _iterate_gef_blocks(expression, gene_starts)
    bounds = np.array([[block.x.min(), block.y.min(), block.x.max(), block.y.max()] for block in blocks], dtype=int)
    actual_min = bounds[:, :2].min(axis=0)
    actual_max = bounds[:, 2:].max(axis=0)
    is_relative = (actual_min < stated_min).any() or (actual_max + stated_min == stated_max).all()
    return stated_min if is_relative else (0, 0)


def _iterate_gef_blocks(expression: h5py.Dataset, gene_starts: np.ndarray) -> Iterator[CountBlock]:
    """Yield the rows, which are sorted by gene. `gene_starts` holds the first row of each gene."""
    for start in range(0, len(expression), GEF_BLOCK_ROW_COUNT):
        rows = expression[start : start + GEF_BLOCK_ROW_COUNT]
        genes = np.searchsorted(gene_starts.astype(np.int64), np.arange(start, start + len(rows)), side="right") - 1
        yield CountBlock(genes, rows["x"], rows["y"], rows["count"])


def _read_gef_cells(path: Path, group: h5py.Group) -> AnnData:
    limits.check_size(path, len(group["cell"]), "spots")
    cells = group["cell"][:]
    expression = group["cellExp"][:]
    gene_symbols = _decode_gene_symbols(group["gene"][:])
    row_starts = np.append(cells["offset"], len(expression))
    counts = expression["count"].astype(np.float32)
    x = csr_array((counts, expression["geneID"], row_starts), shape=(len(cells), len(gene_symbols)))
    cell_ids = cells["id"] if "id" in cells.dtype.names else np.arange(len(cells))
    data = build_anndata(x, cell_ids.astype(str), gene_symbols)
    data.obsm[keys.SPATIAL] = np.c_[cells["x"], cells["y"]]
    return data


def _decode_gene_symbols(genes: np.ndarray) -> list[str]:
    """Return the symbol of each record of a GEF gene table, or its identifier if the symbol is empty."""
    fields = [genes[name] for name in ("geneName", "geneID", "gene") if name in (genes.dtype.names or ())]
    return np.char.decode(np.where(fields[0] == b"", fields[-1], fields[0]), "utf-8").tolist()
