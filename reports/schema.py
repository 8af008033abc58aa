"""The types of the records that the harness stores and that reports read.

The keys are those of store format 1, and must not be renamed. A `NotRequired` key is absent from older stores.
"""

from typing import Any, Literal, NotRequired, TypedDict

Status = Literal["ok", "skipped", "failed", "timeout", "oom"]
Fault = Literal["", "method", "environment", "metric"]
KRule = Literal["", "shared", "method"]


class FileRecord(TypedDict):
    """A file or a directory that a run read."""

    path: str
    bytes: int
    hash: str


class Origin(TypedDict):
    """A source of data, with all its sections."""

    name: str
    sections: list[str]
    source: dict[str, Any]  # the fields of `Source` that were set
    in_memory: bool  # the data came from a plug-in, not from a file
    hash: str  # of the values, coordinates, images, identifiers and labels
    files: dict[str, FileRecord]  # the files that the settings `labels` and `image` named


class KEvidence(TypedDict):
    """The evidence on a sample's number of domains. The lists have an element for each candidate, by ascending K."""

    k: int  # the choice of "auto"
    k_values: list[int]
    explained: list[float]  # the fraction of the variance
    scores: list[float]  # `explained`, minus a penalty for each domain
    stability: list[float]


class SectionRecord(TypedDict):
    """A section of a sample."""

    name: str
    source: str  # the name of the sample that contained it before any concatenation
    donor: str
    condition: str


class PerturbationRecord(TypedDict):
    """How a perturbed copy was derived from its sample."""

    original: str  # the name of that sample
    kind: str  # "counts", "genes", "spots" or "jitter"
    degree: float
    seed: int


class SampleRecord(TypedDict):
    """A sample: one section, all sections of a joint run, or a perturbed copy of either."""

    data_hash: str  # of the `Tissue`
    spots_key: str  # the key of the spot table in the store
    spots: int
    clustered_spots: int  # the size of the subsample that clusterings are fitted on
    genes: int
    values: str
    has_image: NotRequired[bool]
    platform: NotRequired[str]  # "" if it is unknown
    dataset_inferred: NotRequired[bool]  # the sample named no data set
    domains: list[int | Literal["auto", "calinski-harabasz"]]  # the requested values of K
    label_kind: str
    condition: str
    sections: NotRequired[list[SectionRecord]]
    cell_types_hash: NotRequired[str]  # of the cell types that are found by default, or "" if there are none
    simulated: bool
    threads: int
    notes: dict[str, str]  # display text
    k_evidence: NotRequired[KEvidence | None]  # if K is "auto" or has several values
    perturbation: NotRequired[PerturbationRecord]  # only for a perturbed copy
    skipped_perturbations: NotRequired[list[str]]  # display text


class MethodRecord(TypedDict):
    """A method with one combination of parameter values. Only commands have `code_key`, `versions` and `paths`."""

    name: str
    kind: str
    citation: NotRequired[str]
    params: dict[str, Any]
    files: dict[str, FileRecord]  # by parameter name
    clustering: str | None
    refinement: str | None
    code_hash: str
    code_key: NotRequired[str]
    versions: NotRequired[list[str]]
    paths: NotRequired[dict[str, FileRecord]]  # by the text that names each in the command or its parameters


class PluginRecord(TypedDict):
    """A plug-in file."""

    file: str
    offers: list[str]  # the names of its methods, metrics and data sets
    code_key: str


class CodeRecord(TypedDict):
    """The version of tissuebench, and the hash of its source files."""

    version: str
    source_hash: str


class HardwareRecord(TypedDict):
    """The driver's machine. `cpus` and `memory_mb` are what the process was allowed to use."""

    system: str
    cpu: str
    cpus: int
    memory_mb: int
    gpus: list[str]


class EnvironmentRecord(TypedDict):
    """The software and hardware of a run."""

    code: CodeRecord
    python: str
    packages: dict[str, str]  # version by distribution name
    hardware: HardwareRecord
    image_digest: str | None


class Manifest(EnvironmentRecord):
    """The content of `manifest.json`."""

    format: int
    finished: str  # ISO 8601, in UTC
    suite: dict[str, Any]  # the fields of `Suite`
    origins: list[Origin]
    samples: dict[str, SampleRecord]
    methods: dict[str, MethodRecord]  # by the row's `configuration`
    plugins: list[PluginRecord]
    pretrained_weights: NotRequired[dict[str, Any]]
    measures: list[str]  # the names of the metric and cost columns
    device: str


class MergedManifest(TypedDict):
    """The content of `manifest.json` for several runs. `format`, `code` and `hardware` are those of the first."""

    format: int
    code: CodeRecord
    hardware: HardwareRecord
    suite: dict[str, Any]  # only `name` and `description`
    finished: str  # that of the latest run
    measures: list[str]
    samples: dict[str, SampleRecord]
    methods: dict[str, MethodRecord]
    differences: list[str]  # a sentence for each way in which the runs differ
    merged: dict[str, Manifest]  # by run name


class ResultRow(TypedDict):
    """A row of `results.csv`. A stored row also has a number or None for each of the manifest's `measures`."""

    result_id: str
    trial_id: str
    dataset: str
    sample: str
    donor: str
    method: str
    params: str  # a JSON object
    budget: str
    track: str
    split: str
    seed: int
    clustering: str  # "native" or "matched"
    status: Status
    n_spots: int
    n_scored: int
    k_requested: int | None  # None if K was chosen from the data
    k_found: int | None
    entry: str  # the display name: `configuration`, with `variant`
    kind: str
    developed_on: bool
    uses_labels: bool
    condition: str
    label_kind: str
    revealed: float | None
    threads: int
    device: str
    message: str
    configuration: str  # the key of the method in the manifest
    variant: str  # "no image" if the method ran without its optional image
    fault: Fault
    changed_params: str  # the names of the parameters that differ from their defaults, except `budget`, space-separated
    role: str  # with a tuning split, the sample's: "tune" or "test"
    # "sweep": one of several values, without a tuning split. "candidate": one of several values, with one. "tuned": a
    # copy of the candidate that other samples chose. "": a method's only configuration, or its default.
    tuning: Literal["", "sweep", "candidate", "tuned"]
    k_rule: KRule  # "shared": one K was chosen for the sample. "method": each method chose its own. "": K was given.
    batch_corrected: bool
    follows_sections: bool  # the domains of a joint fit separate its sections
    original_sample: str  # the sample that a perturbed copy was derived from, and otherwise `sample`
    perturbation: str  # the kind, or "" for an unperturbed sample
    perturbation_degree: float | None


class ResultRecord(TypedDict):
    """Everything that the store keeps about one result."""

    row: ResultRow
    fitted: str  # the key of the fit step
    assigned: str  # the key of the clustering step
    roles: str | None  # the key of the table of each spot's role in the label split
    sections: list[dict[str, Any]]  # the scores of a joint fit in each section
    traceback: str | None
