"""Generate the tables, the logs, the tracebacks and the report of an output directory from its store."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.sample import Sample
from tissuebench.harness.core.atomic_write import wrap_write_errors, write_file
from tissuebench.harness.outputs.analysis_cache import AnalysisCache, get_analysis_directory
from tissuebench.harness.outputs.domain_names import find_named_result, store_domain_names, warn_about_unused_names
from tissuebench.harness.outputs.inventory import (
    MERGE_INVENTORY,
    Inventory,
    ReportSettings,
    is_merge_directory,
)
from tissuebench.harness.outputs.merge import MergedRuns
from tissuebench.harness.outputs.report_writer import ReportWriter, plan_report
from tissuebench.harness.outputs.run_data import build_run_data
from tissuebench.harness.outputs.sample_loader import SampleLoader
from tissuebench.harness.outputs.study_data import pop_study_options
from tissuebench.harness.storage.migration import remove_expression_values
from tissuebench.harness.storage.run import Run
from tissuebench.harness.storage.store import FAILURE_DIRECTORY, LOG_DIRECTORY, TABLE_FILES
from tissuebench.reports.inputs import RunData
from tissuebench.reports.summary_files import write_summary_files

ROW_GROUP_SIZE = 500_000

ColumnReader = Callable[[MergedRuns, str], Iterator[list[Any]]]  # yields batches of a result's per-spot columns


def write_outputs(
    run: Run, samples: dict[str, Sample] | None = None, data_root: str | None = None, **options: Any
) -> None:
    """Replace the tables, the tracebacks and the report in the output directory of a run.

    Args:
        run: The run.
        samples: Its samples, by name, if they are already in memory.
        data_root: A directory to search for data that has moved.
        **options: The arguments of `plan_report`, the fields of `StudyOptions`, and `names`, a table of names for the
            analysed domains.

    Raises:
        InputError: If an option is invalid, before anything is written, or if a file cannot be read or replaced.
    """
    merged = MergedRuns([run])
    inventory = Inventory(run.output_directory)
    names_path = options.pop("names", None)
    options = _get_default_options(merged, inventory.report_settings if names_path else None, options) | options
    loader = SampleLoader(merged, data_root, samples)
    with closing(ReportWriter(merged, AnalysisCache([run]), loader)) as writer:
        run_data = build_run_data(merged)
        study_options = pop_study_options(options)
        report = plan_report(run_data, **options)
        if names_path:
            store_domain_names(merged, report.sample_requests, names_path)
        warn_about_unused_names(merged, report.sample_requests)
        writer.prefetch_analyses(report)
        with inventory.replace_outputs([*TABLE_FILES, FAILURE_DIRECTORY, LOG_DIRECTORY]) as staging_directory:
            write_run_tables(merged, run_data, staging_directory)
            _write_tracebacks(run, staging_directory)
            _write_logs(run, staging_directory)
        writer.write_report(report, study_options, inventory)
    remove_expression_values(get_analysis_directory(run), run.store)


def write_merged_outputs(runs: Sequence[Run], directory: Path, data_root: str | None = None, **options: Any) -> RunData:
    """Write the summary tables and the report of several runs, whose own directories are not changed.

    Args:
        runs: The runs.
        directory: A directory that is new, is empty or holds an earlier merged report.
        data_root: A directory to search for data that has moved.
        **options: As in `write_outputs`.

    Returns:
        The merged tables.

    Raises:
        InputError: If `directory` holds something else, and as in `write_outputs`.
    """
    if directory.exists() and not is_merge_directory(directory) and (directory.is_file() or any(directory.iterdir())):
        raise InputError(f"{directory} is not empty, and holds no merged report to replace. Choose another --out.")
    merged = MergedRuns(runs)
    run_data = build_run_data(merged)
    study_options = pop_study_options(options)
    report = plan_report(run_data, **options)
    analysis_directory = directory / "merged"
    cache = AnalysisCache(runs, analysis_directory)
    with wrap_write_errors(directory):
        inventory = Inventory(directory, MERGE_INVENTORY)
        if not inventory.hashes:
            inventory.save()  # marks the directory, in case this command is interrupted
        with inventory.replace_outputs(TABLE_FILES) as staging_directory:
            write_summary_files(run_data, staging_directory)
        with closing(ReportWriter(merged, cache, SampleLoader(merged, data_root))) as writer:
            writer.prefetch_analyses(report)
            writer.write_report(report, study_options, inventory)
        remove_expression_values(analysis_directory)
    return run_data


def write_run_tables(merged: MergedRuns, run_data: RunData, directory: Path) -> None:
    """Write every file of `TABLE_FILES` to `directory`. `run_data` is the result of `build_run_data(merged)`."""
    write_summary_files(run_data, directory)
    _write_spot_table(merged, directory / "domains.parquet", {"domain": pa.int32()}, _iter_domain_columns)
    _write_spot_table(merged, directory / "splits.parquet", {"role": pa.string()}, _iter_role_columns)
    output_types = {"output": pa.string(), "value": pa.float32()}
    _write_spot_table(merged, directory / "outputs.parquet", output_types, _iter_output_columns)


def _get_default_options(
    merged: MergedRuns, published: ReportSettings | None, options: dict[str, Any]
) -> dict[str, Any]:
    """Return the options that choose the analysed domains where `options` does not.

    They are those of `published`, the report whose domain numbers the user is naming. Without it, they choose the
    domains that were named last.
    """
    if published:
        return {"method": published.method, "domains": published.domains, "selection": published.selection}
    return {} if options.keys() & {"method", "domains", "selection"} else find_named_result(merged)


def _write_spot_table(merged: MergedRuns, path: Path, column_types: dict[str, Any], iter_columns: ColumnReader) -> None:
    """Write `result_id`, `section`, `spot` and the columns of `column_types`, one row group at a time."""
    schema = pa.schema(dict.fromkeys(["result_id", "section", "spot"], pa.string()) | column_types)
    with pq.ParquetWriter(path, schema) as writer:
        for sample_name, results in merged.results.query("status == 'ok'").groupby("sample", sort=False):
            spots = merged.read_spots(sample_name)
            identifiers = [pa.array(spots[column].astype(str), pa.string()) for column in ("section", "spot")]
            tables = (
                pa.table([pa.repeat(result_id, len(spots)), *identifiers, *columns], schema=schema)
                for result_id in results["result_id"]
                for columns in iter_columns(merged, result_id)
            )
            for batch in itertools.batched(tables, math.ceil(ROW_GROUP_SIZE / len(spots))):
                writer.write(pa.concat_tables(batch))


def _iter_domain_columns(merged: MergedRuns, result_id: str) -> Iterator[list[Any]]:
    yield [merged.read_domains(result_id)]


def _iter_role_columns(merged: MergedRuns, result_id: str) -> Iterator[list[Any]]:
    if (roles := merged.read_roles(result_id)) is not None:
        yield [pa.array(roles).cast(pa.string())]


def _iter_output_columns(merged: MergedRuns, result_id: str) -> Iterator[list[Any]]:
    if merged.get_record(result_id)["row"]["clustering"] == "native":
        for name, values in merged.read_outputs(result_id).items():
            yield [pa.repeat(name, len(values)), values]


def _write_tracebacks(run: Run, directory: Path) -> None:
    for result_id, record in run.records.items():
        if record["traceback"] is not None:
            heading = "{entry} on {sample}, seed {seed}: {message}\n\n".format_map(record["row"])
            write_file(directory / FAILURE_DIRECTORY / f"{result_id}.txt", heading + record["traceback"])


def _write_logs(run: Run, directory: Path) -> None:
    for row in run.results.query("status == 'ok'").drop_duplicates("trial_id").to_dict("records"):
        if output := run.read_log(row["result_id"]):
            heading = "{entry} on {sample}, seed {seed}\n\n".format_map(row)
            write_file(directory / LOG_DIRECTORY / f"{row['trial_id']}.txt", heading + output)
