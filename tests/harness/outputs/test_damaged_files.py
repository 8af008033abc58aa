"""A damaged file is rebuilt, or named in a one-line error."""

import shutil

import pytest

from tissuebench.harness import open_run, run
from tissuebench.harness.cli import main
from tissuebench.harness.outputs.mlflow_sync import MlflowClient, get_local_uri


def truncate_content(content):
    return content[:20]


def zero_middle_third(content):
    start = len(content) // 3
    return content[:start] + bytes(len(content) // 3) + content[start + len(content) // 3 :]


def read_page_without_footer(output_directory):
    return (output_directory / "report/samples/slide.html").read_text().partition("<footer")[0]


@pytest.fixture(scope="module")
def settings(sample, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "slide.h5ad"
    sample.to_anndata().write_h5ad(path)
    return {"data": path, "methods": "kmeans", "seeds": 1, "progress": False}


@pytest.fixture(scope="module")
def original_run(ray_instance, settings, tmp_path_factory):
    directory = tmp_path_factory.mktemp("original")
    return run(out=directory / "out", cache=directory / "cache", **settings)


@pytest.fixture
def output_directory(original_run, tmp_path):
    shutil.copytree(original_run.output_directory.parent, tmp_path, dirs_exist_ok=True)
    return tmp_path / "out"


@pytest.mark.parametrize("damage", [truncate_content, zero_middle_third])
def test_run_rebuilds_every_damaged_file(original_run, settings, output_directory, damage, tmp_path):
    paths = [*tmp_path.glob("out/store/*/*"), *tmp_path.glob("cache/*"), *tmp_path.glob("out/*.*")]
    for path in [*paths, output_directory / "store/latest.json"]:
        path.write_bytes(damage(path.read_bytes()))

    rebuilt_run = run(out=output_directory, cache=tmp_path / "cache", **settings)

    assert rebuilt_run.results["ari"].equals(original_run.results["ari"])
    assert len(open_run(output_directory).read_spots("slide")) == 300
    assert read_page_without_footer(output_directory) == read_page_without_footer(original_run.output_directory)
    assert len(MlflowClient(get_local_uri(output_directory)).search_runs(["1"])) == 2


@pytest.mark.parametrize("content", ["", "{}", "[]"])
def test_lock_rebuilds_a_damaged_format_file(output_directory, content):
    (output_directory / "store/format.json").write_text(content)
    with open_run(output_directory).store.lock():
        assert open_run(output_directory).store.id


@pytest.mark.parametrize("pattern", ["steps/*", "spots/*", "runs/*", "latest.json"])
@pytest.mark.parametrize("damage", [zero_middle_third, lambda _: b"{}"])
def test_report_names_a_file_that_it_cannot_rebuild(output_directory, pattern, damage, capsys):
    paths = list((output_directory / "store").glob(pattern))
    for path in paths:
        path.write_bytes(damage(path.read_bytes()))
    assert main(["report", str(output_directory)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert any(str(path) in line for path in paths)
