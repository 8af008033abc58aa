"""Plan a report, load its data from the store, and publish it."""

import gc
import logging
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from tissuebench.datasets.source import K
from tissuebench.harness.core.allocation import get_cpu_count, get_usable_memory
from tissuebench.harness.core.environment import hash_project_source
from tissuebench.harness.core.process_usage import GB
from tissuebench.harness.outputs.analysis_cache import AnalysisCache
from tissuebench.harness.outputs.analysis_job import import_libraries
from tissuebench.harness.outputs.inventory import (
    Inventory,
    ReportSettings,
)
from tissuebench.harness.outputs.merge import MergedRuns
from tissuebench.harness.outputs.report_data import ReportData
from tissuebench.harness.outputs.sample_loader import SampleLoader
from tissuebench.harness.outputs.study_data import StudyLoader, StudyOptions
from tissuebench.harness.storage.store import REPORT_DIRECTORY
from tissuebench.reports.analyses.analysis import UMAP_MAX_SPOTS
from tissuebench.reports.analyses.options import AnalysisOptions
from tissuebench.reports.html.report import Report
from tissuebench.reports.inputs import ReportSelection, RunData
from tissuebench.reports.selection import apply_selection, get_display_name
from tissuebench.reports.statistics.originals import select_original_samples
from tissuebench.reports.worker_pool import GARBAGE_COLLECTION_THRESHOLD, WorkerPool

log = logging.getLogger("tissuebench")

SPOTS_PER_WORKER = 3 * UMAP_MAX_SPOTS  # a smaller report takes less time than a worker's imports
MAX_WORKER_COUNT = 3  # more would be idle, because one process lays out the figures
BYTES_PER_PROCESS = 1.5 * GB


def plan_report(
    run_data: RunData,
    selection: ReportSelection | None = None,
    method: str = "",
    sample: Sequence[str] = (),
    domains: K | None = None,
    **options: Any,
) -> Report:
    """Plan the report of a `selection` of `run_data`, with the arguments of `Report` and of `AnalysisOptions`."""
    shown_run = apply_selection(run_data, selection or ReportSelection())
    shown_method = get_display_name(run_data, shown_run, method)
    return Report(shown_run, AnalysisOptions(**options), shown_method, sample, domains)


class ReportWriter:
    """Writes one report. Its worker processes start at once, so that their imports overlap with other work.

    Args:
        merged: The runs.
        cache: Holds the stored analyses, and receives new ones.
        loader: Reads a sample's data when an analysis is not in `cache`.
    """

    def __init__(self, merged: MergedRuns, cache: AnalysisCache, loader: SampleLoader) -> None:
        self._merged = merged
        self._cache = cache
        self._loader = loader
        self._data = ReportData(merged, cache, loader)
        self._pool = _start_pool(merged)
        self._caller_gc_thresholds = gc.get_threshold()
        gc.set_threshold(GARBAGE_COLLECTION_THRESHOLD)

    def prefetch_analyses(self, report: Report) -> None:
        """Start the analyses of `report` in the workers."""
        self._data.prefetch_analyses(report, self._pool)

    def write_report(self, report: Report, study_options: StudyOptions, inventory: Inventory) -> None:
        """Replace the report of the directory of `inventory`. The previous one stays until the new one is complete."""
        study_loader = StudyLoader(self._merged, self._cache, self._loader, study_options)
        studies = study_loader.load_studies(report.sample_requests)
        # No worker may outlive the staging directory.
        with inventory.replace_outputs([REPORT_DIRECTORY]) as staging_directory, closing(self):
            samples = self._data.iter_samples(report)
            omissions = report.write(staging_directory / REPORT_DIRECTORY, samples, studies=studies, pool=self._pool)
            inventory.report_settings = ReportSettings(
                method=report.method,
                domains=report.domains,
                samples=report.analysed_samples,
                analysis_keys=self._data.analysis_keys | study_loader.analysis_keys,
                selection=report.run.selection,
                source_hash=hash_project_source(),
            )
        for omission in omissions:
            log.warning("%s", omission)

    def close(self) -> None:
        """Stop the workers, and restore the caller's garbage collection."""
        gc.set_threshold(*self._caller_gc_thresholds)
        self._pool.close()


def _start_pool(merged: MergedRuns) -> WorkerPool:
    """Start as many workers as the size of the report repays, within this process's CPUs and memory."""
    samples = select_original_samples(merged.manifest["samples"]).values()
    spot_count = sum(min(sample["spots"], UMAP_MAX_SPOTS) for sample in samples)
    process_count = min(get_cpu_count(), int(get_usable_memory() // BYTES_PER_PROCESS))
    pool = WorkerPool(max(0, min(process_count - 1, spot_count // SPOTS_PER_WORKER, MAX_WORKER_COUNT)))
    for _ in range(pool.worker_count):
        pool.run_task(import_libraries)
    return pool
