"""Gene sets from a GMT file, and their enrichment among markers. Gene names are compared ignoring case."""

import csv
import re
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from tissuebench.datasets.errors import InputError, wrap_read_errors
from tissuebench.datasets.tables.text import open_text

MIN_MEASURED_GENES = 3  # in a set
DATE_PATTERN = re.compile(r"\d{1,2}-(mar|sep|dec|oct)|(mar|sep|dec|oct)-\d\d", re.IGNORECASE)


def read_gmt(path: Path) -> dict[str, set[str]]:
    """Read gene sets.

    Args:
        path: A text file in which each line has a set's name, a description and its genes, separated by tabs.

    Returns:
        The case-folded gene names of each set, by name.

    Raises:
        InputError: If the file is unreadable or empty, a line is malformed, or two different sets have one name.
    """
    gene_sets: dict[str, set[str]] = {}
    with wrap_read_errors(path), open_text(path) as file:
        for line_number, line in enumerate(file, 1):
            cells = [cell.strip() for cell in next(csv.reader([line], delimiter="\t", skipinitialspace=True))]
            if not any(cells) or cells[0].startswith("#"):
                continue
            name = cells[0]
            location = f"{path}, line {line_number}"
            # Enrichr writes a weight after a comma.
            genes = {re.sub(r",[\d.]+$", "", cell).casefold() for cell in cells[2:] if cell}
            if not (name and genes) or all(re.search("[,; ]", gene) for gene in genes):
                raise InputError(
                    f"{location}: expected a name, a description and genes, with a tab before each gene. "
                    "Save the file as tab-delimited text."
                )
            if date := next(filter(DATE_PATTERN.fullmatch, sorted(genes)), None):
                raise InputError(f"{location}: a spreadsheet converted a gene name to the date {date!r}. Restore it.")
            if gene_sets.setdefault(name, genes) != genes:
                raise InputError(f"{location}: another set is already named {name!r}. Rename one.")
    if not gene_sets:
        raise InputError(f"{path} holds no gene sets.")
    return gene_sets


def compute_enrichment(
    markers: pd.DataFrame, measured_genes: np.ndarray, gene_sets: dict[str, set[str]]
) -> pd.DataFrame:
    """Apply the hypergeometric test to each set among each group's markers.

    Args:
        markers: A table with the columns `group` and `gene`.
        measured_genes: The names of the background genes, (genes,).
        gene_sets: The result of `read_gmt`. Sets with fewer than three measured genes are not tested.

    Returns:
        A row for each group and set that overlap, by ascending `p` within a group: `group`, `set`, `hits`, `size`, `p`,
        `fdr` (over the sets of the group) and `genes`. It has no columns if nothing was tested.
    """
    background = {gene.casefold() for gene in measured_genes}
    measured_sets = {name: genes & background for name, genes in gene_sets.items()}
    tested_sets = {name: genes for name, genes in measured_sets.items() if len(genes) >= MIN_MEASURED_GENES}
    if not tested_sets or markers.empty:
        return pd.DataFrame()
    set_sizes = np.array([len(genes) for genes in tested_sets.values()])
    tables = []
    for group, group_markers in markers.groupby("group"):
        marker_names = {gene.casefold(): gene for gene in group_markers["gene"]}
        overlaps = [
            sorted(marker_names[gene] for gene in genes.intersection(marker_names)) for genes in tested_sets.values()
        ]
        hit_counts = np.array([len(overlap) for overlap in overlaps])
        p_values = stats.hypergeom.sf(hit_counts - 1, len(background), set_sizes, len(marker_names)).clip(0, 1)
        table = pd.DataFrame(
            {
                "group": group,
                "set": list(tested_sets),
                "hits": hit_counts,
                "size": set_sizes,
                "p": p_values,
                "fdr": stats.false_discovery_control(p_values),
                "genes": [" ".join(overlap) for overlap in overlaps],
            }
        )
        tables.append(table[hit_counts > 0].sort_values("p", kind="stable"))
    return pd.concat(tables, ignore_index=True)
