"""Start a private Ray instance on loopback, connect to a cluster, or serve as a node of one."""

import ipaddress
import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import ray

from tissuebench.datasets.errors import InputError
from tissuebench.harness.core import allocation
from tissuebench.harness.execution import process_reaper, ray_compat

OBJECT_STORE_FRACTION = 0.3  # of the node's memory, as in Ray
MIN_SHARED_MEMORY_BYTES = 2**30  # with less in /dev/shm, the object store is a file in the temporary directory
MAX_TEMPORARY_PATH_BYTES = 36  # Ray appends up to 68 for a socket, whose whole path may have 107
SHORT_TEMPORARY_DIRECTORIES = ("/tmp", "/var/tmp", "/dev/shm")
TOKEN_HINT = "Every node needs the head's token, in RAY_AUTH_TOKEN or in ~/.ray/auth_token."


@contextmanager
def connect_to_ray(address: str | None = None, gpu_ids: Sequence[str] = (), **resources: Any) -> Iterator[None]:
    """Connect to Ray for the duration of the block. If the program has already called `ray.init`, do nothing.

    Args:
        address: HOST:PORT of a cluster's head. Without it, a private instance is started on loopback.
        gpu_ids: The GPUs of a private instance.
        **resources: Arguments of `ray.init` that replace the default resources of a private instance.

    Raises:
        InputError: If Ray cannot start, or the cluster cannot be joined.
    """
    if ray.is_initialized():
        yield
        return
    logging_options: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
    with ExitStack() as stack:
        if address:
            is_loopback = _is_loopback(_get_local_address(address))
            with ray_compat.patch_ray_settings(is_loopback, {}), _wrap_ray_errors(f"Cannot join {address}"):
                stack.callback(ray.shutdown)
                ray.init(address, **logging_options)
        else:
            variables = stack.enter_context(_start_process_reaper())
            variables |= stack.enter_context(ray_compat.generate_private_token())
            if gpu_ids:
                variables["CUDA_VISIBLE_DEVICES"] = ",".join(gpu_ids)
            stack.callback(ray.shutdown)
            defaults = _get_default_resources()
            defaults |= {"_memory": defaults.pop("memory"), "num_gpus": len(gpu_ids)}
            with (
                ray_compat.patch_ray_settings(True, variables),
                ray_compat.omit_agents(),
                _wrap_ray_errors("Cannot start Ray"),
            ):
                ray.init("local", include_dashboard=False, **logging_options, **defaults | resources)
        yield


def serve_node(head_address: str | None, host: str | None, port: int, timeout_seconds: float, **resources: Any) -> int:
    """Serve as a node of a cluster until SIGINT or SIGTERM.

    Args:
        head_address: HOST:PORT of the head to join as a worker, or None to be the head.
        host: The address to listen on. By default loopback for a head, and the interface that reaches the head for a
            worker.
        port: The port of a head.
        timeout_seconds: How long a worker waits for the head to start.
        **resources: `num_cpus`, `num_gpus` and `memory`, in bytes. None stands for the default.

    Returns:
        The exit status: 0 after a signal, and 1 if one of Ray's processes exits first.

    Raises:
        InputError: If the node cannot start.
    """
    is_head = not head_address
    default_host = _get_local_address(head_address, timeout_seconds) if head_address else "127.0.0.1"
    with _wrap_ray_errors(f"Cannot listen on {host}"):
        node_address = socket.gethostbyname(host or default_host)
    with _wrap_ray_errors(f"Cannot listen on {node_address}:{port}"):
        socket.create_server((node_address, port if is_head else 0)).close()
    resources = {name: value for name, value in resources.items() if value is not None}
    parameters = _get_default_resources(resources.get("memory")) | resources | {"node_ip_address": node_address}
    if head_address:
        head_host, _, head_port = head_address.rpartition(":")
        parameters["gcs_address"] = f"{socket.gethostbyname(head_host)}:{head_port}"
    else:
        parameters["gcs_server_port"] = port
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with _start_process_reaper(keep_directory=True) as variables, suppress(KeyboardInterrupt):
        parameters["temp_dir"] = f"{variables['RAY_TMPDIR']}/ray"  # a worker would otherwise use the head's path
        with (
            ray_compat.patch_ray_settings(_is_loopback(node_address), variables),
            _wrap_ray_errors("Cannot start the node"),
        ):
            node = ray_compat.NodeProcesses(is_head, **parameters)
        print(f"The head is at {node.head_address}. {TOKEN_HINT}" if is_head else f"Joined {head_address}.", flush=True)
        while not (dead_processes := node.list_dead_processes()):
            time.sleep(1)
        print(f"Ray's {dead_processes[0]} has exited. Its logs are in {node.log_directory}.", file=sys.stderr)
        return 1
    return 0


@contextmanager
def defer_interrupt() -> Iterator[threading.Event]:
    """Postpone `KeyboardInterrupt` until the block ends, because Ray's calls can turn it into another error.

    Yields:
        An event that SIGINT sets.
    """
    interrupted = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return
    previous_handler = signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        if interrupted.is_set():
            raise KeyboardInterrupt


def _get_default_resources(memory_bytes: int | None = None) -> dict[str, Any]:
    """Return a node's resources within this process's allocation. `memory_bytes` replaces the allocation's memory."""
    memory_bytes = memory_bytes or allocation.get_usable_memory()
    max_store_bytes = int(0.95 * shutil.disk_usage("/dev/shm").free)
    if max_store_bytes < MIN_SHARED_MEMORY_BYTES:
        max_store_bytes = ray_compat.MAX_DISK_OBJECT_STORE_BYTES
    store_bytes = max(int(OBJECT_STORE_FRACTION * memory_bytes), ray_compat.MIN_OBJECT_STORE_BYTES)
    return {
        "num_cpus": allocation.get_cpu_count(),
        "memory": memory_bytes,
        "object_store_memory": min(store_bytes, max_store_bytes),
    }


@contextmanager
def _start_process_reaper(keep_directory: bool = False) -> Iterator[dict[str, str]]:
    """Yield the variables that mark Ray's processes and set their temporary directory.

    The reaper kills those processes and removes that directory when the block ends, or when this process is killed.
    """
    marker_variable = f"TISSUEBENCH_RAY_{uuid.uuid4().hex}"
    directory = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    directories_to_remove = []
    with _wrap_ray_errors("Cannot create Ray's temporary directory"):
        if not keep_directory:
            directory = tempfile.mkdtemp(prefix="tb", dir=directory)
            directories_to_remove.append(directory)
        if len(os.fsencode(directory)) > MAX_TEMPORARY_PATH_BYTES:
            parent = next((path for path in SHORT_TEMPORARY_DIRECTORIES if os.access(path, os.W_OK)), "/tmp")
            link = Path(tempfile.mkdtemp(prefix="tb", dir=parent), "t")
            directories_to_remove.append(str(link.parent))
            link.symlink_to(Path(directory).absolute())
            directory = str(link)
    command = [sys.executable, "-P", process_reaper.__file__, marker_variable, *directories_to_remove]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield {marker_variable: "1", "TMPDIR": directory, "RAY_TMPDIR": directory}


@contextmanager
def _wrap_ray_errors(prefix: str) -> Iterator[None]:
    try:
        yield
    except ray.exceptions.AuthenticationError as error:
        raise InputError(f"{prefix}: the token is missing or wrong. {TOKEN_HINT}") from error
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"{prefix}: {' '.join(str(error.__cause__ or error).split())[:300]}") from error


def _get_local_address(head_address: str, timeout_seconds: float = 0) -> str:
    """Return this machine's address on the route to the head. Ray would take minutes to report a closed port."""
    host, _, port = head_address.rpartition(":")
    if not (host and port.isdecimal()) or "/" in host:
        raise InputError(f"{head_address!r} is not the address of a Ray head. Write it as HOST:PORT.")
    deadline = time.monotonic() + timeout_seconds
    while True:
        try:
            with socket.create_connection((socket.gethostbyname(host), int(port)), timeout=10) as connection:
                return connection.getsockname()[0]
        except (OSError, OverflowError) as error:
            if time.monotonic() >= deadline:
                raise InputError(f"No Ray head answers at {head_address}: {error}. See 'tissuebench node'.") from error
            time.sleep(1)


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback
