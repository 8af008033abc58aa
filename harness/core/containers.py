"""Containers, through the command line of Docker or Podman."""

import os
import shutil
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tissuebench.datasets.errors import InputError


def find_engine() -> str:
    """Return the path of the program that `TISSUEBENCH_ENGINE` names, or else of Podman, or else of Docker.

    Raises:
        InputError: If it is not installed.
    """
    requested = os.environ.get("TISSUEBENCH_ENGINE")
    if engine := shutil.which(requested or "podman") or shutil.which(requested or "docker"):
        return engine
    raise InputError(f"A container needs {requested or 'Docker or Podman'}, which is not installed.")


def get_image_id(image: str) -> str:
    """Return the `sha256:` id of the local image named `image`.

    Raises:
        InputError: If the engine does not have the image.
    """
    process = _inspect_object("image", image, "{{.Id}}")
    if process.returncode:
        cause = " ".join(process.stderr.split())[:200]
        raise InputError(f"The image {image} cannot be used. Build or pull it first. {cause}")
    return "sha256:" + process.stdout.strip().removeprefix("sha256:")


def get_container_pid(container_name: str) -> int:
    """Return the host's pid of a container's first process, or 0 if the container has not started."""
    return int(_inspect_object("container", container_name, "{{.State.Pid}}").stdout.strip() or 0)


def format_mount_option(source: Path, target: Path | str, writable: bool = False) -> str:
    """Return the option that mounts the host's path `source` at `target`, read-only unless `writable`.

    Raises:
        InputError: If a path contains a colon, which is the option's separator.
    """
    if ":" in f"{source}{target}":
        raise InputError(f"{source} cannot be mounted in a container, because its path contains a colon. Rename it.")
    return f"--volume={source.absolute()}:{target}:{'rw' if writable else 'ro'}"


@contextmanager
def prepare_container(image: str, options: list[str], gpu: bool = False) -> Iterator[tuple[str, list[str]]]:
    """Build the command that runs `image` as the calling user and without a network.

    A container outlives a killed client, so a watchdog process kills it when the block ends or this process dies.

    Args:
        image: The name or id of a local image.
        options: Further options of `docker run`.
        gpu: Whether to pass the GPUs in `CUDA_VISIBLE_DEVICES`, or all GPUs if it is unset.

    Yields:
        The container's name, and the command, to which the caller appends the container's arguments.
    """
    engine = find_engine()
    name = f"tissuebench-{uuid.uuid4().hex}"
    command = [engine, "run", "--rm", f"--name={name}", "--pull=never", "--network=none"]
    command += ["--security-opt=label=disable", f"--user={os.getuid()}:{os.getgid()}"]
    if Path(engine).name == "podman" and os.getuid():
        command.append("--userns=keep-id")
    if gpu:
        gpu_ids = os.environ.get("CUDA_VISIBLE_DEVICES") or "all"
        command += [f"--device=nvidia.com/gpu={gpu_id}" for gpu_id in gpu_ids.split(",")]
    # Without the marker variables, the process reaper does not kill the watchdog.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("TISSUEBENCH_")}
    with subprocess.Popen(
        ["sh", "-c", 'read -r line; exec "$@"', "sh", engine, "kill", name],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=environment,
        start_new_session=True,
    ):
        yield name, [*command, *options, "--", image]


def _inspect_object(object_type: str, name: str, template: str) -> subprocess.CompletedProcess[str]:
    command = [find_engine(), object_type, "inspect", "--format", template, "--", name]
    return subprocess.run(command, capture_output=True, text=True, check=False)
