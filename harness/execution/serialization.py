"""Serialize a step's call and inputs. A large array is copied only once, into the step's process."""

import io
import pickle
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from tissuebench.harness.core.file_listing import list_files

Buffers = list[np.ndarray]
"""Bytes as uint8 arrays, which Ray's workers read from its shared memory without a copy."""


def serialize_value(value: Any) -> Buffers:
    """Return the pickle of `value`, followed by the memory of its arrays, which is not copied."""
    array_buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, protocol=5, buffer_callback=array_buffers.append)
    return [np.frombuffer(pickled, np.uint8), *(np.frombuffer(buffer.raw(), np.uint8) for buffer in array_buffers)]


def deserialize_value(buffers: Buffers) -> Any:
    """Invert `serialize_value`. The arrays of the result are views of `buffers`."""
    return pickle.loads(buffers[0].data, buffers=[buffer.data for buffer in buffers[1:]])


def send_buffers(connection: Connection, buffers_by_name: dict[str, Buffers]) -> None:
    """Write the sizes of the buffers to `connection`, and then their bytes."""
    connection.send({name: [len(buffer) for buffer in buffers] for name, buffers in buffers_by_name.items()})
    with open(connection.fileno(), "wb", closefd=False) as stream:
        for buffers in buffers_by_name.values():
            for buffer in buffers:
                stream.write(buffer.data)


def receive_buffers(connection: Connection) -> dict[str, Buffers]:
    """Read what `send_buffers` wrote to the other end of `connection`. Raises `EOFError` if that end closes early."""
    buffers_by_name = {name: [np.empty(size, np.uint8) for size in sizes] for name, sizes in connection.recv().items()}
    with open(connection.fileno(), "rb", closefd=False) as stream:
        for buffers in buffers_by_name.values():
            for buffer in buffers:
                if stream.readinto(buffer.data) < len(buffer):
                    raise EOFError
    return buffers_by_name


def serialize_call(call: Any, transfer_files: bool) -> tuple[bytes, dict[str, Path]]:
    """Pickle a step's function and arguments. Definitions that a worker cannot import are pickled by value.

    Args:
        call: The function and its arguments.
        transfer_files: Whether the step may run on another node, so that each existing `Path` in `call` has to be
            replaced by the path of a copy.

    Returns:
        The pickle, and the files to copy, by their paths relative to the step's directory.
    """
    files: dict[str, Path] = {}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> str | None:
            if not (transfer_files and isinstance(value, Path) and value.exists()):
                return None
            name = f"arguments/{len(files)}/{value.name}"
            files.update({str(name / path.relative_to(value)): path for path in list_files(value)})
            return name

    buffer = io.BytesIO()
    Pickler(buffer).dump(call)
    return buffer.getvalue(), files


def deserialize_call(pickled_call: bytes, step_directory: Path) -> Any:
    """Invert `serialize_call`. The paths of transferred files point into `step_directory`."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> Path:
            return step_directory / name

    return Unpickler(io.BytesIO(pickled_call)).load()
