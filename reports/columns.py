"""The columns of the report's tables: one heading, explanation and format for the page, the terminal and each file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from tissuebench.datasets.errors import make_unknown_name_error
from tissuebench.reports.table_formats import MISSING_CELL, format_intervals, format_numbers


@dataclass(frozen=True)
class Heading:
    """What a column means.

    Attributes:
        text: The heading.
        description: Sentences that explain the column.
        better: The direction in which values are better, or "" if there is none.
        number_format: The format of its numbers.
        prose_name: Its name within a sentence, if that is not `text`.
    """

    text: str
    description: str = ""
    better: Literal["higher", "lower", ""] = ""
    number_format: str = "z.3f"
    prose_name: str = ""

    @property
    def noun(self) -> str:
        """The name within a sentence."""
        return self.prose_name or self.text

    @property
    def explanation(self) -> str:
        """`description`, followed by the direction."""
        return f"{self.description} {self.better.capitalize()} is better." if self.better else self.description


OWN_EMBEDDING = "in the method's own embedding, so it does not compare methods"
SCORE_HEADINGS = {
    "ari": Heading(
        "ARI",
        "Agreement with the annotation, after the authors' own clustering and refinement. 1 is perfect, 0 is chance.",
        "higher",
    ),
    "matched_ari": Heading(
        "Matched ARI", "The ARI of the same embedding under one Gaussian mixture for all methods, unrefined.", "higher"
    ),
    "spari": Heading("spARI", "The ARI with less penalty for joining near spots or separating far ones.", "higher"),
    "nmi": Heading("NMI", "The normalised mutual information with the annotation, from 0 to 1.", "higher"),
    "ami": Heading("AMI", "The mutual information with the annotation, adjusted for chance.", "higher"),
    "homogeneity": Heading("Homogeneity", "1 if each domain holds one annotated class.", "higher"),
    "completeness": Heading("Completeness", "1 if each annotated class lies in one domain.", "higher"),
    "accuracy": Heading("Accuracy", "The fraction of spots whose domain is matched to their class.", "higher"),
    "f1": Heading("F1", "The mean F1 of the classes against their matched domains.", "higher"),
    "boundary_accuracy": Heading("At boundaries", "The accuracy on spots next to another class.", "higher"),
    "gini": Heading(
        "Gini", "How specific markers are after smoothing in the embedding.", "higher", prose_name="Gini index"
    ),
    "trajectory": Heading(
        "Trajectory", "The fraction of adjacent layers that PAGA connects.", "higher", prose_name="trajectory score"
    ),
    "coherence": Heading(
        "Coherence", "The spatial variation in expression that the domains explain. It compares at equal K.", "higher"
    ),
    "stability": Heading("Stability", "The ARI between the results of different seeds.", "higher"),
    "rogue": Heading("ROGUE", "The purity of the domains' counts, from 0 to 1.", "higher", prose_name="ROGUE purity"),
    "pas": Heading("PAS", "The fraction of spots whose neighbours are mostly in another domain.", "lower"),
    "chaos": Heading("CHAOS", "The mean distance to the nearest spot of the same domain.", "lower", ".4f"),
    "silhouette": Heading(
        "Silhouette", f"The separation of the domains {OWN_EMBEDDING}.", "higher", prose_name="silhouette"
    ),
    "davies_bouldin": Heading(
        "Davies–Bouldin", f"The overlap of the domains {OWN_EMBEDDING}.", "lower", prose_name="Davies–Bouldin index"
    ),
    "calinski_harabasz": Heading(
        "Calinski–Harabasz", f"The variance between domains over that within them, {OWN_EMBEDDING}.", "higher", ".0f"
    ),
    "ilisi": Heading("iLISI", "The diversity of sections among a spot's neighbours. Noise scores 1.", "higher"),
    "batch_silhouette": Heading(
        "Batch silhouette", "The overlap of the sections within each class. Noise scores 1.", "higher"
    ),
}
HEADINGS = SCORE_HEADINGS | {
    "rank": Heading("Rank", "The position by ARI. = marks a tie.", "lower", ".0f"),
    "method": Heading("Method", "The method, with its changed or swept parameters and its budget."),
    "kind": Heading(
        "Kind",
        "A port is tissuebench's implementation of a published method, and a package is its authors' code. A control "
        "uses no expression. Imported domains were computed elsewhere, and cannot be verified.",
    ),
    "gain": Heading("Gain", "The ARI above that of copying the nearest revealed label.", "higher", "+z.3f"),
    "p": Heading("p", "The paired test against the first method, corrected for all pairs. Under 0.05 they differ."),
    "mean_rank": Heading("Mean rank", "The mean of the method's positions by ARI in the data sets.", "lower", ".2f"),
    "k_found": Heading("K", "The mean number of domains found.", number_format=".3g"),
    "seconds": Heading("Seconds", "The mean time of a trial, with the features that it shares.", "lower", ".1f"),
    "peak_mb": Heading("Peak MB", "The largest memory use of any trial, without the libraries.", "lower", ".0f"),
    "trials": Heading("Trials", "The number of trials that succeeded, out of all."),
}
# Those of the tables on the samples' pages and the study page, by their text.
TABLE_HEADINGS = {
    heading.text: heading
    for heading in [
        Heading("Best markers", "The top-ranked genes among those that are higher in the group."),
        Heading("Their highest FDR", "The largest false discovery rate among the listed markers.", "lower"),
        Heading("Markers in it", "The number of the domain's markers in the gene set.", "higher"),
        Heading("Measured", "The number of the set's genes in the data."),
        Heading("FDR", "The false discovery rate.", "lower"),
        Heading("Score", "The explained variance, less a penalty for each domain.", "higher"),
        Heading("Explained variance", "The fraction of the smoothed expression's variance between the domains."),
        Heading("Donors", "The numbers of donors in the condition and in the reference, and the design of the test."),
        Heading("Genes", "The number of genes with enough expression to compare."),
        Heading("Differ", "The number of genes that the test finds."),
        Heading("Higher", "Genes that are higher than in the reference, with their changes."),
        Heading("Lower", "Genes that are lower than in the reference, with their changes."),
    ]
}
SPREAD_NAME = "spread"  # selects the interval or the range of the ARI


@dataclass(frozen=True)
class Column:
    """One column of a table.

    Attributes:
        heading: Its meaning.
        values: The unrounded numbers, or text. For an interval, the lower bounds.
        upper_values: The upper bounds of an interval.
        texts: The displayed text, if that does not follow from `values`.
        name: What selects it in `--columns`.
    """

    heading: Heading
    values: pd.Series
    upper_values: pd.Series | None = None
    texts: pd.Series | None = None
    name: str = ""

    @cached_property
    def cells(self) -> pd.Series:
        """The displayed text."""
        if self.texts is not None:
            return self.texts
        if self.upper_values is not None:
            return format_intervals(self.values, self.upper_values, self.heading.number_format)
        if is_numeric_dtype(self.values):
            return format_numbers(self.values, self.heading.number_format)
        return self.values.fillna(MISSING_CELL)

    @property
    def sort_values(self) -> list[str]:
        """The unrounded number of each row, or "" where there is none."""
        is_numeric = is_numeric_dtype(self.values)
        return [repr(float(value)) if is_numeric and pd.notna(value) else "" for value in self.values]

    def find_best(self, candidate_mask: pd.Series) -> list[bool]:
        """Return whether each row has the best value among the rows of `candidate_mask`, if those are not all equal."""
        candidates = self.values.where(candidate_mask.to_numpy())
        is_score = self.heading.better and self.upper_values is None and self.name != "rank"
        if not is_score or candidates.nunique() < 2:
            return [False] * len(candidates)
        return list(candidates == (candidates.max() if self.heading.better == "higher" else candidates.min()))


def get_heading(name: str) -> Heading:
    """Return the heading of a built-in column or of a plug-in's metric."""
    return HEADINGS.get(name) or Heading(name, "A metric of a plug-in.")


def convert_cells(cells: pd.DataFrame, values: pd.DataFrame | None) -> list[Column]:
    """Make columns of formatted `cells`. Each takes its numbers from the same column of `values`, if there is one."""
    columns = []
    for index, (text, texts) in enumerate(cells.items()):
        has_values = values is not None and values.shape == cells.shape and values.columns[index] == text
        column_values = values.iloc[:, index] if values is not None and has_values else texts
        columns.append(Column(TABLE_HEADINGS.get(str(text), Heading(str(text))), column_values, texts=texts))
    return columns


def drop_empty_columns(columns: Sequence[Column]) -> list[Column]:
    """Return the `columns` that have a value."""
    return [column for column in columns if column.values.notna().any()]


def get_cells(columns: Sequence[Column]) -> pd.DataFrame:
    """Return the displayed text of `columns`, under their headings."""
    return pd.DataFrame(
        np.column_stack([column.cells.to_numpy(object) for column in columns]),
        columns[0].cells.index,
        [column.heading.text for column in columns],
    )


def get_values(columns: Sequence[Column]) -> pd.DataFrame:
    """Return the unrounded values of `columns`, under their headings. An interval has "(low)" and "(high)"."""
    parts = []
    for column in columns:
        text = column.heading.text
        if column.upper_values is None:
            parts.append(column.values.rename(text))
        else:
            parts += [column.values.rename(f"{text} (low)"), column.upper_values.rename(f"{text} (high)")]
    return pd.concat(parts, axis=1)


def resolve_column_names(requested_names: Sequence[str], measures: Sequence[str]) -> tuple[str, ...]:
    """Return the name of each column of `--columns`, which may also be given by its heading, in any case.

    Raises:
        InputError: If one is neither built in nor among the manifest's `measures`.
    """
    names = list(dict.fromkeys([*HEADINGS, SPREAD_NAME, *measures]))
    name_by_alias = {alias.casefold(): name for name in names for alias in (get_heading(name).text, name)}
    for requested_name in requested_names:
        if requested_name.casefold() not in name_by_alias:
            raise make_unknown_name_error("column", requested_name, names)
    return tuple(dict.fromkeys(name_by_alias[name.casefold()] for name in requested_names))
