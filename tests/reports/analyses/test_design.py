"""Units of replication, and the choice of the model."""

import pandas as pd
import pytest

from tissuebench.reports.analyses.design import build_section_table, choose_design, list_conditions


def build_records(*rows):
    return [
        {"name": str(index), "source": source, "donor": donor, "condition": condition}
        for index, (source, donor, condition) in enumerate(rows)
    ]


def test_sections_of_one_donor_and_condition_are_one_unit():
    records = build_records(("a", "p", "x"), ("b", "p", "x"), ("c", "p", "y"), ("d", "q", ""))
    assert list(build_section_table(records)["unit"]) == [0, 0, 1, -1]


def test_each_file_without_a_donor_is_one_unit():
    records = build_records(("a", "", "x"), ("a", "", "x"), ("b", "", "x"), ("c", "a", "x"))
    assert list(build_section_table(records)["unit"]) == [0, 0, 1, 2]


def test_condition_named_like_a_control_is_the_reference():
    assert list_conditions(build_records(("a", "", "KO"), ("b", "", "Wild-type"))) == ["Wild-type", "KO"]


@pytest.mark.parametrize(
    ("reference_donors", "treated_donors", "expected_kind", "expected_donors"),
    [
        ("ab", "cd", "unpaired", "abcd"),
        ("ab", "ab", "paired", "abab"),
        ("abc", "ab", "paired", "abab"),
        ("abc", "ad", "unpaired", "bcad"),
        ("abcde", "abfgh", "unpaired", "bcdeafgh"),
        ("ab", "ac", "untested", "abac"),
        ("abc", "d", "untested", "abcd"),
    ],
)
def test_no_donor_counts_as_two_independent_replicates(
    reference_donors, treated_donors, expected_kind, expected_donors
):
    conditions = ["reference"] * len(reference_donors) + ["treated"] * len(treated_donors)
    units = pd.DataFrame({"donor": list(reference_donors + treated_donors), "condition": conditions})
    design = choose_design(units, "treated")
    assert design.kind == expected_kind
    assert "".join(design.units["donor"]) == expected_donors
