"""The command `node`."""

from tissuebench.datasets.errors import InputError
from tissuebench.harness.cli.options import Subparsers, add_command


def add_commands(subparsers: Subparsers) -> None:
    """Add this module's command to `subparsers`."""
    description = "serve as the head or a worker of a Ray cluster for 'run --ray-address', until stopped"
    add = add_command(subparsers, "node", _start_node, description).add_argument
    add("--join", metavar="HOST:PORT", help="join this head as a worker (default: start a head)")
    add("--host", metavar="ADDRESS", help="the address that other nodes reach (default for a head: loopback)")
    add("--port", type=int, help="the head's port (default: 6379)")
    add("--wait", type=float, metavar="SECONDS", help="how long to wait for the head to start (default: 120)")
    add("--cpus", type=int, metavar="N", help="default: all that this process may use")
    add("--gpus", type=int, metavar="N", help="default: all")
    add("--memory", type=float, metavar="GB", help="default: 90%% of what this process may use")


def _start_node(
    join: str | None = None,
    host: str | None = None,
    port: int = 6379,
    wait: float = 120,
    cpus: int | None = None,
    gpus: int | None = None,
    memory: float | None = None,
) -> int:
    if min(cpus or 0, gpus or 0, memory or 0) < 0 or not 0 < port < 2**16:
        raise InputError("--cpus, --gpus and --memory cannot be negative, and --port must be from 1 to 65535.")

    from tissuebench.harness.core.process_usage import GB
    from tissuebench.harness.execution.ray_cluster import serve_node

    return serve_node(join, host, port, wait, num_cpus=cpus, num_gpus=gpus, memory=int(memory * GB) if memory else None)
