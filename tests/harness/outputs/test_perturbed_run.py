"""The outputs of one joint run with perturbed copies, in which a method fails on the copy with fewer spots."""

from copy import deepcopy
from types import SimpleNamespace

import anndata
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import tissuebench
from tissuebench.datasets.errors import InputError
from tissuebench.harness.inputs.provenance import load_recorded_samples
from tissuebench.harness.outputs.export import export_run
from tissuebench.harness.outputs.merge import MergedRuns
from tissuebench.harness.outputs.report_data import ReportData
from tissuebench.harness.outputs.tables import write_outputs
from tissuebench.harness.reproduce.rerun import reproduce_run
from tissuebench.harness.reproduce.selection import Selection

PLUGIN = """
class Fragile(Base):
    name = "fragile"
    batch_correction = False
    def fit(self, task):
        assert task.tissue.n_spots == 200, "too few spots"
        super().fit(task)
"""
COPY_NAME = "two (counts=0.01, seed 0)"


@pytest.fixture(scope="module")
def perturbed(open_workspace):
    with open_workspace() as workspace:
        settings = {
            "data": {"name": "two", "simulate": {"spots": 200, "genes": 20, "sections": 2, "depth": 30, "signal": 3}},
            "methods": "fragile",
            "plugins": workspace.write_plugin(PLUGIN),
            "joint": True,
        }
        run = workspace.execute_suite(perturb={"counts": 0.01, "spots": 0.5}, **settings)
        workspace.monkeypatch.setattr(ReportData, "_get_analysis", lambda *_: {})  # the markers and UMAP take seconds
        workspace.monkeypatch.setattr("tissuebench.reports.html.assets.save_figure", lambda *_: None)
        write_outputs(run)
        yield SimpleNamespace(run=tissuebench.open_run(run.output_directory), report=run.output_directory / "report")


def test_curve_has_the_ari_of_the_domains_on_the_copy(perturbed):
    labels = perturbed.run.read_spots("two")["label"]
    expected = [adjusted_rand_score(labels, perturbed.run.get_domains("fragile", name)) for name in (None, COPY_NAME)]
    points = pd.read_csv(perturbed.report / "tables" / "robustness-simulated-integration.csv")
    assert expected[1] < expected[0]
    assert points["ari"].tolist() == pytest.approx([*expected, expected[0], 0])
    assert perturbed.run.get_robustness()["ari"].tolist() == pytest.approx(points["ari"].tolist())


def test_copies_are_in_no_ranking_and_have_no_page(perturbed):
    expected = perturbed.run.results.loc[0, "ari"]
    assert perturbed.run.get_leaderboard().loc["fragile", ["ari", "trials"]].tolist() == [expected, 1]
    assert pd.read_csv(perturbed.report / "tables" / "overall.csv")["ari"].tolist() == pytest.approx([expected])
    assert [path.name for path in (perturbed.report / "samples").glob("*.html")] == ["two.html"]
    assert "1 sample, 200 spots" in (perturbed.report / "paper" / "methods.txt").read_text()


def test_failure_on_a_copy_is_shown(perturbed):
    for text in ((perturbed.report / "index.html").read_text(), repr(perturbed.run)):
        assert "fragile failed 1 of 2 trials" in text
        assert "failed on two (spots=0.5, seed 0)" in text


def test_export_omits_the_copies_by_default(perturbed, tmp_path):
    assert [path.name for path in export_run(perturbed.run, tmp_path) if path.suffix == ".h5ad"] == ["two.h5ad"]


def test_exported_copy_has_the_perturbed_counts(perturbed, tmp_path):
    paths = [path for path in export_run(perturbed.run, tmp_path, perturbed=True) if path.suffix == ".h5ad"]
    original_total, copy_total = (anndata.read_h5ad(path).X.sum() for path in paths)
    assert copy_total / original_total == pytest.approx(0.01, rel=0.1)


def test_copy_with_another_hash_is_rejected(perturbed):
    manifest = deepcopy(perturbed.run.manifest)
    manifest["samples"][COPY_NAME]["data_hash"] = "0"
    with pytest.raises(InputError, match="differs from the copy that the run drew"):
        load_recorded_samples(manifest, sample_names=[COPY_NAME])


def test_merged_copies_join_the_same_sample_under_another_name(perturbed):
    renamed_run = tissuebench.open_run(perturbed.run.output_directory)
    renamed_run.output_directory = perturbed.report
    samples = renamed_run.manifest["samples"]
    samples[COPY_NAME]["perturbation"].update(original="renamed", degree=0.02)
    renamed_run.manifest["samples"] = {"renamed": samples["two"], "copy": samples[COPY_NAME]}
    renamed_run.results = renamed_run.results.replace({"two": "renamed", COPY_NAME: "copy"})
    results = MergedRuns([perturbed.run, renamed_run]).results
    assert set(results["sample"]) == {*perturbed.run.manifest["samples"], "copy"}
    assert set(results.loc[results["sample"] == "copy", "original_sample"]) == {"two"}


@pytest.mark.slow
def test_reproduce_recomputes_the_copies(perturbed):
    comparison = reproduce_run(Selection(perturbed.run, samples=["two"]), progress=False)
    assert comparison.trials["verdict"].tolist() == ["identical", "identical", "unverifiable"]
