"""Find the columns of a label table that say to which sample or section each row belongs."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tissuebench.datasets.annotations.labels import normalise_labels
from tissuebench.datasets.notes import format_names
from tissuebench.datasets.tables.headings import is_sample_heading
from tissuebench.datasets.tables.identifiers import NoMatchError
from tissuebench.datasets.tables.spot_table import SpotTable
from tissuebench.datasets.tables.text import normalise_header

MAX_SECTION_COUNT = 5000
PLACEHOLDER_SAMPLE_NAMES = {"seuratproject", "spatial", "slice1"}  # Seurat's defaults


def list_group_columns(table: SpotTable, label_heading: str) -> dict[int, pd.Categorical]:
    """List the columns that could name samples or sections: not identifiers, row numbers or `label_heading`.

    Returns:
        The normalised values of each such column, by its index.
    """
    columns = [index for index in table.body if index != table.identifier_column]
    if len(columns) <= 1:
        return {}
    return {
        index: normalise_labels(table.body[index])
        for index in columns
        if normalise_header(table.header[index]) != normalise_header(label_heading)
        and table.body[index].iloc[: 2 * MAX_SECTION_COUNT].nunique() <= MAX_SECTION_COUNT  # a cheap first check
        and table.body[index].nunique() <= MAX_SECTION_COUNT
        and not table.is_row_number_column(index)
    }


def find_sample_name(table: SpotTable, group_columns: dict[int, pd.Categorical], names: Sequence[str]) -> str | None:
    """Find the name that the table uses for a sample.

    Returns:
        The first of `names` that occurs in `group_columns`, or else the only value under a heading such as `sample`
        that is similar to one of `names`, or else None.
    """
    for name in names:
        if any(name in values.categories for values in group_columns.values()):
            return name
    similar_names = set()
    for index, values in group_columns.items():
        if is_sample_heading(table.header[index]):
            similar_names |= {value for value in values.categories if _is_similar(value, names)}
    return similar_names.pop() if len(similar_names) == 1 else None


def find_section_column(table: SpotTable, group_columns: dict[int, pd.Categorical], sections: np.ndarray) -> int | None:
    """Find the column that best separates the rows of one section or sample from those of another.

    Returns:
        The index of a column that contains a name in `sections`, or None.
    """
    section_names = set(sections)
    ranks = {}
    for index, values in group_columns.items():
        is_section_name = values.categories.isin(section_names)
        if is_section_name.any():
            duplicate_count = pd.MultiIndex.from_arrays([values, table.spots]).duplicated().sum()
            ranks[index] = (duplicate_count, not is_sample_heading(table.header[index]), -is_section_name.mean())
    return min(ranks, key=ranks.__getitem__, default=None)


def check_sample_columns(
    table: SpotTable,
    group_columns: dict[int, pd.Categorical],
    is_matched: np.ndarray,
    names: Sequence[str],
    obs: pd.DataFrame | None,
) -> None:
    """Check that the matched rows belong to this sample, because different slides have the same barcodes.

    Args:
        table: The label table.
        group_columns: The result of `list_group_columns`.
        is_matched: A mask of the rows whose identifier is a spot, shape (rows,).
        names: The sample's possible names.
        obs: The spots' metadata. The values under a heading that the table also has are further names.

    Raises:
        NoMatchError: A column such as `sample` assigns the rows to other samples only.
    """
    has_duplicates = table.spots[is_matched].has_duplicates  # otherwise, several values divide this sample into parts
    values_by_heading = {
        table.header[index]: list(values[is_matched].remove_unused_categories().categories)
        for index, values in group_columns.items()
        if is_sample_heading(table.header[index])
    }
    mismatches = []
    for heading, values in values_by_heading.items():
        is_placeholder = set(map(normalise_header, values)) <= PLACEHOLDER_SAMPLE_NAMES
        if is_placeholder or (len(values) > 1 and not has_duplicates):
            continue
        obs_names = list(normalise_labels(obs[heading]).categories) if obs is not None and heading in obs else []
        if any(_is_similar(value, [*names, *obs_names]) for value in values):
            return
        mismatches.append((heading, values))
    if mismatches:
        heading, values = mismatches[0]
        raise NoMatchError(
            f"The column {heading!r} of {table.path} says {format_names(values)}, and the sample is {names[0]!r}. If "
            f"those rows are its own, give '--label-sample {values[0]}', or remove the column."
        )


def _is_similar(value: str, names: Sequence[str]) -> bool:
    """Test whether `value` is a run of whole words of a name, or the reverse: `A1` matches `GSM7_a1`, not `A10`."""
    value_words = _join_words(value)
    return any(value_words in name_words or name_words in value_words for name_words in map(_join_words, names))


def _join_words(text: str) -> str:
    words = re.findall(r"[^\W_]+", text.casefold())
    return f" {' '.join(words)} "
