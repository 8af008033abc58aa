"""A deterministic training loop, which on a GPU is replayed as a CUDA graph."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

WARM_UP_STEPS = 3  # run eagerly before the capture, so that the libraries and Adam have allocated their buffers


def enable_determinism(seed: int) -> None:
    """Seed torch, and restrict the whole process to its deterministic algorithms."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.manual_seed(seed)
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]


def copy_to_device(values: Any, device: str) -> Tensor:
    """Return an array as a tensor on `device`. A copy to a GPU uses pinned memory, so it does not synchronise."""
    tensor = torch.as_tensor(values)
    if device == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def build_adam(parameters: Iterable[nn.Parameter], **options: Any) -> torch.optim.Adam:
    """Build a fused Adam that a CUDA graph can capture. `options` are passed to `torch.optim.Adam`."""
    parameters = list(parameters)
    return torch.optim.Adam(parameters, fused=True, capturable=parameters[0].is_cuda, **options)


class TrainingLoop:
    """Runs optimiser steps on a loss, and records the loss curve.

    The networks are so small that kernel launches would take most of a GPU's time, so on a GPU one step is captured
    as a CUDA graph and replayed. `compute_loss` must then keep its shapes, never synchronise with the device, and read
    changing inputs from tensors that are updated in place.

    Args:
        compute_loss: Runs the forward pass and returns a scalar.
        optimiser: Holds all the trained parameters.
        max_grad_norm: The norm to which the gradient is clipped, or None for no clipping.
        use_cuda_graph: Set it to False if `compute_loss` cannot be captured. It has no effect on a CPU.
    """

    def __init__(
        self,
        compute_loss: Callable[[], Tensor],
        optimiser: torch.optim.Optimizer,
        max_grad_norm: float | None = None,
        use_cuda_graph: bool = True,
    ) -> None:
        self._compute_loss = compute_loss
        self._optimiser = optimiser
        self._max_grad_norm = max_grad_norm
        self._parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
        self._use_cuda_graph = use_cuda_graph and self._parameters[0].is_cuda
        self._cuda_graph: torch.cuda.CUDAGraph | None = None
        self._loss_buffers: list[Tensor] = []
        self._completed_steps = 0

    def run(self, step_count: int, load_batch: Callable[[], None] = lambda: None) -> None:
        """Take `step_count` more steps, and call `load_batch` before each."""
        # One buffer for all losses: a tensor retained from each step would fragment the heap and triple the memory.
        losses = self._parameters[0].new_empty(step_count)
        self._loss_buffers.append(losses)
        with _use_capture_stream() if self._use_cuda_graph else nullcontext():
            for step_index in range(step_count):
                load_batch()
                if self._use_cuda_graph and self._completed_steps >= WARM_UP_STEPS:
                    losses[step_index] = self._replay_step()
                else:
                    losses[step_index] = self._run_step()
                self._completed_steps += 1

    def get_loss_curve(self, allow_divergence: bool = False) -> Tensor:
        """Return the loss of every step so far, shape (steps,), on the CPU.

        Raises:
            FloatingPointError: If the last loss is NaN, unless `allow_divergence` is set.
        """
        losses = torch.cat(self._loss_buffers).cpu()
        if not allow_divergence and losses[-1:].isnan().any():
            first_step = int(losses.isfinite().logical_not().nonzero()[0]) + 1
            raise FloatingPointError(f"The training diverged at step {first_step}, and its loss is NaN.")
        return losses

    def _run_step(self) -> Tensor:
        self._optimiser.zero_grad()
        loss = self._compute_loss()
        loss.backward()
        if self._max_grad_norm:
            nn.utils.clip_grad_norm_(self._parameters, self._max_grad_norm, foreach=True)
        self._optimiser.step()
        return loss.detach()

    def _replay_step(self) -> Tensor:
        if self._cuda_graph is None:
            self._cuda_graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._cuda_graph, stream=_get_capture_stream()):
                self._captured_loss = self._run_step()
        self._cuda_graph.replay()
        return self._captured_loss


@cache
def _get_capture_stream() -> torch.cuda.Stream:
    """Return the one stream that all loops share, since cuBLAS keeps a workspace for each stream."""
    return torch.cuda.Stream()


@contextmanager
def _use_capture_stream() -> Iterator[None]:
    """Switch to the capture stream, since CUDA cannot capture the default stream."""
    stream = _get_capture_stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        yield
    torch.cuda.current_stream().wait_stream(stream)
