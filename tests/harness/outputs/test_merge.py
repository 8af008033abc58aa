"""Merging keeps every distinct result, and counts equal ones once."""

import numpy as np
import pandas as pd
import pytest

from tissuebench.harness.cli import main
from tissuebench.harness.outputs.merge import MergedRuns

CYCLE_SCRIPT = 'for n in $(seq 0 299); do echo "row$n,$((n % $2))"; done > "$1"'


def get_entries(*runs):
    return list(MergedRuns(runs).results.query("clustering == 'native'")["entry"])


@pytest.fixture(scope="module")
def run_directories(published_run, execute_settings, tmp_path_factory):
    """The published run, and one that has its first sample under another name, and other data under "b"."""
    data_directory = published_run.output_directory.parent
    data = [
        {"path": data_directory / "a.h5ad", "name": "renamed"},
        {"path": data_directory / "b.h5ad", "min_spots": 290},
    ]
    output_directory = tmp_path_factory.mktemp("second") / "more"
    execute_settings(data=data, methods="smooth-pca,random", budget="paper", out=output_directory)
    return [str(published_run.output_directory), str(output_directory)]


@pytest.fixture(scope="module")
def merged_directory(run_directories, tmp_path_factory):
    directory = tmp_path_factory.mktemp("merged") / "both"
    assert main(["report", *run_directories, "--out", str(directory), "--sample", "b"]) == 0
    return directory


def test_merge_refuses_to_write_into_a_run_directory(run_directories):
    assert main(["report", *run_directories, "--out", run_directories[1]]) == 2


def test_merge_counts_each_distinct_trial_once(merged_directory, markup_name):
    rows = pd.read_csv(merged_directory / "results.csv").query("clustering == 'native'")
    counts = pd.crosstab(rows["sample"], rows["method"])[["kmeans", "smooth-pca", "random"]]
    assert counts.T.to_dict("list") == {markup_name: [2, 1, 2], "b": [2, 0, 2], "b [more]": [0, 1, 1]}


def test_merged_report_lists_the_differences_between_runs(merged_directory):
    page = (merged_directory / "report/index.html").read_text()
    assert "other data or labels for b" in page
    assert "out has light; more has paper" in page


def test_merge_distinguishes_imported_domains_by_content(execute_suite, sample, tmp_path):
    def import_domains(name, domains):
        path = tmp_path / f"{name}.csv"
        pd.Series(domains, sample.spots).to_csv(path)
        return execute_suite(methods="external", imported={"external": str(path)}, out=tmp_path / name)

    original_run = import_domains("original", sample.labels)
    equal_run = import_domains("equal", sample.labels)
    different_run = import_domains("different", np.arange(300) % 3)
    assert get_entries(original_run, equal_run, different_run) == ["external", "external [different]"]


def test_merge_distinguishes_commands_by_their_arguments(execute_suite, sample_path, tmp_path):
    (tmp_path / "cycle.sh").write_text(CYCLE_SCRIPT)

    def run_command(run_name, period, **source):
        commands = {"cycle": {"run": f"sh cycle.sh {{output}} {period}", "folder": tmp_path}}
        return execute_suite(
            data={"path": sample_path, **source}, methods="cycle", commands=commands, out=tmp_path / run_name
        )

    runs = [run_command("two", 2), run_command("again", 2), run_command("three", 3, name="other", min_spots=300)]
    assert get_entries(*runs) == ["cycle", "cycle [three]"]


def test_merge_keeps_parameter_files_with_equal_content_as_two_entries(execute_suite, write_plugin, tmp_path):
    plugin_path = write_plugin(
        "import pathlib\nclass Weighted(Base):\n    name = 'weighted'\n    weights: pathlib.Path"
    )
    paths = [tmp_path / "a.txt", tmp_path / "b.txt"]
    for path in paths:
        path.write_text("same")
    run = execute_suite(plugins=plugin_path, methods="weighted", params={"weighted": {"weights": paths}})
    assert len(get_entries(run)) == 2
