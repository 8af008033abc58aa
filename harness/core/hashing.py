"""Content hashes of data, which are the keys of the result store and of the feature cache."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import issparse

from tissuebench.datasets.errors import InputError, wrap_read_errors
from tissuebench.datasets.tissue import Tissue
from tissuebench.harness.core.file_listing import list_files

HASH_LENGTH = 24  # hexadecimal digits
HASH_PATTERN = "[0-9a-f]" * HASH_LENGTH  # a glob pattern

_tissue_hashes: WeakKeyDictionary[Tissue, str] = WeakKeyDictionary()


def compute_hash(*values: Any) -> str:
    """Hash values by their content.

    Args:
        *values: JSON values, bytes, arrays, sparse matrices, dataclasses and paths, nested to any depth. A path counts
            by the content of its file or directory.

    Returns:
        The first `HASH_LENGTH` digits of a SHA-256 digest.

    Raises:
        InputError: If a value has another type.
    """
    serialized = json.dumps(values, sort_keys=True, default=_convert_to_json)
    return hashlib.sha256(serialized.encode()).hexdigest()[:HASH_LENGTH]


def hash_tissue(tissue: Tissue) -> str:
    """Return `compute_hash(tissue)`, memoised because it takes seconds for a million spots."""
    if tissue not in _tissue_hashes:
        _tissue_hashes[tissue] = compute_hash(tissue)
    return _tissue_hashes[tissue]


def get_field_values(instance: Any) -> dict[str, Any]:
    """Return the fields of a dataclass `instance` by name. Unlike `dataclasses.asdict`, it copies nothing."""
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OU":
            return value.tolist()
        return [value.dtype.str, value.shape, hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()]
    if issparse(value):
        return [value.shape, value.indptr, value.indices, value.data]
    if dataclasses.is_dataclass(value):
        return get_field_values(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Path):
        if value.is_dir():
            return {path.relative_to(value).as_posix(): path for path in list_files(value)}
        if not value.is_file():
            return str(value)
        with wrap_read_errors(value), value.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    raise InputError(f"A {type(value).__name__} cannot be a parameter or an argument of a feature. Use plain values.")
