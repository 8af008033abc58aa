"""Only files that tissuebench wrote are replaced, moved or deleted."""

import json
import shutil
from pathlib import Path

import pytest

from tissuebench.datasets.errors import InputError
from tissuebench.harness.cli import main
from tissuebench.harness.core.atomic_write import write_file
from tissuebench.harness.outputs.inventory import RUN_INVENTORY, Inventory

FORMAT_1 = Path(__file__).parents[1] / "format-1"
USER_FILES = ["report/figures/mine.pdf", "report/notes/a.txt", "failures/notes.txt", ".partial-thesis.tex"]


def read_tree(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def publish_report_files(directory, contents):
    with Inventory(directory).replace_outputs(["report"]) as staging_directory:
        for name, text in contents.items():
            write_file(staging_directory / "report" / name, text)


def test_report_keeps_the_files_that_a_user_added(tmp_path):
    output_directory = shutil.copytree(FORMAT_1, tmp_path / "out")
    assert main(["report", str(output_directory)]) == 0
    for name in USER_FILES:
        write_file(output_directory / name, "mine")
    assert main(["report", str(output_directory)]) == 0
    assert [(output_directory / name).read_text() for name in USER_FILES] == ["mine"] * len(USER_FILES)


@pytest.mark.parametrize("manifest", ['{"merged": true}', "[1]", "not JSON"])
def test_merged_report_refuses_a_users_directory(tmp_path, manifest):
    project = tmp_path / "project"
    for name, text in {"merged/all.h5ad": "x", "results.csv": "mine", "manifest.json": manifest}.items():
        write_file(project / name, text)
    expected = read_tree(project)
    assert main(["report", str(FORMAT_1), "--out", str(project)]) == 2
    assert read_tree(project) == expected


def test_merged_report_replaces_an_earlier_one_and_keeps_user_files(tmp_path):
    command = ["report", str(FORMAT_1), "--out", str(tmp_path)]
    assert main(command) == 0
    write_file(tmp_path / USER_FILES[0], "mine")
    assert main(command) == 0
    assert (tmp_path / USER_FILES[0]).read_text() == "mine"


def test_replacement_deletes_outdated_outputs(tmp_path):
    publish_report_files(tmp_path, {"figures/old.png": "1", "index.html": "1"})
    publish_report_files(tmp_path, {"index.html": "2"})
    assert read_tree(tmp_path / "report") == {"index.html": b"2"}


def test_replacement_refuses_to_overwrite_a_user_file(tmp_path):
    publish_report_files(tmp_path, {"index.html": "1"})
    write_file(tmp_path / "report/claims.html", "mine")
    with pytest.raises(InputError, match=r"claims\.html was not written by tissuebench"):
        publish_report_files(tmp_path, {"index.html": "2", "claims.html": "2"})
    assert read_tree(tmp_path / "report") == {"index.html": b"1", "claims.html": b"mine"}


def test_replacement_without_an_inventory_deletes_only_linked_files(tmp_path):
    pages = {"index.html": '<a href="samples/a.html">', "samples/a.html": '<img src="../figures/a.png">'}
    for name, text in (pages | {"figures/a.png": "old", "figures/mine.png": "mine"}).items():
        write_file(tmp_path / "report" / name, text)
    publish_report_files(tmp_path, {"index.html": "new"})
    assert read_tree(tmp_path / "report") == {"index.html": b"new", "figures/mine.png": b"mine"}


def test_inventory_ignores_paths_outside_the_outputs(tmp_path):
    output_directory = tmp_path / "out"
    write_file(tmp_path / "private/key", "mine")
    names = ["report/../../private/key", str(tmp_path / "private/key"), "report/link/key"]
    write_file(output_directory / RUN_INVENTORY, json.dumps({"files": dict.fromkeys(names, ""), "report": None}))
    (output_directory / "report").mkdir()
    (output_directory / "report/link").symlink_to(tmp_path / "private")
    publish_report_files(output_directory, {"index.html": "new"})
    assert (tmp_path / "private/key").read_text() == "mine"


def test_archiving_moves_only_the_outputs(tmp_path):
    for _ in range(2):
        publish_report_files(tmp_path, {"index.html": "old"})
        write_file(tmp_path / "report/mine.txt", "mine")
        Inventory(tmp_path).move_outputs(tmp_path / "earlier")
        assert read_tree(tmp_path / "report") == {"mine.txt": b"mine"}
        assert (tmp_path / "earlier/report/index.html").read_text() == "old"
