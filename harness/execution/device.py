"""Resolve a suite's `device` setting to the device that its networks run on."""

import logging
import sys
from collections.abc import Sequence

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.sample import Sample
from tissuebench.harness.execution import gpu_probe
from tissuebench.harness.execution.gpu_probe import GpuReport
from tissuebench.harness.planning.plan import Device
from tissuebench.methods.interface import Method

log = logging.getLogger("tissuebench")


def resolve_device_for(requested: str, methods: Sequence[Method], samples: Sequence[Sample]) -> Device:
    """Return `resolve_device(requested)` if one of `methods` can use a GPU on one of `samples`, and else the CPU."""
    can_use_gpu = any(_can_use_gpu(method, sample) for method in methods for sample in samples)
    return resolve_device(requested) if can_use_gpu else Device()


def resolve_device(requested: str) -> Device:
    """Probe the GPUs of the connected Ray cluster, or else of this machine.

    Args:
        requested: "auto", "cpu" or "cuda".

    Returns:
        The device. Without a usable GPU, "auto" resolves to the CPU.

    Raises:
        InputError: If "cuda" is requested and no GPU is usable.
    """
    if requested == "cpu":
        return Device()
    is_connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    report = _probe_cluster() if is_connected else gpu_probe.probe_gpus()
    cause = report["errors"][0].rstrip(".") if report["errors"] else "none was found"
    if report["names"]:
        if report["errors"]:
            log.warning("Excluding %d of the GPUs, which torch cannot use: %s.", len(report["errors"]), cause)
        local_gpu_ids = () if is_connected else tuple(report["names"])
        return Device("cuda", tuple(report["names"].values()), local_gpu_ids, min(report["free_bytes"]))
    if requested == "cuda":
        raise InputError(f"The device is 'cuda', but torch can use no GPU: {cause}. Use '--device cpu'.")
    if report["errors"]:
        log.warning("Running on the CPU, because torch cannot use the GPU: %s.", cause)
    return Device()


def _can_use_gpu(method: Method, sample: Sample) -> bool:
    return method.gpu or any(_can_use_gpu(member, sample) for member in method.members(sample.tissue).values())


def _probe_cluster() -> GpuReport:
    """Probe each node that offers GPUs. Ray may place a trial on any of them, so one unusable GPU rules out all."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    nodes = [node for node in ray.nodes() if node["Alive"] and {"CPU", "GPU"} <= node["Resources"].keys()]
    probe = ray.remote(num_cpus=0)(gpu_probe.probe_gpus)
    references = [
        probe.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote()
        for node in nodes
    ]
    names: dict[str, str] = {}
    free_bytes = []
    errors = []
    for node, report in zip(nodes, ray.get(references), strict=True):
        names |= {f"{node['NodeID']}:{gpu_id}": name for gpu_id, name in report["names"].items()}
        free_bytes += report["free_bytes"]
        if report["errors"] or not report["names"]:
            errors.append(f"{next(iter(report['errors']), 'none was found')} on {node['NodeManagerHostname']}")
    return gpu_probe.build_empty_report(*errors) if errors else {"names": names, "free_bytes": free_bytes, "errors": []}
