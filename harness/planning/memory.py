"""A rough estimate of a trial's peak memory, used to pack trials onto nodes and to reject those that cannot fit."""

from typing import NamedTuple

from tissuebench.datasets.tissue import Tissue
from tissuebench.harness.core.process_usage import GB, MB
from tissuebench.methods.interface import Method

INTERPRETER_BYTES = 400 * MB  # with its libraries
CUDA_PROCESS_BYTES = 1500 * MB  # of GPU memory: the context, the kernels, workspaces and the allocator's slack
DATA_COPY_COUNT = 3  # in the object store, in the step's process, and a working copy


class MemoryEstimate(NamedTuple):
    """The peak of the main memory, and of the GPU's. `gpu_bytes` is 0 if no step can use a GPU."""

    host_bytes: int
    gpu_bytes: int


def estimate_peak_bytes(method: Method, tissue: Tissue) -> int:
    """Return the peak memory of fitting `method` on `tissue`. Its members run before it, so they do not add up."""
    fit_bytes = INTERPRETER_BYTES + _estimate_array_bytes(method, tissue)
    return max([fit_bytes, *(estimate_peak_bytes(member, tissue) for member in method.members(tissue).values())])


def estimate_gpu_bytes(method: Method, tissue: Tissue) -> int:
    """Return the peak GPU memory of `method` and its members on `tissue`, or 0 if none of them can use a GPU."""
    fit_bytes = CUDA_PROCESS_BYTES + method.get_fixed_gpu_bytes() + _estimate_array_bytes(method, tissue)
    member_estimates = (estimate_gpu_bytes(member, tissue) for member in method.members(tissue).values())
    return max([fit_bytes if method.gpu else 0, *member_estimates])


def get_memory_limit_error(estimated_bytes: int, limit_bytes: int) -> str | None:
    """Return the message for a trial whose `estimated_bytes` exceed `limit_bytes`, or None if they do not."""
    if estimated_bytes <= limit_bytes:
        return None
    return (
        f"Not started: it needs about {estimated_bytes / GB:,.1f} GB, and a trial may use {limit_bytes / GB:,.1f} GB. "
        "Use fewer spots or a larger machine, or try anyway with a higher --memory."
    )


def _estimate_array_bytes(method: Method, tissue: Tissue) -> int:
    arrays = [tissue.x.data, tissue.x.indices, *(image.pixels for image in tissue.images)]
    return DATA_COPY_COUNT * sum(array.nbytes for array in arrays) + method.spot_bytes * tissue.n_spots
