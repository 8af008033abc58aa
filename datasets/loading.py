"""Load a `Source` as a validated `Sample`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from tissuebench.datasets import keys, readers
from tissuebench.datasets.annotations.context import SampleContext
from tissuebench.datasets.annotations.image_loader import ImageLoader
from tissuebench.datasets.annotations.label_loader import LabelLoader
from tissuebench.datasets.annotations.section_loader import read_section_metadata
from tissuebench.datasets.catalog.resolve import check_source, resolve_catalog_source
from tissuebench.datasets.coordinates import read_coordinates, read_grid
from tissuebench.datasets.errors import InputError, UnreadableFileError
from tissuebench.datasets.expression_matrix import select_expression
from tissuebench.datasets.filters import apply_filters
from tissuebench.datasets.label_leaks import check_label_leak, find_label_features
from tissuebench.datasets.metadata_tables import build_gene_table
from tissuebench.datasets.notes import format_names
from tissuebench.datasets.overlap import check_overlap
from tissuebench.datasets.platforms import detect_platform
from tissuebench.datasets.sample import Sample, SourceFiles
from tissuebench.datasets.section_metadata import SectionMetadata
from tissuebench.datasets.sections import get_section_column, read_sections
from tissuebench.datasets.signatures import compute_section_signatures
from tissuebench.datasets.simulator import simulate_sample
from tissuebench.datasets.source import NONE, Source
from tissuebench.datasets.spot_selection import select_spots
from tissuebench.datasets.tissue import Tissue

# The fields that `Source` and `Sample` share.
METADATA_FIELDS = {"name", "dataset", "platform", "donor", "condition", "role", "domains", "label_kind"}


def load_sample(source: Source | Path | str, data: Path | AnnData | None = None, **settings: Any) -> Sample:
    """Load a sample with all its sections, and apply its quality filters.

    Args:
        source: A `Source`, a path, or a name in the catalog.
        data: A copy to read instead of the source's files: another path, or an `AnnData`, which is not modified.
        **settings: Fields of `Source`, such as `labels`. They are ignored if `source` is a `Source`.

    Raises:
        InputError: The data is missing, unreadable, ambiguous or inconsistent.
    """
    if not isinstance(source, Source):
        source = Source.model_validate({"path": source, **settings})
    if source.simulate:
        sample = simulate_sample(source.simulate)
        sample = replace(sample, section_metadata=(SectionMetadata(),) * len(sample.section_names))
        if source.labels == NONE:
            sample = replace(sample, labels=None)
    elif source.catalog:
        sample = _load_catalog_sample(source, data if isinstance(data, Path) else None)
    elif isinstance(data, AnnData):
        sample = _read_sample(source, in_memory_data=data)
    elif data:
        sample = _read_sample(source.model_copy(update={"path": data}))
    else:
        check_source(source)
        sample = _read_sample(source)
    metadata = source.model_dump(include=METADATA_FIELDS & source.model_fields_set)
    overrides = {name: value for name, value in metadata.items() if value}
    return apply_filters(replace(sample, **overrides), source)


def _load_catalog_sample(source: Source, local_copy: Path | None) -> Sample:
    """Load a sample of the catalog. If a cached file is unreadable, download it again and retry once."""
    entry, local_source, notes = resolve_catalog_source(source, local_copy)
    fallback_labels = entry.reader_options.get("labels")
    try:
        sample = _read_sample(local_source, fallback_labels)
    except UnreadableFileError:
        if local_copy or source.data_root:
            raise
        entry, local_source, notes = resolve_catalog_source(source, refresh=True)
        sample = _read_sample(local_source, fallback_labels)
    return replace(
        sample,
        name=entry.name,
        dataset=entry.dataset,
        platform=entry.platform,
        donor=entry.donor,
        label_kind=local_source.label_kind,
        domains=(entry.k,) if entry.k and sample.labels is None else (),
        notes=sample.notes | notes,
    )


def _read_sample(source: Source, fallback_labels: str | None = None, in_memory_data: AnnData | None = None) -> Sample:
    """Read `source.path`, or a copy of `in_memory_data`.

    Use `fallback_labels` when `source.labels` is unset and neither `obs["label"]` nor `labels.csv` exists.
    """
    assert source.path
    path = source.path.expanduser()
    if in_memory_data is None:
        data, format_name = readers.read_path(path, source)
    else:
        data = in_memory_data.copy()
        format_name = "AnnData, in memory"
    name = source.name or source.file_prefix or readers.get_sample_name(path)
    info = data.uns.get(keys.INFO, {})
    notes = {"path": str(path), "format": format_name, **data.uns.get(keys.NOTES, {})}
    all_obs = data.obs

    with _prefix_errors(path):
        all_coords, notes["coordinates from"] = read_coordinates(data, source.coordinates)
        selection = select_spots(data, all_coords, source)
        notes |= selection.notes
        if not selection.mask.all():
            data = data[selection.mask].copy()
        coords = all_coords[selection.mask]
        expression = select_expression(data, source.values, source.values_from)
        section_column = get_section_column(all_obs, source.sections)
        sections = read_sections(data.obs, coords, section_column, name)
        tissue = Tissue(
            x=expression.x,
            values=expression.kind,
            genes=make_index_unique(pd.Index(expression.genes, dtype=object)).to_numpy(dtype=str),
            coords=coords,
            sections=sections.codes.astype(np.int64),
            grid=read_grid(data),
        )
        notes["sections from"] = "no column" if section_column == NONE else f"the column {section_column!r}"
        if source.sections is None and len(source.coordinates) < 3 and not expression.is_saved:
            check_overlap(tissue, data.obs)
            notes["sections from"] += ", with no sign of overlap"
        var = build_gene_table(expression.var, expression.genes, tissue.genes)
        spots = data.obs_names.to_numpy(dtype=object)
        _check_unique_spots(spots, sections)

    context = SampleContext(data, path, name, coords, sections, all_obs, all_coords, source)
    image_loader = ImageLoader(context)
    images = image_loader.load_images()
    label_loader = LabelLoader(context, image_loader)
    labels = label_loader.load_labels(fallback_labels, images[0])
    notes |= expression.notes | image_loader.notes | label_loader.notes
    if labels is not None:
        with _prefix_errors(path):
            check_label_leak(labels, tissue, section_column)
        leaking_columns = find_label_features(tissue, labels)
        if len(leaking_columns):
            leaking_names = format_names(tissue.genes[leaking_columns])
            notes["label features left out"] = f"{leaking_names}, whose values are the labels"
            tissue = tissue.with_genes(np.delete(np.arange(len(tissue.genes)), leaking_columns))
    if source.file_prefix:
        notes["file prefix"] = source.file_prefix

    is_simulated = bool(info.get("simulated", False))
    return Sample(
        name=name,
        tissue=replace(tissue, images=tuple(filter(None, images)) if all(images) else ()),
        partial_images=tuple(images) if any(images) and not all(images) else (),
        spots=spots,
        section_names=tuple(sections.categories),
        labels=labels,
        label_kind=info.get("label_kind", "domains"),
        dataset="simulated" if is_simulated else "",
        platform=detect_platform(format_name, tissue.grid),
        simulated=is_simulated,
        notes=notes,
        section_signatures=compute_section_signatures(
            all_obs, selection.step_masks, section_column, sections.categories, info.get("signatures", ())
        ),
        obs=data.obs,
        var=var,
        section_metadata=read_section_metadata(context, format_name, image_loader, images),
        files=SourceFiles(
            path=path,
            file_prefix=source.file_prefix or "",
            label_file=label_loader.label_file,
            image_file=image_loader.image_file,
            label_file_rows=label_loader.label_file_rows,
        ),
    )


def _check_unique_spots(spots: np.ndarray, sections: pd.Categorical) -> None:
    is_duplicate = pd.MultiIndex.from_arrays([sections, spots]).duplicated()
    if is_duplicate.any():
        raise InputError(
            f"the spot {spots[is_duplicate.argmax()]!r} occurs twice. If the file holds several sections, name their "
            "column with --sections."
        )


@contextmanager
def _prefix_errors(path: Path) -> Iterator[None]:
    """Prepend `path` to the message of an `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
