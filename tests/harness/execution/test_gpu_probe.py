"""The probe that runs a kernel on each GPU."""

import os

import pytest

from tissuebench.harness.execution.gpu_probe import probe_gpus


def test_probe_reports_an_error_for_a_driver_without_a_usable_gpu(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "99")
    report = probe_gpus()
    assert report["names"] == {}
    assert len(report["errors"]) == 1


@pytest.mark.gpu
def test_probe_finds_a_real_gpu():
    import torch

    assert torch.cuda.get_device_name(0) in probe_gpus()["names"].values()
