"""The device is probed once, and a method's device does not depend on the suite's other methods."""

from unittest.mock import Mock

import pytest

from tissuebench.datasets.errors import InputError
from tissuebench.harness import Suite
from tissuebench.harness.execution import device, gpu_probe
from tissuebench.harness.runner import format_preview, prepare_plan

GPU_MEMBER_PARAMS = {"consensus": {"methods": "kmeans+graphst"}}


@pytest.fixture
def probe(monkeypatch):
    """A mock of the local probe and of the cluster's, which reports one usable GPU."""
    mock = Mock(return_value={"names": {"0": "H100"}, "free_bytes": [80 * 2**30], "errors": []})
    monkeypatch.setattr(gpu_probe, "probe_gpus", mock)
    monkeypatch.setattr(device, "_probe_cluster", mock)
    return mock


@pytest.mark.usefixtures("probe")
def test_members_use_the_gpu_regardless_of_other_methods(sample_path):
    standalone_trial, mixed_suite_trial = (
        prepare_plan(Suite(data=sample_path, methods=methods, params=GPU_MEMBER_PARAMS, seeds=1)).trials[0]
        for methods in ("consensus", "consensus,stagate")
    )
    assert standalone_trial.device == "cuda"
    assert standalone_trial.id == mixed_suite_trial.id


def test_gpus_are_probed_once_for_a_plan(probe, sample_path):
    prepare_plan(Suite(data=sample_path, methods="consensus,stagate", params=GPU_MEMBER_PARAMS, seeds=1))
    probe.assert_called_once()


def test_auto_falls_back_to_the_cpu_with_one_warning(probe, caplog):
    cause = "The NVIDIA driver on your system is too old."
    probe.return_value = {"names": {}, "errors": [cause]}
    assert device.resolve_device("auto").name == "cpu"
    assert caplog.messages == [f"Running on the CPU, because torch cannot use the GPU: {cause}"]


def test_dry_run_rejects_cuda_without_a_gpu(probe, sample_path):
    probe.return_value = {"names": {}, "errors": []}
    with pytest.raises(InputError, match="torch can use no GPU"):
        format_preview(Suite(data=sample_path, methods="stagate", device="cuda"))
