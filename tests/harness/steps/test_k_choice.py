"""One K for each sample, ranges of K, and what a run stores and shows about them."""

import json
from types import SimpleNamespace

import pytest

import tissuebench as tb
from tissuebench.harness import Suite, load_suite
from tissuebench.harness.outputs.analysis_cache import AnalysisCache
from tissuebench.harness.outputs.merge import MergedRuns
from tissuebench.harness.outputs.report_data import ReportData
from tissuebench.harness.outputs.run_data import build_run_data
from tissuebench.harness.runner import prepare_plan
from tissuebench.reports.analyses.options import AnalysisOptions
from tissuebench.reports.html.report import Report
from tissuebench.reports.leaderboard_text import format_summary

PLUGIN = """
    class Periodic(Base):
        name = "periodic"
        clustering = None
        def fit(self, task): self.domains = np.arange(task.tissue.n_spots) % task.required_k
        def embed(self): return None
        def predict(self): return self.domains
"""
MODULO_SCRIPT = 'for index in $(seq 0 299); do echo "row$index,$((index % $2))"; done > "$1"'


@pytest.fixture(scope="module")
def auto_run(open_workspace):
    """A run without labels, on three domains, of a control and of a plug-in and a command that need K to fit."""
    with open_workspace() as workspace:
        (workspace.directory / "modulo.sh").write_text(MODULO_SCRIPT)
        return workspace.execute_suite(
            labels="none",
            plugins=workspace.write_plugin(PLUGIN),
            commands={"modulo": {"run": "sh modulo.sh {output} {k}", "folder": workspace.directory}},
            methods="random,periodic",
        )


def test_every_method_receives_the_chosen_k(auto_run):
    native_results = auto_run.results.query("clustering == 'native'").set_index("method")
    assert native_results["k_found"].to_dict() == {"random": 3, "periodic": 3, "modulo": 3}


def test_rows_record_the_shared_rule(auto_run):
    assert set(auto_run.results["k_rule"]) == {"shared"}
    assert auto_run.results["k_requested"].isna().all()


def test_fit_chooses_the_k_of_a_run(auto_run, sample):
    fitted = tb.fit(sample.to_anndata(), "random", n_domains="auto", copy=True)
    assert list(fitted.obs["random"].cat.codes) == list(auto_run.read_domains(auto_run.results["result_id"][0]))


def test_summary_names_the_recommended_k(auto_run):
    assert "slide: K = 3 is recommended, followed by" in format_summary(auto_run)


def test_labels_do_not_reach_the_choice(sample_path):
    plans = [
        prepare_plan(Suite(data=sample_path, methods="random", domains="auto", labels=labels))
        for labels in ("label", "none")
    ]
    assert plans[0].trials[0].k_step.key == plans[1].trials[0].k_step.key


def test_calinski_harabasz_skips_a_method_that_needs_k(sample_path):
    plan = prepare_plan(Suite(data=sample_path, methods="dr-sc", domains="calinski-harabasz"))
    assert plan.trials[0].skip_reason == "needs K before it assigns domains"


@pytest.mark.parametrize(
    ("domains", "expected"),
    [
        ("2-5,8", (2, 3, 4, 5, 8)),
        (["3 - 4", 7, "auto"], (3, 4, 7, "auto")),
        ("Calinski-Harabasz", ("calinski-harabasz",)),
    ],
)
def test_domains_accepts_ranges_and_rules(domains, expected):
    assert load_suite("quick", domains=domains).domains == expected


@pytest.mark.parametrize(
    ("domains", "message"),
    [
        ("12-2", "is ascending"),
        ("2-999999999", "at most 100 values"),
        ("1-4", "whole number from 2"),
        ("2-", "a range such as"),
        ("auto,calinski-harabasz", "not both"),
    ],
)
def test_invalid_domains_are_rejected(domains, message):
    with pytest.raises(tb.InputError, match=message):
        load_suite("quick", domains=domains)


@pytest.fixture(scope="module")
def range_run(open_workspace):
    """A run of four values of K, and its pages, which are written without the data."""
    with open_workspace() as workspace:
        run = workspace.execute_suite(methods="kmeans", domains="2-5")
        workspace.sample_path.unlink()
        merged = MergedRuns([run])
        report = Report(build_run_data(merged), AnalysisOptions())
        samples = ReportData(merged, AnalysisCache([run], workspace.directory / "analyses"), None).iter_samples(report)
        directory = workspace.directory / "report"
        report.write(directory, samples, save_figures=False)
        pages = {path.stem: path.read_text() for path in directory.rglob("*.html")}
        return SimpleNamespace(run=run, pages=pages, viewer_data=(directory / "samples/slide.js").read_text())


def test_range_stores_every_k(range_run):
    assert list(range_run.run.results.query("clustering == 'native'")["k_found"]) == [2, 3, 4, 5]


def test_range_prints_one_leaderboard(range_run):
    assert format_summary(range_run.run).count("Matched ARI") == 1


@pytest.mark.parametrize(("preferred_k", "expected"), [(None, "3"), (5, "5")])
def test_range_prints_the_k_of_its_leaderboard(range_run, preferred_k, expected):
    headings, row = format_summary(range_run.run, preferred_k).splitlines()[2:4]
    assert row[headings.index(" K ") + 1] == expected


def test_viewer_has_every_k_of_a_range(range_run):
    layers = json.loads(range_run.viewer_data.partition("=")[2].rstrip(";\n"))["layers"]
    assert sorted(len(layer["names"]) for layer in layers[1:]) == [2, 3, 4, 5]


def test_index_says_which_k_it_shows(range_run):
    assert "show each sample at one K" in range_run.pages["index"]


@pytest.mark.parametrize(
    "text", ["K = 3 is recommended", "How the domains of kmeans split", "ARI of each method at each K"]
)
def test_sample_page_shows_the_range_without_the_data(range_run, text):
    assert text in range_run.pages["slide"]
