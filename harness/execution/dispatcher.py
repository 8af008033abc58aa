"""Submit a step as a Ray task. Everything that it needs is sent with it, so nodes share no files with the driver."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import ray

from tissuebench.datasets.errors import wrap_read_errors
from tissuebench.harness.core.environment import get_software_versions
from tissuebench.harness.core.step import Step, StepFailure
from tissuebench.harness.execution.nodes import Resources
from tissuebench.harness.execution.serialization import serialize_call, serialize_value
from tissuebench.harness.execution.step_process import FILE_PREFIX, HELPER_DIRECTORY, STEP_PREFIX, Job
from tissuebench.harness.execution.supervisor import run_isolated
from tissuebench.harness.planning.plan import Plan
from tissuebench.harness.storage.store import Store

# By default Ray retries a task that it killed for memory without limit, and replaces a worker after each GPU task.
_remote_function = ray.remote(max_retries=0, max_calls=0)(run_isolated)


class Dispatcher:
    """Submits the steps of `plan`, and reads the results of their parents from `store`."""

    def __init__(self, plan: Plan, store: Store) -> None:
        self._plan = plan
        self._store = store
        self._object_references: dict[str | Path, Any] = {}  # each input and file is put into the object store once
        self._has_remote_nodes = bool(plan.suite.ray_address) or len(ray.nodes()) > 1
        self._expected_versions = get_software_versions(plan.code.distributions) if self._has_remote_nodes else {}
        modules = list(plan.code.library_modules)
        if any(name.partition(".")[0] == "torch" for name in modules):
            modules.append("torch._dynamo")  # constructing an optimiser imports it, which takes longer than many trials
        modules += [name for name in plan.code.source_modules if name.startswith("tissuebench.")]
        self._preload_modules = tuple(modules)

    def submit_step(self, step: Step, request: Resources, memory_limit_bytes: int) -> Any:
        """Start a step whose parents are all stored.

        Args:
            step: The step.
            request: The resources to reserve.
            memory_limit_bytes: The resident memory at which the step is killed.

        Returns:
            The Ray reference to pass to `get_outcome`.

        Raises:
            FileNotFoundError: If a parent's archive was deleted.
        """
        pickled_call, files = serialize_call((step.function, step.arguments), transfer_files=self._has_remote_nodes)
        inputs = {FILE_PREFIX + name: self._put_file(path) for name, path in files.items()}
        plugins = [plugin for plugin in self._plan.plugins if plugin.modules & step.modules]
        for plugin in plugins:
            for name, content in plugin.helper_files.items():
                inputs[f"{FILE_PREFIX}{HELPER_DIRECTORY}/{name}"] = [np.frombuffer(content, np.uint8)]
        for name, source in step.inputs.items():
            if isinstance(source, Step):
                inputs[STEP_PREFIX + name] = [self._store.read_step(source)]
                continue
            if source.key not in self._object_references:
                self._object_references[source.key] = ray.put(serialize_value(source.value))
            inputs[name] = self._object_references[source.key]
        job = Job(
            key=step.key,
            pickled_call=pickled_call,
            plugins=tuple(plugin.source for plugin in plugins),
            module_path=() if self._has_remote_nodes else tuple(str(Path(entry).absolute()) for entry in sys.path),
            seed=step.seed,
            threads=step.threads,
            device=step.device,
            uses_torch=step.uses_torch,
            preload_modules=self._preload_modules,
            timeout_seconds=self._plan.suite.timeout,
            memory_limit_bytes=memory_limit_bytes,
            expected_versions=self._expected_versions,
        )
        task = _remote_function.options(num_cpus=request["CPU"], num_gpus=request["GPU"], memory=request["memory"])
        return task.remote(job, **inputs)

    def _put_file(self, path: Path) -> Any:
        if path not in self._object_references:
            with wrap_read_errors(path):
                content = np.fromfile(path, np.uint8)
            self._object_references[path] = ray.put([content])
        return self._object_references[path]


def get_outcome(reference: Any) -> bytes | StepFailure:
    """Return the archive or the failure of the finished task `reference`. An error of Ray becomes a failure."""
    try:
        return ray.get(reference)
    except ray.exceptions.OutOfMemoryError as error:
        message = "Ray killed the step, because its node ran out of memory."
        return StepFailure("oom", message, str(error), is_contended=True)
    except ray.exceptions.RayTaskError as error:
        message = f"The worker could not run the step: {error.cause!r}"
        return StepFailure("failed", message, str(error), fault="environment")
    except ray.exceptions.RayError as error:
        message = f"The step's worker or node died ({type(error).__name__})."
        return StepFailure("failed", message, str(error), fault="environment")
