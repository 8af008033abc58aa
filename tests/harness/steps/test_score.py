"""The scores of joint fits, over all sections and in each."""

import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from tissuebench.reports.statistics.leaderboard import build_leaderboards


@pytest.fixture(scope="module")
def joint_sample(simulated):
    return simulated(spots=600, sections=2, batch_effect=0.3, image=False)


@pytest.fixture(scope="module")
def joint_run(open_workspace, joint_sample):
    """An uncorrected joint run on two files, each with one section of `joint_sample`."""
    with open_workspace() as workspace:
        paths = [workspace.directory / f"{name}.h5ad" for name in joint_sample.section_names]
        for section, path in zip(joint_sample.split_by_section(), paths, strict=True):
            section.to_anndata().write_h5ad(path)
        methods = "deepst,deepst-nodan,harmony,kmeans"
        return workspace.run_suite(data=paths, methods=methods, joint=True, batch_correction=False)


@pytest.fixture(scope="module")
def joint_rows(joint_run):
    return joint_run.results.query("clustering == 'native'").set_index("method")


@pytest.fixture(scope="module")
def unlabelled_run(open_workspace):
    """A joint run without labels and without a requested K."""
    with open_workspace() as workspace:
        data = {"simulate": {"spots": 200, "sections": 2}, "labels": "none"}
        return workspace.run_suite(data=data, methods="harmony,random", joint=True)


def test_joint_fit_is_on_the_integration_track(joint_rows):
    assert set(joint_rows["track"]) == {"integration"}


def test_joint_fit_is_scored_over_all_sections(joint_run, joint_rows, joint_sample):
    assert list(joint_rows["n_spots"]) == [600] * 4
    for row in joint_rows.itertuples():
        expected = adjusted_rand_score(joint_sample.labels.codes, joint_run.read_domains(row.result_id))
        assert row.ari == pytest.approx(expected)


def test_joint_fit_is_scored_in_each_section(joint_run, joint_rows, joint_sample):
    section_scores = pd.read_csv(joint_run.output_directory / "sections.csv").set_index(["result_id", "section"])
    for result_id in joint_rows["result_id"]:
        expected = adjusted_rand_score(joint_sample.labels.codes[300:], joint_run.read_domains(result_id)[300:])
        assert section_scores.loc[(result_id, "s2"), "ari"] == pytest.approx(expected)


def test_ilisi_shows_that_the_discriminator_mixes_sections(joint_rows):
    assert joint_rows.loc["deepst", "ilisi"] > 0.3
    assert joint_rows.loc["deepst-nodan", "ilisi"] < 0.05


def test_ari_shows_that_harmony_removes_the_batch_effect(joint_rows):
    assert joint_rows.loc["harmony", "ari"] > joint_rows.loc["kmeans", "ari"] + 0.1


def test_report_shows_the_section_scores(joint_run):
    assert "ARI in each section" in (joint_run.output_directory / "report/index.html").read_text()


def test_unlabelled_joint_fit_chooses_k(unlabelled_run):
    assert unlabelled_run.ok
    assert (unlabelled_run.results["k_found"] >= 2).all()


def test_unlabelled_joint_fit_has_only_label_free_scores(unlabelled_run):
    assert unlabelled_run.results["ari"].isna().all()
    assert unlabelled_run.results["batch_silhouette"].notna().all()


def test_unlabelled_joint_fit_has_an_unranked_leaderboard(unlabelled_run):
    (leaderboard,) = build_leaderboards(unlabelled_run.results)
    assert leaderboard.title == "simulated · integration · one automatic K for all methods · no labels"
    assert not leaderboard.ranked
