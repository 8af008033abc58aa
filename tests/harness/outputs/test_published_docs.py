"""The suite `standard` on local copies, and the docs that are written from its results."""

from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import PIL.Image
import pytest
from sklearn.metrics import adjusted_rand_score

from tissuebench.datasets.errors import InputError
from tissuebench.harness import load_suite, open_run
from tissuebench.harness.outputs.published_docs import END_MARKER, START_MARKER, write_published_docs

ROOT = Path(__file__).parents[3]
PAGE_NAMES = ("README.md", "docs/leaderboard.md")
PLUGIN = """
class Pictured(Base):
    name = "pictured"
    needs = ("image",)
    def fit(self, task):
        raise ValueError("no fit")
"""


def create_checkout(directory):
    (directory / "docs").mkdir(parents=True)
    for name in PAGE_NAMES:
        (directory / name).write_text((ROOT / name).read_text("utf-8"), "utf-8")
    return directory


@pytest.fixture(scope="module")
def published(open_workspace, simulated):
    """`coordinates` has two seeds. `pictured` has one, skips BZ9, and fails on BZ5."""
    with open_workspace() as workspace:
        directory = workspace.directory
        (directory / "starmap").mkdir()
        for name, has_image in {"BZ5": True, "BZ9": False}.items():
            adata = simulated(spots=100, genes=20, image=has_image, seed=has_image).to_anndata()
            adata.write_h5ad(directory / "starmap" / f"mpfc_{name}.h5ad")
        settings = {"methods": "coordinates,pictured", "seeds": 2, "max_seeds": {"pictured": 1}}
        settings |= {"plugins": workspace.write_plugin(PLUGIN), "data_root": directory, "out": directory / "out"}
        run = workspace.execute_suite(load_suite("standard", **settings))
        checkout = create_checkout(directory / "checkout")
        write_published_docs([run], checkout)
        return SimpleNamespace(run=run, checkout=checkout, scores=pd.read_csv(checkout / "docs" / "leaderboard.csv"))


def compute_mean_ari(run, sample_name):
    rows = run.results.query("sample == @sample_name and status == 'ok' and clustering == 'native'")
    labels = run.read_spots(sample_name)["label"]
    return rows["result_id"].map(lambda result_id: adjusted_rand_score(labels, run.read_domains(result_id))).mean()


def test_scores_cover_the_local_copies_with_the_seeds_of_each_method(published):
    assert published.scores[["sample", "entry", "seeds", "failed"]].to_numpy().tolist() == [
        ["starmap-mpfc/BZ5", "coordinates", 2, 0],
        ["starmap-mpfc/BZ5", "pictured", 1, 1],
        ["starmap-mpfc/BZ9", "coordinates", 2, 0],
    ]


def test_csv_and_pages_have_the_scores_of_the_domains(published):
    first, second = (compute_mean_ari(published.run, f"starmap-mpfc/{name}") for name in ("BZ5", "BZ9"))
    assert published.scores["ari"].tolist() == pytest.approx([first, 0, second], abs=1e-4)
    for name in PAGE_NAMES:
        assert f"| coordinates | {(first + second) / 2:.3f} |" in (published.checkout / name).read_text("utf-8")


@pytest.mark.parametrize("name", PAGE_NAMES)
def test_pages_name_the_methods_that_were_not_run(published, name):
    note = (published.checkout / name).read_text("utf-8").partition("It has no results of ")[2].partition("\n")[0]
    assert "`stagate`" in note
    assert "`coordinates`" not in note
    assert "`harmony`" not in note  # it needs a joint fit, which the suite does not have


def test_csv_has_the_versions(published):
    assert set(published.scores["python"]) == {published.run.manifest["python"]}


def test_page_shows_a_method_that_ran_on_some_samples_and_its_failure(published):
    page = (published.checkout / "docs" / "leaderboard.md").read_text("utf-8")
    assert "the 1 of 2 samples that pictured ran on" in page
    assert "| pictured | failed | starmap-mpfc/BZ5 |" in page


@pytest.mark.parametrize("name", PAGE_NAMES)
def test_text_outside_the_markers_is_unchanged(published, name):
    expected, actual = ((directory / name).read_text("utf-8") for directory in (ROOT, published.checkout))
    assert actual.partition(START_MARKER)[0] == expected.partition(START_MARKER)[0]
    assert actual.partition(END_MARKER)[2] == expected.partition(END_MARKER)[2]


@pytest.mark.parametrize("name", ["leaderboard.png", "maps.png"])
def test_figure_is_not_blank(published, name):
    with PIL.Image.open(published.checkout / "docs" / name) as image:
        assert image.convert("L").getextrema()[0] < 128


def test_missing_marker_is_rejected_before_anything_is_written(published, tmp_path):
    (create_checkout(tmp_path) / "docs" / "leaderboard.md").write_text(START_MARKER)
    with pytest.raises(InputError, match="once each"):
        write_published_docs([published.run], tmp_path)
    assert (tmp_path / "README.md").read_text("utf-8") == (ROOT / "README.md").read_text("utf-8")


def test_run_of_another_suite_is_rejected(published, tmp_path):
    run = open_run(published.run.output_directory)
    run.manifest["suite"]["name"] = "quick"
    with pytest.raises(InputError, match="holds the suite 'quick'"):
        write_published_docs([run], create_checkout(tmp_path))
