import re

import pytest

from tissuebench.reports.paper.methods_text import MethodsText
from tissuebench.reports.statistics.leaderboard import build_leaderboards


@pytest.fixture(scope="module")
def text(make_results, make_run_data):
    results = make_results({"banksy": [0.5], "mine": [0.4], "stagate": ["skipped"]})
    run = make_run_data(results, notes={"citation": "Moffitt et al. 2018, as squidpy distributes it"})
    run.manifest["methods"]["mine"]["citation"] = "Doe & Roe 2020"
    return MethodsText(run, list(build_leaderboards(run.results)), [])


def test_paragraph_has_the_recorded_versions(text):
    assert "tissuebench 9.8.7 (Python 3.14.1, numpy 2.5.0)" in text.format_text()


def test_bibliography_has_only_what_ran(text):
    keys = re.findall(r"@\w+\{(\w+),", text.bibliography.format_bibtex())
    assert keys == ["moffitt2018merfish", "singhal2024banksy", "source3", "hubert1985ari"]


def test_citation_of_a_plugin_is_escaped(text):
    assert "note = {Doe \\& Roe 2020}" in text.bibliography.format_bibtex()


def test_paragraph_claims_no_test_on_one_sample(text):
    assert "Student" not in text.format_text()
    assert "not tested" in text.format_text()
