"""Load the tables of the study page, and compute those that are not stored."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from tissuebench.datasets.cell_types import find_cell_types, read_cell_types
from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.datasets.sample import Sample
from tissuebench.harness.core.hashing import compute_hash
from tissuebench.harness.core.source_hash import SourceHasher
from tissuebench.harness.outputs.analysis_cache import AnalysisCache
from tissuebench.harness.outputs.domain_names import read_domain_names
from tissuebench.harness.outputs.merge import MergedRuns
from tissuebench.harness.outputs.sample_loader import SampleLoader
from tissuebench.reports.analyses import composition, differential
from tissuebench.reports.analyses.design import build_section_table, list_conditions
from tissuebench.reports.figures.maps import match_domain_colours
from tissuebench.reports.inputs import AnalysisTables, SampleRequest
from tissuebench.reports.schema import SampleRecord
from tissuebench.reports.study_inputs import StudyData

DATA_PARTS = {"cell types": "the cell types", "conditions": "the expression differences"}  # their names in an omission


class _MissingDataError(InputError):
    """A sample's data cannot be read, so the parts that need it are left out."""


@dataclass(frozen=True)
class StudyOptions:
    """The flags of `tissuebench report` for the study page.

    Attributes:
        cell_types: The column of cell types. By default, one with a usual name.
        reference: The condition that the others are compared with. By default, the first of `list_conditions`.
    """

    cell_types: str = ""
    reference: str = ""


def pop_study_options(options: dict[str, Any]) -> StudyOptions:
    """Remove the fields of `StudyOptions` from the flags `options`, and return them."""
    return StudyOptions(**{field.name: options.pop(field.name, "") for field in fields(StudyOptions)})


class StudyLoader:
    """The source of a report's `StudyData`.

    Args:
        merged: The runs.
        analysis_cache: Holds the tables, and receives new ones.
        loader: Reads a sample's data when a table is not in `analysis_cache`.
        options: The flags.

    Attributes:
        analysis_keys: The cache key of each part that was loaded so far, by `RESULT_ID/PART`.
    """

    def __init__(
        self, merged: MergedRuns, analysis_cache: AnalysisCache, loader: SampleLoader, options: StudyOptions
    ) -> None:
        self._merged = merged
        self._cache = analysis_cache
        self._loader = loader
        self._options = options
        self.analysis_keys: dict[str, str] = {}

    def load_studies(self, requests: list[SampleRequest]) -> list[StudyData]:
        """Return the study of each of `requests` that has an analysed result. Missing data becomes an omission.

        Raises:
            InputError: If the reference is not a condition, or no sample has the requested column of cell types.
        """
        samples = self._merged.manifest["samples"].values()
        conditions = list_conditions([section for sample in samples for section in sample.get("sections", [])])
        if self._options.reference and self._options.reference not in conditions:
            raise make_unknown_name_error("condition for --reference:", self._options.reference, conditions)
        column_errors: list[InputError] = []
        studies = [self._load_study(request, column_errors) for request in requests if request.analysed_result_id]
        if column_errors and not any("cell_types" in study.tables for study in studies):
            raise column_errors[0]
        return studies

    def _load_study(self, request: SampleRequest, column_errors: list[InputError]) -> StudyData:
        record = self._merged.manifest["samples"][request.sample_name]
        tables = self._get_tables(request, "layout", None, lambda: _compute_layout(self._merged, request))
        omissions = []
        for part, load_part in {"cell types": self._load_cell_types, "conditions": self._load_differences}.items():
            try:
                tables |= load_part(request, record)
            except InputError as error:
                omissions.append(f"{DATA_PARTS[part]} of {request.sample_name}. {error}")
                if not isinstance(error, _MissingDataError):
                    column_errors.append(error)
        return _build_study(self._merged, request, tables, omissions)

    def _load_cell_types(self, request: SampleRequest, record: SampleRecord) -> AnalysisTables:
        def count_cell_types() -> AnalysisTables:
            sample = self._load_sample(request)
            cell_types = read_cell_types(sample, column) if column else find_cell_types(sample)
            if cell_types is None:
                raise _MissingDataError("Its data no longer has a column of cell types.")
            domains = _read_domains(self._merged, request)
            return {"cell_types": composition.count_domain_spots(domains, cell_types, "cell_type")}

        column = self._options.cell_types
        if not (column or record.get("cell_types_hash")):
            return {}
        if column:  # no content hash covers the column, so stored counts are used only if the data is missing
            with suppress(_MissingDataError):
                return self._get_tables(request, "cell types", column, count_cell_types, refresh=True)
        return self._get_tables(request, "cell types", column or record["cell_types_hash"], count_cell_types)

    def _load_differences(self, request: SampleRequest, record: SampleRecord) -> AnalysisTables:
        def compare_conditions() -> AnalysisTables:
            tissue = self._load_sample(request).tissue
            domains = _read_domains(self._merged, request)
            return differential.compare_conditions(tissue, domains, build_section_table(sections), reference)

        sections = record.get("sections", [])
        conditions = list_conditions(sections)
        if len(conditions) < 2:
            return {}
        reference = self._options.reference if self._options.reference in conditions else conditions[0]
        return self._get_tables(request, "conditions", [sections, reference], compare_conditions)

    def _get_tables(
        self,
        request: SampleRequest,
        part: str,
        settings: object,
        compute_tables: Callable[[], AnalysisTables],
        refresh: bool = False,
    ) -> AnalysisTables:
        assert request.analysed_result_id
        record = self._merged.manifest["samples"][request.sample_name]
        assigned_key = self._merged.get_record(request.analysed_result_id)["assigned"]
        key = compute_hash(part, settings, assigned_key, record["data_hash"], record["spots_key"], _hash_study_code())
        tables = {} if refresh else self._cache.read_analysis(key)
        if not tables:
            self._cache.write_analysis(key, compute_tables())
            tables = self._cache.read_analysis(key)  # so that the page is the same when it is regenerated
        self.analysis_keys[f"{request.analysed_result_id}/{part}"] = key
        return tables

    def _load_sample(self, request: SampleRequest) -> Sample:
        try:
            return self._loader.load_sample(request.sample_name)
        except InputError as error:
            raise _MissingDataError(str(error)) from error


def restore_studies(
    merged: MergedRuns, requests: list[SampleRequest], analyses: dict[str, AnalysisTables]
) -> list[StudyData]:
    """Rebuild the studies of a published report, from its tables by the names in `StudyLoader.analysis_keys`."""
    studies = []
    for request in requests:
        if request.analysed_result_id:
            tables = _compute_layout(merged, request)
            for part in DATA_PARTS:
                tables |= analyses.get(f"{request.analysed_result_id}/{part}", {})
            studies.append(_build_study(merged, request, tables, []))
    return studies


def _compute_layout(merged: MergedRuns, request: SampleRequest) -> AnalysisTables:
    spots = merged.read_spots(request.sample_name)
    domains = _read_domains(merged, request)
    return {
        "sizes": composition.count_domain_spots(domains, pd.Categorical(spots["section"]), "section"),
        "contacts": composition.count_contacts(spots, domains),
    }


def _build_study(merged: MergedRuns, request: SampleRequest, tables: AnalysisTables, omissions: list[str]) -> StudyData:
    assert request.analysed_result_id
    spots = merged.read_spots(request.sample_name)
    domains = _read_domains(merged, request)
    if "label" in spots:
        labels = spots["label"].cat
        colour_indices = match_domain_colours(domains, labels.codes.to_numpy(int), len(labels.categories))
    else:
        colour_indices = match_domain_colours(domains, merged.read_domains(request.result_ids[0]))
    names = read_domain_names(merged, request.analysed_result_id)
    return StudyData(request.analysed_result_id, names, colour_indices, tables, omissions)


def _read_domains(merged: MergedRuns, request: SampleRequest) -> np.ndarray:
    assert request.analysed_result_id
    return merged.read_domains(request.analysed_result_id)


@cache
def _hash_study_code() -> list[str]:
    hasher = SourceHasher()
    return [hasher.get_closure(module.__name__).hash for module in (composition, differential)]
