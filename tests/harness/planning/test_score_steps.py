"""The steps that compute one metric each, after the combined scoring step has failed."""

import pytest

from tissuebench.harness import Suite
from tissuebench.harness.core.step import Step
from tissuebench.harness.planning.score_steps import METRIC_ARGUMENTS, split_score_step
from tissuebench.harness.runner import prepare_plan
from tissuebench.metrics.registry import INTEGRATION_METRICS, METRICS


@pytest.fixture(scope="module")
def score_step():
    """The scoring step of a joint fit, which has every kind of parent."""
    suite = Suite(data={"simulate": {"spots": 100, "sections": 2}}, methods="random", joint=True, seeds=1)
    return prepare_plan(suite).trials[0].results[0].score_step


@pytest.fixture(scope="module")
def metric_steps(score_step):
    return split_score_step(score_step)


def test_split_has_a_step_for_every_metric(metric_steps):
    assert metric_steps.keys() == METRICS.keys()


def test_split_steps_have_distinct_keys(metric_steps, score_step):
    assert len({score_step.key, *(step.key for step in metric_steps.values())}) == 1 + len(METRICS)


def test_split_step_has_only_the_parents_that_its_metric_needs(metric_steps):
    expected = {name: {"fit_result", "cluster_result"} for name in METRICS}
    expected["coherence"].add("common_space")
    for name in INTEGRATION_METRICS:
        expected[name].add("integration_scores")
    actual = {
        metric_name: {name for name, source in step.inputs.items() if isinstance(source, Step)}
        for metric_name, step in metric_steps.items()
    }
    assert actual == expected


def test_split_step_computes_only_its_metric(metric_steps):
    for metric_name, step in metric_steps.items():
        actual = [name for group in METRIC_ARGUMENTS for name in step.arguments[group]]
        if integration_step := step.inputs.get("integration_scores"):
            actual += integration_step.arguments["integration_metrics"]
        assert actual == [metric_name]
