"""The tracker's thread, with MLflow's logger replaced."""

import queue
import sys
from unittest.mock import Mock

import pytest

from tissuebench.harness import load_suite
from tissuebench.harness.outputs.live_tracking import LiveTracker
from tissuebench.harness.runner import execute_plan, prepare_plan
from tissuebench.harness.storage.store import Store

pytestmark = pytest.mark.usefixtures("ray_instance")

TIMEOUT_SECONDS = 60


def test_logger_and_modules_are_ready_before_the_first_trial_finishes(tmp_path, sample_path, write_plugin, monkeypatch):
    """The trial waits for the file that the preloaded module writes."""
    marker_path = tmp_path / "imported"
    (tmp_path / "preloaded_module.py").write_text(f"open({str(marker_path)!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("tissuebench.harness.runner.REPORT_MODULES", ["preloaded_module"])
    logger_class = Mock()
    monkeypatch.setitem(sys.modules, "tissuebench.harness.outputs.mlflow_sync", Mock(RunLogger=logger_class))
    plugin_path = write_plugin(f"""
        class Waiting(Base):
            name = "waiting"
            def fit(self, task):
                while not os.path.exists("{marker_path}"): time.sleep(0.05)
                super().fit(task)
    """)
    settings = {"methods": "waiting", "seeds": 1, "timeout": TIMEOUT_SECONDS, "out": tmp_path / "out"}
    plan = prepare_plan(load_suite(data=sample_path, plugins=plugin_path, **settings))
    with (store := Store(tmp_path / "out")).lock():
        run = execute_plan(plan, store, progress=False, logs_to_mlflow=True)
    assert run.ok
    logger_class.assert_called_once()


def test_submitted_trial_is_logged_before_the_tracker_closes(tmp_path, sample_path, monkeypatch):
    logged_runs = queue.SimpleQueue()
    logger_class = Mock(return_value=Mock(log_trials=logged_runs.put))
    monkeypatch.setitem(sys.modules, "tissuebench.harness.outputs.mlflow_sync", Mock(RunLogger=logger_class))
    plan = prepare_plan(load_suite(data=sample_path, methods="random", seeds=2, out=tmp_path / "out"))
    with (store := Store(tmp_path / "out")).lock():
        execute_plan(plan, store, progress=False)
        with LiveTracker(plan, store) as tracker:
            tracker.start_logging()
            tracker.submit_trial(plan.trials[1])
            actual = logged_runs.get(timeout=TIMEOUT_SECONDS)
    assert set(actual.results["trial_id"]) == {plan.trials[1].id}
