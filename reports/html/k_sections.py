"""The sections of a sample's page on its number of domains."""

from collections.abc import Iterator

import pandas as pd

from tissuebench.reports.figures.k_charts import MIN_EDGE_FRACTION, draw_k_evidence, draw_split_tree
from tissuebench.reports.html.assets import AssetWriter
from tissuebench.reports.html.components import PageSection, Table
from tissuebench.reports.inputs import RunData, SampleData
from tissuebench.reports.statistics.k_choice import count_transitions, format_recommendation, rank_k_values
from tissuebench.reports.table_formats import format_numbers

EVIDENCE_NOTE = (
    "The evidence comes from k-means on spatially smoothed expression, and uses no labels. The score, which decides, "
    "is the explained variance minus a penalty for each domain. Stability is the ARI between fits on random halves of "
    "the spots. A tissue has structure at several scales, so look at the runners-up too"
)


def list_tree_results(run: RunData, described_row: pd.Series | None) -> dict[int, str]:
    """Return the ids of the results that differ from `described_row` only in K, by K. It is empty without two."""
    if described_row is None or not rank_k_values(run.manifest["samples"][described_row["sample"]]):
        return {}
    rows = run.results[run.results["trial_id"] == described_row["trial_id"]]
    rows = rows.query("clustering == 'native' and status == 'ok' and kind != 'imported'").dropna(subset="k_requested")
    return dict(zip(map(int, rows["k_requested"]), rows["result_id"], strict=True)) if len(rows) > 1 else {}


def iter_k_sections(
    run: RunData, sample: SampleData, described_row: pd.Series | None, assets: AssetWriter
) -> Iterator[PageSection]:
    """Yield the evidence on K and the tree of the domains, as far as the sample has them.

    Args:
        run: The run's tables.
        sample: The sample. Its `results` include those of `list_tree_results(run, described_row)`.
        described_row: The result whose method and seed the tree shows.
        assets: Writes the charts and tables.
    """
    record = run.manifest["samples"][sample.name]
    evidence = record.get("k_evidence")
    ranking = rank_k_values(record)
    if not (evidence and ranking):
        return
    result_ids = list_tree_results(run, described_row)
    values = pd.DataFrame(
        {"Score": evidence["scores"], "Explained variance": evidence["explained"], "Stability": evidence["stability"]},
        index=pd.Index(evidence["k_values"], name="K"),
    )
    cells = values.apply(format_numbers).reset_index().astype(str)
    name = f"{sample.name} k evidence"
    yield PageSection(
        title="How many domains?",
        heading_level=2,
        conclusion=format_recommendation(record),
        note=f"{EVIDENCE_NOTE}." if result_ids else f"{EVIDENCE_NOTE}: '--domains 2-12' shows how the domains split.",
        charts=[assets.write_chart(name, draw_k_evidence(values, ranking[0]), "The band marks the recommended K.")],
        tables=[
            assets.write_table(name, cells, values.reset_index(), collapsed_title="The evidence as a table"),
            *_iter_score_tables(run.results, sample.name, assets),
        ],
    )
    if result_ids and described_row is not None:
        transitions = count_transitions({k: sample.results[result_id].domains for k, result_id in result_ids.items()})
        caption = (
            "A node is a domain, with its number at that K. Its size, and the width of an edge, grow with the number "
            f"of spots. An edge with under {MIN_EDGE_FRACTION:.0%} of the lower node's spots is omitted."
        )
        yield PageSection(
            title=f"How the domains of {described_row['entry']} split",
            note="A domain with one parent is a subdivision. A domain with several parents redraws their borders.",
            charts=[assets.write_chart(f"{sample.name} k tree", draw_split_tree(transitions, ranking[0]), caption)],
        )


def _iter_score_tables(results: pd.DataFrame, sample_name: str, assets: AssetWriter) -> Iterator[Table]:
    """Yield the mean ARI of each label-free entry at each of several K, or without labels its coherence."""
    rows = results[results["sample"] == sample_name].query("clustering == 'native' and status == 'ok' and split == ''")
    if rows["k_requested"].nunique() < 2:
        return
    metric, heading = ("ari", "ARI") if rows["ari"].notna().any() else ("coherence", "Coherence")
    means = rows.pivot_table(metric, "entry", "k_requested", sort=False, dropna=False).sort_index(axis=1)
    means = means.rename(columns="K = {}".format).rename_axis(index="Method", columns=None)
    yield assets.write_table(
        f"{sample_name} {metric} by k",
        means.apply(format_numbers).reset_index(),
        means.reset_index(),
        note="The mean over the seeds. Compare methods within a column.",
        collapsed_title=f"{heading} of each method at each K",
    )
