"""The columns of a result row that describe its method."""

import pytest

from tissuebench.harness import Suite
from tissuebench.harness.core.step import StepFailure
from tissuebench.harness.runner import prepare_plan
from tissuebench.harness.storage.run_record import build_result_records
from tissuebench.harness.storage.store import Store

PLUGIN = """
    class Network(Base):
        name = "network"
        image_optional = True
        width: int = 1
        depth: int = 1
        budget: str = "light"
"""


@pytest.fixture
def build_rows(sample_path, write_plugin, tmp_path):
    """A function that returns the rows of a suite. Every fit counts as failed, so that no step has to run."""

    def build_suite_rows(**settings):
        defaults = {"data": sample_path, "plugins": write_plugin(PLUGIN), "methods": "network", "seeds": 1}
        plan = prepare_plan(Suite(**defaults | settings))
        failures = {trial.results[0].fit_step.key: StepFailure("failed", "Not executed.") for trial in plan.trials}
        return [record["row"] for record in build_result_records(plan, plan.trials, Store(tmp_path / "out"), failures)]

    return build_suite_rows


def test_changed_params_names_the_non_default_parameters_except_the_budget(build_rows):
    rows = build_rows(params={"network": {"width": [1, 2], "depth": [1, 3]}}, budget="paper")
    assert {row["entry"]: row["changed_params"] for row in rows} == {
        "network (paper)": "",
        "network (width=2, paper)": "width",
        "network (depth=3, paper)": "depth",
        "network (width=2, depth=3, paper)": "width depth",
    }


def test_entry_marks_a_sample_without_the_optional_image(build_rows, sample_path):
    rows = build_rows(data=[sample_path, {"path": sample_path, "name": "imageless", "image": "none"}])
    actual = {row["sample"]: row["entry"] for row in rows}
    assert actual == {"slide": "network (light)", "imageless": "network (light, no image)"}
