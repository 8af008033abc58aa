"""Methods, metrics and data sets from users' files and from installed packages."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from tissuebench.datasets.errors import InputError
from tissuebench.harness import Suite
from tissuebench.harness.cli import main
from tissuebench.harness.core.atomic_write import write_file
from tissuebench.harness.runner import format_preview, prepare_plan

DECORATOR_IMPORT = "from tissuebench.harness.extend import dataset, metric\n"
INSTALLED_SOURCE = 'class Installed(Base):\n    "Finds layers."\n    name = "installed"\n'


@pytest.fixture(scope="module")
def plugin_runs(open_workspace):
    """The native rows of a plug-in with a method, a metric and a data set, before and after its helper is edited."""
    with open_workspace() as workspace:
        helper_path = workspace.directory / "partition/boundary.py"
        write_file(helper_path, "BOUNDARY_INDEX = 100")
        helper_path.with_name("__init__.py").touch()
        plugin_path = workspace.write_plugin(f"""
            import anndata
            from partition.boundary import BOUNDARY_INDEX
            {DECORATOR_IMPORT}
            class Bisection(Base):
                name = "bisection"
                clustering = None
                def predict(self): return np.arange(len(self.x)) < BOUNDARY_INDEX
            @metric
            def max_size(labels, domains): return np.bincount(domains).max() + np.bincount(labels).max() / 1000
            @dataset
            def study():
                path = "{workspace.sample_path}"
                return {{"a": anndata.read_h5ad(path), "b": {{"path": path, "donor": "D"}}}}
        """)
        original_run = workspace.execute_suite(plugins=plugin_path, data="study", methods="bisection")
        helper_path.write_text("BOUNDARY_INDEX = 20")
        edited_run = workspace.execute_suite(plugins=plugin_path, data="study/a", methods="bisection")
    return SimpleNamespace(
        original_rows=original_run.results.query("clustering == 'native'"),
        edited_rows=edited_run.results.query("clustering == 'native'"),
    )


@pytest.fixture
def install_plugin(write_plugin, tmp_path, monkeypatch):
    """A function that installs its `source` as the entry point of a distribution in `site-packages`."""
    site_packages = tmp_path / "site-packages"
    metadata_directory = site_packages / "installed-1.0.dist-info"
    write_file(metadata_directory / "METADATA", "Name: installed\nVersion: 1.0\n")
    write_file(metadata_directory / "entry_points.txt", "[tissuebench.plugins]\nall = installed_methods\n")
    monkeypatch.syspath_prepend(site_packages)
    yield lambda source: write_plugin(source).rename(site_packages / "installed_methods.py")
    sys.modules.pop("installed_methods", None)


def test_plugin_dataset_provides_its_samples(plugin_runs):
    actual = plugin_runs.original_rows[["dataset", "sample", "donor"]].to_numpy().tolist()
    assert actual == [["study", "study/a", ""], ["study", "study/b", "D"]]


def test_plugin_metric_scores_the_plugin_method(plugin_runs, sample):
    expected = 200 + np.bincount(sample.labels.codes).max() / 1000
    assert list(plugin_runs.original_rows["max_size"]) == [expected] * 2


def test_edited_helper_is_used_by_the_next_run(plugin_runs):
    assert list(plugin_runs.edited_rows["max_size"] // 1) == [280]


def test_installed_plugin_is_listed_with_its_docstring(install_plugin, capsys):
    install_plugin(INSTALLED_SOURCE)
    assert main(["list", "methods"]) == 0
    assert "plug-in: Finds layers." in capsys.readouterr().out


def test_installed_plugin_is_hashed_by_source(install_plugin, sample_path):
    keys = set()
    for source in (INSTALLED_SOURCE, INSTALLED_SOURCE + "    uses_k = True\n"):
        install_plugin(source)
        keys.add(prepare_plan(Suite(data=sample_path, methods="installed")).trials[0].results[0].fit_step.key)
    assert len(keys) == 2


@pytest.mark.parametrize(
    ("source", "data", "message"),
    [
        ("x = 1", "slide.h5ad", "no subclass of Method"),
        ("import absent", "slide.h5ad", "does not load. ModuleNotFoundError"),
        ("sys.exit(3)", "slide.h5ad", "does not load. SystemExit"),
        ("class Duplicate(Base): name = 'kmeans'", "slide.h5ad", "'kmeans' is taken"),
        ("@metric\ndef seconds(labels, domains): pass", "slide.h5ad", "already have a column 'seconds'"),
        ("@dataset\ndef dlpfc(): pass", "slide.h5ad", "'dlpfc' is taken"),
        ("@dataset\ndef study(): 1 / 0", "study", "study does not load. ZeroDivisionError"),
        ("@dataset\ndef study(): pass", "study", "returns a NoneType"),
        ("@dataset\ndef study(): return {'a': 'slide.h5ad'}", "study/b", "Did you mean 'study/a'"),
    ],
)
def test_invalid_plugin_error_names_the_cause(source, data, message, write_plugin, sample_path, monkeypatch):
    monkeypatch.chdir(sample_path.parent)
    with pytest.raises(InputError, match=message):
        format_preview(Suite(data=data, plugins=write_plugin(DECORATOR_IMPORT + source), methods="random"))
