"""Bring what earlier versions stored up to date."""

import json
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tissuebench.harness.core.atomic_write import write_atomically
from tissuebench.harness.core.hashing import HASH_PATTERN
from tissuebench.harness.storage.feature_cache import evict_features
from tissuebench.harness.storage.store import Store

EXPRESSION_TABLES = ("raw", "denoised")  # of an analysis: the values of a few genes in each spot


def add_missing_columns(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return a stored result `row` with the columns that earlier versions did not store."""
    row = dict(row)
    row.setdefault("configuration", row["entry"])
    row.setdefault("variant", "")
    row.setdefault("fault", "" if row["status"] in ("ok", "skipped") else "method")
    if "changed_params" not in row:  # the entry's name was the only record of which values were not the defaults
        parameters = json.loads(row["params"])
        changed_names = [name for name in parameters if any(f"{start}{name}=" in row["entry"] for start in ("(", ", "))]
        row["changed_params"] = " ".join(changed_names)
    row.setdefault("role", "")
    row.setdefault("tuning", "")
    row.setdefault("k_rule", "method" if row.get("k_requested") is None else "")
    row.setdefault("batch_corrected", False)
    row.setdefault("follows_sections", False)
    row.setdefault("original_sample", row.get("sample"))
    row.setdefault("perturbation", "")
    row.setdefault("perturbation_degree", None)
    return row


def remove_expression_values(analysis_directory: Path, store: Store | None = None) -> None:
    """Delete the expression values that version 0.1 left in an output directory.

    Args:
        analysis_directory: The `EXPRESSION_TABLES` are dropped from the analyses here. Damaged analyses are deleted.
        store: The features in `cache/` of its output directory are deleted, unless that is the cache in use.
    """
    for path in analysis_directory.glob(f"{HASH_PATTERN}.zip"):
        try:
            _drop_expression_tables(path)
        except (zipfile.BadZipFile, EOFError, NotImplementedError, UnicodeDecodeError):
            path.unlink()
    if store is None:
        return
    old_cache = store.output_directory / "cache"
    if not old_cache.is_symlink() and old_cache.resolve() != store.cache_directory.resolve():
        evict_features(old_cache, size_limit=0)
        with suppress(OSError):  # it is absent, or holds other files
            old_cache.rmdir()


def _drop_expression_tables(path: Path) -> None:
    with zipfile.ZipFile(path) as source:
        if set(source.namelist()).isdisjoint(EXPRESSION_TABLES):
            return
        with write_atomically(path) as partial_path, zipfile.ZipFile(partial_path, "w") as target:
            for name in source.namelist():
                if name not in EXPRESSION_TABLES:
                    target.writestr(name, source.read(name))
