"""Join a table of spot positions to counts."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuebench.datasets import keys
from tissuebench.datasets.coordinates import find_coordinate_columns
from tissuebench.datasets.errors import InputError
from tissuebench.datasets.notes import add_note
from tissuebench.datasets.tables.identifiers import is_numbering
from tissuebench.datasets.tables.spot_table import SpotTable, read_spot_table

VISIUM_HEADINGS = ["in_tissue", *keys.GRID, "pxl_row_in_fullres", "pxl_col_in_fullres"]
# For a table without a header, by the number of columns other than the identifier.
DEFAULT_HEADINGS = {2: ["x", "y"], 5: VISIUM_HEADINGS}


def join_positions(data: AnnData, path: Path, id_column: str | None, content: pd.DataFrame | None = None) -> AnnData:
    """Add the columns of a position table to `data.obs`, and its coordinates to `data.obsm`.

    Args:
        data: The counts. It is modified in place.
        path: The table.
        id_column: See `read_spot_table`.
        content: See `read_spot_table`.

    Returns:
        `data`. A spot without a row in the table has NaN coordinates.

    Raises:
        InputError: The table does not match the spots, has an invalid number, or gives a spot two positions.
    """
    table = read_spot_table(path, data.obs_names.to_numpy(dtype=object), content, id_column)
    columns, headings = _list_data_columns(table)
    obs = table.body[columns].set_axis(headings, axis=1)
    xy_headings = [headings[index] for index in find_coordinate_columns(headings)]
    for column, heading in zip(columns, headings, strict=True):
        if heading in xy_headings or heading in VISIUM_HEADINGS:
            obs[heading] = table.parse_numbers(column)

    obs = obs.loc[:, ~obs.columns.duplicated()].set_axis(table.spots)
    is_matched = obs.index.isin(data.obs_names)
    obs = obs[is_matched]
    is_repeated = obs.index.duplicated()
    if is_repeated.any():
        is_identical = obs[xy_headings].reset_index(names=["spot identifier"]).duplicated().to_numpy()
        is_conflict = is_repeated & ~is_identical
        if is_conflict.any():
            row = int(is_conflict.argmax())
            line = table.body.index[is_matched][row]
            raise InputError(f"{path}, line {line}: {obs.index[row]!r} already has another position. Keep one.")

    existing_columns = data.obs.drop(columns=obs.columns, errors="ignore")
    data.obs = obs[~is_repeated].reindex(data.obs_names).assign(**existing_columns)
    add_note(data, "positions", f"{path.name}, joined on {table.evidence}")
    if xy_headings:
        data.obsm[keys.SPATIAL] = data.obs[xy_headings].to_numpy(dtype=np.float64)
    data.uns[keys.INFO] = {"positions": str(path)}
    return data


def _list_data_columns(table: SpotTable) -> tuple[list[int], list[str]]:
    """Return the indices and headings of the columns other than the identifier."""
    columns = [index for index, heading in enumerate(table.header) if heading and index != table.identifier_column]
    if not all(table.header[index].isdigit() for index in columns):
        return columns, [table.header[index] for index in columns]
    if len(columns) not in DEFAULT_HEADINGS:  # R and pandas may have added row numbers
        columns = [index for index in columns if not is_numbering(table.body[index])]
    return columns, DEFAULT_HEADINGS.get(len(columns), [table.header[index] for index in columns])
