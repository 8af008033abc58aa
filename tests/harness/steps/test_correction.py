"""Batch correction in joint fits: which methods get it, what it changes, and what it preserves."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import tissuebench as tb
from tissuebench.harness import Suite
from tissuebench.harness.runner import prepare_plan
from tissuebench.harness.steps.correction import correct_feature, correct_fit
from tissuebench.harness.storage.store import Store

PLUGIN = """
    class Shifted(Base):
        name = "shifted"
        def fit(self, task):
            super().fit(task)
            self.x += 100 * task.tissue.sections[:, None]
    class Integrating(Shifted):
        name = "integrating"
        batch_correction = False
"""
DATA = {"simulate": {"spots": 300, "genes": 80, "layers": 3, "islands": 0, "sections": 2, "depth": 30, "signal": 2}}


@pytest.fixture(scope="module")
def joint_run(open_workspace):
    with open_workspace() as workspace:
        plugin_path = workspace.write_plugin(PLUGIN)
        return workspace.execute_suite(data=DATA, joint=True, plugins=plugin_path, methods="shifted,integrating")


def test_entry_names_the_correction(joint_run):
    assert list(joint_run.results["entry"].unique()) == ["shifted (MNN-corrected)", "integrating"]


def test_only_uncorrected_results_follow_the_sections(joint_run):
    assert list(joint_run.results["follows_sections"]) == [False, False, True, True]


def test_integration_metrics_use_the_corrected_embedding(joint_run):
    assert list(joint_run.results["ilisi"] > 0.3) == [True, True, False, False]


def test_stored_embedding_is_the_corrected_one(joint_run):
    embedding = joint_run.fitted(joint_run.results["result_id"][0])["embedding"]
    assert abs(embedding[:150].mean() - embedding[150:].mean()) < 1


def list_correction_functions(directory, method, **settings):
    (trial,) = prepare_plan(Suite(data=DATA, methods=method, seeds=1, device="cpu", **settings)).trials[:1]
    steps = Store(directory).list_missing_steps(trial.get_target_steps())
    functions = {step.arguments.get("function", step.function) for step in steps} & {correct_fit, correct_feature}
    assert trial.is_corrected == bool(functions)
    return sorted(functions, key=lambda function: function.__name__)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("banksy", [correct_fit]),
        ("consensus", [correct_feature, correct_fit]),
        ("bayesspace", [correct_feature]),
        ("spagcn", [correct_feature]),
        *((method, []) for method in ("dr-sc", "harmony", "deepst-nodan", "coordinates", "random")),
    ],
)
def test_joint_fit_has_the_declared_correction(tmp_path, method, expected):
    assert list_correction_functions(tmp_path, method, joint=True) == expected


@pytest.mark.parametrize("settings", [{"joint": False}, {"joint": True, "batch_correction": False}])
@pytest.mark.parametrize("method", ["consensus", "bayesspace"])
def test_correction_is_absent_from_separate_fits_and_when_disabled(tmp_path, method, settings):
    assert list_correction_functions(tmp_path, method, **settings) == []


@pytest.fixture(scope="module")
def two_conditions(simulated):
    """Two sections with a batch effect, of which only the second has a tumour."""
    settings = {"spots": 1000, "genes": 300, "sections": 2, "islands": 1, "batch_effect": 1, "signal": 1}
    sample = simulated(**settings, image=False)
    return sample.take(np.flatnonzero((sample.labels != "tumour 1") | (sample.tissue.sections == 1))).to_anndata()


@pytest.mark.parametrize("method", ["smooth-pca", "banksy"])
def test_correction_keeps_a_domain_of_one_condition(two_conditions, method):
    domains = tb.fit(two_conditions, method, joint=True, copy=True).obs[method]
    is_tumour = two_conditions.obs["label"] == "tumour 1"
    is_found = domains == domains[is_tumour].mode()[0]
    assert (is_found & is_tumour).sum() / (is_found | is_tumour).sum() > 0.8
    assert adjusted_rand_score(two_conditions.obs["label"], domains) > 0.8


def test_fit_without_correction_misses_the_shared_domains(two_conditions):
    fitted = tb.fit(two_conditions, "smooth-pca", joint=True, batch_correction=False, copy=True)
    assert adjusted_rand_score(fitted.obs["label"], fitted.obs["smooth-pca"]) < 0.6
