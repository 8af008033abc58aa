import pytest

from tissuebench.datasets.errors import InputError
from tissuebench.reports.inputs import ReportSelection
from tissuebench.reports.leaderboard_text import list_caveats
from tissuebench.reports.selection import apply_selection


@pytest.fixture(scope="module")
def run(make_results, make_run_data):
    results = make_results({"a (light)": [0.1, 0.2], "a (n=5, light)": [0.3, 0.4], "b": [0.5, 0.6]}, tuning="")
    results.loc[:1, "params"] = '{"n": 30, "m": 1}'
    results.loc[2:3, ["params", "changed_params", "tuning"]] = ['{"n": 5, "m": 1}', "n", "sweep"]
    return make_run_data(results)


def list_entries(run, **fields):
    return list(apply_selection(run, ReportSelection(**fields)).results["entry"].unique())


def test_default_entry_of_a_sweep_shows_the_swept_value(run):
    assert list_entries(run) == ["a (n=30, light)", "a (n=5, light)", "b"]


def test_method_selects_all_its_entries(run):
    assert list_entries(run, only_methods=("a",)) == ["a (n=30, light)", "a (n=5, light)"]


def test_renamed_method_keeps_its_parameters(run):
    assert list_entries(run, rename={"a": "A", "a (n=5, light)": "Small"}) == ["A (n=30, light)", "Small", "b"]


def test_limited_report_has_only_those_samples_and_says_so(run):
    limited_run = apply_selection(run, ReportSelection(only_samples=("s1",)))
    assert list(limited_run.results["ari"]) == [0.2, 0.4, 0.6]
    assert "on 1 of 2 samples" in list_caveats(limited_run)[0]


def test_columns_are_named_by_key_or_heading(run):
    actual = apply_selection(run, ReportSelection(columns=("ARI", "peak mb", "spread"))).selection.columns
    assert actual == ("ari", "peak_mb", "spread")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"only_methods": ("z",)}, "--only-methods"),
        ({"only_samples": ("z",)}, "--only-samples"),
        ({"columns": ("z",)}, "Unknown column"),
        ({"rename": {"z": "b"}}, "--rename"),
        ({"rename": {"a (light)": "b"}}, "one name"),
    ],
)
def test_invalid_selection_is_rejected(run, fields, message):
    with pytest.raises(InputError, match=message):
        apply_selection(run, ReportSelection(**fields))
