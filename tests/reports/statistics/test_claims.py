import shlex
from functools import cache

import numpy as np
import pandas as pd
import pytest

from tissuebench.datasets.catalog import entries
from tissuebench.harness.config.suite_loader import load_suite
from tissuebench.harness.inputs.method_grid import instantiate_methods
from tissuebench.metrics.registry import METRICS
from tissuebench.reports.columns import get_cells
from tissuebench.reports.html.claims_page import build_claim_columns
from tissuebench.reports.inputs import RunData, SampleOutline
from tissuebench.reports.statistics.claims import evaluate_claim, evaluate_claims, load_claims

CLAIMS = {claim.statement: claim for claims in load_claims().values() for claim in claims}
TESTABLE_CLAIMS = [claim for claims in load_claims().values() for claim in claims if claim.data]
SLICES = [f"dlpfc/{slide}" for slide in CLAIMS["Augmentation helps"].data.slides]
NOISE = np.random.default_rng(0).normal(0, 0.01, (2, 12, 3))  # entries, slices, seeds
NOISE -= NOISE.mean(axis=(1, 2), keepdims=True)


@pytest.fixture
def make_run(make_results):
    def build_run(mean_by_entry, gene_count=33_538, slice_count=12, name_suffix="", **columns):
        outcomes = {
            entry: (mean + NOISE[index, :slice_count]).tolist()
            for index, (entry, mean) in enumerate(mean_by_entry.items())
        }
        outlines = {name + name_suffix: SampleOutline(name, (name,), tuple("abcdefg")) for name in SLICES}
        return RunData(
            manifest={"samples": {name: {"genes": gene_count, "simulated": False} for name in outlines}},
            suite_names=("custom",),
            results=make_results(outcomes, samples=list(outlines), **columns),
            sections=pd.DataFrame(),
            samples=outlines,
            tracebacks={},
        )

    return build_run


@cache
def load_claim_suite(run_arguments):
    return load_suite(shlex.split(run_arguments)[0])


def list_slide_names(suite):
    """Return the names of the suite's catalog samples, and of the sections that they select from their files."""
    names = set()
    for source in suite.data:
        for entry in entries.get_entries(source.catalog):
            names.add(entry.name.rpartition("/")[2])
            names.update(map(str, entry.reader_options.get("select", {}).get(entry.reader_options.get("sections"), [])))
    return names


@pytest.mark.parametrize(
    ("statement", "mean_by_entry", "expected"),
    [
        ("DeepST scores 0.515", {"deepst (paper)": 0.5}, "holds"),
        ("DeepST scores 0.515", {"deepst (paper)": 0.465}, "undecided"),
        ("DeepST scores 0.515", {"deepst (paper)": 0.32}, "does not hold"),
        ("DeepST scores 0.515", {"deepst (layer=GAT, paper)": 0.6}, "not comparable"),
        ("DeepST scores 0.515", {"deepst (paper, no image)": 0.6}, "not comparable"),
        ("Augmentation helps", {"deepst (paper)": 0.5, "deepst-noaug": 0.45}, "holds"),
        ("Augmentation helps", {"deepst (paper)": 0.5, "deepst-noaug": 0.5}, "undecided"),
        ("Augmentation helps", {"deepst (paper)": 0.5, "deepst-noaug": 0.55}, "does not hold"),
        ("Augmentation helps", {"deepst (paper)": 0.5}, "not comparable"),
        ("GCN is among the leading graph layers", {"deepst (paper)": 0.5, "deepst (layer=TAG, paper)": 0.51}, "holds"),
        ("The discriminator helps", {"deepst (paper)": 0.6, "deepst-nodan (paper)": 0.2}, "not comparable"),
    ],
)
def test_verdict_follows_the_interval_on_the_papers_data(make_run, statement, mean_by_entry, expected):
    assert evaluate_claim(CLAIMS[statement], make_run(mean_by_entry)).verdict == expected


def test_verdict_recognises_samples_that_merging_renamed(make_run):
    run = make_run({"deepst (paper)": 0.5}, name_suffix=" [other]")
    assert evaluate_claim(CLAIMS["DeepST scores 0.515"], run).verdict == "holds"


@pytest.mark.parametrize(
    ("deviation", "expected_reason"),
    [
        ({"gene_count": 5000}, "5,000 features"),
        ({"slice_count": 4}, "4 of the 12"),
        ({"params": '{"budget": "light"}'}, "light"),
    ],
)
def test_protocol_deviation_gives_an_estimate_but_no_verdict(make_run, deviation, expected_reason):
    evaluations = evaluate_claims(make_run({"deepst": 0.1, "deepst-noaug": 0.5}, **deviation))
    cells = get_cells(build_claim_columns(evaluations["DeepST"])).set_index("Claim")
    assert list(evaluations) == ["DeepST"]
    assert set(cells["Verdict"]) == {"not comparable"}
    assert float(cells.loc["Augmentation helps", "Ours"]) == pytest.approx(-0.4, abs=0.01)
    assert "disagrees" in cells.loc["Augmentation helps", "Why"]
    assert expected_reason in cells.loc["DeepST scores 0.515", "Why"]


@pytest.mark.parametrize(("split", "expected"), [("random", "holds"), ("blocks", "not comparable")])
def test_stmvc_verdict_requires_the_papers_split(make_run, split, expected):
    columns = {"score_column": "silhouette", "track": "semi-supervised", "revealed": 0.7, "split": split}
    run = make_run({"stmvc (paper)": 0.5, "stmvc-m (paper)": 0.4}, **columns)
    assert evaluate_claim(CLAIMS["Attention beats the mean of the views"], run).verdict == expected


def test_claim_suites_include_the_methods():
    for claim in TESTABLE_CLAIMS:
        method_names = {method.name for method in instantiate_methods(load_claim_suite(claim.run_arguments))}
        assert {claim.method, *claim.rivals} <= method_names, claim.statement


def test_claim_suites_include_the_slides():
    for claim in TESTABLE_CLAIMS:
        assert set(claim.data.slides) <= list_slide_names(load_claim_suite(claim.run_arguments)), claim.statement


def test_claim_suites_use_the_papers_protocol():
    for claim in TESTABLE_CLAIMS:
        suite = load_claim_suite(claim.run_arguments)
        assert suite.joint == claim.data.joint, claim.statement
        assert suite.budget == claim.budget, claim.statement


def test_claim_metrics_are_registered():
    assert {claim.metric for claim in TESTABLE_CLAIMS} <= METRICS.keys()
