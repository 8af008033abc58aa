"""Find the cell type of each spot among the user's own columns."""

import numpy as np
import pandas as pd

from tissuebench.datasets.annotations.labels import normalise_labels
from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.datasets.sample import Sample
from tissuebench.datasets.tables.text import normalise_header
from tissuebench.datasets.tissue import iter_group_indices

# Normalised headings, in order of preference.
CELL_TYPE_HEADINGS = ("celltype", "celltypes", "cellclass", "celltypeannotation", "predictedcelltype")
MAX_CELL_TYPE_COUNT = 500


def find_cell_types(sample: Sample) -> pd.Categorical | None:
    """Return the cell types, (spots,), from columns with the usual names or from the labels, or None if it has none.

    Each section uses the first such column in which it has values, because the files of a joint fit may differ.
    """
    obs = sample.get_obs()
    columns = [column for heading in CELL_TYPE_HEADINGS for column in obs if normalise_header(column) == heading]
    if not columns:
        return sample.labels if sample.label_kind == "cell types" else None
    candidates = [normalise_labels(obs[column].astype(str)) for column in columns]
    values = np.full(len(obs), None)
    for spots in iter_group_indices(sample.tissue.sections):
        if filled := [candidate[spots] for candidate in candidates if candidate[spots].notna().any()]:
            values[spots] = filled[0]
    cell_types = normalise_labels(values)
    return cell_types if 0 < len(cell_types.categories) <= MAX_CELL_TYPE_COUNT else None


def read_cell_types(sample: Sample, column: str) -> pd.Categorical:
    """Return the cell types, (spots,), in `column` of the sample's `obs`.

    Raises:
        InputError: The column does not exist, is empty, or has more than `MAX_CELL_TYPE_COUNT` distinct values.
    """
    obs = sample.get_obs()
    if column not in obs:
        raise make_unknown_name_error(f"column for --cell-types in {sample.name}:", column, obs)
    cell_types = normalise_labels(obs[column].astype(str))
    if not 0 < len(cell_types.categories) <= MAX_CELL_TYPE_COUNT:
        raise InputError(
            f"The column {column!r} of {sample.name} has {len(cell_types.categories):,} distinct values. Give "
            f"--cell-types a column with 1 to {MAX_CELL_TYPE_COUNT}."
        )
    return cell_types
