"""The setting `perturb`, and the trials that it adds."""

import pytest

from tissuebench.datasets.errors import InputError
from tissuebench.harness import load_suite
from tissuebench.harness.cli import build_parser
from tissuebench.harness.runner import prepare_plan

SIMULATION = {"simulate": {"spots": 100, "genes": 20, "image": False}}


def plan_trials(**settings):
    return prepare_plan(load_suite(**{"data": SIMULATION, "methods": "random", "seeds": 2} | settings)).trials


def test_flag_file_and_mapping_build_the_same_suite(tmp_path):
    path = tmp_path / "benchmark.yaml"
    path.write_text("data: dlpfc\nperturb:\n  counts: [0.5, 10%]\n  jitter: 2\n")
    flags = build_parser().parse_args(["run", "--perturb", "counts=0.5,0.1", "--perturb", "jitter=2"])
    expected = load_suite(data="dlpfc", perturb={"counts": [0.5, 0.1], "jitter": 2})
    assert expected.perturb.list_degrees() == [("counts", 0.5), ("counts", 0.1), ("jitter", 2)]
    assert load_suite(path) == expected
    assert load_suite(data="dlpfc", perturb=flags.perturb) == expected


@pytest.mark.parametrize(
    ("perturb", "message"),
    [
        ("counts", "KIND=DEGREE"),
        ("counts=", "at least one degree"),
        ("count=0.5", "Did you mean 'counts'"),
        ("genes=500", "fraction that remains"),
        ("spots=0,5", "fraction that remains"),
        ("jitter=0,5", "spot spacings"),
        ("jitter=nan", "spot spacings"),
        ("spots=0.01", "No sample can take --perturb"),
    ],
)
def test_invalid_perturbation_is_rejected(perturb, message):
    with pytest.raises(InputError, match=message):
        plan_trials(perturb=perturb)


def test_all_methods_receive_the_copy_of_their_seed():
    trials = plan_trials(methods="random,coordinates", perturb="genes=0.5")
    assert [(trial.sample.name, trial.seed) for trial in trials[4:]] == [
        (f"simulated-0 (genes=0.5, seed {seed})", seed) for seed in (0, 0, 1, 1)
    ]


def test_unperturbed_trials_keep_their_ids():
    assert [trial.id for trial in plan_trials(perturb="spots=0.5")[:2]] == [trial.id for trial in plan_trials()]


def test_unlabelled_sample_runs_without_copies_and_has_the_reason():
    trials = plan_trials(data=[SIMULATION, SIMULATION | {"name": "B", "labels": "none"}], perturb="jitter=1,2")
    (sample,) = {trial.sample for trial in trials if trial.sample.original_name == "B"}
    assert "not perturbed by jitter=1,2: it has no labels" in sample.format_summary()


def test_tuning_split_is_rejected():
    with pytest.raises(InputError, match="--perturb cannot be combined"):
        plan_trials(perturb="jitter=1", cross_validate="dataset")
