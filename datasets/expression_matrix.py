"""Select the least processed expression matrix of an `AnnData`, and determine its kind of values."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_array, issparse

from tissuebench.datasets import keys
from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.datasets.features import GeneSelection, select_genes
from tissuebench.datasets.tissue import Values
from tissuebench.datasets.value_kinds import are_counts, classify_values

VELOCITY_LAYERS = {"spliced", "unspliced", "ambiguous"}  # used only on request
COUNTS_NAME_PATTERN = re.compile("count|raw|umi", re.IGNORECASE)
PROBED_SPOT_COUNT = 300
PROBED_GENE_COUNT = 2000
MIN_CORRELATION = 0.2  # between X and a matrix that it was derived from; imputation lowers it to about this value
MONOTONE_SCORE = 2.0  # the derivation score of a matrix of which X is an increasing function within each spot


@dataclass(frozen=True)
class Expression:
    """The matrix that methods receive.

    Attributes:
        x: Values in canonical storage, shape (spots, genes).
        genes: Gene names, shape (genes,). They may repeat.
        var: The file's metadata of those genes.
        kind: How far the values were processed.
        notes: The evidence for the choice, by topic.
        is_saved: Whether tissuebench saved this exact matrix, so that the other decisions stored with it still hold.
    """

    x: csr_array
    genes: np.ndarray
    var: pd.DataFrame
    kind: Values
    notes: dict[str, str]
    is_saved: bool


@dataclass(frozen=True, eq=False)
class _Matrix:
    """X, a layer or `.raw`."""

    name: str  # the value of --values-from
    location: str  # for messages
    stored_values: Any
    var: pd.DataFrame

    @cached_property
    def gene_selection(self) -> GeneSelection:
        return select_genes(self.var)

    @cached_property
    def values(self) -> Any:
        """The stored matrix without its control features."""
        is_gene = self.gene_selection.is_gene
        matrix = self.stored_values if issparse(self.stored_values) else np.asarray(self.stored_values)
        return matrix if is_gene.all() else matrix[:, is_gene]

    @cached_property
    def holds_counts(self) -> bool:
        return are_counts(self.values.data if issparse(self.values) else self.values.ravel())

    def sample_spots(self, genes: pd.Index) -> np.ndarray:
        """Return a fixed subsample of the spots as a dense array. `genes` are values of `var.index`."""
        rows = self.stored_values[:: max(1, self.stored_values.shape[0] // PROBED_SPOT_COUNT)]
        column_by_gene = pd.Series(range(len(self.var)), self.var.index).groupby(level=0).first()
        rows = rows[:, column_by_gene[genes].to_numpy()]
        return np.nan_to_num(rows.toarray() if issparse(rows) else np.asarray(rows), posinf=0, neginf=0).astype(float)


def select_expression(data: AnnData, stated_kind: Values | None = None, values_from: str | None = None) -> Expression:
    """Select the expression matrix, and determine its kind.

    Args:
        data: A reader's result.
        stated_kind: The user's `--values`. It describes the matrix `values_from`, or else X.
        values_from: `X`, `raw` or a layer. The default is the least processed matrix from which X derives.

    Raises:
        InputError: The matrix is missing, empty or not finite; several matrices or kinds fit the evidence; or the
            values contradict `stated_kind`.
    """
    matrices = {matrix.name: matrix for matrix in _iterate_matrices(data, values_from)}
    if not matrices:
        raise InputError("it holds no expression values: X, the layers and .raw are all empty.")
    if values_from and values_from.removeprefix(".") not in matrices:
        raise make_unknown_name_error("matrix", values_from, matrices)
    matrix = matrices[values_from.removeprefix(".")] if values_from else next(iter(matrices.values()))
    info = data.uns.get(keys.INFO, {})
    is_saved = "checksum" in info and np.array_equal(info["checksum"], compute_checksum(matrix.stored_values))
    matrix_notes = {}
    if not (stated_kind or values_from or is_saved) and len(matrices) > 1:
        matrix, matrix_notes["matrix"] = _choose_matrix(list(matrices.values()))

    x = to_canonical_csr(matrix.values)
    if not np.isfinite(x.data).all():
        raise InputError(f"{matrix.location} holds NaN or infinite values. Replace them, or drop those genes or spots.")
    if x.nnz == 0:
        raise InputError(f"{matrix.location} holds only zeros.")
    if is_saved and not stated_kind:
        kind = info["values"]
        evidence = "tissuebench saved this matrix with its kind"
    else:
        hint: Values | None = "log" if "log1p" in data.uns else info.get("values")
        kind, evidence = _choose_kind(x, matrix.location, stated_kind, hint if matrix.name == "X" else None)
    genes = matrix.gene_selection
    notes = {"values": f"{kind}, from {matrix.location}", "values evidence": evidence} | matrix_notes | genes.notes
    return Expression(x, genes.names, matrix.var[genes.is_gene], kind, notes, is_saved)


def compute_checksum(matrix: Any) -> list[float]:
    """Return the number of spots and the sum of the values. Any normalisation or concatenation changes one of them."""
    return [matrix.shape[0], float(np.sum(matrix.data if issparse(matrix) else matrix, dtype=np.float64))]


def to_canonical_csr(matrix: Any) -> csr_array:
    """Copy a matrix into canonical storage, so that dense, CSR and CSC input give the same results and hash.

    Returns:
        A float32 matrix with sorted indices, no duplicates and no stored zeros. Its indices are int32 if they fit.
    """
    x = csr_array(matrix if issparse(matrix) else np.asarray(matrix, dtype=np.float32), dtype=np.float32, copy=True)
    x.sum_duplicates()
    x.eliminate_zeros()
    index_dtype = np.int32 if x.nnz < 2**31 else np.int64
    x.indices = x.indices.astype(index_dtype, copy=False)
    x.indptr = x.indptr.astype(index_dtype, copy=False)
    return x


def _iterate_matrices(data: AnnData, requested: str | None) -> Iterator[_Matrix]:
    if data.X is not None:
        yield _Matrix("X", "X", data.X, data.var)
    layers = [name for name in data.layers if name and (name not in VELOCITY_LAYERS or name == requested)]
    for name in sorted(layers, key=lambda name: (name.lower() != "counts", "count" not in name.lower(), name)):
        yield _Matrix(f"layer {name}" if name in ("X", "raw") else name, f"layer {name!r}", data.layers[name], data.var)
    if data.raw is not None:
        yield _Matrix("raw", ".raw", data.raw.X, data.raw.var)


def _choose_kind(x: csr_array, location: str, stated_kind: Values | None, hint: Values | None) -> tuple[Values, str]:
    """Return the kind and the evidence. `hint` is the kind that the file records, which may be stale."""
    evidence = classify_values(x)
    if stated_kind:
        if not evidence.permits(stated_kind):
            fix = f"Give '--values {evidence.kind}'" if evidence.kind else "Correct them, or give '--values scaled'"
            raise InputError(f"{location} does not hold {stated_kind} values: {evidence.text}. {fix}.")
        return stated_kind, f"stated; {evidence.text}"
    can_use_hint = not evidence.is_conclusive and (hint != "counts" or not evidence.kind)
    if hint and can_use_hint and hint in evidence.alternatives:
        return hint, f"the file says so; {evidence.text}"
    if evidence.kind is None:
        options = " or ".join(f"'--values {kind}'" for kind in evidence.alternatives)
        fix = f"Give {options}" if options else "Correct them, or give '--values scaled' to use them as they are"
        raise InputError(f"the kind of the values in {location} is unclear: {evidence.text}. {fix}.")
    if hint in (None, evidence.kind):
        return evidence.kind, evidence.text
    return evidence.kind, f"{evidence.text}, though the file says {hint}"


def _choose_matrix(matrices: list[_Matrix]) -> tuple[_Matrix, str]:
    """Return the least processed matrix from which the first one derives, and the evidence."""
    primary, *others = matrices
    if primary.holds_counts and primary.values.max() > 1:
        return primary, f"{primary.location} holds counts"
    candidates = [matrix for matrix in others if matrix.holds_counts]
    is_centred = (primary.sample_spots(primary.var.index.unique()[:PROBED_GENE_COUNT]) < 0).any()
    if is_centred:  # after counts, unscaled values are preferred
        candidates += [matrix for matrix in others if not matrix.holds_counts and matrix.values.min() >= 0]
    scores = {matrix: _score_derivation(primary, matrix) for matrix in candidates}
    plausible = [matrix for matrix in candidates if scores[matrix] >= MIN_CORRELATION]
    rejected = " or ".join(matrix.location for matrix in candidates if matrix not in plausible)
    if not plausible:
        return primary, f"it does not derive from {rejected}" if rejected else "no other holds less processed values"

    plausible = [matrix for matrix in plausible if matrix.holds_counts] or plausible
    best, *alternatives = [matrix for matrix in plausible if scores[matrix] == MONOTONE_SCORE] or plausible
    if scores[best] == MONOTONE_SCORE:
        relation = "is an increasing function of it in each spot"
    else:
        _check_unambiguous(primary, best, alternatives)
        relation = "is consistent with it"
    return best, f"{primary.location} {relation}" + (f", and does not derive from {rejected}" if rejected else "")


def _check_unambiguous(primary: _Matrix, best: _Matrix, alternatives: list[_Matrix]) -> None:
    """Reject a matrix that merely correlates with `primary`, if another one could equally be the source."""
    if best.holds_counts and best.name.lower() != "counts":
        for alternative in alternatives:
            if _score_derivation(best, alternative) < MONOTONE_SCORE:
                raise InputError(
                    f"{best.location} and {alternative.location} hold different counts, and {primary.location} may "
                    f"derive from either. Give '--values-from {best.name}' or '--values-from {alternative.name}'."
                )
    if not COUNTS_NAME_PATTERN.search(best.name) and _has_extra_entries(primary, best):
        raise InputError(
            f"{primary.location} has values where {best.location} has zeros, so that may hold a part of the counts. "
            f"Give '--values-from {primary.name}' or '--values-from {best.name}'."
        )


def _sample_common_genes(derived: _Matrix, source: _Matrix) -> tuple[np.ndarray, np.ndarray]:
    genes = derived.var.index.intersection(source.var.index)
    genes = genes[:: max(1, len(genes) // PROBED_GENE_COUNT)]
    return derived.sample_spots(genes), source.sample_spots(genes)


def _has_extra_entries(derived: _Matrix, source: _Matrix) -> bool:
    """Return whether `derived` is non-negative, and positive in an entry where `source` is zero."""
    derived_values, source_values = _sample_common_genes(derived, source)
    return bool((derived_values >= 0).all() and (derived_values[source_values == 0] > 0).any())


def _score_derivation(derived: _Matrix, source: _Matrix) -> float:
    """Return `MONOTONE_SCORE`, or else the mean correlation of the two matrices over their common genes."""
    derived_values, source_values = _sample_common_genes(derived, source)
    if derived_values.shape[1] < 2:  # X holds components, and .raw holds the genes
        return MIN_CORRELATION
    order = np.argsort(source_values, axis=1, kind="stable")
    source_steps = np.diff(np.take_along_axis(source_values, order, axis=1))
    derived_steps = np.diff(np.take_along_axis(derived_values, order, axis=1))
    if np.array_equal(source_steps > 0, np.abs(derived_steps) > 1e-6) and (derived_steps > -1e-6).all():
        return MONOTONE_SCORE
    if source_values.max() <= 1 and source.holds_counts:  # a binary mask derives from the values, not the reverse
        return 0
    if source.holds_counts:
        totals = np.maximum(source_values.sum(axis=1, keepdims=True), 1)
        source_values = np.log1p(source_values / totals * np.median(totals))
    is_variable = (source_values.std(axis=0) > 0) & (derived_values.std(axis=0) > 0)
    if not is_variable.any():
        return 0
    return float((_standardise(source_values[:, is_variable]) * _standardise(derived_values[:, is_variable])).mean())


def _standardise(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / values.std(axis=0)
