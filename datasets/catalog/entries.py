"""The samples of the catalog. `catalog.yaml` declares them, and `checksums.txt` holds their files' hashes."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from tissuebench.datasets.errors import InputError, make_unknown_name_error

CATALOG_DIRECTORY = Path(__file__).parent


@dataclass(frozen=True)
class Entry:
    """One sample of a data set.

    Attributes:
        name: `DATASET`, or `DATASET/SAMPLE`.
        dataset: The name of the data set.
        summary: One line on the tissue.
        platform: The assay, such as `Visium`.
        citation: The source of the data.
        directory: The data set's directory, relative to the cache. The other paths are relative to it.
        files: The URL of each file, by path. Without any, the sample loads only from a local copy.
        path: The file or directory to pass to the reader.
        unpack: By archive path, the pattern of the `members` to extract and the directory to extract them `into`.
        reader_options: Fields of `ReaderOptions`.
        labelled_by: The authors of the annotation. Empty for an unlabelled sample.
        donor: The donor's name, if known.
        k: The number of domains to request if the sample has no labels, or 0.
    """

    name: str
    dataset: str
    summary: str
    platform: str
    citation: str
    directory: str
    files: dict[str, str] = field(default_factory=dict)
    path: str = "."
    unpack: dict[str, dict[str, str]] = field(default_factory=dict)
    reader_options: dict[str, Any] = field(default_factory=dict)
    labelled_by: str = ""
    donor: str = ""
    k: int = 0

    @property
    def base_name(self) -> str:
        """The last part of `name`."""
        return self.name.rpartition("/")[2]

    def make_missing_copy_error(self, data_root: Path | None) -> InputError:
        """Return the error for a `data_root` that lacks this sample or, without one, for a sample without `files`."""
        expected = f"a directory {self.base_name} or a file {self.base_name}.h5ad"
        if data_root:
            return InputError(f"{data_root} has no copy of {self.name}. Expected {expected} in it.")
        return InputError(f"{self.name} has no download. Give --data-root a directory that holds {expected}.")


@cache
def load_catalog() -> dict[str, dict[str, Any]]:
    """Return the declaration of each data set by name. The result is cached, so do not modify it."""
    declarations = yaml.safe_load((CATALOG_DIRECTORY / "catalog.yaml").read_bytes())
    return {name: declaration for name, declaration in declarations.items() if not name.startswith(".")}


@cache
def load_checksums() -> dict[str, str]:
    """Return the recorded SHA-256 hashes, by path relative to the cache."""
    lines = (CATALOG_DIRECTORY / "checksums.txt").read_text("utf-8").splitlines()
    return {path: checksum for checksum, path in map(str.split, lines)}


def get_entries(name: str) -> list[Entry]:
    """Return the samples that a name refers to.

    Args:
        name: `DATASET` for all its samples, `DATASET/SAMPLE`, or `DATASET/SECTION` for a single-file data set.

    Raises:
        InputError: The data set or the sample is unknown.
    """
    dataset, _, requested = name.strip("/").partition("/")
    if dataset not in load_catalog():
        raise make_unknown_name_error("data set", dataset, load_catalog())
    declaration = dict(load_catalog()[dataset])
    samples = declaration.pop("samples", {})
    reader_options = declaration.get("reading", {})
    section_column = reader_options.get("sections", "none")
    if requested and not samples and section_column != "none":
        declaration["reading"] = reader_options | {"select": {section_column: [requested]}}
        return [_build_entry(dataset, requested, declaration)]
    if requested and requested not in samples:
        raise make_unknown_name_error("sample", name, [f"{dataset}/{sample}" for sample in samples] or [dataset])
    sample_names = [requested] if requested else list(samples) or [""]
    return [_build_entry(dataset, sample, declaration | samples.get(sample, {})) for sample in sample_names]


def summarise_datasets() -> dict[str, str]:
    """Return one line per data set, by name, on its platform, tissue, labels and samples."""
    summaries = {}
    for name in load_catalog():
        entries = get_entries(name)
        first_entry = entries[0]
        label_kind = first_entry.reader_options.get("label_kind", "domains") if first_entry.labelled_by else "none"
        summaries[name] = f"{first_entry.platform}: {first_entry.summary}; labels: {label_kind}"
        if not first_entry.files:
            summaries[name] += "; no download, needs --data-root"
        if len(entries) > 1:
            summaries[name] += f"; samples: {', '.join(entry.name.partition('/')[2] for entry in entries)}"
    return summaries


def _build_entry(dataset: str, sample: str, declaration: dict[str, Any]) -> Entry:
    """Substitute `{sample}` and the publisher's `{id}` in the keys and values of a declaration."""
    publisher_id = str(declaration.pop("id", ""))

    def substitute_placeholders(node: Any) -> Any:
        if isinstance(node, dict):
            return {substitute_placeholders(key): substitute_placeholders(value) for key, value in node.items()}
        return node.format(sample=sample, id=publisher_id) if isinstance(node, str) else node

    fields = substitute_placeholders(declaration)
    fields["directory"] = fields.pop("folder", dataset)
    fields["reader_options"] = fields.pop("reading", {})
    return Entry(name=f"{dataset}/{sample}".rstrip("/"), dataset=dataset, **fields)
