import pytest

from tissuebench.reports.statistics.ablations import compute_ablations


def test_ablation_pairs_the_entries_with_default_parameters(make_leaderboard):
    outcomes = {
        "deepst (layer=GAT, light)": [0.9] * 3,
        "deepst (light)": [0.5, 0.6, 0.4],
        "deepst-noaug": [0.4, 0.5, 0.1],
    }
    table, _ = compute_ablations(make_leaderboard(outcomes))
    (row,) = table.to_dict("records")
    assert row["part"] == "Augmentation"
    assert row["with"] == "deepst (light)"
    assert row["mean"] == pytest.approx(0.5 / 3)


def test_morphology_ablation_excludes_an_entry_without_its_image(make_leaderboard):
    outcomes = {"deepst (light, no image)": [0.5], "deepst-nomorph": [0.5], "deepst-noaug": [0.4]}
    table, _ = compute_ablations(make_leaderboard(outcomes))
    assert list(table["part"]) == ["Augmentation"]
