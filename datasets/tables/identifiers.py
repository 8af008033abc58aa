"""Choose the column of a table that identifies a sample's spots."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.tables.headings import is_identifier_heading, is_index_heading

MIN_MATCH_FRACTION = 0.1  # of the spots or of the file's rows, whichever are fewer
COMPARABLE_FRACTION = 0.9  # of the best column's matches


class NoMatchError(InputError):
    """A table does not describe this sample: it identifies almost none of the spots, or belongs to another sample."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A column that may identify the spots.

    Attributes:
        index: The column's index in the table.
        heading: Its heading, or an empty string.
        names: Its values as strings, shape (rows,).
        spots: The sample's distinct identifiers.
        is_composite: Whether it was built from several columns, which their headings identified.
    """

    index: int
    heading: str
    names: pa.ChunkedArray
    spots: pa.Array
    is_composite: bool = False

    @cached_property
    def _counts(self) -> tuple[int, int]:
        distinct_names = pc.unique(self.names)
        return len(distinct_names), pc.sum(pc.is_in(self.spots, value_set=distinct_names)).as_py() or 0

    @property
    def distinct_count(self) -> int:
        """The number of distinct names."""
        return self._counts[0]

    @property
    def match_count(self) -> int:
        """The number of spots that the column names."""
        return self._counts[1]

    @property
    def is_unique(self) -> bool:
        """Whether no name repeats."""
        return self.distinct_count == len(self.names)

    @property
    def is_exact(self) -> bool:
        """Whether the column names every spot, and nothing else."""
        return self.distinct_count == self.match_count == len(self.spots)

    @property
    def is_declared(self) -> bool:
        """Whether the header marks the column as identifiers."""
        return self.is_composite or is_identifier_heading(self.heading)

    @property
    def is_row_number(self) -> bool:
        """Whether the column numbers the rows, in any order, under the heading of an index."""
        return is_index_heading(self.heading) and is_numbering(self.names)

    def format_summary(self) -> str:
        """Return the column's heading or number, with its match count."""
        name = repr(self.heading) if self.heading else f"number {self.index + 1}"
        return f"{name} ({self.match_count:,} spots)"


def is_numbering(values: Any) -> bool:
    """Return whether an array or series is a permutation of consecutive integers that start from 0 or 1."""
    try:
        numbers = np.sort(np.asarray(values, dtype=object).astype(float))
    except (TypeError, ValueError):
        return False
    return bool(len(numbers) and numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())


def choose_identifier(path: Path, candidates: list[Candidate]) -> tuple[Candidate, str]:
    """Choose the identifier column: first by a heading such as `barcode`, and then by the number of matches.

    Returns:
        The column, and the evidence for it as display text.

    Raises:
        NoMatchError: No column matches enough spots.
        InputError: Two columns match equally well, and differ.
    """
    best = max(candidates, key=lambda column: (column.match_count, column.is_declared))
    min_match_count = max(1, MIN_MATCH_FRACTION * min(len(best.spots), len(best.names)))
    matching = [column for column in candidates if column.match_count >= min_match_count]
    declared = [column for column in candidates if column.is_declared]
    if not matching:
        raise _make_no_match_error(path, max(declared or [best], key=lambda column: column.match_count))
    if declared and not best.is_exact and all(column.is_row_number for column in matching):
        raise _make_no_match_error(path, declared[0])  # the row numbers match by coincidence

    if matching_declared := [column for column in matching if column.is_declared]:
        reason = "its heading"
        shortlist = _select_best(matching_declared)
        if not any(column.is_exact for column in matching_declared):
            shortlist += [column for column in matching if column.is_exact]  # as strong as a heading
    else:
        reason = "its matches"
        best_matching = _select_best(matching)
        shortlist = [column for column in best_matching if not column.is_row_number]
        if not shortlist:
            shortlist = best_matching + [column for column in matching if not column.is_row_number and column.is_unique]
    selected, *alternatives = shortlist
    for alternative in alternatives:
        if not alternative.names.equals(selected.names):
            raise InputError(
                f"The columns {selected.format_summary()} and {alternative.format_summary()} of {path} both name "
                "spots, and disagree. Choose one with --id-column, by its heading or its number."
            )
    return selected, f"{selected.format_summary()}, by {reason}"


def _select_best(candidates: list[Candidate]) -> list[Candidate]:
    threshold = COMPARABLE_FRACTION * max(candidate.match_count for candidate in candidates)
    return [candidate for candidate in candidates if candidate.match_count >= threshold]


def _make_no_match_error(path: Path, candidate: Candidate) -> NoMatchError:
    return NoMatchError(
        f"{path} names only {candidate.match_count} of the {len(candidate.spots):,} spots: the file has "
        f"{candidate.names[0].as_py()!r}, and the sample has {candidate.spots[0].as_py()!r}. Use the same identifiers "
        "in both."
    )
