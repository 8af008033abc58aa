"""Separate genes from control features, and name them. This applies to every input format."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from tissuebench.datasets.notes import format_names
from tissuebench.datasets.tables.text import normalise_header

GENE_FEATURE_TYPE = "Gene Expression"
TYPE_HEADINGS = ("featuretypes", "featuretype", "type")
SYMBOL_HEADINGS = ("featurename", "genesymbols", "genesymbol", "symbol", "genename", "genenames")
ENSEMBL_ID_PATTERN = re.compile(r"ENS[A-Z]*G\d{11}(\.\d+)?")
CONTROL_NAME_PATTERN = re.compile(
    r"blank[-_. ]?\d+|(negprb|negative|systemcontrol|falsecode)[-_.]?\d+"
    r"|(negcontrol(probe|codeword)|(unassigned|deprecated)codeword|intergenic_region)[-_.].*",
    re.IGNORECASE,
)


class GeneSelection(NamedTuple):
    """The features that are genes.

    Attributes:
        is_gene: A mask, shape (features,).
        names: The genes' names, shape (genes,).
        notes: What was renamed or dropped, by topic.
    """

    is_gene: np.ndarray
    names: np.ndarray
    notes: dict[str, str]


def select_genes(var: pd.DataFrame) -> GeneSelection:
    """Select the features that are neither controls nor antibodies, or all features if none would remain.

    Args:
        var: An `AnnData.var`. If its index mostly holds Ensembl identifiers, a column of symbols names the genes.
    """
    columns = {normalise_header(heading): column for heading, column in var.items()}
    names = var.index.to_numpy(dtype=str)
    notes = {}
    symbol_column = next((columns[heading] for heading in SYMBOL_HEADINGS if heading in columns), None)
    if symbol_column is not None and 2 * sum(bool(ENSEMBL_ID_PATTERN.fullmatch(name)) for name in names) > len(names):
        symbols = symbol_column.astype(object).fillna("").to_numpy(dtype=str)
        names = np.where(symbols == "", names, symbols)
        notes["gene names"] = f"from var[{symbol_column.name!r}], since the index holds Ensembl identifiers"
    is_gene = np.array([not CONTROL_NAME_PATTERN.fullmatch(name) for name in names], dtype=bool)
    for heading in columns.keys() & TYPE_HEADINGS:
        has_gene_type = columns[heading].to_numpy(dtype=object) == GENE_FEATURE_TYPE
        if has_gene_type.any():
            is_gene &= has_gene_type
    if not is_gene.any():
        is_gene[:] = True
    if not is_gene.all():
        notes["features left out"] = f"{(~is_gene).sum():,} controls and antibodies: {format_names(names[~is_gene])}"
    return GeneSelection(is_gene, names[is_gene], notes)
