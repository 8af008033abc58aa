"""A sample: the `Tissue` that methods receive, with the identifiers and labels that they do not."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from tissuebench.datasets import keys
from tissuebench.datasets.annotations import images
from tissuebench.datasets.expression_matrix import compute_checksum
from tissuebench.datasets.metadata_tables import make_writable, rename_original_column, set_column, set_section_column
from tissuebench.datasets.notes import LEFT_OUT_SUFFIX
from tissuebench.datasets.section_metadata import SectionMetadata
from tissuebench.datasets.source import K, LabelKind
from tissuebench.datasets.spacing import estimate_spacing
from tissuebench.datasets.tables.text import normalise_header
from tissuebench.datasets.tissue import Image, Tissue, iter_group_indices


@dataclass(frozen=True)
class SourceFiles:
    """The files from which a sample was read. All fields are empty for a simulated or concatenated sample.

    Attributes:
        path: The sample's file or directory, with `~` expanded. It may be relative, and is only a name if the data
            was passed in memory.
        file_prefix: The prefix of the sample's files, in a directory that holds several samples.
        label_file: The resolved path of the label file. None if the labels are a column of the sample, or absent.
        image_file: The resolved path of the `--image` file. None for an image that is part of the sample.
        label_file_rows: Identifies this sample's rows of `label_file`, if a column or a sheet selects them. Two
            samples use the same rows if the values are equal.
    """

    path: Path | None = None
    file_prefix: str = ""
    label_file: Path | None = None
    image_file: Path | None = None
    label_file_rows: str | None = None


@dataclass(frozen=True)
class Perturbation:
    """How a copy is derived from a sample.

    Attributes:
        original: The name of the unperturbed sample.
        kind: "counts", "genes", "spots" or "jitter".
        degree: The fraction that remains or, for "jitter", the standard deviation in spot spacings.
        seed: The seed of the draw, and of the trials on the copy.
    """

    original: str
    kind: str
    degree: float
    seed: int


@dataclass(frozen=True, eq=False)
class Sample:
    """One or more sections, with their annotation and metadata.

    Attributes:
        name: The name in results and reports.
        tissue: The input of the methods.
        spots: Identifiers, shape (spots,), unique within a section.
        section_names: The name of each section of `tissue`.
        labels: Shape (spots,), missing where a spot is not annotated. None for an unlabelled sample.
        label_kind: Whether the labels are domains or cell types.
        dataset: The name of the data set that contains the sample, or an empty string until it is inferred.
        is_dataset_inferred: Whether `grouping.infer_datasets` set `dataset`.
        platform: The technology, such as "Visium", or an empty string if it is unknown.
        donor: The donor's name, or an empty string.
        condition: The experimental condition, or an empty string.
        role: "tune" if the sample chooses parameters, "test" if it must not, or an empty string.
        domains: The values of K to request. If empty, K is the number of annotated domains.
        simulated: Whether the simulator generated the data.
        notes: Display text on how the sample was read, by topic, for `inspect` and the manifest. Do not parse it.
        section_signatures: For each section, the signatures of the sets of spots from which it was read.
        partial_images: For each section its image or None, if only some have one. `tissue.images` is then empty.
        files: The files from which the sample was read.
        obs: The file's own columns, with a row for each spot, or None. Its index has no meaning.
        var: The file's own columns, indexed by gene name, or None. It may have rows for genes that were removed.
        section_metadata: For each section, or empty. Read it with `list_section_metadata`.
        perturbation: How this copy was derived from another sample, or None if it is not a perturbed copy.
        skipped_perturbations: Display text on each requested perturbation that the sample cannot take.
    """

    name: str
    tissue: Tissue
    spots: np.ndarray
    section_names: tuple[str, ...]
    labels: pd.Categorical | None = None
    label_kind: LabelKind = "domains"
    dataset: str = ""
    is_dataset_inferred: bool = False
    platform: str = ""
    donor: str = ""
    condition: str = ""
    role: str = ""
    domains: tuple[K, ...] = ()
    simulated: bool = False
    notes: dict[str, str] = field(default_factory=dict)
    section_signatures: tuple[frozenset[str], ...] = ()
    partial_images: tuple[Image | None, ...] = ()
    files: SourceFiles = SourceFiles()
    obs: pd.DataFrame | None = None
    var: pd.DataFrame | None = None
    section_metadata: tuple[SectionMetadata, ...] = ()
    perturbation: Perturbation | None = None
    skipped_perturbations: tuple[str, ...] = ()

    def take(self, spots: np.ndarray) -> Self:
        """Return the sample restricted to the spot indices `spots`, without sections and classes that become empty."""
        labels = None if self.labels is None else self.labels[spots].remove_unused_categories()
        sections = np.unique(self.tissue.sections[spots])
        tissue = self.tissue.take(spots)
        signatures = tuple(self.section_signatures[section] for section in sections) if self.section_signatures else ()
        partial_images = tuple(self.partial_images[section] for section in sections) if self.partial_images else ()
        if partial_images and all(partial_images):
            tissue = replace(tissue, images=tuple(filter(None, partial_images)))
            partial_images = ()
        return replace(
            self,
            tissue=tissue,
            partial_images=partial_images if any(partial_images) else (),
            spots=self.spots[spots],
            section_names=tuple(self.section_names[section] for section in sections),
            section_signatures=signatures,
            obs=None if self.obs is None else self.obs.iloc[spots],
            section_metadata=tuple(self.section_metadata[section] for section in sections if self.section_metadata),
            labels=labels if labels is not None and len(labels.categories) else None,
        )

    def split_by_section(self) -> list[Self]:
        """Return one sample per section, named `NAME/SECTION`. A sample with one section is returned unchanged."""
        if len(self.section_names) == 1:
            return [self]
        groups = zip(self.section_names, iter_group_indices(self.tissue.sections), strict=True)
        return [replace(self.take(spots), name=f"{self.name}/{section}") for section, spots in groups]

    @property
    def original_name(self) -> str:
        """The name of the sample that this perturbed copy was derived from, and otherwise `name`."""
        return self.perturbation.original if self.perturbation else self.name

    @property
    def signatures(self) -> frozenset[str]:
        """The signatures of the slides that this sample is, or is a part of."""
        return frozenset().union(*self.section_signatures)

    def get_obs(self) -> pd.DataFrame:
        """Return `obs`, or a table with a row for each spot and no columns."""
        return pd.DataFrame(index=range(len(self.spots))) if self.obs is None else self.obs

    def get_var(self) -> pd.DataFrame:
        """Return the rows of `var` for the genes of `tissue`. Without `var`, the table has no columns."""
        return (pd.DataFrame() if self.var is None else self.var).reindex(self.tissue.genes)

    def list_section_metadata(self) -> list[SectionMetadata]:
        """Return the metadata of each section. The sample's own `donor` and `condition` override those of its file."""
        return [
            replace(
                section,
                source=section.source or self.name,
                donor=self.donor or section.donor,
                condition=self.condition or section.condition,
            )
            for section in self.section_metadata or [SectionMetadata()] * len(self.section_names)
        ]

    def list_group_names(self) -> list[str]:
        """Return the names that select this sample: its own, its parts at a slash, its donor and its data set."""
        parts = self.original_name.split("/")
        prefixes = ("/".join(parts[:length]) for length in range(1, len(parts)))
        return list(dict.fromkeys(filter(None, [self.original_name, parts[-1], *prefixes, self.donor, self.dataset])))

    def format_summary(self) -> str:
        """Return one line on the sample's size, values and labels, and on what was dropped while reading it."""
        tissue = self.tissue
        parts = [f"{tissue.n_spots:,} spots × {len(tissue.genes):,} features", self.notes.get("values", tissue.values)]
        if self.labels is None:
            parts.append("no labels")
        else:
            origin = f" ({self.notes['labels']})" if "labels" in self.notes else ""
            classes = f"{len(self.labels.categories)} {'classes' if self.label_kind == 'domains' else self.label_kind}"
            parts.append(f"{(self.labels.codes >= 0).sum():,} labelled in {classes}{origin}")
        parts += [self.notes[topic] for topic in ("unplaced", "filters", "no image") if topic in self.notes]
        parts += [f"{topic}: {text}" for topic, text in self.notes.items() if topic.endswith(LEFT_OUT_SUFFIX)]
        if self.domains:
            parts.append(f"K = {', '.join(map(str, self.domains))}")
        parts += self.skipped_perturbations
        return f"{self.name}{' (simulated)' if self.simulated else ''}: {'; '.join(parts)}"

    def to_spot_table(self) -> pd.DataFrame:
        """Return a row per spot, with the columns `section`, `spot`, `x`, `y` and, if present, `z` and `label`."""
        columns = {
            keys.SECTION: pd.Categorical.from_codes(self.tissue.sections, list(self.section_names)),
            "spot": self.spots,
            **dict(zip("xyz", self.tissue.coords.T, strict=False)),
        }
        return pd.DataFrame(columns if self.labels is None else {**columns, keys.LABEL: self.labels})

    def to_anndata(self) -> AnnData:
        """Convert the sample to scanpy's layout, with its own columns. Loading the result gives the same sample."""
        tissue = self.tissue
        var = make_writable(self.get_var())
        data = AnnData(csr_matrix(tissue.x), obs=self._build_obs(), var=var, obsm={keys.SPATIAL: tissue.coords})
        data.uns[keys.INFO] = {
            "values": tissue.values,
            "simulated": self.simulated,
            "label_kind": self.label_kind,
            "checksum": compute_checksum(tissue.x),
        }
        if "in_tissue" in data.obs:
            data.uns[keys.INFO]["filtered"] = True  # so that spots which were selected with `in_tissue` 0 stay
        if self.section_signatures:
            data.uns[keys.INFO]["signatures"] = [
                f"{signature} {name}"
                for name, signatures in zip(self.section_names, self.section_signatures, strict=True)
                for signature in sorted(signatures)
            ]
        if section_images := tissue.images or self.partial_images:
            data.uns[keys.SPATIAL] = {
                images.get_entry_key(name): images.image_to_entry(image, self._get_image_layout(section))
                for section, (name, image) in enumerate(zip(self.section_names, section_images, strict=True))
                if image
            }
        return data

    def _build_obs(self) -> pd.DataFrame:
        obs = make_writable(self.get_obs()).set_axis(self.spots)
        if self.labels is None:
            for name in [name for name in obs if normalise_header(name) == keys.LABEL]:
                rename_original_column(obs, name)  # otherwise the ignored column would be loaded as the labels
        for name, column in self.to_spot_table().filter([keys.SECTION, keys.LABEL]).items():
            set_column(obs, name, column.array)
        if self.tissue.grid is not None:
            obs[keys.GRID] = self.tissue.grid
        metadata = self.list_section_metadata()
        sections = self.tissue.sections
        set_section_column(obs, keys.DONOR, [section.donor for section in metadata], sections)
        set_section_column(obs, keys.CONDITION, [section.condition for section in metadata], sections)
        if self.section_metadata and len(self.tissue.images or self.partial_images) > 1:
            set_section_column(obs, keys.LIBRARY, list(map(images.get_entry_key, self.section_names)), sections)
        return obs

    def _get_image_layout(self, section: int) -> images.ImageLayout | None:
        """scanpy and squidpy need a spot diameter. If the file has none, it is the distance between spots."""
        if not self.section_metadata:
            return None
        layout = self.section_metadata[section].image_layout
        if images.DIAMETER_FACTOR in layout.scale_factors:
            return layout
        diameter = estimate_spacing(self.tissue.coords[self.tissue.sections == section, :2], neighbour_rank=1)
        return replace(layout, scale_factors=layout.scale_factors | {images.DIAMETER_FACTOR: diameter})
