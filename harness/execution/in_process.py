"""Execute steps in the calling process, without Ray, and with the same results as in a step's own process."""

import copy
import importlib
import math
import os
import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from unittest.mock import patch

import numpy as np
from threadpoolctl import ThreadpoolController

from tissuebench.harness.core.allocation import get_usable_memory
from tissuebench.harness.core.process_usage import COST_KEY, MEMORY_LIMIT_VARIABLE, THREAD_VARIABLES
from tissuebench.harness.core.step import Arrays, Step
from tissuebench.harness.execution.step_process import seed_global_generators
from tissuebench.harness.steps.command import run_command
from tissuebench.harness.storage.npz import pack_arrays, read_arrays


class InProcessExecutor:
    """Executes steps and their ancestors, each once.

    The caller's random state, thread counts, determinism flags and environment variables are restored after each step.
    No time or memory limit applies.

    Args:
        library_modules: The libraries that the steps import. They are imported first, so that they can be configured.
    """

    def __init__(self, library_modules: Iterable[str]) -> None:
        for module in library_modules:
            with suppress(ImportError):  # as in the fork server; the step that needs it reports the error
                importlib.import_module(module)
        self._thread_pools = ThreadpoolController()
        self._archives: dict[str, bytes] = {}

    def compute_arrays(self, step: Step) -> Arrays:
        """Return the result of `step`. An exception of the step or of an ancestor propagates."""
        if step.key not in self._archives:
            parent_results = {parent.key: self.compute_arrays(parent) for parent in step.iter_parents()}
            self._archives[step.key] = self.execute_step(step, parent_results)
        return read_arrays(self._archives[step.key])

    def execute_step(self, step: Step, parent_results: dict[str, Arrays]) -> bytes:
        """Call the function of one step.

        Args:
            step: The step. Its function receives copies of its arguments and data, which it may modify.
            parent_results: The arrays of its parents, by key.

        Returns:
            The step's archive. Its cost is NaN, because it would include the caller's memory and time in a debugger.
        """
        inputs = {
            name: parent_results[source.key] if isinstance(source, Step) else copy.deepcopy(source.value)
            for name, source in step.inputs.items()
        }
        with self._configure_process(step):
            arrays = step.function(**copy.deepcopy(step.arguments), **inputs)
        arrays.pop(COST_KEY, None)
        return pack_arrays(arrays, {step.key: {"seconds": math.nan, "peak_mb": math.nan, "device": step.device}})

    @contextmanager
    def _configure_process(self, step: Step) -> Iterator[None]:
        variables = {}
        if step.function is run_command:  # a library that a Python step loads would keep these values afterwards
            variables = dict.fromkeys(THREAD_VARIABLES, str(step.threads))
            variables[MEMORY_LIMIT_VARIABLE] = str(get_usable_memory())
        with ExitStack() as stack:
            if "torch" in sys.modules:
                stack.enter_context(_configure_torch(step))
            stack.enter_context(self._thread_pools.limit(limits=step.threads))
            stack.enter_context(patch.dict(os.environ, variables))
            stack.callback(random.setstate, random.getstate())
            stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
            seed_global_generators(step.seed)
            yield


@contextmanager
def _configure_torch(step: Step) -> Iterator[None]:
    import torch

    # Seeding reaches every GPU. Before CUDA starts, torch would queue the seed for the caller's first use of it.
    has_cuda_state = step.device == "cuda" or torch.cuda.is_initialized()
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(range(torch.cuda.device_count()) if has_cuda_state else []))
        if not has_cuda_state:
            stack.enter_context(patch.object(torch.cuda, "manual_seed_all"))
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        is_deterministic = torch.are_deterministic_algorithms_enabled()
        warns_only = torch.is_deterministic_algorithms_warn_only_enabled()
        stack.callback(_restore_determinism, is_deterministic, warns_only)
        memory_settings = torch.utils.deterministic
        stack.callback(setattr, memory_settings, "fill_uninitialized_memory", memory_settings.fill_uninitialized_memory)  # type: ignore[attr-defined]
        stack.enter_context(torch.enable_grad())
        torch.set_num_threads(step.threads)
        yield


def _restore_determinism(is_deterministic: bool, warns_only: bool) -> None:
    import torch

    state = (torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled())
    if state != (is_deterministic, warns_only):  # the setter imports torch's compiler, which takes seconds
        torch.use_deterministic_algorithms(is_deterministic, warn_only=warns_only)
