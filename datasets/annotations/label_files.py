"""Join a label table to spots by identifier and, if it covers several samples, by the sample's name."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from tissuebench.datasets import keys
from tissuebench.datasets.annotations import sample_columns
from tissuebench.datasets.annotations.labels import normalise_labels
from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.datasets.notes import format_names
from tissuebench.datasets.source import ReaderOptions
from tissuebench.datasets.tables.headings import is_identifier_heading, is_sample_heading
from tissuebench.datasets.tables.identifiers import NoMatchError
from tissuebench.datasets.tables.spot_table import SpotTable, read_content, read_spot_table
from tissuebench.datasets.tables.text import normalise_header
from tissuebench.datasets.tables.workbooks import is_workbook, read_sheets

DEFAULT_OPTIONS = ReaderOptions.model_construct()


@dataclass(frozen=True, eq=False)
class LabelColumn:
    """Labels in the order of a sample's spots.

    Attributes:
        labels: Shape (spots,), missing where a spot has no label.
        notes: Display text on the match, by topic.
        label_file_rows: Identifies the sample's rows, if a column of sample names or a sheet selected them from a
            file that may cover other samples too. None otherwise.
    """

    labels: pd.Categorical
    notes: dict[str, str]
    label_file_rows: str | None = None


def read_labels(
    path: Path,
    column: str | None,
    spots: np.ndarray,
    sections: np.ndarray,
    sample_names: Sequence[str] = (),
    default_column: str = keys.LABEL,
    options: ReaderOptions = DEFAULT_OPTIONS,
    obs: pd.DataFrame | None = None,
) -> LabelColumn:
    """Read the label of each spot from a text table, a Parquet file or a workbook.

    Args:
        path: The table.
        column: The heading of the labels. If None, `default_column` is used, or else the only remaining column.
        spots: The spots' identifiers, shape (spots,).
        sections: The section name of each spot, shape (spots,).
        sample_names: The names that the table may use for the sample, most specific first.
        default_column: See `column`.
        options: Provides `id_column`, `label_sample` and `label_sheet`.
        obs: The spots' metadata. Its columns may hold alternative identifiers, and the sample's name.

    Raises:
        NoMatchError: The table identifies too few of the spots, or assigns its rows to another sample.
        InputError: The table is unreadable or ambiguous, or gives a spot two labels.
    """
    if options.label_sample:
        sample_names = [options.label_sample]
    table, spots, sheet_name = _read_joinable_table(path, spots, sample_names, options, obs)
    group_columns = sample_columns.list_group_columns(table, column or default_column)
    if len(set(sections)) == 1:  # a study-wide file names samples, not their single section
        possible_names = sample_names if options.label_sample else [*sample_names, sections[0]]
        name_in_table = sample_columns.find_sample_name(table, group_columns, possible_names)
        sections = np.full(len(spots), name_in_table or sections[0], dtype=object)

    spot_keys, row_keys, section_column = _build_join_keys(table, group_columns, spots, sections)
    if spot_keys.has_duplicates:
        raise InputError(f"{path} needs a column of section names, because sections share spot identifiers.")
    is_matched = row_keys.isin(spot_keys)
    if section_column is None:
        all_names = [*sample_names, *pd.unique(sections)]
        sample_columns.check_sample_columns(table, group_columns, is_matched, all_names, obs)
        key_columns = [index for index in group_columns if is_sample_heading(table.header[index])]
    else:
        key_columns = [section_column]

    label_column = _choose_label_column(table, column, [table.identifier_column, *key_columns], default_column)
    row_labels = pd.Series(normalise_labels(table.body[label_column]), index=row_keys)
    matched_labels = _drop_repeated_rows(table, row_labels, is_matched, str(sections[0]))
    labels = pd.Categorical(matched_labels.reindex(spot_keys)).remove_unused_categories()

    label_file_rows = None
    if sheet_name:
        label_file_rows = f"those of the sheet {sheet_name}"
    elif section_column is not None:
        label_file_rows = f"those of {', '.join(pd.unique(sections))}"
    notes = {"label file": str(path.resolve())}
    if label_file_rows:
        notes["label file rows"] = label_file_rows
    match_summary = f"{len(matched_labels):,} of its {len(table.body):,} rows matched"
    notes["labels"] = f"{path.name}:{table.header[label_column]}, {match_summary}"
    notes["labels joined on"] = table.evidence
    sample_labels = row_labels if section_column is None else row_labels[group_columns[section_column].isin(sections)]
    if unmatched_classes := sorted(set(sample_labels.dropna().unique()) - set(labels.categories)):
        notes["classes left out"] = f"{format_names(unmatched_classes)}, whose rows in {path.name} match no spot"
    return LabelColumn(labels, notes, label_file_rows)


def _build_join_keys(
    table: SpotTable, group_columns: dict[int, pd.Categorical], spots: np.ndarray, sections: np.ndarray
) -> tuple[pd.Index, pd.Index, int | None]:
    """Return the join keys of the spots and of the table's rows, and the section column if the keys include one."""
    spot_keys = pd.Index(spots, dtype=object)
    row_keys = table.spots
    section_column = sample_columns.find_section_column(table, group_columns, sections)
    if section_column is not None:
        spot_pairs = pd.MultiIndex.from_arrays([sections, spots])
        row_pairs = pd.MultiIndex.from_arrays([group_columns[section_column].astype(object), row_keys])
        # Where identifiers suffice, a column that disagrees with them contains a section's name by coincidence.
        has_duplicates = spot_keys.has_duplicates or row_keys.has_duplicates
        is_required = has_duplicates or is_sample_heading(table.header[section_column])
        if is_required or (row_pairs.isin(spot_pairs) == row_keys.isin(spot_keys)).all():
            return spot_pairs, row_pairs, section_column
    return spot_keys, row_keys, None


def _drop_repeated_rows(
    table: SpotTable, row_labels: pd.Series, is_matched: np.ndarray, example_name: str
) -> pd.Series:
    """Return the labels of the matched rows, one per key. Rows with the same key must have the same label."""
    labels = row_labels[is_matched]
    is_repeated = labels.index.duplicated()
    first_labels = labels[~is_repeated]
    first_codes = first_labels.reindex(labels.index).cat.codes.to_numpy()
    is_conflict = is_repeated & (first_codes != labels.cat.codes.to_numpy())
    if is_conflict.any():
        row = int(is_conflict.argmax())
        raise InputError(
            f"{table.path}, line {table.body.index[is_matched][row]}: {labels.index[row]!r} already has another label. "
            f"Keep one row for each spot, or add a column that names each row's sample, such as {example_name!r}."
        )
    return first_labels


def _read_joinable_table(
    path: Path, spots: np.ndarray, sample_names: Sequence[str], options: ReaderOptions, obs: pd.DataFrame | None
) -> tuple[SpotTable, np.ndarray, str]:
    """Return the table, the spots under the identifiers that it uses, and its sheet if the workbook has several."""
    if not is_workbook(path):
        return *_join_content(path, read_content(path), spots, options.id_column, obs), ""
    sheets = read_sheets(path)
    if options.label_sheet and options.label_sheet not in sheets:
        raise make_unknown_name_error(f"sheet of {path}:", options.label_sheet, sheets)
    preferred_names = [options.label_sheet] if options.label_sheet else sample_names
    preferred_sheets = [name for name in preferred_names if name in sheets]
    joins = {}
    errors = []
    for name in preferred_sheets[:1] or sheets:
        try:
            joins[name] = _join_content(path, sheets[name], spots, options.id_column, obs)
        except InputError as error:
            errors.append(error)
    if len(joins) > 1:
        raise InputError(f"The sheets {format_names(joins)} of {path} all name spots. Choose one with --label-sheet.")
    if not joins:
        raise errors[0]
    (name,) = joins
    return *joins[name], name if len(sheets) > 1 else ""


def _join_content(
    path: Path, content: pd.DataFrame, spots: np.ndarray, id_column: str | None, obs: pd.DataFrame | None
) -> tuple[SpotTable, np.ndarray]:
    """Join on the spots' names, or on an identifier column of `obs` that the table also has or that alone matches."""
    alternative_ids = {
        str(heading): values.astype(str).to_numpy(dtype=object)
        for heading, values in (() if obs is None else obs.items())
        if is_identifier_heading(str(heading)) and values.is_unique and values.notna().all()
    }
    try:
        table = read_spot_table(path, spots, content, id_column)
    except NoMatchError:
        for identifiers in alternative_ids.values():
            with suppress(NoMatchError):
                return read_spot_table(path, identifiers, content, id_column), identifiers
        raise
    heading = table.header[table.identifier_column]
    if heading in alternative_ids:
        with suppress(NoMatchError):
            return read_spot_table(path, alternative_ids[heading], content, heading), alternative_ids[heading]
    return table, spots


def _choose_label_column(table: SpotTable, requested: str | None, key_columns: list[int], default_column: str) -> int:
    path = table.path
    header = table.header
    candidates = [index for index, heading in enumerate(header) if heading and index not in key_columns]
    expected_heading = normalise_header(requested or default_column)
    matches = [index for index in candidates if normalise_header(header[index]) == expected_heading]
    matches = [index for index in matches if header[index] == requested] or matches
    if len(matches) == 1:
        return matches[0]
    if requested and not matches:
        raise make_unknown_name_error(f"column of {path}:", requested, [header[index] for index in candidates])
    candidates = [index for index in candidates if not table.is_row_number_column(index)] or candidates
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        raise InputError(f"{path} has no column of labels beside the spot identifiers.")
    choices = ", ".join(header[index] for index in candidates[:40])
    raise InputError(f"Which column of {path} holds the labels? Name one as '{path.name}:COLUMN': {choices}.")
