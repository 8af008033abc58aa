"""A step that blocks, exits or exceeds its memory limit becomes a row with the cause."""

from types import SimpleNamespace

import pytest

PLUGIN = """
    import threading
    class Blocking(Base):
        name = "blocking"
        def fit(self, task): threading.Event().wait()
    class Exiting(Base):
        name = "exiting"
        def fit(self, task): sys.exit(0)
    class HardExiting(Base):
        name = "hard-exiting"
        def fit(self, task): os._exit(7)
    class Allocating(Base):
        name = "allocating"
        def fit(self, task):
            self.buffer = np.ones(1100 * 2**20, np.uint8)
            threading.Event().wait()
    class Killed(Base):
        name = "killed"
        def fit(self, task): os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture(scope="module")
def rows(open_workspace):
    """The native rows of a run with a memory limit, and of one with a timeout.

    The first run has the default timeout of a day, and stores every step of `random` and the scores' feature. The
    second therefore executes only the fit that never returns, and its outcome does not depend on the machine's speed.
    """
    with open_workspace() as workspace:
        plugin_path = workspace.write_plugin(PLUGIN)
        methods = "exiting,hard-exiting,allocating,killed,random"
        runs = {
            "with_memory_limit": workspace.execute_suite(plugins=plugin_path, methods=methods, memory=1),
            "with_timeout": workspace.execute_suite(plugins=plugin_path, methods="blocking,random", timeout=1),
        }
    return SimpleNamespace(
        **{name: run.results.query("clustering == 'native'").set_index("method") for name, run in runs.items()}
    )


@pytest.mark.parametrize(
    ("method", "status", "cause"),
    [
        ("exiting", "failed", "SystemExit"),
        ("hard-exiting", "failed", "status 7"),
        ("allocating", "oom", "exceeded the memory limit of 1.0 GB"),
        ("killed", "oom", "tried 2 times"),
    ],
)
def test_terminated_step_is_recorded_with_its_cause(rows, method, status, cause):
    assert rows.with_memory_limit.loc[method, "status"] == status
    assert cause in rows.with_memory_limit.loc[method, "message"]


def test_terminated_step_does_not_affect_other_trials(rows):
    assert rows.with_memory_limit.loc["random", "status"] == "ok"


def test_timeout_ends_only_the_blocked_trial(rows):
    assert rows.with_timeout["status"].to_dict() == {"blocking": "timeout", "random": "ok"}


def test_timeout_message_names_the_limit(rows):
    assert "exceeded the timeout of 1 s" in rows.with_timeout.loc["blocking", "message"]
