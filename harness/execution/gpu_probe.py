"""Find the GPUs on which torch can run a kernel.

This runs as a script in a process of its own, because a CUDA context would hold GPU memory for as long as the driver
lives. `torch.cuda.device_count()` alone also counts cards that the torch build or the NVIDIA driver cannot use.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import TypedDict

PROBE_TIMEOUT_SECONDS = 300


class GpuReport(TypedDict):
    """The result of probing the GPUs of a machine or a cluster."""

    names: dict[str, str]  # of the usable GPUs, by their ids for CUDA_VISIBLE_DEVICES
    free_bytes: list[int]  # of each usable GPU
    errors: list[str]  # why other GPUs are unusable


def probe_gpus() -> GpuReport:
    """Test this machine's visible GPUs. Without an NVIDIA driver, torch is not imported and the report is empty."""
    has_driver = shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists()
    if not has_driver or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return build_empty_report()
    command = [sys.executable, "-P", __file__]
    try:
        process = subprocess.run(command, capture_output=True, text=True, check=True, timeout=PROBE_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return build_empty_report(f"CUDA did not start within {PROBE_TIMEOUT_SECONDS} s")
    except subprocess.CalledProcessError as error:
        return build_empty_report(error.stderr.strip().rpartition("\n")[2] or f"exit status {error.returncode}")
    return json.loads(process.stdout.splitlines()[-1])


def build_empty_report(*errors: str) -> GpuReport:
    """Return a report without a usable GPU."""
    return {"names": {}, "free_bytes": [], "errors": list(errors)}


def _run_kernels() -> GpuReport:
    import torch

    report = build_empty_report()
    visible_ids = os.environ.get("CUDA_VISIBLE_DEVICES")
    for index in range(max(1, torch.cuda.device_count())):
        try:
            matrix = torch.ones(2, 2, device=f"cuda:{index}")
            (matrix @ matrix).sum().item()
        except (RuntimeError, AssertionError) as error:  # a CPU build of torch raises the second
            report["errors"].append(str(error).strip().partition("\n")[0][:200])
        else:
            gpu_id = visible_ids.split(",")[index].strip() if visible_ids else str(index)
            report["names"][gpu_id] = torch.cuda.get_device_name(index)
            report["free_bytes"].append(torch.cuda.mem_get_info(index)[0])
    return report


if __name__ == "__main__":
    print(json.dumps(_run_kernels()))
