"""Fit one method on one sample in the calling process, with the steps of a benchmark."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.sample import Sample
from tissuebench.harness.core.source_hash import SourceHasher, is_library
from tissuebench.harness.core.step import Arrays, HashedInput
from tissuebench.harness.execution.in_process import InProcessExecutor
from tissuebench.harness.planning.planner import get_default_thread_count
from tissuebench.harness.steps.builder import StepBuilder, build_corrected_fit_step, get_skip_reason
from tissuebench.harness.steps.tracks import NO_LABELS
from tissuebench.methods.interface import Method


@dataclass(frozen=True)
class LocalFit:
    """The result of a fit in this process.

    Attributes:
        arrays: The arrays of `fit_method`.
        domains: The native domains, (spots,), numbered from 0 by decreasing size.
        is_corrected: Whether they were computed after batch correction.
    """

    arrays: Arrays
    domains: np.ndarray
    is_corrected: bool


class _LocalHasher(SourceHasher):
    """Gives keys that only tell apart the steps of one call, and finds the libraries that those steps import."""

    def describe_value(self, value: object, modules: set[str]) -> object:
        if isinstance(value, dict):
            return {name: self.describe_value(element, modules) for name, element in value.items()}
        if callable(value) or isinstance(value, Method):
            with suppress(InputError):  # it refers to an object that cannot be pickled, which is no obstacle here
                super().describe_value(type(value) if isinstance(value, Method) else value, modules)
        return value if isinstance(value, str | int | float | None) else id(value)

    def _get_library_version(self, package: str) -> str | None:
        return package if is_library(package) else None  # reading the installed versions takes half a second


_hasher = _LocalHasher()  # shared, so that each source file is parsed once


def create_local_executor() -> InProcessExecutor:
    """Return an executor for the steps that local builders have built so far."""
    return InProcessExecutor(_hasher.list_library_modules())


def create_local_builder(
    sample: Sample, device: str = "cpu", threads: int | None = None, batch_correction: bool = True
) -> StepBuilder:
    """Return a builder of steps on `sample` whose results are not stored. `threads` defaults as in a benchmark."""
    thread_count = threads or get_default_thread_count(sample)
    return StepBuilder(sample, _hasher, device, thread_count, bool(threads), batch_correction=batch_correction)


def fit_locally(
    method: Method,
    sample: Sample,
    seed: int,
    device: str = "cpu",
    threads: int | None = None,
    batch_correction: bool = True,
) -> LocalFit:
    """Compute a method's features, fit it, and cluster and refine its embedding.

    Args:
        method: The method. It is not modified.
        sample: A sample with one value of K. A semi-supervised method receives all of its labels.
        seed: The seed.
        device: The device of a method that can use a GPU.
        threads: By default, as in a benchmark.
        batch_correction: Whether to correct a fit of several sections, if the method allows it.

    Raises:
        InputError: If a benchmark would skip the method on `sample`. The method's own exceptions propagate.
    """
    if reason := get_skip_reason(method, sample, seed):
        raise InputError(f"{method.name} cannot run on {sample.name}: it {reason}.")
    labels = NO_LABELS
    if "labels" in method.needs and sample.labels is not None:
        labels = HashedInput.from_value(sample.labels.codes.astype(np.int16))
    builder = create_local_builder(sample, device, threads, batch_correction)
    fit_step = build_corrected_fit_step(method, builder, sample.domains[0], seed, labels)
    cluster_step = builder.build_cluster_step(fit_step, method.clustering, method.refinement, sample.domains[0])
    executor = create_local_executor()
    arrays = executor.compute_arrays(fit_step)
    return LocalFit(arrays, executor.compute_arrays(cluster_step)["domains"], builder.is_corrected(method))
