from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tissuebench.datasets.grouping import infer_datasets
from tissuebench.datasets.platforms import detect_platform
from tissuebench.datasets.sample import SourceFiles

LAYERS = ("L1", "L2", "WM")


@pytest.fixture
def make_sample(sample):
    def build_sample(name, first_gene=0, gene_count=80, classes=LAYERS, path=None, **fields):
        genes = np.array([f"G{index}" for index in range(first_gene, first_gene + gene_count)])
        tissue = replace(sample.tissue.with_genes(np.arange(gene_count)), genes=genes)
        labels = pd.Categorical.from_codes(sample.labels.codes, classes) if classes else None
        fields = {"dataset": "", "files": SourceFiles(path)} | fields
        return replace(sample, name=name, tissue=tissue, labels=labels, **fields)

    return build_sample


def list_datasets(*samples):
    return [sample.dataset for sample in infer_datasets(list(samples))]


def test_slices_with_different_variable_genes_are_one_data_set(make_sample):
    assert list_datasets(make_sample("slice_1"), make_sample("slice_2", first_gene=55)) == ["slice", "slice"]


@pytest.mark.parametrize(
    "difference",
    [
        {"platform": "Xenium"},
        {"first_gene": 75},
        {"gene_count": 10},
        {"classes": ("tumour", "stroma", "WM")},
        {"label_kind": "cell types"},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_samples_that_differ_are_separate_data_sets(make_sample, difference):
    assert list_datasets(make_sample("a"), make_sample("b", **difference)) == ["a", "b"]


def test_gene_subset_of_a_known_platform_and_tissue_joins_its_data_set(make_sample):
    samples = [make_sample("a", platform="Visium"), make_sample("b", gene_count=10, platform="Visium")]
    assert list_datasets(*samples) == ["a and 1 more"] * 2


def test_unlabelled_sample_does_not_connect_two_tissues(make_sample):
    samples = [make_sample("a"), make_sample("b", classes=()), make_sample("c", classes=("x", "y", "z"))]
    assert list_datasets(*samples) == ["a", "b", "c"]


def test_group_is_named_after_its_directory(make_sample, tmp_path):
    (tmp_path / "cortex/a").mkdir(parents=True)
    assert list_datasets(make_sample("a", path=tmp_path / "cortex/a")) == ["cortex"]


def test_inferred_name_does_not_join_a_named_data_set(make_sample):
    assert list_datasets(make_sample("a"), make_sample("b", dataset="a")) == ["a (local)", "a"]


@pytest.mark.parametrize(
    ("format_name", "grid", "expected"),
    [
        ("Visium HD, bins of 8 µm", [[0, 0]], "Visium HD"),
        ("AnnData", [[0, 0], [1, 1], [0, 2]], "Visium"),
        ("AnnData", [[0, 0], [0, 1]], ""),
    ],
)
def test_platform_follows_the_format_or_the_hexagonal_array(format_name, grid, expected):
    assert detect_platform(format_name, np.array(grid)) == expected
