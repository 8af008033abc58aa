"""Domains that were computed elsewhere: a table of spots and domains that is ranked as a method."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tissuebench.datasets.annotations.label_files import read_labels
from tissuebench.datasets.errors import InputError
from tissuebench.datasets.sample import Sample
from tissuebench.datasets.source import K
from tissuebench.datasets.tables.identifiers import NoMatchError
from tissuebench.harness.core.process_usage import COST_KEY
from tissuebench.harness.core.step import HashedInput, Step
from tissuebench.harness.steps.builder import StepBuilder, build_fit_step, get_skip_reason
from tissuebench.methods.interface import Method

log = logging.getLogger("tissuebench")

NO_DOMAINS = HashedInput.from_value(np.empty(0, dtype=int))


class ImportedMethod(Method):
    """The base of the classes that `define_imported_method` creates.

    Attributes:
        source: FILE[:COLUMN], which may contain {sample} and {seed}.
        domains: Set by `load_domains`: arrays of shape (spots,), by sample name and seed.
    """

    kind = "imported"
    uses_k = False
    clustering = None
    spot_bytes = 0

    source: ClassVar[str]

    def load_domains(self, samples: list[Sample], seed_count: int) -> None:
        """Read the domains of those `samples` that the files cover. Without {seed}, one file serves every seed.

        Raises:
            InputError: If the files cover no sample, or a file is ambiguous.
        """
        seeds_by_source: dict[str, dict[Sample, list[int]]] = {}
        for sample in samples:
            for seed in range(seed_count):
                source = self.source.replace("{seed}", str(seed)).replace("{sample}", sample.name.rpartition("/")[2])
                seeds_by_source.setdefault(source, {}).setdefault(sample, []).append(seed)
        self.domains: dict[tuple[str, int], HashedInput] = {}
        errors = []
        for source, seeds_by_sample in seeds_by_source.items():
            try:
                matches = _match_samples(source, list(seeds_by_sample))
            except NoMatchError as error:
                errors.append(error)
                continue
            for match in matches:
                if missing_count := int((match.domains < 0).sum()):
                    message = "%s gives %s spots of %s no domain. They are scored as one more domain."
                    log.warning(message, self.name, f"{missing_count:,}", match.sample.name)
                domains = HashedInput.from_value(match.domains)
                self.domains |= {(match.sample.name, seed): domains for seed in seeds_by_sample[match.sample]}
        if not self.domains:
            raise errors[0]


def define_imported_method(name: str, source: str) -> type[ImportedMethod]:
    """Create the method class named `name` for the files at `source`, an entry of a suite's `imported`."""
    return type(name, (ImportedMethod,), {"__module__": __name__, "name": name, "source": source})


def return_domains(domains: np.ndarray) -> dict[str, Any]:
    """The fit step of imported `domains`, (spots,). Its cost is unknown, and recorded as NaN."""
    return {"domains": domains, COST_KEY: (math.nan, math.nan)}


@build_fit_step.register
def _build_imported_fit_step(
    method: ImportedMethod, builder: StepBuilder, k: K, seed: int, revealed_labels: HashedInput
) -> Step:
    domains = method.domains.get((builder.sample_name, seed), NO_DOMAINS)
    return builder.build_step(return_domains, {}, {"domains": domains})


@get_skip_reason.register
def _get_imported_skip_reason(method: ImportedMethod, sample: Sample, seed: int) -> str | None:
    return None if (sample.name, seed) in method.domains else "has no domains for this sample"


@dataclass(frozen=True)
class _Match:
    sample: Sample
    domains: np.ndarray  # (spots,), with −1 where the file gives no domain
    has_sample_column: bool  # a column of the file names the sample


def _match_samples(source: str, samples: list[Sample]) -> list[_Match]:
    path, column = _split_source(source)
    matches = []
    errors = []
    for sample in samples:
        try:
            matches.append(_match_sample(path, column, sample))
        except NoMatchError as error:
            errors.append(error)
    if not matches:
        raise errors[-1]
    unnamed_matches = [match for match in matches if not match.has_sample_column]
    if len(unnamed_matches) > 1:
        spot_names = [name for match in unnamed_matches for name in match.sample.spots[match.domains >= 0]]
        if len(set(spot_names)) < len(spot_names):
            raise InputError(
                f"{path} matches {len(unnamed_matches)} samples, which share their spots' names. Add a column "
                "'sample', or give each sample a file of its own and write {sample} in the path."
            )
    return matches


def _split_source(source: str) -> tuple[Path, str | None]:
    """Split FILE[:COLUMN] after the longest existing path, because both parts may contain colons."""
    parts = source.split(":")
    for part_count in range(len(parts), 0, -1):
        path = Path(":".join(parts[:part_count])).expanduser()
        if path.is_file():
            return path, ":".join(parts[part_count:]) or None
    raise NoMatchError(f"{parts[0]} does not exist. Check the path of the imported domains.")


def _match_sample(path: Path, column: str | None, sample: Sample) -> _Match:
    sections = np.array(sample.section_names, dtype=object)[sample.tissue.sections]
    sample_names = [sample.name, sample.name.split("/")[-1]]
    label_column = read_labels(path, column, sample.spots, sections, sample_names, default_column="domain")
    if label_column.labels.isna().all():
        raise NoMatchError(f"{path} gives no spot of {sample.name} a domain. Check the column.")
    return _Match(sample, label_column.labels.codes.astype(np.int32), label_column.label_file_rows is not None)
