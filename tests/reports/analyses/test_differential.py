"""The pseudobulk comparison of conditions."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from tissuebench.reports.analyses.differential import compare_conditions

Study = runpy.run_path(str(Path(__file__).with_name("study_simulation.py")))["Study"]
STUDY_COUNT = 100


def compare_with_design(study, **columns):
    """Replace columns of the study's table of sections, and return the tables."""
    tissue, domains, sections, reference = study.simulate()
    return compare_conditions(tissue, domains, sections.assign(**columns), reference)


@pytest.mark.parametrize(
    "study", [Study(2), Study(3), Study(3, paired=True), Study(3, values="log"), Study(3, values="scaled")], ids=str
)
def test_false_positive_rate_is_at_most_nominal(study):
    p_values = pd.concat(replace(study, seed=seed).compare() for seed in range(4))["p"]
    assert p_values.notna().all()
    assert (p_values < 0.05).mean() < 0.06
    assert (p_values < 0.001).mean() < 0.003


def test_two_donors_with_similar_variances_give_no_excess_of_discoveries():
    """limma's own estimate of the prior degrees of freedom fails this."""
    rng = np.random.default_rng(0)
    tissue, _, sections, reference = Study(2, genes=100).simulate()
    spot_sections = np.repeat(np.arange(4), 10)
    discovery_count = 0
    for _ in range(STUDY_COUNT):
        means = rng.normal(size=(4, 100)) * rng.lognormal(0, 0.35, 100)
        scaled = replace(tissue, x=csr_array(means[spot_sections]), values="scaled", sections=spot_sections)
        differences = compare_conditions(scaled, np.zeros(40, int), sections, reference)["differences"]
        discovery_count += differences["fdr"].min() < 0.05
    assert discovery_count <= 0.05 * STUDY_COUNT


@pytest.mark.parametrize("values", ["counts", "normalised", "log"])
def test_fourfold_changes_are_found_in_their_domain_and_direction(values):
    table = Study(3, changed=50, values=values).compare()
    changed = table[table["is_changed"]]
    assert changed["is_found"].sum() >= 20
    assert (table["is_found"] & ~table["is_changed"]).sum() <= 5
    assert (changed["change"] * (-1) ** changed["gene"].astype(int)).median() == pytest.approx(2, abs=0.3)


def test_pairing_finds_changes_that_donor_variation_hides():
    study = Study(3, changed=50, fold=2, paired=True)
    unpaired = compare_with_design(study, donor=list("abcdef"))["differences"]
    assert study.compare()["is_found"].sum() > (unpaired["fdr"] < 0.05).sum() + 10


def test_splitting_the_slides_of_a_donor_changes_nothing():
    tissue, domains, sections, reference = Study(2).simulate()
    split_tissue = replace(tissue, sections=2 * tissue.sections + np.arange(tissue.n_spots) % 2)
    actual = compare_conditions(split_tissue, domains, sections.loc[sections.index.repeat(2)], reference)
    expected = compare_conditions(tissue, domains, sections, reference)
    pd.testing.assert_frame_equal(actual["differences"], expected["differences"])


def test_one_donor_in_a_condition_is_described_and_not_tested():
    tables = compare_with_design(Study(2, changed=50), donor=list("abcc"), unit=[0, 1, 2, 2])
    assert set(tables["comparisons"]["design"]) == {"untested"}
    assert tables["differences"][["p", "fdr"]].isna().all(axis=None)
    assert tables["differences"]["change"].notna().all()


def test_domain_that_one_condition_lacks_has_no_genes():
    tissue, domains, sections, reference = Study(2).simulate()
    domains[(tissue.sections >= 2) & (domains == 1)] = 2
    comparisons = compare_conditions(tissue, domains, sections, reference)["comparisons"]
    assert list(comparisons["design"]) == ["unpaired", "untested", "untested"]
    assert list(comparisons["genes"][1:]) == [0, 0]


def test_abundant_gene_that_changes_does_not_shift_the_others():
    tissue, domains, sections, reference = Study(3).simulate()
    x = tissue.x.toarray()
    x[tissue.sections >= 3, 0] += 1000
    differences = compare_conditions(replace(tissue, x=csr_array(x)), domains, sections, reference)["differences"]
    assert abs(differences["change"].median()) < 0.1


def test_copies_of_one_slide_are_not_tested():
    tissue, domains, sections, reference = Study(2).simulate()
    spots = np.concatenate([np.flatnonzero(tissue.sections == section) for section in (0, 0, 2, 2)])
    copy_sizes = np.bincount(tissue.sections)[[0, 0, 2, 2]]
    copies = replace(tissue.take(spots), sections=np.repeat(np.arange(4), copy_sizes))
    assert compare_conditions(copies, domains[spots], sections, reference)["differences"]["p"].isna().all()


def test_each_further_condition_is_compared_with_the_reference():
    tables = compare_with_design(Study(3), condition=["control", "control", "low", "low", "high", "high"])
    assert list(tables["comparisons"]["condition"]) == ["low", "low", "high", "high"]
    assert (tables["comparisons"][["reference_donors", "condition_donors"]] == 2).all(axis=None)
