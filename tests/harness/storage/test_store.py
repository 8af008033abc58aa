"""The store's lock, its format check, and writes to a full disk."""

import errno
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from tissuebench.datasets.errors import InputError
from tissuebench.harness import open_run, run
from tissuebench.harness.core.atomic_write import write_file
from tissuebench.harness.storage.store import Store

MAX_STEP_COUNT = 3  # that the simulated disk has room for


@pytest.fixture(scope="module")
def full_disk(open_workspace):
    """A run that fills the disk partway through a write, and its resumption."""
    write_bytes = Path.write_bytes
    with open_workspace() as workspace:
        output_directory = workspace.directory / "out"

        def stat_steps():
            return {path: path.stat().st_mtime_ns for path in output_directory.glob("store/steps/[!.]*.npz")}

        def write_until_full(path, content):
            if len(stat_steps()) < MAX_STEP_COUNT:
                return write_bytes(path, content)
            write_bytes(path, content[:10])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with pytest.MonkeyPatch.context() as monkeypatch, pytest.raises(InputError) as exception_info:
            monkeypatch.setattr(Path, "write_bytes", write_until_full)
            workspace.execute_suite(seeds=2)
        outcome = SimpleNamespace(message=str(exception_info.value), steps_before=stat_steps())
        outcome.partial_paths = list(output_directory.rglob(".partial*"))
        outcome.resumed_run = workspace.execute_suite(seeds=2)
        outcome.steps_after = stat_steps()
    return outcome


def test_full_disk_error_names_the_cause(full_disk):
    assert re.search("Failed to write .*No space left", full_disk.message)


def test_full_disk_keeps_the_completed_steps(full_disk):
    assert len(full_disk.steps_before) == MAX_STEP_COUNT


def test_full_disk_leaves_no_partial_file(full_disk):
    assert full_disk.partial_paths == []


def test_run_resumes_after_a_full_disk(full_disk):
    assert full_disk.resumed_run.ok
    assert full_disk.steps_before.items() <= full_disk.steps_after.items()


def test_concurrent_runs_can_share_a_cache(execute_suite, tmp_path):
    def compute_scores(name):
        return list(execute_suite(methods="kmeans", out=tmp_path / name, cache=tmp_path / "cache").results["ari"])

    with ThreadPoolExecutor() as pool:
        actual = list(pool.map(compute_scores, ["first", "second"]))
    expected = list(execute_suite(methods="kmeans").results["ari"])
    assert actual == [expected, expected]


def test_run_rejects_a_locked_output_directory(sample_path, tmp_path):
    with Store(tmp_path / "out").lock(), pytest.raises(InputError, match="Another run"):
        run(data=sample_path, methods="random", out=tmp_path / "out")


def test_run_rejects_a_directory_with_a_users_results_file(sample_path, tmp_path):
    (tmp_path / "results.csv").write_text("user content")
    with pytest.raises(InputError, match="of its own"):
        run(data=sample_path, methods="random", out=tmp_path)
    assert (tmp_path / "results.csv").read_text() == "user content"


def test_open_run_rejects_a_later_format(tmp_path):
    write_file(tmp_path / "store/format.json", '{"format": 2, "id": "x"}')
    with pytest.raises(InputError, match="Upgrade"):
        open_run(tmp_path)
