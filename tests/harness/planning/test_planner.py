"""The plan is plain data, and its trials share steps."""

import inspect
import os
import subprocess
import sys
from collections import defaultdict

import pytest

from tissuebench.harness import Suite
from tissuebench.harness.core.step import Step
from tissuebench.harness.inputs.run_inputs import load_inputs
from tissuebench.harness.planning import planner
from tissuebench.harness.planning.plan import Device
from tissuebench.harness.planning.planner import build_plan
from tissuebench.harness.steps.score import compute_common_space
from tissuebench.harness.storage.store import Store
from tissuebench.methods import registry
from tissuebench.reports.statistics.leaderboard import build_leaderboards
from tissuebench.reports.statistics.sweeps import iter_parameter_sweeps

DATA = {"simulate": {"spots": 300, "genes": 80, "layers": 3}}
PLUGIN = """\
from tissuebench.harness.extend import dataset, metric
from tissuebench.methods.interface import Method
class Custom(Method): name = "custom"
@metric
def spot_count(labels, domains): return len(labels)
@dataset
def study(): return "unused.h5ad"
"""


def find_callables(root, skipped_types=()):
    """Return the callables that `root` refers to, through containers and instance attributes."""
    callables = []
    visited_values = {}
    pending_values = [root]
    while pending_values:
        value = pending_values.pop()
        if id(value) in visited_values or isinstance(value, skipped_types):
            continue
        visited_values[id(value)] = value
        if callable(value):
            callables.append(value)
        elif isinstance(value, dict):
            pending_values += [*value, *value.values()]
        elif isinstance(value, list | tuple | set | frozenset):
            pending_values += value
        elif type(value).__module__.startswith("tissuebench"):
            pending_values += vars(value).values()
    return callables


@pytest.fixture(scope="module")
def mixed_suite(tmp_path_factory):
    """A suite with a plug-in, a command that reports its versions, and a method whose members can use a GPU."""
    plugin_path = tmp_path_factory.mktemp("plugin") / "custom.py"
    plugin_path.write_text(PLUGIN)
    commands = {"external": {"run": "true {output}", "versions": "echo 1.0"}}
    methods = "custom,kmeans,consensus,nearest-label"
    return Suite(data=DATA, plugins=plugin_path, commands=commands, methods=methods, domains="3,auto", seeds=1)


@pytest.fixture(scope="module")
def mixed_plan(mixed_suite):
    return build_plan(mixed_suite, load_inputs(mixed_suite), Device("cuda"))


def test_plan_holds_no_callables_outside_its_steps(mixed_plan):
    assert find_callables(mixed_plan, skipped_types=Step) == []


def test_steps_hold_only_module_level_functions(mixed_plan):
    functions = find_callables(mixed_plan)
    assert compute_common_space in functions
    for function in functions:
        assert inspect.isfunction(function)
        assert function.__qualname__ in vars(sys.modules[function.__module__])


@pytest.mark.usefixtures("mixed_plan")  # it imports the libraries first, and some of those start processes on import
def test_build_plan_starts_no_process(mixed_suite, monkeypatch):
    inputs = load_inputs(mixed_suite)

    def reject_call(*arguments, **_):
        pytest.fail(f"build_plan started a process: {arguments}")

    with monkeypatch.context() as patch:
        patch.setattr(subprocess.Popen, "_execute_child", reject_call)
        for name in ("fork", "posix_spawn", "system"):
            patch.setattr(os, name, reject_call)
        assert build_plan(mixed_suite, inputs, Device("cuda")).trials


@pytest.fixture(scope="module")
def stmvc_plan():
    methods = ["stmvc", "stmvc-m", "sgate-slg", "sgate-hsg", "ae"]
    suite = Suite(data=DATA, methods=methods, seeds=2, split="blocks,random", revealed="0.3,0.7")
    return build_plan(suite, load_inputs(suite), Device())


def test_semi_supervised_method_has_a_trial_for_each_seed_split_and_fraction(stmvc_plan):
    semi_supervised_method_count = 5  # with the control
    assert len(stmvc_plan.trials) == 2 * (semi_supervised_method_count * 2 * 2 + 1)


def test_features_are_shared_across_variants_and_splits(stmvc_plan, tmp_path):
    target_steps = (step for trial in stmvc_plan.trials for step in trial.get_target_steps())
    seeds_by_function = defaultdict(list)
    for step in Store(tmp_path).list_missing_steps(target_steps):
        if step.is_feature:
            seeds_by_function[step.arguments["function"]].append(step.seed)
    autoencoder = registry.get_method_class("ae")().features()["embedding"].function
    assert seeds_by_function.pop(compute_common_space) == [0]
    assert seeds_by_function.pop(autoencoder) == [0, 1]
    # The tile features take the seed. Their graph does not, but has a step for the features of each seed.
    assert sorted(seeds_by_function.values()) == [[0, 0], [0, 1]]


@pytest.fixture(scope="module")
def sweep_run(open_workspace):
    """A run of two parameter values with three values of K."""
    with open_workspace() as workspace:
        return workspace.run_suite(
            methods="kmeans", params={"kmeans": {"components": [2, 20]}}, domains="3,5,calinski-harabasz"
        )


def test_one_fit_serves_every_k(sweep_run):
    assert len({record["fitted"] for record in sweep_run.records.values()}) == 2


def test_each_k_has_its_own_leaderboard(sweep_run):
    actual = [leaderboard.title.rpartition(" · ")[2] for leaderboard in build_leaderboards(sweep_run.results)]
    assert actual == ["K = 3", "K = 5", "K chosen by each method"]


def test_parameter_grid_is_reported_as_a_sweep(sweep_run):
    leaderboard = list(build_leaderboards(sweep_run.results))[1]
    ((title, means),) = iter_parameter_sweeps(leaderboard)
    assert title == "kmeans: components"
    assert list(means["value"]) == ["2", "20"]
    assert list(means["ari"]) == list(sweep_run.results.query("k_requested == 5 and clustering == 'native'")["ari"])


@pytest.mark.parametrize(
    ("cpu_count", "ray_address", "expected"), [(8, None, 2), (1, None, 1), (1, "127.0.0.1:6379", 2)]
)
def test_large_sample_has_two_threads_unless_it_runs_on_a_single_cpu(cpu_count, ray_address, expected, monkeypatch):
    monkeypatch.setattr(planner, "TWO_THREAD_MIN_SPOTS", 300)
    monkeypatch.setattr(planner, "get_cpu_count", lambda: cpu_count)
    suite = Suite(data=DATA, methods="kmeans", seeds=1, ray_address=ray_address)

    plan = build_plan(suite, load_inputs(suite), Device())

    assert {result.cluster_step.threads for result in plan.trials[0].results} == {expected}
