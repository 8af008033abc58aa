"""Group the samples that name no data set by their platform, genes and annotated classes."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np
from scipy.sparse.csgraph import connected_components

from tissuebench.datasets.concatenation import COMPONENT_NAME_PATTERN
from tissuebench.datasets.sample import Sample

MIN_SHARED_GENE_FRACTION = 0.2
MIN_SHARED_CLASS_FRACTION = 0.5
MIN_PREFIX_LENGTH = 3


@dataclass(frozen=True)
class _Evidence:
    """What is compared between samples. `genes` is empty for principal components, whose names tell nothing."""

    platform: str
    label_kind: str
    genes: frozenset[str]
    classes: frozenset[str]


def infer_datasets(samples: list[Sample]) -> list[Sample]:
    """Return `samples`, in which each without a `dataset` has that of its group, and `is_dataset_inferred`."""
    unnamed_samples = [sample for sample in samples if not sample.dataset]
    groups = [[unnamed_samples[index] for index in indices] for indices in _find_groups(unnamed_samples)]
    directory_names = [_get_directory_name(group) for group in groups]
    taken_names = {sample.dataset for sample in samples}
    name_counts = Counter([*directory_names, *taken_names])
    dataset_by_sample: dict[Sample, str] = {}
    for group, directory_name in zip(groups, directory_names, strict=True):
        name = directory_name if directory_name and name_counts[directory_name] == 1 else _abbreviate_names(group)
        while name in taken_names:
            name += " (local)"
        taken_names.add(name)
        dataset_by_sample |= dict.fromkeys(group, name)
    return [
        sample if sample.dataset else replace(sample, dataset=dataset_by_sample[sample], is_dataset_inferred=True)
        for sample in samples
    ]


def _find_groups(samples: list[Sample]) -> list[np.ndarray]:
    """Return the indices of each group. An unlabelled sample never connects two groups of labelled ones."""
    if not samples:
        return []
    evidence = [_collect_evidence(sample) for sample in samples]
    matches = np.zeros((len(samples), len(samples)), dtype=bool)
    for first, second in zip(*np.triu_indices(len(samples), 1), strict=True):
        matches[first, second] = matches[second, first] = _is_match(evidence[first], evidence[second])
    labelled_mask = np.array([bool(item.classes) for item in evidence])
    group_indices = connected_components(matches & (labelled_mask == labelled_mask[:, None]))[1]
    for group_index in np.unique(group_indices[~labelled_mask]):
        member_mask = group_indices == group_index
        candidates = np.unique(group_indices[labelled_mask & matches[member_mask].any(axis=0)])
        if len(candidates) == 1:
            group_indices[member_mask] = candidates[0]
    return [np.flatnonzero(group_indices == group_index) for group_index in dict.fromkeys(group_indices)]


def _collect_evidence(sample: Sample) -> _Evidence:
    genes = sample.tissue.genes.tolist()
    if sample.tissue.values == "scaled" and all(map(COMPONENT_NAME_PATTERN.fullmatch, genes)):
        genes = []
    classes = () if sample.labels is None else sample.labels.categories
    class_keys = ("".join(filter(str.isalnum, str(name).casefold())) for name in classes)
    return _Evidence(sample.platform, sample.label_kind, frozenset(genes), frozenset(class_keys))


def _is_match(first: _Evidence, second: _Evidence) -> bool:
    if first.platform != second.platform:
        return False
    shared_classes = first.classes & second.classes
    if first.classes and second.classes:
        min_class_count = MIN_SHARED_CLASS_FRACTION * min(len(first.classes), len(second.classes))
        if first.label_kind != second.label_kind or len(shared_classes) < min_class_count:
            return False
    has_same_tissue = not all(map(str.isdecimal, shared_classes))  # numbered classes could be anything
    if not (first.genes and second.genes):
        return has_same_tissue and first.genes == second.genes
    # A small panel is contained in any transcriptome, so that counts only if the platform and the tissue are known.
    gene_count = (min if first.platform and has_same_tissue else max)(len(first.genes), len(second.genes))
    return len(first.genes & second.genes) >= MIN_SHARED_GENE_FRACTION * gene_count


def _get_directory_name(group: list[Sample]) -> str:
    """Return the name of the directory that holds every sample of `group`, or "" if there is none."""
    directories = set()
    for sample in group:
        path = sample.files.path
        if path is None or not path.exists():  # data in memory
            return ""
        path = path.absolute()
        directories.add(path if sample.files.file_prefix else path.parents[1 if path.name == "outs" else 0])
    return directories.pop().resolve().name if len(directories) == 1 else ""


def _abbreviate_names(group: list[Sample]) -> str:
    names = sorted(sample.name for sample in group)
    if len(names) == 1:
        return names[0]
    common_characters = takewhile(lambda pair: pair[0] == pair[1], zip(names[0], names[-1], strict=False))
    prefix = "".join(character for character, _ in common_characters).rstrip("0123456789_-./ ")
    return prefix if len(prefix) >= MIN_PREFIX_LENGTH else f"{names[0]} and {len(names) - 1} more"
