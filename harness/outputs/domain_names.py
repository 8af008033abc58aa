"""Store the names of domains under a hash of the data and the partition, so that no other partition receives them."""

import logging
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel, TypeAdapter, ValidationError

from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.datasets.tables.domain_names import NameRow, read_name_table
from tissuebench.harness.core.atomic_write import write_file
from tissuebench.harness.core.hashing import compute_hash
from tissuebench.harness.outputs.merge import MergedRuns
from tissuebench.harness.storage.run import Run
from tissuebench.reports.analyses.options import parse_domain_index
from tissuebench.reports.inputs import SampleRequest

log = logging.getLogger("tissuebench")


class _NamedPartition(BaseModel):
    """The names of one partition. `description` identifies it in messages."""

    entry: str
    description: str
    names: dict[int, str]


_PARTITIONS = TypeAdapter(dict[str, _NamedPartition])  # by `_compute_partition_key`, oldest first


def read_domain_names(merged: MergedRuns, result_id: str) -> dict[int, str]:
    """Return the names of the domains of a result with the status "ok", by domain index. Most results have none.

    Raises:
        InputError: If the stored names are damaged.
    """
    partitions = _read_partitions(merged.run_by_result_id[result_id][0])
    partition = partitions.get(_compute_partition_key(merged, result_id)) if partitions else None
    return partition.names if partition else {}


def find_named_result(merged: MergedRuns) -> dict[str, Any]:
    """Return the report options, `method` and `domains`, that choose the last named partition that still exists.

    The result is empty if there is none. It has `domains` only if the entry has several values of K on that sample.
    """
    results = merged.results.query("status == 'ok' and clustering == 'native'")
    for key, partition in reversed(_read_partitions(merged.runs[0]).items()):
        for _, rows in results[results["entry"] == partition.entry].groupby("sample"):
            for result_id, k in zip(rows["result_id"], rows["k_requested"], strict=True):
                if _compute_partition_key(merged, result_id) == key:
                    if rows["k_requested"].nunique(dropna=False) == 1:
                        return {"method": partition.entry}
                    return {"method": partition.entry, "domains": "auto" if pd.isna(k) else int(k)}
    return {}


def store_domain_names(merged: MergedRuns, requests: list[SampleRequest], path: Path) -> None:
    """Replace the names of the analysed results of the samples that a table lists.

    Args:
        merged: One run, whose store the caller has locked.
        requests: The report's requests, which have the analysed results.
        path: See `read_name_table`.

    Raises:
        InputError: If the table is invalid, or does not fit those results. Nothing is stored then.
    """
    results = merged.results.set_index("result_id", drop=False)
    analysed = {
        request.sample_name: results.loc[request.analysed_result_id]
        for request in requests
        if request.analysed_result_id
    }
    rows_by_sample: dict[str, list[NameRow]] = {}
    for row in read_name_table(path):
        rows_by_sample.setdefault(_resolve_sample(path, row, list(analysed)), []).append(row)
    named = {sample: _build_partition(path, rows, analysed[sample]) for sample, rows in rows_by_sample.items()}
    partitions = _read_partitions(merged.runs[0])
    for sample, partition in named.items():
        key = _compute_partition_key(merged, analysed[sample]["result_id"])
        partitions.pop(key, None)
        if partition.names:
            partitions[key] = partition
    write_file(_get_path(merged.runs[0]), _PARTITIONS.dump_json(partitions, indent=2))
    for partition in named.values():
        log.info("Named %d of the domains of %s.", len(partition.names), partition.description)


def warn_about_unused_names(merged: MergedRuns, requests: list[SampleRequest]) -> None:
    """Log a warning if the first run has names, and none of them belongs to an analysed result of `requests`."""
    partitions = _read_partitions(merged.runs[0])
    result_ids = filter(None, (request.analysed_result_id for request in requests))
    if partitions and not any(_compute_partition_key(merged, result_id) in partitions for result_id in result_ids):
        log.warning(
            "The stored names belong to the domains of %s, and the report analyses other domains. Name those with "
            "'tissuebench report --names'.",
            list(partitions.values())[-1].description,
        )


def _resolve_sample(path: Path, row: NameRow, sample_names: list[str]) -> str:
    if not sample_names:
        raise InputError(f"The report analyses no result, so {path} has no domains to name. Choose one with --method.")
    if not row.sample and len(sample_names) > 1:
        raise InputError(
            f"{path}, line {row.line}: {len(sample_names)} samples were fitted separately, so their domain numbers are "
            "unrelated. Add a column 'sample', choose one with --sample, or repeat the run with --joint."
        )
    if row.sample and row.sample not in sample_names:
        raise make_unknown_name_error(f"analysed sample in {path}, line {row.line}:", row.sample, sample_names)
    return row.sample or sample_names[0]


def _build_partition(path: Path, rows: list[NameRow], result: pd.Series) -> _NamedPartition:
    description = f"{result['entry']} on {result['sample']} (K = {result['k_found']}, seed {result['seed']})"
    names: dict[int, str] = {}
    for line, _, domain, name in rows:
        location = f"{path}, line {line}"
        if domain >= result["k_found"]:
            raise InputError(f"{location}: {description} has the domains 0 to {result['k_found'] - 1}, not {domain}.")
        if names.setdefault(domain, name) != name:
            raise InputError(f"{location}: domain {domain} is already named {names[domain]!r}. Keep one row.")
        if name and list(names.values()).count(name) > 1:
            raise InputError(f"{location}: two domains are named {name!r}. Give each its own name.")
        if parse_domain_index(name) not in (-1, domain):
            raise InputError(f"{location}: {name!r} would be mistaken for another domain's number. Add a word to it.")
    names = {domain: name for domain, name in sorted(names.items()) if name}
    return _NamedPartition(entry=result["entry"], description=description, names=names)


def _compute_partition_key(merged: MergedRuns, result_id: str) -> str:
    """The key omits the result's id, so that the names survive a recomputation that gives the same domains."""
    run, original_id = merged.run_by_result_id[result_id]
    sample = run.manifest["samples"][run.records[original_id]["row"]["sample"]]
    return compute_hash(sample["data_hash"], run.read_domains(original_id).astype("int64"))


def _read_partitions(run: Run) -> dict[str, _NamedPartition]:
    path = _get_path(run)
    try:
        return _PARTITIONS.validate_json(path.read_bytes()) if path.exists() else {}
    except (OSError, ValidationError):
        raise InputError(f"{path} is damaged. Restore it, or delete it and give --names again.") from None


def _get_path(run: Run) -> Path:
    return run.store.root / "names.json"
