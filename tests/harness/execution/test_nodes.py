"""The resources that a step requests, and requests that no node satisfies."""

from types import SimpleNamespace

import pytest

from tissuebench.datasets.errors import InputError
from tissuebench.harness import Suite
from tissuebench.harness.core.process_usage import GB
from tissuebench.harness.execution import nodes
from tissuebench.harness.planning.memory import MemoryEstimate


def test_request_times_out_after_the_last_node_has_left(monkeypatch):
    monkeypatch.setattr(nodes, "_list_live_nodes", lambda: [{"CPU": 1}])
    monkeypatch.setattr(nodes, "monotonic", lambda: 0)
    cluster_nodes = nodes.Nodes(Suite(data="slide.h5ad"))
    monkeypatch.setattr(nodes, "_list_live_nodes", list)

    def check_request(seconds):
        monkeypatch.setattr(nodes, "monotonic", lambda: seconds)
        cluster_nodes.check_requests([{"CPU": 1}])

    check_request(seconds=10)
    check_request(seconds=70)
    with pytest.raises(InputError, match=r"No Ray node satisfied the request .* within 120 s"):
        check_request(seconds=131)


def test_thread_count_above_the_largest_node_is_rejected(execute_suite):
    with pytest.raises(InputError, match="--threads is 64, but the largest node has 2 CPUs"):
        execute_suite(threads=64)


@pytest.mark.parametrize(
    ("device", "gpu_gb", "exclusive", "expected"),
    [
        ("cuda", 2, False, 0.025),
        ("cuda", 30, False, 0.375),
        ("cuda", 99, False, 1),
        ("cuda", 2, True, 1),
        ("cpu", 2, True, 0),
    ],
)
def test_step_reserves_its_estimated_fraction_of_a_gpu(monkeypatch, device, gpu_gb, exclusive, expected):
    monkeypatch.setattr(nodes, "_list_live_nodes", lambda: [{"CPU": 16, "GPU": 1, "memory": 100 * GB}])
    cluster_nodes = nodes.Nodes(Suite(data="slide.h5ad"), gpu_bytes=80 * GB)
    step = SimpleNamespace(device=device, threads=1)
    assert cluster_nodes.build_request(step, MemoryEstimate(GB, gpu_gb * GB), exclusive)["GPU"] == expected
