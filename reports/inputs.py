"""The data that the harness passes to a report. A report reads no store and no data set itself."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from tissuebench.reports.domain_names import DomainNames
from tissuebench.reports.schema import Manifest, MergedManifest

AnalysisTables = dict[str, pd.DataFrame]  # by the names that `Analysis.compute_tables` lists


@dataclass(frozen=True)
class SampleOutline:
    """The names in a sample's spot table, without its per-spot values.

    Attributes:
        original_name: The sample's name in its own run, without any suffix from merging.
        section_names: The names of its sections.
        class_names: The names of its annotated classes. It is empty without an annotation.
    """

    original_name: str
    section_names: tuple[str, ...]
    class_names: tuple[str, ...]


@dataclass(frozen=True)
class ReportSelection:
    """The flags of `tissuebench report` that choose what is shown.

    Attributes:
        only_methods: The methods or entries. By default, all.
        only_samples: The samples or data sets. By default, all.
        columns: The columns of the leaderboards and of the overall tables.
        rename: The display names of methods, entries and data sets.
    """

    only_methods: tuple[str, ...] = ()
    only_samples: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    rename: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class RunData:
    """The part of one run, or of several merged runs, whose size does not depend on the number of spots.

    Attributes:
        manifest: The content of `manifest.json`.
        suite_names: The name of each run's suite.
        results: The rows of `results.csv`.
        sections: The rows of `sections.csv`.
        samples: The outline of each sample, by name.
        tracebacks: The traceback of each result that has one, by `result_id`.
        selection: What `selection.apply_selection` applied to it.
    """

    manifest: Manifest | MergedManifest
    suite_names: tuple[str, ...]
    results: pd.DataFrame
    sections: pd.DataFrame
    samples: dict[str, SampleOutline]
    tracebacks: dict[str, str]
    selection: ReportSelection = field(default_factory=ReportSelection)


@dataclass(frozen=True)
class SampleRequest:
    """What a report needs for the page of one sample.

    Attributes:
        sample_name: The sample.
        result_ids: The results that are drawn.
        analysed_result_id: The one among them whose analysis is shown, if any.
    """

    sample_name: str
    result_ids: tuple[str, ...]
    analysed_result_id: str | None


@dataclass(frozen=True)
class ResultArrays:
    """The arrays of one result. All but the losses have the shape (spots,).

    Attributes:
        domains: Domain indices.
        roles: Each spot's role in the label split, or None off the semi-supervised track.
        outputs: The method's further outputs, by name.
        losses: Its training curves, (epochs,), by name.
        names: The names that the user gave to its domains.
    """

    domains: np.ndarray
    roles: pd.Series | None
    outputs: dict[str, np.ndarray]
    losses: dict[str, np.ndarray]
    names: DomainNames = field(default_factory=dict)

    @property
    def unscored_mask(self) -> np.ndarray | None:
        """The spots whose labels were revealed or unused, or None off the semi-supervised track."""
        return None if self.roles is None else (self.roles != "scored").to_numpy()


@dataclass(frozen=True)
class SampleData:
    """The response to a `SampleRequest`.

    Attributes:
        name: The sample's name.
        spots: Its spot table: `section`, `spot`, `x`, `y`, and `z` and `label` if it has them.
        results: The arrays of the requested results, by `result_id`.
        histology_jpeg: The result of `MapRenderer.align_histology`. It is empty if there is none, or it is unavailable.
        histology_error: Why the histology is unavailable, or "".
        analysis: The requested analysis. It is empty if none was requested, or it is unavailable.
        analysis_error: Why the analysis is unavailable, or "".
    """

    name: str
    spots: pd.DataFrame
    results: dict[str, ResultArrays]
    histology_jpeg: bytes
    histology_error: str
    analysis: AnalysisTables
    analysis_error: str
