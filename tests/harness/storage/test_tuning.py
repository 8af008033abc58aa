"""Tuning: no sample is scored with parameters that it chose."""

from types import SimpleNamespace

import pandas as pd
import pytest

from tissuebench.datasets.errors import InputError
from tissuebench.harness import Suite, load_suite
from tissuebench.harness.reproduce.rerun import reproduce_run
from tissuebench.harness.reproduce.selection import Selection
from tissuebench.harness.runner import prepare_plan
from tissuebench.reports.statistics.leaderboard import build_leaderboards

# A sample has 100, 110 or 120 spots. The method finds its domains only if `target` is its spot count, and half finds
# them if `target` is 10 more, so each sample has another best value, and the others choose a known one for it.
PLUGIN = """
class Picky(Base):
    name = "picky"
    developed_on = ["study/a", "donor c"]
    search_space = {"target": [0, 100, 110, 120]}
    target: int = 0

    def fit(self, task):
        super().fit(task)
        spot_count = task.tissue.n_spots
        self.x = np.log1p(task.tissue.x.toarray())
        shuffled_count = {0: 0, 10: spot_count // 2}.get(self.target - spot_count, spot_count)
        self.x[:shuffled_count] = np.random.permutation(self.x)[:shuffled_count]
"""
SPOT_COUNTS = {"a": 100, "b": 110, "c": 120}


def list_sources(**roles):
    simulation = {"genes": 60, "layers": 3, "islands": 0, "depth": 30, "signal": 2, "image": False}
    return [
        {"simulate": simulation | {"spots": count}, "name": name, "donor": f"donor {name}", "role": roles.get(name)}
        for name, count in SPOT_COUNTS.items()
    ]


def get_native_rows(run):
    return run.results.query("clustering == 'native'")


def get_table(run):
    (leaderboard,) = build_leaderboards(run.results)
    return leaderboard.table


@pytest.fixture(scope="module")
def runs(open_workspace):
    """The later runs find every trial in the store."""
    with open_workspace() as workspace:
        settings = {"plugins": workspace.write_plugin(PLUGIN), "methods": "picky,coordinates", "search": "grid"}
        by_role = workspace.execute_suite(data=list_sources(a="Tune"), **settings)
        return SimpleNamespace(
            by_role=by_role,
            cross_validated=workspace.execute_suite(data=list_sources(), cross_validate="donor", **settings),
            unsplit=workspace.execute_suite(data=list_sources(), **settings),
            reproduction=reproduce_run(Selection(by_role, samples=["c"]), progress=False),
        )


def test_cross_validation_chooses_by_other_donors(runs):
    rows = get_native_rows(runs.cross_validated)
    scores = rows.query("method == 'picky' and tuning != 'tuned'").pivot(index="sample", columns="entry", values="ari")
    expected = {name: scores.drop(name).mean().idxmax() for name in SPOT_COUNTS}
    actual = rows.query("tuning == 'tuned'").set_index("sample")["configuration"].to_dict()
    assert actual == expected
    assert actual["a"] == "picky (target=120)"
    assert scores.loc["a"].idxmax() == "picky (target=100)"


def test_leaderboard_has_one_tuned_row_beside_default(runs):
    table = get_table(runs.cross_validated)
    assert set(table.index) == {"picky", "picky (tuned)", "coordinates"}
    assert table["rank"].notna().all()


def test_tuned_score_is_mean_over_held_out_samples(runs):
    expected = get_native_rows(runs.cross_validated).query("tuning == 'tuned'")["ari"].mean()
    assert get_table(runs.cross_validated).loc["picky (tuned)", "ari"] == pytest.approx(expected)


def test_test_samples_run_only_default_and_chosen_configuration(runs):
    rows = get_native_rows(runs.by_role).query("role == 'test' and method == 'picky'")
    assert set(rows["sample"]) == {"b", "c"}
    assert set(rows["configuration"]) == {"picky", "picky (target=100)"}


def test_tuning_samples_are_not_ranked(runs):
    (leaderboard,) = build_leaderboards(runs.by_role.results)
    assert set(leaderboard.results["sample"]) == {"b", "c"}


def test_sweep_without_split_ranks_only_default(runs):
    table = get_table(runs.unsplit)
    assert len(table) == 5
    assert set(table.index[table["rank"].notna()]) == {"picky", "coordinates"}


def test_plugin_declares_development_samples_by_name_or_donor(runs):
    rows = runs.unsplit.results
    assert set(rows.loc[rows["developed_on"], "sample"]) == {"a", "c"}


def test_tuned_run_is_reproduced(runs):
    trials = runs.reproduction.trials
    assert "picky (tuned)" in set(trials["entry"])
    assert set(trials["verdict"]) == {"identical"}
    assert runs.reproduction.rank_changes == []


def test_sample_sheet_gives_roles(tmp_path, simulated):
    for seed in (1, 2):
        simulated(seed=seed).to_anndata().write_h5ad(tmp_path / f"s{seed}.h5ad")
    pd.DataFrame({"path": ["s1.h5ad", "s2.h5ad"], "Role": ["test", "TUNE"]}).to_csv(tmp_path / "sheet.csv", index=False)
    plan = prepare_plan(load_suite(samples=tmp_path / "sheet.csv", methods="kmeans", search=2, seeds=1))
    assert plan.tuning_split.tuning_samples == {"s1": ("s2",)}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tune_on": "a,b,c"}, "Every sample has the role 'tune'"),
        ({"tune_on": "donor d"}, "Unknown sample, donor or data set"),
        ({"tune_on": "a", "cross_validate": "donor"}, "Use only one"),
        ({"tune_on": "a", "data": list_sources(a="test")}, "whose role is 'test'"),
        ({"tune_on": "a", "search": None}, "no method has several configurations"),
        ({"tune_on": "a", "labels": "none"}, "no labels"),
        ({"cross_validate": "dataset"}, "at least 2 values of `dataset`"),
        ({"cross_validate": "donor", "joint": True}, "--joint"),
        ({"cross_validate": "donor", "data": [entry | {"donor": None} for entry in list_sources()]}, "the donor of a"),
        ({"tune_on": "a", "data": [list_sources()[0], list_sources()[0] | {"name": "copy"}]}, "the same data"),
    ],
)
def test_invalid_split_is_input_error(settings, message):
    with pytest.raises(InputError, match=message):
        prepare_plan(Suite(**{"data": list_sources(), "methods": "kmeans", "search": 2} | settings))
