"""Every use of Ray's private API. `pyproject.toml` pins the minor version of Ray that this was checked against."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import DEFAULT, patch

from ray._private import ray_constants, services
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

MIN_OBJECT_STORE_BYTES = ray_constants.OBJECT_STORE_MINIMUM_MEMORY_BYTES
MAX_DISK_OBJECT_STORE_BYTES = ray_constants.REQUIRE_SHM_SIZE_THRESHOLD  # a larger store has to be in /dev/shm


class NodeProcesses:
    """Starts the processes of a Ray node. Construct it inside `patch_ray_settings`.

    Args:
        is_head: Whether the node is the cluster's head, which creates a token if the user has none.
        **parameters: Arguments of `RayParams`.
    """

    def __init__(self, is_head: bool, **parameters: Any) -> None:
        ensure_token_if_auth_enabled(create_token_if_missing=is_head)
        self._node = Node(RayParams(include_dashboard=False, **parameters), head=is_head)
        self.head_address: str = self._node.gcs_address
        self.log_directory = Path(self._node.get_logs_dir_path()).resolve()

    def list_dead_processes(self) -> list[str]:
        """Return the names of the processes that have exited."""
        return [name for name, _ in self._node.dead_processes()]


@contextmanager
def generate_private_token() -> Iterator[dict[str, str]]:
    """Yield the variable with a private instance's own token. Ray would otherwise write one to the home directory."""
    token_loader = AuthenticationTokenLoader.instance()  # it caches the first token that it reads
    token_loader.reset_cache()
    try:
        yield {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    finally:
        token_loader.reset_cache()


@contextmanager
def omit_agents() -> Iterator[None]:
    """Start the raylets of the block without the agents for Ray's metrics and runtime environments.

    No step uses either, and a raylet starts no worker until both have finished their imports. It exits if one of
    them does, so an idle process replaces each. The port −1 is Ray's value for a service that is not available.
    """
    start_process = services.start_ray_process
    port_flags = ("metrics-agent-port", "metrics_export_port", "dashboard_agent_listen_port", "runtime_env_agent_port")
    flags = [f"--{name}=-1" for name in port_flags]
    flags += [f'--{name}_agent_command=sh -c "exec sleep infinity"' for name in ("dashboard", "runtime_env")]

    def start_without_agents(command: list[str], process_type: str, **options: Any) -> Any:
        is_raylet = process_type == ray_constants.PROCESS_TYPE_RAYLET
        return start_process(command + flags if is_raylet else command, process_type, **options)  # the last flag wins

    with patch.object(services, "start_ray_process", start_without_agents):
        yield


@contextmanager
def patch_ray_settings(is_loopback: bool, variables: dict[str, str]) -> Iterator[None]:
    """Disable Ray's usage reporting and unneeded services for the Ray processes that start in the block.

    Args:
        is_loopback: Whether every port is bound to the loopback interface.
        variables: Further environment variables for those processes.
    """
    ray_variables = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0" if is_loopback else "1",  # 0 means loopback only, on any system
        "SPT_NOENV": "1",  # otherwise Ray's process titles overwrite the environment, which the process reaper reads
    }
    with (
        patch.dict(os.environ, ray_variables | variables),
        # Ray read these two from the environment when it was imported.
        patch.multiple(ray_constants, ENABLE_RAY_CLUSTER=not is_loopback, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False),
        # Without a dashboard, the API server runs only the usage module, which queries the cloud providers' metadata
        # addresses even when reporting is off. Ray has no setting that stops it. The autoscaler and the log monitor
        # would be idle.
        patch.multiple(Node, start_api_server=DEFAULT, start_monitor=DEFAULT, start_log_monitor=DEFAULT),
    ):
        yield
