"""The step: the unit of execution and of caching. Trials share the steps that have the same key."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self

from tissuebench.harness.core.hashing import compute_hash

Arrays = dict[str, Any]
"""The result of a step: NumPy arrays, sparse matrices or scalars, by name."""


@dataclass(frozen=True, eq=False)
class HashedInput:
    """An in-memory step input. `key` is the content hash of `value`, and is part of the step's cache key."""

    key: str
    value: Any

    @classmethod
    def from_value(cls, value: Any) -> Self:
        """Wrap `value`, which `compute_hash` must accept."""
        return cls(compute_hash(value), value)


@dataclass(frozen=True, eq=False)
class Step:
    """The call `function(**arguments, **inputs)`.

    Attributes:
        key: The hash of the function's source, the arguments, the inputs' keys, `seed`, `threads` and `device`.
        function: A module-level function.
        arguments: Small values, which are pickled with the call.
        inputs: Data that goes through Ray's object store. For a `Step`, the function receives that step's arrays.
        seed: Seeds the global random generators before the call.
        threads: The size of the thread pools.
        device: "cpu" or "cuda".
        is_feature: Whether the result goes to the feature cache instead of the result store.
        modules: The modules that define the function and the functions and classes among the arguments.
        uses_torch: Whether those modules import torch, directly or indirectly.
    """

    key: str
    function: Callable[..., Arrays]
    arguments: dict[str, Any]
    inputs: dict[str, "Step | HashedInput"]
    seed: int
    threads: int
    device: str
    is_feature: bool
    modules: frozenset[str]
    uses_torch: bool

    def iter_parents(self) -> Iterator["Step"]:
        """Yield the steps whose results are inputs of this one."""
        return (source for source in self.inputs.values() if isinstance(source, Step))

    def uses_gpu(self) -> bool:
        """Whether this step, or one that it depends on, runs on a GPU."""
        return self.device == "cuda" or any(parent.uses_gpu() for parent in self.iter_parents())


@dataclass(frozen=True)
class StepFailure:
    """The outcome of a step that produced no result.

    Attributes:
        status: The `status` of the affected rows.
        message: One line that names the cause.
        details: The traceback, and the step's output.
        seconds: The time until the failure, if known.
        peak_mb: The peak memory, if known.
        fault: An environment fault is retried, and is never scored against the method.
        is_contended: The step ran out of memory that other trials may have held, so it is retried alone.
    """

    status: Literal["failed", "timeout", "oom"]
    message: str
    details: str = ""
    seconds: float | None = None
    peak_mb: float | None = None
    fault: Literal["method", "environment"] = "method"
    is_contended: bool = False
