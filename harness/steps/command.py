"""The step that runs an external program, in a directory that holds only its files and a label-free sample."""

import os
import re
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tissuebench.datasets import keys
from tissuebench.datasets.annotations.labels import normalise_labels
from tissuebench.datasets.errors import EnvironmentFaultError
from tissuebench.datasets.sample import Sample
from tissuebench.datasets.tables.spot_table import read_spot_table
from tissuebench.datasets.tables.text import normalise_header
from tissuebench.datasets.tissue import Tissue
from tissuebench.harness.core import containers, process_usage
from tissuebench.harness.core.file_listing import list_files

PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z]\w*)\}")
BUILT_IN_PLACEHOLDERS = ("input", "output", "k", "seed", "threads")
INPUT_FILE = "input.h5ad"
OUTPUT_FILE = "output.csv"
DOMAIN_COLUMN = "domain"
EXECUTABLE_MODE = 0o755
NOT_FOUND_STATUS = 127  # of a shell or a container engine that cannot find the program
ENGINE_ERROR_STATUS = 125  # of Docker or Podman, if the container cannot be started
KILLED_STATUSES = (-signal.SIGKILL, 128 + signal.SIGKILL)
# The program does not inherit credentials, this interpreter's module path, or variables that reveal the data's path.
EXCLUDED_VARIABLES = re.compile(
    r"(RAY_|MLFLOW_|MAKE).*|PYTHON(PATH|HOME)|(OLD)?PWD|TISSUEBENCH_(DATA|CACHE)|SUITE|OUT|ARGS|DATA"
)


@dataclass(frozen=True)
class Program:
    """An external program.

    Attributes:
        arguments: The command line, with placeholders.
        returns: "domains" or "embedding".
        image: The container image to run it in, if any.
        environment_hash: Covers the image, the executable and the package versions, for the step's key.
    """

    arguments: tuple[str, ...]
    returns: str
    image: str | None
    environment_hash: str


def fill_placeholders(argument: str, values: dict[str, Any]) -> str:
    """Replace each `{name}` in `argument` that is a key of `values`."""
    return PLACEHOLDER.sub(lambda match: str(values.get(match[1], match[0])), argument)


def is_contained_path(path: Path) -> bool:
    """Whether `path` is relative, and stays within its base directory."""
    return not path.is_absolute() and ".." not in path.parts and not str(path).startswith("~")


def run_command(
    program: Program,
    settings: dict[str, Any],
    paths: dict[str, Path],
    device: str,
    tissue: Tissue,
    files: dict[str, bytes],
    k_choice: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Run `program` on `tissue` in a temporary directory, and read its output.

    Args:
        program: The program.
        settings: The values of the placeholders: `k`, `seed` and the command's parameters.
        paths: The result of `CommandMethod.find_paths`. A contained path is copied, so the program receives its text
            unchanged. Any other is replaced by its location on this node.
        device: "cuda" passes the step's GPU to a container.
        tissue: Written to `INPUT_FILE`.
        files: The command's own files, by relative path.
        k_choice: The result of `evaluate_k`, whose K replaces that of `settings`.

    Returns:
        "domains", (spots,), and "embedding", (spots, dimensions), as far as the output has them, and the cost.

    Raises:
        EnvironmentFaultError: If the program cannot be started.
        MemoryError: If it exceeds the memory limit, or is killed.
        RuntimeError: If it fails, or writes no output.
        ValueError: If its output is invalid.
    """
    external_paths = {text: str(path) for text, path in paths.items() if not is_contained_path(Path(text))}
    values = {name: external_paths.get(value, value) for name, value in settings.items()}
    values |= {"input": INPUT_FILE, "output": OUTPUT_FILE, "threads": os.environ["OMP_NUM_THREADS"]}
    values["k"] = int(k_choice["k"]) if k_choice else settings["k"] or "auto"
    arguments = [fill_placeholders(argument, values) for argument in program.arguments]

    directory = Path(tempfile.mkdtemp())  # inside the step's temporary directory, which the supervisor removes
    _copy_files(directory, {text: path for text, path in paths.items() if text not in external_paths}, files)
    spot_names = _write_input(directory / INPUT_FILE, tissue)
    if program.image:
        options = [containers.format_mount_option(directory, "/trial", writable=True), "--workdir=/trial"]
        options += ["--entrypoint=", *(f"--env={name}" for name in process_usage.THREAD_VARIABLES)]
        with containers.prepare_container(program.image, options, gpu=device == "cuda") as (container_name, command):
            cost = _run_and_measure([*command, *arguments], directory, container_name)
    else:
        cost = _run_and_measure(arguments, directory)
    return _read_output(directory / OUTPUT_FILE, spot_names, program.returns) | {process_usage.COST_KEY: cost}


def _copy_files(directory: Path, paths: dict[str, Path], files: dict[str, bytes]) -> None:
    for text, path in paths.items():
        for source in list_files(path):
            target = directory / text / source.relative_to(path)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
            target.chmod(EXECUTABLE_MODE)
    for name, content in files.items():
        target = directory / name
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)
        target.chmod(EXECUTABLE_MODE)


def _write_input(path: Path, tissue: Tissue) -> np.ndarray:
    """Write `tissue` under generated spot names, and return them. A real barcode could be used to look up a label."""
    spot_names = np.array([f"row{index}" for index in range(tissue.n_spots)], dtype=object)
    section_names = tuple(f"section{index}" for index in range(tissue.n_sections))
    adata = Sample("sample", tissue, spot_names, section_names).to_anndata()
    adata.uns[keys.INFO] = {"values": tissue.values}
    adata.write_h5ad(path)
    return spot_names


def _run_and_measure(arguments: list[str], directory: Path, container_name: str = "") -> tuple[float, float]:
    """Return the seconds and peak MB of a command. A container's processes are not descendants of its client."""
    environment = {name: value for name, value in os.environ.items() if not EXCLUDED_VARIABLES.fullmatch(name)}
    limit_bytes = int(os.environ[process_usage.MEMORY_LIMIT_VARIABLE])
    start_time = time.perf_counter()
    try:
        process = subprocess.Popen(arguments, cwd=directory, env=environment, stdin=subprocess.DEVNULL)
    except FileNotFoundError as error:
        raise EnvironmentFaultError(f"The program {arguments[0]} is not installed on this node.") from error
    root_pid = 0 if container_name else process.pid
    peak_bytes = 0
    while process.returncode is None:
        root_pid = root_pid or containers.get_container_pid(container_name)
        if root_pid:
            peak_bytes = max(peak_bytes, process_usage.get_resident_bytes(root_pid))
        if peak_bytes > limit_bytes:
            raise MemoryError(process_usage.format_memory_error(limit_bytes))
        with suppress(subprocess.TimeoutExpired):
            process.wait(min(0.5, 0.02 + (time.perf_counter() - start_time) / 50))
    seconds = time.perf_counter() - start_time
    _check_exit_status(process.returncode, bool(container_name))
    # The kernel's peak includes spikes between two polls, but starts at the memory of this process.
    kernel_peak_mb = process_usage.get_peak_mb(resource.RUSAGE_CHILDREN)
    if kernel_peak_mb <= process_usage.get_peak_mb():
        kernel_peak_mb = 0
    return seconds, max(peak_bytes / process_usage.MB, kernel_peak_mb)


def _check_exit_status(exit_status: int, is_container: bool) -> None:
    description = process_usage.format_exit_status(exit_status)
    if exit_status == NOT_FOUND_STATUS or (is_container and exit_status == ENGINE_ERROR_STATUS):
        raise EnvironmentFaultError(f"The command could not start a program: it {description}.")
    if exit_status in KILLED_STATUSES:
        raise MemoryError(f"The command {description}.")
    if exit_status:
        raise RuntimeError(f"The command {description}.")


def _read_output(path: Path, spot_names: np.ndarray, returns: str) -> dict[str, np.ndarray]:
    """Read a row for each spot: its name, then a column of domains, the columns of an embedding, or both."""
    if not path.is_file():
        raise RuntimeError("The command ended without writing {output}.")
    table = read_spot_table(path, spot_names)
    if len(table.spots) != len(spot_names) or set(table.spots) != set(spot_names):
        raise ValueError(
            f"{OUTPUT_FILE} should name each of the {len(spot_names):,} spots once. It has {len(table.spots):,} rows."
        )
    row_order = table.spots.get_indexer(spot_names)
    columns = [index for index in table.body if index != table.identifier_column and table.header[index]]
    domain_columns = [index for index in columns if normalise_header(table.header[index]) == DOMAIN_COLUMN]
    arrays = {}
    if returns == "domains":
        if len(columns) == 1:
            domain_columns = columns
        if len(domain_columns) != 1:
            raise ValueError(
                f"{OUTPUT_FILE} needs one column {DOMAIN_COLUMN!r}. For an embedding, declare `returns: embedding`."
            )
        arrays["domains"] = normalise_labels(table.body[domain_columns[0]]).codes[row_order]
        if missing_count := (arrays["domains"] < 0).sum():
            raise ValueError(f"{OUTPUT_FILE} gives {missing_count:,} spots no domain.")
    if embedding_columns := [index for index in columns if index not in domain_columns]:
        embedding = np.column_stack([table.parse_numbers(index) for index in embedding_columns])
        arrays["embedding"] = embedding.astype(np.float32)[row_order]
        if not np.isfinite(arrays["embedding"]).all():
            raise ValueError(f"{OUTPUT_FILE} holds NaN or infinite values.")
    elif returns == "embedding":
        raise ValueError(f"{OUTPUT_FILE} has no columns of an embedding.")
    return arrays
