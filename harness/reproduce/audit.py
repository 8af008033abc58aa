"""Check the published files of an output directory against its store. The directory is only read."""

import html
import json
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from tissuebench.harness.core.environment import hash_project_source
from tissuebench.harness.core.hashing import compute_hash
from tissuebench.harness.outputs.analysis_cache import AnalysisCache
from tissuebench.harness.outputs.inventory import (
    INDEX_PAGE,
    SUMMARY_COPIES,
    Inventory,
    ReportSettings,
    list_linked_files,
)
from tissuebench.harness.outputs.merge import MergedRuns
from tissuebench.harness.outputs.report_data import ReportData
from tissuebench.harness.outputs.report_writer import plan_report
from tissuebench.harness.outputs.run_data import build_run_data
from tissuebench.harness.outputs.study_data import restore_studies
from tissuebench.harness.outputs.tables import write_run_tables
from tissuebench.harness.storage.run import Run
from tissuebench.harness.storage.store import MLFLOW_DATABASE, REPORT_DIRECTORY, TABLE_FILES
from tissuebench.reports.inputs import RunData

NUMBER_PATTERN = re.compile(r"-?\d+(?:\.\d+)?(?:e[+-]?\d+)?")
# Caveats name what the report left out, which depends on the available data and not on the store.
IGNORED_HTML_PATTERN = re.compile(r'<(style|script)>.*?</\1>|<p class="caveat">.*?</p>|<[^>]*>', re.DOTALL)


@dataclass(frozen=True)
class Audit:
    """The published files that do not follow from the store, as sorted paths relative to the output directory.

    Attributes:
        modified_files: Those that were changed after they were written.
        unchecked_files: Those of a report that another version wrote, and that this version would write differently.
    """

    modified_files: list[str]
    unchecked_files: list[str]


def audit_outputs(run: Run) -> Audit:
    """Check the published files of `run`. A deleted file is not listed.

    Each file is compared with its hash in the inventory. Whoever edits a file can edit that hash too, so the tables
    and the pages are also regenerated and compared number by number. That is conclusive for the tables of the output
    directory under any version, and for the report only under the version that wrote it.
    """
    inventory = Inventory(run.output_directory)
    settings = inventory.report_settings
    report_source_hash = (settings and settings.source_hash) or run.manifest["code"]["source_hash"]
    is_same_version = report_source_hash == hash_project_source()
    modified_names = set() if run.is_intact else {f"store/runs/{run.key}.json"}
    unchecked_names: set[str] = set()
    for name, expected_hash in inventory.hashes.items():
        path = run.output_directory / name
        if expected_hash and path.is_file() and compute_hash(path) != expected_hash:
            modified_names.add(name)
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        for name in _regenerate_outputs(run, settings, directory):
            path = run.output_directory / name
            if path.is_file() and not _has_same_numbers(path, directory / name):
                (modified_names if is_same_version or name in TABLE_FILES else unchecked_names).add(name)
        if (run.output_directory / MLFLOW_DATABASE).is_file() and not _is_database_current(run, directory):
            modified_names.add(MLFLOW_DATABASE)
    return Audit(sorted(modified_names), sorted(unchecked_names - modified_names))


def _regenerate_outputs(run: Run, settings: ReportSettings | None, directory: Path) -> list[str]:
    """Write the outputs to `directory`, and return the names of those that the published ones must match."""
    merged = MergedRuns([run])
    run_data = build_run_data(merged)
    write_run_tables(merged, run_data, directory)
    if not (run.output_directory / REPORT_DIRECTORY).is_dir():
        return list(TABLE_FILES)
    return [*TABLE_FILES, *_regenerate_report(merged, run_data, settings, directory)]


def _regenerate_report(
    merged: MergedRuns, run_data: RunData, settings: ReportSettings | None, directory: Path
) -> list[str]:
    """Like `_regenerate_outputs`, for the report. It reads no data, and shows the analyses that `settings` names."""
    cache = AnalysisCache(merged.runs, directory / "analyses")
    analysis_keys = settings.analysis_keys if settings else {}
    analyses = {result_id: cache.read_analysis(key) for result_id, key in analysis_keys.items()}
    selection = settings.selection if settings else None
    if not all(analyses.values()):
        settings = None
        analyses = {}
    shown = settings or ReportSettings()
    report = plan_report(run_data, selection, shown.method, shown.samples, shown.domains)
    samples = ReportData(merged, cache, loader=None, analyses=analyses).iter_samples(report)
    studies = restore_studies(merged, report.sample_requests, analyses)
    report.write(directory / REPORT_DIRECTORY, samples, save_figures=False, studies=studies)
    if settings:
        return [path.relative_to(directory).as_posix() for path in (directory / REPORT_DIRECTORY).rglob("*.*")]
    # The samples' pages depend on the analyses and on the options of `report`, which version 0.1 did not record.
    names = list(SUMMARY_COPIES)
    for page in (INDEX_PAGE, f"{REPORT_DIRECTORY}/claims.html"):
        names += [page, *(name for name in list_linked_files(directory, page) if "/tables/" in name)]
    return [name for name in names if (directory / name).is_file()]


def _has_same_numbers(published: Path, expected: Path) -> bool:
    if published.read_bytes() == expected.read_bytes():
        return True
    try:
        if published.suffix == ".json":
            return bool(json.loads(published.read_bytes()) == json.loads(expected.read_bytes()))
        if published.suffix == ".parquet":
            return bool(pd.read_parquet(published).equals(pd.read_parquet(expected)))
        if published.suffix == ".csv":
            return _has_same_cells(*(pd.read_csv(path, dtype=str).fillna("") for path in (published, expected)))
        if published.suffix == ".js":  # the viewer's data is in Base64, so its digits alone do not decide it
            return False
        return _extract_numbers(published) == _extract_numbers(expected)
    except (ValueError, OSError):  # it is damaged
        return False


def _has_same_cells(published: pd.DataFrame, expected: pd.DataFrame) -> bool:
    """`published` may lack columns that a later version added. Numbers may differ by rounding."""
    if len(published) != len(expected) or not published.columns.isin(expected.columns).all():
        return False
    for column in published:
        published_numbers = pd.to_numeric(published[column], errors="coerce").to_numpy(float)
        expected_numbers = pd.to_numeric(expected[column], errors="coerce").to_numpy(float)
        close_mask = np.isclose(published_numbers, expected_numbers, rtol=1e-9, atol=1e-12)
        if not ((published[column] == expected[column]) | close_mask).all():
            return False
    return True


def _extract_numbers(path: Path) -> list[str]:
    text = path.read_text("utf-8")
    if path.suffix == ".html":
        text = html.unescape(IGNORED_HTML_PATTERN.sub(" ", text))  # an apostrophe is "&#39;", which is no number
    return NUMBER_PATTERN.findall(text)


def _is_database_current(run: Run, directory: Path) -> bool:
    from tissuebench.harness.outputs.mlflow_sync import has_matching_metrics

    database_copy = directory / MLFLOW_DATABASE
    shutil.copyfile(run.output_directory / MLFLOW_DATABASE, database_copy)
    return has_matching_metrics(run, database_copy)
