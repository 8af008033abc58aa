"""The tables of the index page, from synthetic results of six data sets."""

import re

import numpy as np
import pandas as pd
import pytest

from tissuebench.reports.html import index_page
from tissuebench.reports.html.assets import AssetWriter
from tissuebench.reports.html.page_writer import PageWriter
from tissuebench.reports.statistics.leaderboard import build_leaderboards

SCORES = np.array([0.5, 0.6, 0.4, 0.55, 0.45, 0.65]) + 1e-5


@pytest.fixture(scope="module")
def directory(make_results, make_run_data, tmp_path_factory):
    results = make_results({"<b>": SCORES / 2, "a": SCORES, "c": SCORES / 3}, dataset=list("uvwxyz") * 3)
    run = make_run_data(results)
    directory = tmp_path_factory.mktemp("report")
    summary = index_page.write_summary(run, list(build_leaderboards(run.results)), AssetWriter(directory))
    PageWriter(directory, run, {}).write_page(
        "page.html", "page.html", title="", description="", sections=summary["overall_sections"], omissions=[]
    )
    return directory


def test_page_csv_and_latex_have_the_same_headings(directory):
    headings = re.findall(r"<button[^>]*>(.*?)</button>", (directory / "page.html").read_text())
    csv_headings = pd.read_csv(directory / "tables/overall-unsupervised.csv").columns
    latex = (directory / "tables/overall-unsupervised.tex").read_text()
    assert headings == ["Rank", "Method", "ARI", "95% interval", "p", "Mean rank", *"uvwxyz"]
    assert list(csv_headings.str.replace(r" \((low|high)\)", "", regex=True).unique()) == headings
    assert " & ".join(headings).replace("%", "\\%") in latex


def test_cells_hold_unrounded_values_to_sort_by(directory):
    assert 'data-column="u" data-value="0.50001"' in (directory / "page.html").read_text()


def test_best_values_are_bold_in_latex(directory):
    bold_cells = re.findall(r"\\textbf\{(.*?)\}", (directory / "tables/overall-unsupervised.tex").read_text())
    assert bold_cells == ["0.525", "1.00", *(f"{score:.3f}" for score in SCORES)]


def test_six_data_sets_give_both_figures(directory):
    names = sorted(path.stem for path in directory.glob("figures/*.pdf"))
    assert names == ["critical-difference-unsupervised", "overview-unsupervised"]


def test_overall_csv_is_best_first(directory):
    assert list(pd.read_csv(directory / "tables/overall.csv")["method"]) == ["a", "<b>", "c"]
