"""Execute trials one at a time in the calling process, and open the debugger when a step raises an exception."""

import bdb
import logging
import pdb
import sys
import tempfile
from unittest.mock import patch

from tissuebench.harness.core.step import Step, StepFailure
from tissuebench.harness.execution.faults import classify_exception
from tissuebench.harness.execution.in_process import InProcessExecutor
from tissuebench.harness.execution.step_process import describe_exception
from tissuebench.harness.inputs.method_grid import format_entry_name
from tissuebench.harness.planning.plan import Plan, Trial
from tissuebench.harness.planning.score_steps import split_score_step
from tissuebench.harness.storage.npz import read_arrays
from tissuebench.harness.storage.store import Store

log = logging.getLogger("tissuebench")


def debug_trials(plan: Plan, trials: list[Trial], store: Store) -> dict[str, StepFailure]:
    """Execute every step of some trials, whether it is stored or not, so that each breakpoint is reached.

    Args:
        plan: A plan with `debug` set, whose steps have other keys than those of a normal run.
        trials: Its trials to execute.
        store: A store whose lock the caller holds.

    Returns:
        The failures, by step key. A step whose parent failed has that parent's failure.
    """
    executor = InProcessExecutor(plan.code.library_modules)
    visited_keys = set()
    failures: dict[str, StepFailure] = {}

    def visit_step(step: Step, opens_debugger: bool = True) -> None:
        if step.key in visited_keys:
            return
        visited_keys.add(step.key)
        for parent in step.iter_parents():
            visit_step(parent, opens_debugger)
            if parent.key in failures:
                failures[step.key] = failures[parent.key]
                return
        parent_results = {parent.key: read_arrays(store.get_step_path(parent)) for parent in step.iter_parents()}
        try:
            with tempfile.TemporaryDirectory() as directory, patch.object(tempfile, "tempdir", directory):
                archive = executor.execute_step(step, parent_results)
        except bdb.BdbQuit:
            raise KeyboardInterrupt from None
        except Exception as error:
            failures[step.key] = classify_exception(error, describe_exception(error))
            if opens_debugger:
                print(failures[step.key].details, file=sys.stderr, flush=True)
                pdb.post_mortem(error.__traceback__)
        else:
            store.write_step(step, archive)

    for trial in trials:
        log.info("%s on %s, seed %d", format_entry_name(trial.method), trial.sample.name, trial.seed)
        for result in trial.results:
            visit_step(result.score_step)
            visit_step(result.cluster_step)  # it may not have been reached, if another parent of the scores failed
            if result.score_step.key in failures and result.cluster_step.key not in failures:
                for step in split_score_step(result.score_step).values():
                    visit_step(step, opens_debugger=False)
    return failures
