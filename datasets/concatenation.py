"""Concatenate samples into one, for methods that fit all sections jointly."""

import re
from functools import reduce

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from tissuebench.datasets.annotations.labels import normalise_labels
from tissuebench.datasets.errors import InputError
from tissuebench.datasets.expression_matrix import to_canonical_csr
from tissuebench.datasets.metadata_tables import merge_gene_tables, stack_spot_tables
from tissuebench.datasets.sample import Sample
from tissuebench.datasets.source import LabelKind
from tissuebench.datasets.tissue import Tissue, Values

MIN_COMMON_GENE_COUNT = 10
COMPONENT_NAME_PATTERN = re.compile(r"((x_)?(pca?|dim|comp(onent)?|factor)[ _.]?)?\d{1,3}", re.IGNORECASE)


def concatenate_samples(samples: list[Sample]) -> Sample:
    """Concatenate the sections of `samples`, restricted to their common genes.

    Classes with the same name are merged. Images and array positions are retained only if every sample has them.

    Returns:
        A sample named `joint`, or the only element of `samples`.

    Raises:
        InputError: There is only one section, too few genes are common, the features are principal components, or
            the samples differ in their kind of values, their kind of labels or their K.
    """
    if sum(len(sample.section_names) for sample in samples) < 2:
        raise InputError(f"--joint needs several sections, and {samples[0].name} is one. Add data, or give --sections.")
    if len(samples) == 1:
        return samples[0]
    tissue = _concatenate_tissues(samples)
    labels, label_kind = _concatenate_labels(samples)
    samples_with_k = [sample for sample in samples if sample.domains]
    domains = (
        _require_equal(samples_with_k, "K", [sample.domains for sample in samples_with_k]) if samples_with_k else ()
    )

    section_names: list[str] = []
    section_signatures: list[frozenset[str]] = []
    notes: dict[str, str] = {}
    for sample in samples:
        section_count = len(sample.section_names)
        section_names += [
            f"{sample.name}/{name}" if section_count > 1 else sample.name for name in sample.section_names
        ]
        section_signatures += sample.section_signatures or [frozenset()] * section_count
        notes |= {f"{sample.name}: {topic}": text for topic, text in sample.notes.items()}
    return Sample(
        name="joint",
        tissue=tissue,
        spots=np.concatenate([sample.spots for sample in samples]),
        section_names=tuple(section_names),
        labels=labels,
        label_kind=label_kind,
        dataset=" + ".join(dict.fromkeys(sample.dataset for sample in samples)),
        platform=" + ".join(dict.fromkeys(sample.platform for sample in samples if sample.platform)),
        donor=samples[0].donor if len({sample.donor for sample in samples}) == 1 else "",
        domains=domains,
        section_signatures=tuple(section_signatures),
        simulated=any(sample.simulated for sample in samples),
        notes=notes | _describe_dropped_data(samples, tissue),
        obs=stack_spot_tables([sample.get_obs() for sample in samples]),
        var=merge_gene_tables([sample.get_var() for sample in samples], tissue.genes),
        section_metadata=tuple(section for sample in samples for section in sample.list_section_metadata()),
    )


def _concatenate_tissues(samples: list[Sample]) -> Tissue:
    tissues = [sample.tissue for sample in samples]
    genes = _find_common_genes(samples)
    x, values = _stack_expression(samples, genes)
    dimension_count = min(tissue.coords.shape[1] for tissue in tissues)
    section_offsets = np.cumsum([0, *(tissue.n_sections for tissue in tissues[:-1])])
    sections = [tissue.sections + offset for tissue, offset in zip(tissues, section_offsets, strict=True)]
    grids = [tissue.grid for tissue in tissues if tissue.grid is not None]
    has_images = all(tissue.images for tissue in tissues)
    return Tissue(
        x=x,
        values=values,
        genes=genes,
        coords=np.vstack([tissue.coords[:, :dimension_count] for tissue in tissues]),
        sections=np.concatenate(sections),
        grid=np.vstack(grids) if len(grids) == len(tissues) else None,
        images=tuple(image for tissue in tissues for image in tissue.images) if has_images else (),
    )


def _concatenate_labels(samples: list[Sample]) -> tuple[pd.Categorical | None, LabelKind]:
    labelled_samples = [sample for sample in samples if sample.labels is not None]
    if not labelled_samples:
        return None, "domains"
    label_arrays = [
        np.full(len(sample.spots), None) if sample.labels is None else np.asarray(sample.labels, dtype=object)
        for sample in samples
    ]
    label_kind = _require_equal(labelled_samples, "labels", [sample.label_kind for sample in labelled_samples])
    return normalise_labels(np.concatenate(label_arrays)), label_kind


def _describe_dropped_data(samples: list[Sample], joint_tissue: Tissue) -> dict[str, str]:
    notes = {}
    all_genes = reduce(np.union1d, (sample.tissue.genes for sample in samples))
    if dropped_count := len(all_genes) - len(joint_tissue.genes):
        notes["genes left out"] = f"{dropped_count:,} that not every sample has"
    if not joint_tissue.images and any(sample.tissue.images or sample.partial_images for sample in samples):
        notes["images left out"] = "all, since not every section has one"
    return notes


def _find_common_genes(samples: list[Sample]) -> np.ndarray:
    genes = reduce(np.intersect1d, (sample.tissue.genes for sample in samples))
    if len(genes) < MIN_COMMON_GENE_COUNT:
        examples = "; ".join(f"{sample.name} has {str(sample.tissue.genes[0])!r}" for sample in samples[:4])
        raise InputError(
            f"The samples have only {len(genes)} features in common ({examples}). Use the same names in all samples."
        )
    if samples[0].tissue.values == "scaled" and all(COMPONENT_NAME_PATTERN.fullmatch(gene) for gene in genes):
        raise InputError("The samples hold components, and each file has its own basis. Give --joint their genes.")
    return genes


def _stack_expression(samples: list[Sample], genes: np.ndarray) -> tuple[csr_array, Values]:
    """Stack the columns `genes`. A mix of counts and normalised values is scaled to the median total per spot."""
    tissues = [sample.tissue for sample in samples]
    x = to_canonical_csr(vstack([tissue.x[:, pd.Index(tissue.genes).get_indexer(genes)] for tissue in tissues]))
    value_kinds = [tissue.values for tissue in tissues]
    if set(value_kinds) != {"counts", "normalised"}:
        return x, _require_equal(samples, "values", value_kinds)
    totals = x.sum(axis=1)
    x.data *= np.median(totals[totals > 0]) / np.repeat(totals, np.diff(x.indptr))
    return x, "normalised"


def _require_equal[T](samples: list[Sample], property_name: str, values: list[T]) -> T:
    """Return the value that all samples have. `values` holds one per sample."""
    for sample, value in zip(samples, values, strict=True):
        if value != values[0]:
            raise InputError(
                f"--joint needs the same {property_name} throughout, but {samples[0].name} has {values[0]} and "
                f"{sample.name} has {value}."
            )
    return values[0]
