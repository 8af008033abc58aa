"""Read a count table with a position table. The spots may be the rows or the columns of the counts."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from anndata import AnnData
from scipy.sparse import csr_array

from tissuebench.datasets.compression import decompress_file, get_suffix
from tissuebench.datasets.coordinates import find_coordinate_columns
from tissuebench.datasets.errors import InputError, wrap_read_errors
from tissuebench.datasets.features import ENSEMBL_ID_PATTERN
from tissuebench.datasets.notes import add_note, format_names
from tissuebench.datasets.readers.anndata_builder import build_anndata
from tissuebench.datasets.readers.count_table import NUMBER_PATTERN, CountTable, read_count_table
from tissuebench.datasets.readers.position_table import join_positions
from tissuebench.datasets.source import ReaderOptions
from tissuebench.datasets.tables import text
from tissuebench.datasets.tables.headings import is_identifier_heading, is_index_heading, is_property_heading
from tissuebench.datasets.tables.identifiers import NoMatchError, is_numbering
from tissuebench.datasets.tables.spot_table import build_cosmx_names, find_cosmx_columns, read_content, read_spot_table

COUNTS_NAME_PATTERN = re.compile(r"count|cnt|expr|matrix|dge", re.IGNORECASE)
POSITIONS_NAME_PATTERN = re.compile(r"pos|coord|locat|selection|spatial", re.IGNORECASE)
LABELS_NAME_PATTERN = re.compile(r"label|annot|truth", re.IGNORECASE)


def is_table(path: Path) -> bool:
    """Return whether `path` is an existing file with the suffix of a text or Parquet table, gzipped or not."""
    return path.is_file() and get_suffix(path) in (".csv", ".tsv", ".txt", ".parquet")


def read_tables(paths: list[Path], options: ReaderOptions) -> AnnData:
    """Identify the counts and the positions among a directory's tables, by header and then by name, and read them.

    Raises:
        InputError: A role fits no table or several, or `read_table_pair` fails.
    """
    count_paths = {path for path in paths if COUNTS_NAME_PATTERN.search(path.name)}
    paths = [path for path in paths if path in count_paths or not LABELS_NAME_PATTERN.search(path.name)] or paths
    with_coordinates = [path for path in paths if path not in count_paths and find_coordinate_columns(_read_row(path))]
    positions_path = _choose_file(with_coordinates or paths, POSITIONS_NAME_PATTERN, "positions")
    remaining_paths = [path for path in paths if path != positions_path]
    counts_path = _choose_file(remaining_paths or paths, COUNTS_NAME_PATTERN, "counts")
    return read_table_pair(counts_path, positions_path, options)


def read_table_pair(counts_path: Path, positions_path: Path, options: ReaderOptions) -> AnnData:
    """Read a count table, in the orientation whose names best match the position table.

    Headings of the position table, and those that `options` name, are metadata of the spots and never genes.

    Raises:
        InputError: A table is invalid, or the positions match neither the rows nor the columns, or both equally.
    """
    positions = read_content(positions_path)
    position_header = _read_row(positions_path)
    option_headings = [options.labels, options.sections, options.id_column, *options.coordinates, *options.select]
    reserved_headings = set(filter(None, option_headings))
    if find_coordinate_columns(position_header) or set(options.coordinates) & set(position_header):
        reserved_headings.update(position_header)  # the first row is a header, and not a spot
    with wrap_read_errors(counts_path):
        table = read_count_table(counts_path, reserved_headings)

    row_name_candidates = _list_row_names(table.metadata, options.id_column)
    row_names = row_name_candidates[0]
    row_score = 0.0
    for names in row_name_candidates:
        row_score = _score_match(positions_path, positions, names, options.id_column)
        if row_score:
            row_names = names
            break
    column_score = _score_match(positions_path, positions, table.headings, options.id_column)
    if max(row_score, column_score) == 0:
        raise InputError(
            f"{positions_path} names neither the rows of {counts_path.name}, such as {row_names[0]!r}, nor its "
            f"columns, such as {table.headings[0]!r}: it starts with {', '.join(_read_row(positions_path, 1)[:4])}. "
            "Use the same identifiers in both."
        )
    if row_score == column_score and (row_score < 1 or len(row_names) == len(table.headings)):
        raise InputError(
            f"{positions_path} fits both the rows and the columns of {counts_path.name}. Give the genes names."
        )

    if row_score >= column_score:
        data = _build_from_spot_rows(table, row_names)
        add_note(data, "counts", f"{counts_path.name}, with the spots in its rows")
    else:
        data = _build_from_gene_rows(table, row_name_candidates, reserved_headings)
        add_note(data, "counts", f"{counts_path.name}, with the spots in its columns")
    if table.total_row_count:
        add_note(data, "rows left out", f"{table.total_row_count} of totals")
    return join_positions(data, positions_path, options.id_column, positions)


def _build_from_spot_rows(table: CountTable, spots: np.ndarray) -> AnnData:
    data = build_anndata(table.x, spots, table.headings)
    metadata = table.metadata.loc[:, ~table.metadata.columns.duplicated()].set_axis(data.obs_names)
    data.obs = metadata[[heading for heading in metadata if heading and not (metadata[heading] == spots).all()]]
    if len(data.obs.columns):
        add_note(data, "columns left out", f"{format_names(data.obs, 10)}, which are not genes")
    if _find_cosmx_name_columns(table.metadata):
        is_background = data.obs_names.str.startswith("0_")
        if is_background.any():
            data = data[~is_background].copy()
            note = f"{is_background.sum():,} with the cell_ID 0, which hold transcripts outside cells"
            add_note(data, "spots left out", note)
    return data


def _build_from_gene_rows(
    table: CountTable, row_name_candidates: list[np.ndarray], reserved_headings: Collection[str]
) -> AnnData:
    """Transpose the table. Genes are named by symbol if the table has both symbols and identifiers."""
    symbol_candidates = [
        table.metadata[heading].to_numpy(dtype=object)
        for heading in table.metadata
        if re.search("name|symbol", heading, re.IGNORECASE) and is_identifier_heading(heading)
    ]
    row_names = min(
        [*symbol_candidates, *row_name_candidates],
        key=lambda names: (is_numbering(names), bool(ENSEMBL_ID_PATTERN.fullmatch(names[0]))),
    )
    is_property = np.array([name in reserved_headings or is_property_heading(name) for name in row_names])
    gene_rows = table.x[~is_property] if is_property.any() else table.x
    data = build_anndata(csr_array(gene_rows.T), table.headings, row_names[~is_property])
    for name, values in zip(row_names[is_property], table.x[is_property].toarray(), strict=True):
        data.obs[name] = values
    if is_property.any():
        add_note(data, "rows left out", f"{format_names(row_names[is_property], 10)}, which are not genes")
    return data


def _list_row_names(metadata: pd.DataFrame, id_column: str | None) -> list[np.ndarray]:
    """List the columns that may name the rows, most likely first: by heading, then unique text, then row numbers."""

    def get_sort_key(column: pd.Series) -> tuple[bool, ...]:
        heading = str(column.name)
        is_numeric = bool(column.iloc[: text.PROBED_ROW_COUNT].str.fullmatch(NUMBER_PATTERN).all())
        is_row_number = is_index_heading(heading) and is_numbering(column)
        return heading != id_column, not is_identifier_heading(heading), is_row_number, not column.is_unique, is_numeric

    def can_name_rows(column: pd.Series) -> bool:
        heading = column.name
        return (heading == id_column or is_index_heading(heading) or not is_property_heading(heading)) and column.any()

    columns = [column for _, column in metadata.items()]
    candidates = sorted(list(filter(can_name_rows, columns)) or columns, key=get_sort_key)
    if cosmx_columns := _find_cosmx_name_columns(metadata):
        cell_column, fov_column = cosmx_columns
        candidates.insert(0, build_cosmx_names(columns[cell_column], columns[fov_column]))
    return [column.to_numpy(dtype=object) for column in candidates]


def _find_cosmx_name_columns(metadata: pd.DataFrame) -> tuple[int, int] | None:
    """Return the columns of CosMx's cell number and field of view, if both are needed to name a cell."""
    columns = find_cosmx_columns(list(metadata))
    if not columns:
        return None
    cell_ids = metadata.iloc[:, columns[0]]
    is_numbered_per_field = (cell_ids.name == "cell_ID" or not cell_ids.is_unique) and cell_ids.str.isdecimal().all()
    return columns if is_numbered_per_field else None


def _score_match(positions_path: Path, positions: pd.DataFrame, names: np.ndarray, id_column: str | None) -> float:
    """Return the Jaccard index of `names` and the position table's identifiers."""
    try:
        spots = set(read_spot_table(positions_path, names, positions, id_column).spots)
    except NoMatchError:
        return 0
    return len(spots.intersection(names)) / len(spots.union(names))


def _choose_file(paths: list[Path], name_pattern: re.Pattern[str], role: str) -> Path:
    """Return the only path, or else the only one whose name matches."""
    matches = paths if len(paths) == 1 else [path for path in paths if name_pattern.search(path.name)]
    if len(matches) != 1:
        choices = ", ".join(path.name for path in (matches or paths)[:8])
        raise InputError(
            f"Which table of {paths[0].parent} holds the {role}: {choices}? Keep one sample in a directory, and put "
            f"'{role}' in that file's name."
        )
    return matches[0]


def _read_row(path: Path, index: int = 0) -> list[str]:
    """Read one row of a text table. For a Parquet file, return the column names."""
    if get_suffix(path) == ".parquet":
        with wrap_read_errors(path), decompress_file(path) as plain_path:
            return pq.read_schema(plain_path).names
    return list(text.read_cells(path, max_rows=index + 1).iloc[-1])
