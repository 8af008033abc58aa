"""The sections of the study page that compare expression between conditions."""

from collections.abc import Iterator

import pandas as pd

from tissuebench.reports.analyses.differential import MAX_FDR, MIN_GENES, MIN_UNIT_SPOTS
from tissuebench.reports.figures.study_charts import plot_volcanoes
from tissuebench.reports.html.assets import AssetWriter
from tissuebench.reports.html.components import PageSection
from tissuebench.reports.inputs import AnalysisTables
from tissuebench.reports.table_formats import MISSING_CELL

LISTED_GENE_COUNT = 5  # for each domain and direction
FEW_DONOR_COUNT = 3  # in the smaller condition
FEW_DONORS_CAVEAT = (
    "With so few donors, real changes can be missed, and differences between slides can follow the conditions by "
    "chance."
)
UNTESTED_CONCLUSION = (
    "Nothing is tested, because a test needs two donors in each condition. The largest changes are listed, and they "
    "may be differences between donors or slides."
)
DISJOINT_CONCLUSION = (
    "Nothing is compared, because no domain has enough spots and counts in both conditions. Check whether the domains "
    "follow the slides."
)
POOLING_NOTE = (
    f"The spots of a donor in a domain are pooled into one observation, if there are at least {MIN_UNIT_SPOTS}. A "
    "change can come from the cells' expression or from the mix of cell types."
)
SCALED_NOTE = "The values are scaled. If each file was scaled by itself, that has removed or distorted the differences."


def iter_difference_sections(
    tables: AnalysisTables, domain_names: list[str], sample_name: str, values: str, assets: AssetWriter
) -> Iterator[PageSection]:
    """Yield a section for each condition that was compared with the reference.

    Args:
        tables: Those of `compare_conditions`.
        domain_names: The display name of each domain.
        sample_name: The joint sample.
        values: Its kind of values.
        assets: Writes the figures and tables.
    """
    change_label = "Difference of the means" if values == "scaled" else "log₂ fold change"
    for (condition, reference), comparisons in tables["comparisons"].groupby(["condition", "reference"], sort=False):
        differences = tables["differences"][tables["differences"]["condition"] == condition]
        tested = differences.dropna(subset="p")
        name = f"differences {sample_name} {condition}"
        cells = pd.DataFrame([_format_row(row, differences, domain_names) for _, row in comparisons.iterrows()])
        csv_values = differences.assign(domain=[domain_names[domain] for domain in differences["domain"]])
        section = PageSection(title=f"Expression in {condition} against {reference}", note=POOLING_NOTE)
        if tested.empty:
            section.conclusion = DISJOINT_CONCLUSION if differences.empty else UNTESTED_CONCLUSION
            cells = cells.drop(columns="Differ")
            csv_values = csv_values.drop(columns=["t", "p", "fdr"])
        else:
            section.conclusion = _summarise_tests(tested)
            if comparisons[["reference_donors", "condition_donors"]].min(axis=1).max() <= FEW_DONOR_COUNT:
                section.conclusion += f" {FEW_DONORS_CAVEAT}"
            section.note += _describe_test(comparisons, values)
            figure = plot_volcanoes(tested, domain_names, MAX_FDR, change_label)
            section.charts = [assets.write_chart(name, figure, f"A positive change is higher in {condition}.")]
        if values == "scaled":
            section.note += f" {SCALED_NOTE}"
        note = f"Donors: {condition} v {reference}. In brackets: {change_label}. The CSV has every expressed gene."
        section.tables = [assets.write_table(name, cells, csv_values, note)]
        yield section


def _summarise_tests(tested: pd.DataFrame) -> str:
    significant = tested[tested["fdr"] < MAX_FDR]
    if significant.empty:
        return f"No gene differs at a false discovery rate of {MAX_FDR:.0%}."
    return (
        f"Genes that differ at a false discovery rate of {MAX_FDR:.0%}: {significant['gene'].nunique():,}, in "
        f"{significant['domain'].nunique()} of {tested['domain'].nunique()} tested domains."
    )


def _describe_test(comparisons: pd.DataFrame, values: str) -> str:
    text = f" The test is limma's moderated t-test, {'with voom weights' if values == 'counts' else 'on mean values'}."
    text += " The false discovery rate is over all genes and domains."
    if (comparisons["design"] == "paired").any():
        text += " A paired test uses only the donors that have both conditions."
    if (comparisons["design"] == "untested").any():
        text += (
            f" A domain without two donors in each condition, or with under {MIN_GENES} expressed genes, is not "
            "tested, and lists its largest changes."
        )
    return text


def _format_row(comparison: pd.Series, differences: pd.DataFrame, domain_names: list[str]) -> dict[str, str]:
    """The rows of `differences` are already in order: by p-value, or without a test by the size of the change."""
    is_tested = comparison["design"] != "untested"
    listed = differences[differences["domain"] == comparison["domain"]]
    if is_tested:
        listed = listed[listed["fdr"] < MAX_FDR]
    return {
        "Domain": domain_names[comparison["domain"]],
        "Donors": f"{comparison['condition_donors']} v {comparison['reference_donors']}, {comparison['design']}",
        "Genes": f"{comparison['genes']:,}",
        "Differ": f"{len(listed):,}" if is_tested else MISSING_CELL,
        "Higher": _format_genes(listed[listed["change"] > 0]) if comparison["genes"] else MISSING_CELL,
        "Lower": _format_genes(listed[listed["change"] < 0]) if comparison["genes"] else MISSING_CELL,
    }


def _format_genes(rows: pd.DataFrame) -> str:
    return ", ".join(f"{row.gene} ({row.change:+.1f})" for row in rows.head(LISTED_GENE_COUNT).itertuples()) or "none"
