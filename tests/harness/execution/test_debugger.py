"""`--debug`, and the output of trials."""

import io
import os
import sys

import pytest

PLUGIN = """
def compute_depth(tissue):
    print("from the feature")
    return tissue.x.sum(axis=1)

class Talkative(Base):
    name = "talkative"
    action: str = ""

    def features(self):
        return {"depth": Feature(compute_depth)}

    def fit(self, task):
        secret = 6 * 7
        print("fitting in process", os.getpid())
        print("to stderr", file=sys.stderr)
        if self.action == "stop":
            breakpoint()
        if self.action == "raise":
            raise KeyError("lost")
        if self.action == "flood":
            print("x" * 10**6, "the last line")
        super().fit(task)
"""


@pytest.fixture
def execute_action(execute_suite, write_plugin):
    def execute(action, **settings):
        params = {"talkative": {"action": action}}
        return execute_suite(plugins=write_plugin(PLUGIN), methods="talkative", params=params, **settings)

    return execute


@pytest.fixture
def type_commands(monkeypatch):
    """Replace pytest's debugger by the standard one, and give it this input."""
    import pdb

    def set_input(text):
        monkeypatch.setattr(sys, "stdin", io.StringIO(text))
        monkeypatch.setattr(sys, "breakpointhook", lambda: pdb.Pdb(nosigint=True).set_trace(sys._getframe(1)))

    return set_input


def read_first_log(run):
    return run.read_log(run.results["result_id"][0])


def test_output_of_successful_trial_is_kept(execute_action):
    log = read_first_log(execute_action("stop"))
    assert log.index("from the feature") < log.index("fitting in process") < log.index("to stderr")
    assert "breakpoint() was ignored" in log


def test_long_output_keeps_both_ends(execute_action):
    log = read_first_log(execute_action("flood"))
    assert "fitting in process" in log
    assert log.endswith("the last line\n")
    assert len(log) < 101_000


def test_debug_prints_from_this_process(execute_action, capsys):
    assert execute_action("", debug=True).ok
    assert f"fitting in process {os.getpid()}" in capsys.readouterr().out


def test_debug_stops_at_breakpoint_on_every_run(execute_action, type_commands, capsys):
    for _ in range(2):
        type_commands("p secret + 1000\ncontinue\n")
        assert execute_action("stop", debug=True).ok
        assert "1042" in capsys.readouterr().out


def test_debug_opens_debugger_in_failing_frame(execute_action, type_commands, capsys):
    type_commands("p secret + 1000\ncontinue\n")
    run = execute_action("raise", debug=True)
    assert "1042" in capsys.readouterr().out
    assert set(run.results["message"]) == {"KeyError: 'lost'"}


def test_debug_results_match_but_are_not_reused(execute_action):
    debug_results = execute_action("", debug=True).results
    normal_results = execute_action("").results
    assert list(debug_results["ari"]) == list(normal_results["ari"])
    assert debug_results["seconds"].isna().all()
    assert normal_results["seconds"].notna().all()
