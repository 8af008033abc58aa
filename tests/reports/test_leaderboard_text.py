import numpy as np
import pytest

from tissuebench.reports.leaderboard_text import format_summary, list_dataset_notes

OUTCOMES = {"a": [0.5, 0.6], "b": [0.3, 0.2]}


@pytest.mark.parametrize(("datasets", "expected"), [("xyxy", "Overall · unsupervised"), ("xxxx", "x · unsupervised")])
def test_summary_starts_with_the_overall_table_of_several_data_sets(make_results, make_run_data, datasets, expected):
    assert format_summary(make_run_data(make_results(OUTCOMES, dataset=list(datasets)))).splitlines()[1] == expected


def test_note_names_a_score_that_covers_fewer_samples(make_results, make_run_data):
    summary = format_summary(make_run_data(make_results(OUTCOMES, nmi=[0.1, np.nan, 0.2, 0.3])))
    assert "Peak MB is the maximum over the trials. NMI covers fewer than the 2 samples for a (1)." in summary


def test_note_names_the_samples_of_an_inferred_data_set(make_results, make_run_data):
    (note,) = list_dataset_notes(make_run_data(make_results(OUTCOMES), dataset_inferred=True))
    assert "d (s0, s1)" in note


def test_note_explains_the_pooling_in_an_older_store(make_results, make_run_data):
    run = make_run_data(make_results(OUTCOMES, dataset="local"))
    for record in run.manifest["samples"].values():
        del record["dataset_inferred"]
    assert list_dataset_notes(run)[0].startswith("'local' pools all samples")


def test_note_names_the_platforms_of_a_mixed_data_set(make_results, make_run_data):
    run = make_run_data(make_results(OUTCOMES), platform="Visium")
    run.manifest["samples"]["s1"]["platform"] = "Xenium"
    assert list_dataset_notes(run) == ["d pools the platforms Visium and Xenium."]
