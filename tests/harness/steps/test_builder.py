"""Step keys: a change invalidates the steps that depend on it, and no others."""

import shutil

import anndata
import pytest

from tissuebench.datasets.errors import InputError
from tissuebench.harness import Suite
from tissuebench.harness.core import file_listing
from tissuebench.harness.core.atomic_write import write_file
from tissuebench.harness.runner import prepare_plan
from tissuebench.harness.storage.store import Store

FIT_AND_DESCENDANTS = {"fit_method", "assign_domains", "compute_scores"}
ALL_STEP_FUNCTIONS = {"compute_feature", *FIT_AND_DESCENDANTS}
DOCUMENTED_PLUGIN = """
    class Documented(Base):
        "The class's docstring."
        name = "documented"
        def embed(self):
            "The method's docstring."
            import width_helper
            return self.x[:, : width_helper.WIDTH] + 1
"""
DIRECTORY_PLUGIN = """
    import pathlib
    class Periodic(Base):
        name = "periodic"
        clustering = None
        model: pathlib.Path
        def predict(self): return np.arange(300) % int((self.model / "nested/period.txt").read_text())
"""


def plan_steps(data, **settings):
    """Return the function name of every step of a suite, by step key."""
    defaults = {"data": data, "methods": "deepst-2025,kmeans", "seeds": 1, "device": "cpu"}
    plan = prepare_plan(Suite(**defaults | settings))
    empty_store = Store(data.parent / "out", data.parent / "cache")
    steps = empty_store.list_missing_steps(step for trial in plan.trials for step in trial.get_target_steps())
    return {step.key: step.function.__name__ for step in steps}


def get_invalidated_functions(original_steps, steps):
    return {function_name for key, function_name in steps.items() if key not in original_steps}


@pytest.fixture(scope="module")
def default_steps(sample, tmp_path_factory):
    path = tmp_path_factory.mktemp("default") / "slide.h5ad"
    sample.to_anndata().write_h5ad(path)
    return plan_steps(path)


@pytest.fixture
def plan_plugin_steps(sample_path, write_plugin, tmp_path):
    """A function that returns the steps of `kmeans`, and of a plug-in with a helper module."""

    def plan_with_sources(source=DOCUMENTED_PLUGIN, helper_source="WIDTH = 1"):
        (tmp_path / "width_helper.py").write_text(helper_source)
        return plan_steps(sample_path, plugins=write_plugin(source), methods="documented,kmeans")

    return plan_with_sources


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"params": {"deepst-2025": {"epochs": "500"}}, "name": "other"}, set()),
        ({"domains": "4"}, {"assign_domains", "compute_scores"}),
        ({"params": {"deepst-2025": {"epochs": 9}}}, FIT_AND_DESCENDANTS),
        ({"seeds": 2}, FIT_AND_DESCENDANTS),
        ({"methods": "seurat"}, FIT_AND_DESCENDANTS),
        ({"params": {"kmeans": {"components": 9}}}, ALL_STEP_FUNCTIONS),
        ({"threads": 2}, ALL_STEP_FUNCTIONS),
    ],
    ids=["explicit default", "domains", "fit parameter", "seeds", "method", "feature parameter", "threads"],
)
def test_setting_invalidates_only_its_dependent_steps(settings, expected, default_steps, sample_path):
    assert get_invalidated_functions(default_steps, plan_steps(sample_path, **settings)) == expected


def test_step_keys_ignore_the_path_of_the_data(default_steps, sample_path):
    assert plan_steps(shutil.copy(sample_path, sample_path.with_name("copy.h5ad"))) == default_steps


def test_changed_labels_invalidate_only_the_scores(default_steps, sample_path):
    adata = anndata.read_h5ad(sample_path)
    adata.obs["label"] = adata.obs["label"].to_numpy()[::-1]
    adata.write_h5ad(sample_path)
    assert get_invalidated_functions(default_steps, plan_steps(sample_path)) == {"compute_scores"}


def test_changed_count_invalidates_every_step(default_steps, sample_path):
    adata = anndata.read_h5ad(sample_path)
    adata.X.data[0] += 1
    adata.write_h5ad(sample_path)
    assert get_invalidated_functions(default_steps, plan_steps(sample_path)) == ALL_STEP_FUNCTIONS


@pytest.mark.parametrize(
    "edit",
    [
        {"source": DOCUMENTED_PLUGIN + "    # a comment\n"},
        {"source": DOCUMENTED_PLUGIN.replace("docstring", "edited docstring")},
        {"helper_source": '"A new docstring."\nWIDTH = 1\n"The attribute\'s docstring."'},
    ],
    ids=["comment", "docstrings", "docstrings of a helper"],
)
def test_step_keys_ignore_documentation_edits(edit, plan_plugin_steps):
    original_steps = plan_plugin_steps()
    assert plan_plugin_steps(**edit) == original_steps


@pytest.mark.parametrize(
    "edit",
    [{"source": DOCUMENTED_PLUGIN.replace("+ 1", "+ 2")}, {"helper_source": "WIDTH = 2"}],
    ids=["plug-in", "helper"],
)
def test_code_edit_invalidates_the_steps_of_its_method(edit, plan_plugin_steps):
    original_steps = plan_plugin_steps()
    assert get_invalidated_functions(original_steps, plan_plugin_steps(**edit)) == FIT_AND_DESCENDANTS


def test_step_keys_of_a_method_ignore_the_code_of_other_methods(plan_plugin_steps, sample_path):
    assert plan_steps(sample_path, methods="kmeans").keys() <= plan_plugin_steps(helper_source="WIDTH = 2").keys()


@pytest.mark.parametrize(("suite_threads", "expected_fit_threads"), [(None, 2), (1, 1)])
def test_thread_count_of_a_method_is_a_default_for_its_fit_only(
    suite_threads, expected_fit_threads, sample_path, write_plugin
):
    plugin_path = write_plugin("class Parallel(Base):\n    name = 'parallel'\n    threads = 2")
    plan = prepare_plan(Suite(data=sample_path, plugins=plugin_path, methods="parallel", threads=suite_threads))
    result = plan.trials[0].results[0]
    assert result.fit_step.threads == expected_fit_threads
    assert result.cluster_step.threads == 1


def test_directory_parameter_is_hashed_by_content(execute_suite, write_plugin, tmp_path):
    plugin_path = write_plugin(DIRECTORY_PLUGIN)
    for period in (2, 5):
        write_file(tmp_path / "model/nested/period.txt", str(period))
        run = execute_suite(plugins=plugin_path, methods="periodic", params={"periodic": {"model": tmp_path / "model"}})
        assert list(run.results.query("clustering == 'native'")["k_found"]) == [period]


def test_directory_parameter_with_too_many_files_is_rejected(write_plugin, sample_path, tmp_path, monkeypatch):
    monkeypatch.setattr(file_listing, "MAX_DIRECTORY_FILE_COUNT", 1)
    plugin_path = write_plugin(DIRECTORY_PLUGIN)
    with pytest.raises(InputError, match="more than 1 files"):
        plan_steps(sample_path, plugins=plugin_path, methods="periodic", params={"periodic": {"model": tmp_path}})
