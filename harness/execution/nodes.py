"""Fit resource requests to the cluster's nodes. Ray would wait without limit for a request that no node satisfies."""

import logging
import math
from time import monotonic, sleep

import ray

from tissuebench.datasets.errors import InputError
from tissuebench.harness.config.suite import Suite
from tissuebench.harness.core.process_usage import GB
from tissuebench.harness.core.step import Step
from tissuebench.harness.planning.memory import MemoryEstimate

log = logging.getLogger("tissuebench")

GPU_SHARE_COUNT = 1000  # a step reserves whole shares, because Ray rejects fractions under 0.0001
NODE_WAIT_TIMEOUT_SECONDS = 120.0
NODE_POLL_INTERVAL_SECONDS = 2

Resources = dict[str, float]
"""Amounts by Ray's resource names: "CPU", "GPU" and "memory", in bytes."""


class Nodes:
    """The nodes that can run the steps of `suite`, on GPUs of `gpu_bytes`. The constructor waits until there is one."""

    def __init__(self, suite: Suite, gpu_bytes: int = 0) -> None:
        self._suite = suite
        self._gpu_bytes = gpu_bytes
        self._live_nodes = wait_for_workers()
        self._all_nodes = list(self._live_nodes)  # including those that have left
        self._last_poll_time = monotonic()
        self._wait_start_time: float | None = None

    @property
    def cpu_count(self) -> int:
        """The total over the live nodes, at least 1."""
        return max(1, int(sum(node["CPU"] for node in self._live_nodes)))

    def check_thread_count(self) -> None:
        """Raise `InputError` if the suite's `threads` exceeds the CPUs of every node."""
        max_cpu_count = max(node["CPU"] for node in self._live_nodes)
        if (self._suite.threads or 0) > max_cpu_count:
            raise InputError(
                f"--threads is {self._suite.threads}, but the largest node has {max_cpu_count:g} CPUs. Lower --threads."
            )

    def get_memory_limit(self, device: str) -> int:
        """Return the bytes that a step on `device` may use: the suite's `memory`, or else the largest node's."""
        return int(self._suite.memory * GB if self._suite.memory else self._find_largest_node(device, 1)["memory"])

    def build_request(self, step: Step, estimate: MemoryEstimate, exclusive: bool = False) -> Resources:
        """Return the resources to reserve for a step, capped at those of the largest node.

        A node with fewer CPUs than the step's threads still runs it, more slowly and with the same result.

        Args:
            step: The step.
            estimate: Its estimated peak memory.
            exclusive: Whether to reserve all of a node's memory and, for a GPU step, a whole GPU.
        """
        node = self._find_largest_node(step.device, step.threads)
        gpu_fraction = 0.0
        if step.device == "cuda":
            share_count = math.ceil(GPU_SHARE_COUNT * estimate.gpu_bytes / self._gpu_bytes)
            gpu_fraction = 1 if exclusive else min(1, share_count / GPU_SHARE_COUNT)
        return {
            "CPU": min(step.threads, node["CPU"]),
            "GPU": gpu_fraction,
            "memory": int(node["memory"] if exclusive else min(estimate.host_bytes, node["memory"])),
        }

    def check_requests(self, requests: list[Resources]) -> None:
        """Refresh the list of nodes, and check that each of the submitted `requests` still fits one.

        Raises:
            InputError: If some request has fitted no node for `NODE_WAIT_TIMEOUT_SECONDS`.
        """
        now = monotonic()
        if now < self._last_poll_time + NODE_POLL_INTERVAL_SECONDS:
            return
        self._last_poll_time = now
        self._live_nodes = _list_live_nodes()
        self._all_nodes += [node for node in self._live_nodes if node not in self._all_nodes]
        unsatisfied = [
            request for request in requests if not any(_satisfies(node, request) for node in self._live_nodes)
        ]
        if not unsatisfied:
            self._wait_start_time = None
        elif self._wait_start_time is None:
            self._wait_start_time = now
            log.warning("No node is left that can run some of the trials. Waiting %g s.", NODE_WAIT_TIMEOUT_SECONDS)
        elif now > self._wait_start_time + NODE_WAIT_TIMEOUT_SECONDS:
            raise InputError(
                f"No Ray node satisfied the request {unsatisfied[0]} within {NODE_WAIT_TIMEOUT_SECONDS:g} s. "
                "Rerun the command to resume."
            )

    def _find_largest_node(self, device: str, threads: int) -> Resources:
        for nodes in (self._live_nodes, self._all_nodes):
            if candidates := [node for node in nodes if device != "cuda" or node.get("GPU")]:
                return max(candidates, key=lambda node: (min(node["CPU"], threads), node["memory"]))
        raise InputError("The device is 'cuda', but Ray finds no GPU. Use '--device cpu'.")


def wait_for_workers() -> list[Resources]:
    """Wait until a node has CPUs, and return the resources of all such nodes.

    Raises:
        InputError: If there is none after `NODE_WAIT_TIMEOUT_SECONDS`.
    """
    deadline = monotonic() + NODE_WAIT_TIMEOUT_SECONDS
    if not _list_live_nodes():
        log.info("Waiting for a worker to join the cluster.")
    while not (nodes := _list_live_nodes()):
        if monotonic() > deadline:
            raise InputError("The cluster has no CPUs. Start a worker with 'tissuebench node --join'.")
        sleep(1)
    return nodes


def _list_live_nodes() -> list[Resources]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]


def _satisfies(node: Resources, request: Resources) -> bool:
    return all(node.get(name, 0) >= amount for name, amount in request.items())
