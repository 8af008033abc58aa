"""`tissuebench reproduce` on an output directory that another person produced."""

import io
import shutil
from types import SimpleNamespace

import pandas as pd
import pytest


def get_mtimes(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*")}


def create_received_run(workspace, sample):
    """Publish a run with a plug-in, a command and imported domains, and delete the author's directory.

    The output directory moves to `received`, and the data to other names under `data`. Importing the plug-in creates
    the file `imported`.
    """
    author_directory = workspace.directory / "author"
    author_directory.mkdir()
    (author_directory / "column_helper.py").write_text("COLUMN_COUNT = 5")
    (author_directory / "parity.sh").write_text('for n in $(seq 0 299); do echo "row$n,$((n % 2))"; done > "$1"')
    labels_path = author_directory / "layers.csv"
    pd.Series(sample.labels, sample.spots).to_csv(labels_path)
    plugin_path = workspace.write_plugin(f"""
        import column_helper
        open("{workspace.directory}/imported", "w").close()
        class Truncated(Base):
            name = "truncated"
            def embed(self): return self.x[:, : column_helper.COLUMN_COUNT]
    """).rename(author_directory / "truncated.py")
    workspace.run_suite(
        data={"path": shutil.copy(workspace.sample_path, author_directory), "labels": str(labels_path)},
        plugins=plugin_path,
        commands={"parity": {"run": "sh parity.sh {output}", "folder": author_directory}},
        imported={"external": str(labels_path)},
        methods="truncated,kmeans",
        seeds=2,
        out=author_directory / "out",
    )
    data_directory = workspace.directory / "data/nested"
    data_directory.mkdir(parents=True)
    (author_directory / "slide.h5ad").rename(data_directory / "renamed.h5ad")
    labels_path.rename(data_directory / "regions.txt")
    (author_directory / "out").rename(workspace.directory / "received")
    shutil.rmtree(author_directory)


@pytest.fixture(scope="module")
def outcomes(open_workspace, sample):
    """The outcome of each invocation of `reproduce` on the result of `create_received_run`, by scenario."""
    with open_workspace() as workspace:
        create_received_run(workspace, sample)
        output_directory = workspace.directory / "received"
        marker_path = workspace.directory / "imported"

        def run_reproduce(*flags, terminal_input=None):
            marker_path.unlink(missing_ok=True)
            stdin = io.StringIO(terminal_input)
            stdin.isatty = lambda: terminal_input is not None
            workspace.monkeypatch.setattr("sys.stdin", stdin)
            original_mtimes = get_mtimes(output_directory)
            outcome = workspace.run_cli("reproduce", output_directory, *flags)
            outcome.has_imported_plugin = marker_path.exists()
            outcome.has_modified_directory = get_mtimes(output_directory) != original_mtimes
            return outcome

        data_flags = ["--data-root", workspace.directory / "data"]
        kmeans_flags = [*data_flags, "--methods", "kmeans", "--seeds", 1]
        scenarios = SimpleNamespace(
            without_terminal=run_reproduce(*data_flags),
            declined=run_reproduce(*data_flags, terminal_input="\n"),
            without_data=run_reproduce("--methods", "kmeans"),
            built_in_method=run_reproduce(*kmeans_flags),
            confirmed=run_reproduce(*data_flags, terminal_input="y\n"),
        )
        results_path = output_directory / "results.csv"
        pd.read_csv(results_path).assign(ari=0.99).to_csv(results_path, index=False)
        domains_path = output_directory / "domains.parquet"
        pd.read_parquet(domains_path).assign(domain=0).to_parquet(domains_path)
        scenarios.modified_tables = run_reproduce(*kmeans_flags)
    return scenarios


@pytest.fixture(params=["without_terminal", "declined"])
def unconfirmed_outcome(request, outcomes):
    return getattr(outcomes, request.param)


def test_reproduce_requires_confirmation_for_stored_code(unconfirmed_outcome):
    assert unconfirmed_outcome.exit_status == 2
    assert not unconfirmed_outcome.has_imported_plugin


def test_reproduce_lists_the_stored_code(unconfirmed_outcome):
    assert "truncated.py" in unconfirmed_outcome.stderr
    assert "sh parity.sh" in unconfirmed_outcome.stderr


def test_reproduce_exits_with_2_without_the_data(outcomes):
    assert outcomes.without_data.exit_status == 2


def test_reproduce_checks_a_built_in_method_without_confirmation(outcomes):
    assert outcomes.built_in_method.exit_status == 0
    assert "1 identical, 0 equivalent, 0 unverifiable" in outcomes.built_in_method.stdout


def test_reproduce_does_not_import_the_plugin_of_an_unselected_method(outcomes):
    assert not outcomes.built_in_method.has_imported_plugin


def test_reproduce_runs_stored_code_after_confirmation(outcomes):
    assert outcomes.confirmed.has_imported_plugin
    assert outcomes.confirmed.exit_status == 0
    assert "6 identical, 0 equivalent, 2 unverifiable, 0 different" in outcomes.confirmed.stdout


def test_reproduce_reports_an_unchanged_ranking(outcomes):
    assert "The ranking is the same." in outcomes.confirmed.stdout


def test_reproduce_does_not_modify_the_output_directory(outcomes):
    assert [name for name, outcome in vars(outcomes).items() if outcome.has_modified_directory] == []


@pytest.mark.parametrize("name", ["results.csv", "domains.parquet"])
def test_reproduce_detects_a_modified_table(outcomes, name):
    assert outcomes.modified_tables.exit_status == 1
    assert f"{name} does not match" in outcomes.modified_tables.stdout
