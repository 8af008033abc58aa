"""Classify a step's failure as the method's fault or the environment's."""

import errno
import re
import sys
from collections.abc import Iterator
from dataclasses import replace

from tissuebench.harness.core.process_usage import GB
from tissuebench.harness.core.step import StepFailure

# Matched by name against an exception's base classes, so that none of these libraries has to be imported.
ENVIRONMENT_ERROR_NAMES = {
    "EnvironmentFaultError",
    "ModuleNotFoundError",
    "gaierror",  # socket
    "SSLError",
    "URLError",  # urllib, which torch.hub uses
    "IncompleteRead",  # http.client
    "RequestException",  # requests
    "HTTPError",  # httpx and urllib3
    "LocalEntryNotFoundError",  # huggingface_hub
    "OfflineModeIsEnabled",
}
ENVIRONMENT_ERROR_NUMBERS = {
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EROFS,
    errno.EIO,
    errno.ESTALE,
    errno.ENETUNREACH,
    errno.EHOSTUNREACH,
    errno.ETIMEDOUT,
}
CUDA_UNUSABLE = re.compile(
    r"no NVIDIA driver|driver on your system is too old|No CUDA GPUs are available|CUDA driver initialization failed|"
    r"no kernel image is available|busy or unavailable|uncorrectable ECC error"
)
CUDA_OUT_OF_MEMORY = re.compile(
    r"OutOfMemoryError|CUDA.{0,20}out.of.memory|_STATUS_(ALLOC_FAILED|NOT_INITIALIZED)|RESOURCE_EXHAUSTED",
    re.IGNORECASE,
)
CUDA_CONTEXT_BYTES = 2 * GB  # an upper bound on what a process holds outside torch's allocator


def classify_exception(error: BaseException, failure: StepFailure) -> StepFailure:
    """Return `failure` with the status and the fault that `error` implies. Call it in the step's own process."""
    if isinstance(error, MemoryError):
        return replace(failure, status="oom")
    if CUDA_OUT_OF_MEMORY.search(failure.message):
        failure = replace(failure, status="oom", is_contended=True)
        return replace(failure, fault="environment") if _is_gpu_occupied() else failure
    if CUDA_UNUSABLE.search(failure.message) or any(map(_is_environment_error, _iter_causes(error))):
        return replace(failure, fault="environment")
    return failure


def _is_environment_error(error: BaseException) -> bool:
    if isinstance(error, ConnectionError) and not isinstance(error, BrokenPipeError):
        return True
    if isinstance(error, OSError) and error.errno in ENVIRONMENT_ERROR_NUMBERS:
        return True
    return any(base.__name__ in ENVIRONMENT_ERROR_NAMES for base in type(error).__mro__)


def _iter_causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield `error` and its explicit causes. An exception that was merely being handled is not a cause."""
    visited_ids = set()
    while error is not None and id(error) not in visited_ids:
        visited_ids.add(id(error))
        yield error
        error = error.__cause__


def _is_gpu_occupied() -> bool:
    """Whether other processes hold a substantial part of this step's GPU."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_available():
        return False
    try:
        free_bytes, total_bytes = torch.cuda.mem_get_info()
    except RuntimeError:  # too little is free to create a context
        return True
    return bool(total_bytes - free_bytes - torch.cuda.memory_reserved() > CUDA_CONTEXT_BYTES)
