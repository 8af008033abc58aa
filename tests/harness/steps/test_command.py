"""The step that runs an external program: what the program receives, what it costs, and how its output is read."""

import json
import sys
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest

from tissuebench.harness import load_suite
from tissuebench.harness.steps import command

SPOT_NAMES = np.array(["row0", "row1", "row2"], dtype=object)
SHELL_SYNTAX = "a b; $(touch x) {k}"
RECORDING_SCRIPT = """
    import json, os, sys
    import anndata, numpy as np, pandas as pd
    input_path, output_path, k, seed, note, record_path = sys.argv[1:]
    adata = anndata.read_h5ad(input_path)
    record = {
        "arguments": [k, seed, note],
        "obs_columns": list(adata.obs),
        "spot_names": list(adata.obs_names),
        "uns": repr(adata.uns),
        "total_count": float(adata.X.sum()),
        "files": os.listdir(),
        "working_directory": os.getcwd(),
        "environment": dict(os.environ),
    }
    with open(record_path, "w") as file: json.dump(record, file)
    table = pd.DataFrame(adata.obsm["spatial"], adata.obs_names, ["x", "y"])
    table.assign(domain=np.where(table.x > table.x.median(), "right", "left"))[::-1].to_csv(output_path)
"""
ALLOCATING_SCRIPT = """
    import subprocess, sys
    subprocess.run([sys.executable, "-c", f"import time; buffer = b'x' * ({sys.argv[2]} << 20); time.sleep(0.5)"])
    open(sys.argv[1], "w").write("spot,a\\n" + "".join(f"row{index},{index % 7}\\n" for index in range(300)))
"""


@pytest.fixture(scope="module")
def command_run(open_workspace):
    """A run of four commands from a suite file. `record` is what the command `recording` received."""
    with open_workspace() as workspace:
        directory = workspace.directory
        (directory / "recording.py").write_text(textwrap.dedent(RECORDING_SCRIPT))
        (directory / "allocating.py").write_text(textwrap.dedent(ALLOCATING_SCRIPT))
        suite_text = f"""
            data: slide.h5ad
            seeds: 1
            out: out
            methods: recording
            commands:
              recording: PYTHON recording.py {{input}} {{output}} {{k}} {{seed}} {{note}} {directory}/record.json
              allocating: {{run: "PYTHON allocating.py {{output}} {{mb}}", returns: embedding, clustering: kmeans}}
              failing: sh -c 'echo no such package >&2; exit 3'
              no-output: "true"
            params:
              recording: {{note: "{SHELL_SYNTAX}"}}
              allocating: {{mb: [1, 300]}}
        """
        (directory / "suite.yaml").write_text(textwrap.dedent(suite_text).replace("PYTHON", sys.executable))
        run = workspace.execute_suite(load_suite(directory / "suite.yaml"))
    native_rows = run.results.query("clustering == 'native'")
    return SimpleNamespace(
        run=run,
        directory=directory,
        rows=native_rows.set_index("entry"),
        recording_row=native_rows.query("method == 'recording'").iloc[0],
        record=json.loads((directory / "record.json").read_text()),
    )


def test_command_receives_placeholder_values_verbatim(command_run):
    assert command_run.record["arguments"] == ["3", "0", SHELL_SYNTAX]


def test_command_receives_the_counts(command_run, sample):
    assert command_run.record["total_count"] == sample.tissue.x.sum()


def test_command_receives_no_labels(command_run):
    assert set(command_run.record["obs_columns"]) <= {"section", "array_row", "array_col"}
    assert "label" not in command_run.record["uns"]


def test_command_receives_no_real_barcodes(command_run, sample):
    assert set(command_run.record["spot_names"]).isdisjoint(sample.spots)


def test_command_directory_holds_only_its_input_and_script(command_run):
    assert sorted(command_run.record["files"]) == ["input.h5ad", "recording.py"]


@pytest.mark.parametrize("key", ["working_directory", "environment"])
def test_command_cannot_derive_the_path_of_the_data(command_run, key):
    assert str(command_run.directory) not in json.dumps(command_run.record[key])


def test_command_does_not_inherit_ray_variables(command_run):
    assert "RAY_JOB_ID" not in command_run.record["environment"]


def test_command_yields_a_native_and_a_matched_result(command_run):
    rows = command_run.run.results.query("method == 'recording'")
    assert list(rows["status"]) == ["ok", "ok"]
    assert set(rows["kind"]) == {"command"}


def test_command_domains_are_joined_by_spot_name(command_run, sample):
    x = sample.tissue.coords[:, 0]
    domains = command_run.run.read_domains(command_run.recording_row["result_id"])
    np.testing.assert_array_equal(domains == domains[x.argmax()], x > np.median(x))


def test_command_embedding_is_joined_by_spot_name(command_run, sample):
    actual = command_run.run.fitted(command_run.recording_row["result_id"])["embedding"]
    np.testing.assert_allclose(actual, sample.tissue.coords, rtol=1e-6)


def test_command_embedding_is_clustered_into_k_domains(command_run):
    assert command_run.rows.loc["allocating (mb=1)", "k_found"] == 3


def test_command_peak_memory_is_that_of_its_process_tree(command_run):
    assert command_run.rows.loc["allocating (mb=1)", "peak_mb"] < 100
    assert 300 < command_run.rows.loc["allocating (mb=300)", "peak_mb"] < 400


def test_command_time_includes_its_child_process(command_run):
    assert command_run.rows.loc["allocating (mb=1)", "seconds"] >= 0.5


@pytest.mark.parametrize(("entry", "cause"), [("failing", "status 3"), ("no-output", "without writing")])
def test_failed_command_message_names_the_cause(command_run, entry, cause):
    assert cause in command_run.rows.loc[entry, "message"]


def test_failed_command_traceback_includes_its_stderr(command_run):
    result_id = command_run.rows.loc["failing", "result_id"]
    assert "no such package" in command_run.run.records[result_id]["traceback"]


@pytest.mark.parametrize(
    "text",
    [
        '"","x"\n"row0","b"\n"row2","a"\n"row1","b"\n',
        '"domain"\n"row0" 2\n"row1" 2\n"row2" 1\n',
        '"","spot","domain"\n"1","row0",2\n"2","row1",2\n"3","row2",1\n',
        "row0;2,0\nrow1;2\nrow2;1\n",
    ],
)
def test_output_reader_accepts_the_table_formats_of_r(text, tmp_path):
    (tmp_path / "output.csv").write_text(text)
    arrays = command._read_output(tmp_path / "output.csv", SPOT_NAMES, "domains")
    assert {name: list(array) for name, array in arrays.items()} == {"domains": [1, 1, 0]}


@pytest.mark.parametrize(
    ("text", "returns", "message"),
    [
        ("spot,d\nrow0,1\nrow1,2\n", "domains", "each of the 3 spots"),
        ("spot,d\nrow0,1\nrow1,2\nrow2,NA\n", "domains", "1 spots no domain"),
        ("spot,a,b\nrow0,1,1\nrow1,2,2\nrow2,3,3\n", "domains", "returns: embedding"),
        ("spot,a,b\nrow0,1,1\nrow1,2,NA\nrow2,3,3\n", "embedding", "NaN"),
    ],
)
def test_output_reader_rejects_an_invalid_table(text, returns, message, tmp_path):
    (tmp_path / "output.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        command._read_output(tmp_path / "output.csv", SPOT_NAMES, returns)
