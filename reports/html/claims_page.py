"""The sections of the page of the papers' claims."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from tissuebench.reports.claim_text import format_claim_test
from tissuebench.reports.columns import Column, Heading, drop_empty_columns
from tissuebench.reports.html.assets import AssetWriter
from tissuebench.reports.html.components import PageSection
from tissuebench.reports.statistics.claims import ClaimEvaluation
from tissuebench.reports.statistics.uncertainty import Estimate

INTRODUCTION = (
    "A claim holds if our whole interval meets its test, and does not hold if none of it does. Fewer slices, "
    "a gene subset or the light budget make it not comparable. Among several rivals, the one least in the "
    "claim's favour is shown. Our figures come from ports, not from the authors' code."
)
MISSING_ESTIMATE = Estimate(np.nan)


def build_paper_section(paper: str, evaluations: list[ClaimEvaluation], assets: AssetWriter) -> PageSection:
    """Return a table of the claims of `paper` that were measured, and a collapsed table of the others."""
    tables = []
    if measured := [evaluation for evaluation in evaluations if evaluation.estimate]:
        tables.append(assets.write_columns(f"claims {paper}", build_claim_columns(measured)))
    if unmeasured := [evaluation for evaluation in evaluations if not evaluation.estimate]:
        title = f"Not measured in this run: {len(unmeasured)}"
        columns = build_claim_columns(unmeasured)
        tables.append(assets.write_columns(f"other claims {paper}", columns, collapsed_title=title))
    return PageSection(title=paper, heading_level=2, tables=tables)


def build_claim_columns(evaluations: list[ClaimEvaluation]) -> list[Column]:
    """Return the columns that are not empty, with a row for each of `evaluations`."""
    table = pd.DataFrame(
        {
            "statement": evaluation.claim.statement,
            "verdict": evaluation.verdict,
            "published_value": evaluation.claim.published_value,
            "test": format_claim_test(evaluation.claim, evaluation.rival) or None,
            "reason": evaluation.reason,
            **asdict(evaluation.estimate or MISSING_ESTIMATE),
        }
        for evaluation in evaluations
    )
    columns = [
        Column(Heading("Claim", "What the paper states."), table["statement"]),
        Column(Heading("Verdict", "Whether this run's interval meets the test."), table["verdict"]),
        Column(Heading("Paper", "The paper's own figure.", number_format="g"), table["published_value"].astype(float)),
        Column(Heading("Ours", "This run's score or, against a rival, the difference."), table["mean"]),
        Column(Heading("95% interval", "The interval of Ours. Why names its unit."), table["low"], table["high"]),
        Column(Heading("Test", "What must be true for the claim to hold."), table["test"]),
        Column(Heading("Why", "What the verdict rests on, or what the run lacks."), table["reason"]),
    ]
    return drop_empty_columns(columns)
