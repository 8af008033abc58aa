"""The classification of an exception as the method's fault or the environment's."""

import errno
import urllib.error

import pytest

from tissuebench.datasets.errors import EnvironmentFaultError
from tissuebench.harness.core.step import StepFailure
from tissuebench.harness.execution.faults import classify_exception
from tissuebench.methods.blocks.image.encoder import load_imagenet_network


def attach_cause(error, cause):
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "status", "fault", "is_contended"),
    [
        (EnvironmentFaultError("no weights"), "failed", "environment", False),
        (attach_cause(RuntimeError("wrapped"), urllib.error.URLError("unreachable")), "failed", "environment", False),
        (OSError(errno.ENOSPC, "No space left on device"), "failed", "environment", False),
        (RuntimeError("CUDA error: no kernel image is available"), "failed", "environment", False),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED"), "oom", "method", True),
        (MemoryError(), "oom", "method", False),
        (FileNotFoundError(errno.ENOENT, "typo.txt"), "failed", "method", False),
        (ValueError("shapes differ"), "failed", "method", False),
    ],
)
def test_exception_is_classified_by_its_cause(error, status, fault, is_contended):
    message = f"{type(error).__name__}: {error}"
    actual = classify_exception(error, StepFailure("failed", message))
    assert actual == StepFailure(status, message, fault=fault, is_contended=is_contended)


def test_unavailable_weights_are_an_environment_fault(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(EnvironmentFaultError, match="could not be loaded"):
        load_imagenet_network("resnet50.tv_in1k", None)
