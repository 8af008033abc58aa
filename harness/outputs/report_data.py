"""Load what a report requests for each sample, and compute the analyses that are not stored."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import pandas as pd
from threadpoolctl import threadpool_limits

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.tissue import Tissue
from tissuebench.harness.core.process_usage import MB
from tissuebench.harness.outputs.analysis_cache import AnalysisCache, compute_analysis_key
from tissuebench.harness.outputs.analysis_job import AnalysisJob
from tissuebench.harness.outputs.domain_names import read_domain_names
from tissuebench.harness.outputs.merge import MergedRuns
from tissuebench.harness.outputs.sample_loader import SampleLoader
from tissuebench.harness.steps.score import compute_common_space
from tissuebench.reports.analyses.analysis import select_analysed_spots
from tissuebench.reports.analyses.options import AnalysisOptions
from tissuebench.reports.figures.maps import MapRenderer, encode_image
from tissuebench.reports.html.report import Report
from tissuebench.reports.inputs import AnalysisTables, ResultArrays, SampleData, SampleRequest
from tissuebench.reports.worker_pool import WorkerPool

MAX_PREFETCHED_BYTES = 400 * MB  # of the inputs of the analyses that are submitted and not yet taken


class ReportData:
    """The source of a report's `SampleData`.

    Args:
        merged: The runs.
        cache: Holds the analyses and images, and receives new ones.
        loader: Reads a sample's data when something is not in `cache`. Without it, that part is left out.
        analyses: If given, the only analyses to show, whatever their options and code version, by result id.

    Attributes:
        analysis_keys: The cache key of each analysis that was looked up or computed so far, by result id.
    """

    def __init__(
        self,
        merged: MergedRuns,
        cache: AnalysisCache,
        loader: SampleLoader | None,
        analyses: dict[str, AnalysisTables] | None = None,
    ) -> None:
        self._merged = merged
        self._cache = cache
        self._loader = loader
        self._analyses = analyses
        self._pool = WorkerPool()
        self._upcoming_jobs: Iterator[tuple[str, AnalysisJob]] = iter(())
        self._prefetched_bytes: dict[str, int] = {}  # by cache key
        self.analysis_keys: dict[str, str] = {}

    def prefetch_analyses(self, report: Report, pool: WorkerPool) -> None:
        """Let the workers of `pool`, if it has any, compute the missing analyses of `report` ahead of its pages."""
        if pool.worker_count:
            self._pool = pool
            self._upcoming_jobs = self._iter_missing_jobs(report)
            self._submit_jobs()

    def iter_samples(self, report: Report) -> Iterator[SampleData]:
        """Yield the data for each of `report.sample_requests`, loading it only when it is taken.

        Raises:
            InputError: If a stored spot table or result is missing or damaged. Missing data raises nothing: the
                `SampleData` has the message.
        """
        for request in report.sample_requests:
            yield self._load_sample_data(request, report.options)

    def _load_sample_data(self, request: SampleRequest, options: AnalysisOptions) -> SampleData:
        name = request.sample_name
        spots = self._merged.read_spots(name)
        results = {result_id: self._read_result_arrays(result_id) for result_id in request.result_ids}
        histology_jpeg = b""
        histology_error = ""
        try:
            histology_jpeg = self._get_histology_jpeg(name, spots)
        except InputError as error:
            histology_error = str(error)
        analysis: AnalysisTables = {}
        analysis_error = ""
        if request.analysed_result_id:
            try:
                analysis = self._get_analysis(name, spots, request.analysed_result_id, options)
            except InputError as error:
                analysis_error = str(error)
        return SampleData(name, spots, results, histology_jpeg, histology_error, analysis, analysis_error)

    def _read_result_arrays(self, result_id: str) -> ResultArrays:
        merged = self._merged
        return ResultArrays(
            merged.read_domains(result_id),
            merged.read_roles(result_id),
            merged.read_outputs(result_id),
            merged.read_losses(result_id),
            read_domain_names(merged, result_id),
        )

    def _get_histology_jpeg(self, sample_name: str, spots: pd.DataFrame) -> bytes:
        record = self._merged.manifest["samples"][sample_name]
        if record.get("has_image") is False:
            return b""
        jpeg = self._cache.read_histology(record)
        if jpeg is None:
            images = self._load_tissue(sample_name).images
            jpeg = encode_image(MapRenderer(spots).align_histology(images), "jpeg") if images else b""
            self._cache.write_histology(record, jpeg)
        return jpeg

    def _get_analysis(
        self, sample_name: str, spots: pd.DataFrame, result_id: str, options: AnalysisOptions
    ) -> AnalysisTables:
        if self._analyses is not None:
            if result_id not in self._analyses:
                raise InputError("The analysis is not stored.")
            return self._analyses[result_id]
        key = self._compute_analysis_key(sample_name, result_id, options)
        tables = self._cache.read_analysis(key)
        if not tables:
            if key in self._prefetched_bytes:
                del self._prefetched_bytes[key]
                self._cache.write_analysis(key, self._pool.take_result(key))
                self._submit_jobs()
            else:
                job = self._build_job(sample_name, spots, result_id, options)
                self._cache.write_analysis(key, job.compute_tables())
            tables = self._cache.read_analysis(key)  # so that the page is the same when it is regenerated
        self.analysis_keys[result_id] = key
        return tables

    def _compute_analysis_key(self, sample_name: str, result_id: str, options: AnalysisOptions) -> str:
        sample_record = self._merged.manifest["samples"][sample_name]
        return compute_analysis_key(self._merged.get_record(result_id), sample_record, options)

    def _submit_jobs(self) -> None:
        while sum(self._prefetched_bytes.values()) < MAX_PREFETCHED_BYTES and (item := next(self._upcoming_jobs, None)):
            key, job = item
            self._prefetched_bytes[key] = job.byte_count
            self._pool.submit_task(key, job.compute_tables)

    def _iter_missing_jobs(self, report: Report) -> Iterator[tuple[str, AnalysisJob]]:
        """Yield the cache key and the job of each analysis that is neither stored nor submitted."""
        for request in report.sample_requests:
            if not request.analysed_result_id:
                continue
            name = request.sample_name
            key = self._compute_analysis_key(name, request.analysed_result_id, report.options)
            if key not in self._prefetched_bytes and not self._cache.has_analysis(key):
                with suppress(InputError):  # it is raised again when the sample's page is written
                    spots = self._merged.read_spots(name)
                    job = self._build_job(name, spots, request.analysed_result_id, report.options)
                    self._get_histology_jpeg(name, spots)  # stores it while the data is loaded
                    yield key, job

    def _build_job(
        self, sample_name: str, spots: pd.DataFrame, result_id: str, options: AnalysisOptions
    ) -> AnalysisJob:
        full_tissue = self._load_tissue(sample_name)
        indices = select_analysed_spots(len(spots))
        embedding = self._merged.read_embedding(result_id)
        with threadpool_limits(1):
            embedding = compute_common_space(full_tissue) if embedding is None else embedding[indices]
        tissue = replace(full_tissue.take(indices), images=())
        return AnalysisJob(spots, self._merged.read_domains(result_id), tissue, embedding, options)

    def _load_tissue(self, sample_name: str) -> Tissue:
        if self._loader is None:
            raise InputError("The data was not read.")
        return self._loader.load_sample(sample_name).tissue
