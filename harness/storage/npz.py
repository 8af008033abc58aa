"""The file format of a step's result: an `.npz` archive of its arrays and a JSON record, without pickles."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np
from scipy.sparse import csr_array, issparse

from tissuebench.harness.core.step import Arrays

RECORD_MEMBER = "record.json"
CSR_ATTRIBUTES = ("data", "indices", "indptr", "shape")


class StepCost(TypedDict):
    """The measured cost of a step, and what it printed. The numbers are NaN for imported domains and debug runs."""

    seconds: float
    peak_mb: float
    device: str
    output: NotRequired[str]


def pack_arrays(arrays: Arrays, costs: dict[str, StepCost]) -> bytes:
    """Serialize the result of a step.

    Args:
        arrays: NumPy arrays, scalars and sparse matrices, by name.
        costs: The cost of the step and of each of its ancestors, by step key.

    Returns:
        The content of the archive.
    """
    record = json.dumps({"costs": costs}).encode()
    members: dict[str, Any] = {RECORD_MEMBER: np.frombuffer(record, dtype=np.uint8)}
    for name, array in arrays.items():
        if issparse(array):
            matrix = csr_array(array)
            members |= {f"csr.{attribute}/{name}": getattr(matrix, attribute) for attribute in CSR_ATTRIBUTES}
        else:
            members[f"array/{name}"] = array
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **members)
    return buffer.getvalue()


def read_arrays(source: Path | bytes, name_prefix: str = "") -> Arrays:
    """Return the arrays whose names start with `name_prefix`, from the archive that `source` is or points to."""
    arrays = {}
    with _open_archive(source) as archive:
        for member in archive:
            prefix, _, name = member.partition("/")
            if not name.startswith(name_prefix):
                continue
            if prefix == "array":
                arrays[name] = archive[member]
            elif prefix == "csr.data":
                data, indices, indptr, shape = (archive[f"csr.{attribute}/{name}"] for attribute in CSR_ATTRIBUTES)
                arrays[name] = csr_array((data, indices, indptr), shape=tuple(shape))
    return arrays


def select_arrays(arrays: Arrays, prefix: str) -> Arrays:
    """Return those of `arrays` whose names start with `prefix`, under the rest of their names."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def read_costs(source: Path | bytes) -> dict[str, StepCost]:
    """Return the `costs` that `pack_arrays` stored in an archive."""
    with _open_archive(source) as archive:
        return json.loads(archive[RECORD_MEMBER].tobytes())["costs"]


def is_intact_archive(path: Path) -> bool:
    """Whether `path` is a ZIP archive with members, all of which match their checksums."""
    try:
        with zipfile.ZipFile(path) as archive:
            return bool(archive.namelist()) and archive.testzip() is None
    except Exception:  # zipfile raises a dozen types, depending on which header is damaged
        return False


def _open_archive(source: Path | bytes) -> Any:
    return np.load(io.BytesIO(source) if isinstance(source, bytes) else source, allow_pickle=False)
