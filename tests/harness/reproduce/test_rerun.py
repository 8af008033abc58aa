"""The recomputation of a run whose data or parameter files have moved or are missing."""

from types import SimpleNamespace

import pytest

from tissuebench.harness.core.atomic_write import write_file
from tissuebench.harness.reproduce.rerun import reproduce_run
from tissuebench.harness.reproduce.selection import Selection
from tissuebench.harness.storage.run import Run

WEIGHTED_PLUGIN = """
    import pathlib
    class Weighted(Base):
        name = "weighted"
        model: pathlib.Path
        def embed(self): return self.x[:, : int((self.model / "nested/size.txt").read_text())]
"""
MODULO_SCRIPT = 'size=$(cat "$2"); for index in $(seq 0 299); do echo "row$index,$((index % size))"; done > "$1"'


@pytest.fixture(scope="module")
def moved_parameters(open_workspace):
    """A run of a plug-in with a directory parameter and of a command with a file in it, which is then renamed."""
    with open_workspace() as workspace:
        directory = workspace.directory
        (directory / "modulo.sh").write_text(MODULO_SCRIPT)
        write_file(directory / "model/nested/size.txt", "2")
        run = workspace.execute_suite(
            plugins=workspace.write_plugin(WEIGHTED_PLUGIN),
            commands={"modulo": {"run": "sh modulo.sh {output} {size_file}", "folder": directory}},
            methods="weighted,modulo",
            params={"weighted": {"model": directory / "model"}, "modulo": {"size_file": "model/nested/size.txt"}},
        )
        (directory / "model").rename(directory / "renamed")
        return SimpleNamespace(run=run, comparison=reproduce_run(Selection(run), directory, progress=False))


def test_parameter_files_are_not_copied_to_the_output_directory(moved_parameters):
    assert list(moved_parameters.run.output_directory.rglob("size.txt")) == []


def test_moved_parameter_files_are_found_by_content(moved_parameters):
    assert list(moved_parameters.comparison.trials["verdict"]) == ["identical"] * 2


@pytest.fixture(scope="module")
def section_selection(open_workspace, simulated):
    """One section of a run on a plug-in's in-memory data set."""
    with open_workspace() as workspace:
        path = workspace.directory / "sections.h5ad"
        simulated(sections=2).to_anndata().write_h5ad(path)
        plugin_path = workspace.write_plugin(f"""
            from anndata import read_h5ad
            from tissuebench.harness.extend import dataset
            @dataset
            def in_memory(): return read_h5ad("{path}")
        """)
        return Selection(workspace.execute_suite(data="in_memory", plugins=plugin_path), samples=["in_memory/s2"])


def test_dataset_plugin_is_listed_as_stored_code(section_selection):
    (line,) = section_selection.describe_stored_code()
    assert "mine.py" in line


def test_section_of_a_plugin_dataset_is_reproduced(section_selection):
    assert list(reproduce_run(section_selection, progress=False).trials["verdict"]) == ["identical"]


@pytest.fixture(scope="module")
def missing_sample_run(open_workspace, simulated):
    """A run on two samples, of which the first has since been deleted."""
    with open_workspace() as workspace:
        deleted_path = workspace.directory / "deleted.h5ad"
        simulated(seed=9).to_anndata().write_h5ad(deleted_path)
        run = workspace.execute_suite(data=[deleted_path, workspace.sample_path])
    deleted_path.unlink()
    return run


@pytest.fixture(scope="module", params=[False, True], ids=["recorded paths", "data root"])
def missing_sample_comparison(request, missing_sample_run):
    data_root = missing_sample_run.output_directory.parent if request.param else None
    return reproduce_run(Selection(missing_sample_run), data_root, progress=False)


def test_only_the_missing_sample_is_unverifiable(missing_sample_comparison):
    assert list(missing_sample_comparison.trials["verdict"]) == ["unverifiable", "identical"]


def test_missing_sample_is_named_in_the_summary(missing_sample_comparison):
    assert "Not checked: deleted. The data of deleted is missing." in missing_sample_comparison.format_summary()


def test_missing_sample_gives_exit_status_2(missing_sample_comparison):
    assert missing_sample_comparison.exit_status == 2


def test_earlier_joint_run_with_auto_is_reproduced_with_its_own_rule_and_no_correction(execute_suite):
    data = {"simulate": {"spots": 200, "genes": 80, "sections": 2, "batch_effect": 2, "image": False}}
    methods = "kmeans,random"  # correction would change the first, and the shared K the second
    run = execute_suite(data=data, methods=methods, joint=True, domains="calinski-harabasz", batch_correction=False)
    run.manifest["origins"][0]["source"]["domains"] = ["auto"]
    del run.manifest["suite"]["batch_correction"]
    for record in run.records.values():
        del record["row"]["k_rule"]
    earlier_run = Run(run.store, run.key, (run.manifest, list(run.records.values())))
    assert list(reproduce_run(Selection(earlier_run), progress=False).trials["verdict"]) == ["identical"] * 2
