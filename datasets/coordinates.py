"""Read spot coordinates from `obsm`, or from columns with conventional names."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuebench.datasets import keys
from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.datasets.tables.numeric import parse_numbers
from tissuebench.datasets.tables.text import normalise_header

# In order of preference: pixels before array positions. A column `z` is used only on request, because it may number
# sections or domains.
XY_HEADINGS = [
    ("pxl_col_in_fullres", "pxl_row_in_fullres"),
    ("pixel_x", "pixel_y"),
    ("imagecol", "imagerow"),
    ("x_centroid", "y_centroid"),
    ("centroid_x", "centroid_y"),
    ("center_x", "center_y"),
    ("CenterX_global_px", "CenterY_global_px"),
    ("xcoord", "ycoord"),
    ("x", "y"),
]
DEFAULT_OBSM_KEYS = (keys.SPATIAL, "X_spatial", "spatialCoords", "spatial_coords")


def find_coordinate_columns(
    header: Iterable[object], xy_headings: Sequence[tuple[str, str]] = XY_HEADINGS
) -> list[int]:
    """Find the x and y columns of a table.

    Headings are compared in normalised form, and then exactly: next to `x` and `y`, `X` is R's column of row numbers.

    Args:
        header: The table's headings.
        xy_headings: The accepted pairs of headings, in order of preference.

    Returns:
        The indices of the x and the y column, or an empty list.
    """
    exact_headings = list(map(str, header))
    normalised_headings = list(map(normalise_header, exact_headings))
    for pair in xy_headings:
        normalised_pair = tuple(map(normalise_header, pair))
        for headings, expected in ((normalised_headings, normalised_pair), (exact_headings, pair)):
            if all(headings.count(name) == 1 for name in expected):
                return [headings.index(name) for name in expected]
    return []


def read_coordinates(data: AnnData, requested: tuple[str, ...]) -> tuple[np.ndarray, str]:
    """Read the coordinates of all spots.

    Args:
        data: A reader's result.
        requested: One key of `obsm`, or two or three columns of `obs`. If empty, conventional names are tried.

    Returns:
        The coordinates, shape (spots, 2 or 3), with NaN for a spot without a position, and a description of their
        origin.

    Raises:
        InputError: The key or a column is missing, or does not hold two or three numeric axes.
    """
    names = requested or _find_default_coordinates(data)
    if len(names) == 1:
        (key,) = names
        if key not in data.obsm:
            raise make_unknown_name_error("key of obsm", key, data.obsm)
        table = _order_axes(data.obsm[key])
        origin = f"obsm[{key!r}]"
    else:
        for name in names:
            if name not in data.obs:
                raise make_unknown_name_error("coordinate column", name, data.obs)
        table = data.obs[list(names)]
        origin = f"the columns {', '.join(names)}"
    if table.shape[1] not in (2, 3):
        raise InputError(f"obsm[{names[0]!r}] has {table.shape[1]} columns. Keep x, y and, if there is one, z.")
    axes = [
        parse_numbers(column.set_axis(data.obs_names), "the position of spot", allow_missing=True)
        for _, column in table.items()
    ]
    return np.column_stack(axes), origin


def read_grid(data: AnnData) -> np.ndarray | None:
    """Return the row and column of each spot on the platform's array, shape (spots, 2), or None if any is missing."""
    grid = data.obs.reindex(columns=keys.GRID).apply(pd.to_numeric, errors="coerce").to_numpy(dtype=float)
    return np.ascontiguousarray(grid, dtype=np.int64) if np.isfinite(grid).all() else None


def _order_axes(entry: object) -> pd.DataFrame:
    """Order an entry of `obsm` as x, y and optionally z: by conventional headings if it has them, else as stored."""
    if isinstance(entry, pd.DataFrame):
        xy_columns = find_coordinate_columns(entry, [*XY_HEADINGS, ("col", "row")])
        if xy_columns:
            z_columns = [index for index, name in enumerate(entry) if normalise_header(name) == "z"]
            return entry.iloc[:, xy_columns + z_columns]
    return pd.DataFrame(np.asarray(entry))


def _find_default_coordinates(data: AnnData) -> tuple[str, ...]:
    for key in DEFAULT_OBSM_KEYS:
        if key in data.obsm:
            return (key,)
    if columns := find_coordinate_columns(data.obs):
        return tuple(data.obs.columns[columns])
    raise InputError(
        f"it has no coordinates under a usual name. Give --coordinates a key of obsm {list(data.obsm)}, or two of "
        f"the columns {list(data.obs)[:40]} as X,Y."
    )
