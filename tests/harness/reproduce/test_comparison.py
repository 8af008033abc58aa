"""The verdicts of `reproduce`."""

from types import SimpleNamespace

import numpy as np
import pytest

from tissuebench.harness.core.atomic_write import write_file
from tissuebench.harness.reproduce.comparison import OPTIONAL_PACKAGES, Comparison
from tissuebench.harness.reproduce.rerun import reproduce_run
from tissuebench.harness.reproduce.selection import Selection
from tissuebench.harness.storage.run import Run
from tissuebench.methods.registry import METHODS

OPTIONAL_PLUGIN = """
    import importlib.metadata
    class Optional(Base):
        name = "optional"
        def get_skip_reason(self, tissue, labelled):
            return None if list(importlib.metadata.distributions(name="extra")) else "needs its package"
"""


def get_verdicts(comparison):
    return dict(zip(comparison.trials["entry"], comparison.trials["verdict"], strict=True))


def compare_runs(recorded_run, reproduced_run):
    """Compare two executed runs of the same configurations."""
    names = {name: name for name in recorded_run.manifest["methods"]}
    return Comparison(Selection(recorded_run), reproduced_run, names, method_errors={}, sample_errors={})


@pytest.fixture(scope="module")
def drift(open_workspace, sample):
    """A run of a method that returns the labels, and its `comparisons` by the number of spots that then change."""
    with open_workspace() as workspace:
        domains_path = workspace.directory / "domains.npy"
        np.save(domains_path, sample.labels.codes)
        plugin_path = workspace.write_plugin(f"""
            class Drifting(Base):
                name = "drifting"
                clustering = None
                def predict(self): return np.load("{domains_path}")
        """)
        run = workspace.execute_suite(plugins=plugin_path, methods="drifting,coordinates")
        run.manifest["packages"]["numpy"] = "0.1"
        indices = np.arange(300)
        comparisons = {}
        for changed_count in (3, 300):
            np.save(domains_path, np.where(indices < changed_count, indices % 3, sample.labels.codes))
            comparisons[changed_count] = reproduce_run(Selection(run), progress=False)
    return SimpleNamespace(run=run, comparisons=comparisons)


@pytest.mark.parametrize(("changed_count", "verdict"), [(3, "equivalent"), (300, "different")])
def test_verdict_follows_the_ari_threshold(drift, changed_count, verdict):
    assert get_verdicts(drift.comparisons[changed_count]) == {"drifting": verdict, "coordinates": "identical"}


@pytest.mark.parametrize(("changed_count", "expected"), [(3, True), (300, False)])
def test_run_is_reproduced_unless_a_trial_is_different(drift, changed_count, expected):
    assert drift.comparisons[changed_count].is_reproduced == expected


def test_summary_names_a_changed_package_version(drift):
    assert f"numpy: was 0.1, is {np.__version__}" in drift.comparisons[3].format_summary()


def test_summary_names_a_changed_rank(drift):
    assert "drifting from 1 to 2" in drift.comparisons[300].format_summary()


def test_summary_names_a_changed_score_of_the_same_partition(drift):
    edited_run = Run(drift.run.store, drift.run.key)
    edited_run.results["nmi"] = 0.9
    assert "The same partition has nmi" in compare_runs(edited_run, drift.run).format_summary()


@pytest.fixture(scope="module")
def optional_method(open_workspace):
    """`runs` of a method that needs the package `extra`, by whether `site_directory`, which has it, is on the path."""
    with open_workspace() as workspace:
        settings = {"plugins": workspace.write_plugin(OPTIONAL_PLUGIN), "methods": "optional,kmeans"}
        site_directory = workspace.directory / "site"
        write_file(site_directory / "extra-1.0.dist-info/METADATA", "Name: extra\nVersion: 1.0\n")
        runs = {False: workspace.execute_suite(**settings)}
        workspace.monkeypatch.syspath_prepend(site_directory)
        runs[True] = workspace.execute_suite(**settings)
    return SimpleNamespace(runs=runs, site_directory=site_directory)


@pytest.mark.parametrize("was_installed", [False, True])
def test_skip_is_unverifiable_if_the_methods_package_is_missing(optional_method, was_installed, monkeypatch):
    monkeypatch.setitem(OPTIONAL_PACKAGES, "optional", "extra")
    if not was_installed:
        monkeypatch.syspath_prepend(optional_method.site_directory)
    comparison = reproduce_run(Selection(optional_method.runs[was_installed]), progress=False)
    assert get_verdicts(comparison) == {"optional": "unverifiable", "kmeans": "identical"}
    assert comparison.exit_status == 0


@pytest.mark.parametrize("was_installed", [False, True])
@pytest.mark.parametrize(
    "optional_packages",
    [{}, {"optional": "numpy"}, {"kmeans": "extra"}],
    ids=["no optional package", "its package is installed", "the package of another method"],
)
def test_skip_is_different_if_only_another_package_is_missing(
    optional_method, optional_packages, was_installed, monkeypatch
):
    monkeypatch.setattr("tissuebench.harness.reproduce.comparison.OPTIONAL_PACKAGES", optional_packages)
    comparison = compare_runs(optional_method.runs[was_installed], optional_method.runs[not was_installed])
    assert get_verdicts(comparison) == {"optional": "different", "kmeans": "identical"}
    assert comparison.exit_status == 1


def test_optional_packages_are_listed_under_method_names():
    assert OPTIONAL_PACKAGES.keys() <= METHODS.keys()
