"""Reproduce a run in the project's image: without a network, and with only the run's data, read-only."""

import logging
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from huggingface_hub.constants import HF_HUB_CACHE

from tissuebench.datasets.errors import InputError
from tissuebench.harness.core.containers import format_mount_option, get_image_id, prepare_container
from tissuebench.harness.inputs.provenance import find_recorded_file, load_origin, resolve_data_root
from tissuebench.harness.reproduce.selection import Selection

log = logging.getLogger("tissuebench")


def reproduce_in_container(image: str, selection: Selection, data_root: Path | None) -> int:
    """Run `tissuebench reproduce` in a container. None of the output directory's code runs outside it.

    Args:
        image: The name of a local image of tissuebench.
        selection: The results to recompute.
        data_root: A directory to search for data and parameter files that have moved.

    Returns:
        The command's exit status.
    """
    image_id = get_image_id(image)
    data_paths = _list_data_paths(selection, resolve_data_root(data_root))
    options = [format_mount_option(selection.run.output_directory.resolve(), "/result")]
    options += [format_mount_option(path.resolve(), f"/data{path}") for path in data_paths]
    if Path(HF_HUB_CACHE).is_dir():  # pretrained image encoders
        options += [format_mount_option(Path(HF_HUB_CACHE), "/models"), "--env=HF_HUB_CACHE=/models"]
    options += ["--env=HF_HUB_OFFLINE=1", f"--env=TISSUEBENCH_IMAGE_DIGEST={image_id}"]
    options += [f"--shm-size={psutil.virtual_memory().total // 2}", "--pids-limit=-1"]
    arguments = ["reproduce", "/result", "--yes", *selection.flags, *(["--data-root=/data"] if data_paths else [])]
    uses_gpu = selection.run.manifest["device"] == "cuda" and Path("/dev/nvidiactl").exists()
    with prepare_container(image_id, options, uses_gpu) as (_, command):
        return subprocess.run([*command, *arguments], check=False).returncode


def _list_data_paths(selection: Selection, data_root: Path | None) -> list[Path]:
    """Return the paths to mount: the data and the methods' files. The container reports any that are missing."""
    paths: list[Path] = []
    for origin in selection.origins:
        if not (origin["in_memory"] or origin["source"].get("simulate")):
            with _log_input_error():
                files = load_origin(origin, data_root).sample.files
                paths += filter(None, [files.path, files.label_file, files.image_file])
    for method_name in selection.method_names:
        for method_record in selection.get_method_records(method_name).values():
            for file_record in [*method_record["files"].values(), *method_record.get("paths", {}).values()]:
                with _log_input_error():
                    paths.append(find_recorded_file(file_record, data_root))
    paths = sorted({path.absolute().parent.resolve() / path.name for path in paths})
    return [path for path in paths if not set(path.parents).intersection(paths)]


@contextmanager
def _log_input_error() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        log.warning("%s", error)
