"""`concatenate_samples`, which builds the sample of a joint fit."""

from dataclasses import replace

import numpy as np
import pytest

from tissuebench.datasets.concatenation import concatenate_samples
from tissuebench.datasets.errors import InputError


def replace_tissue(sample, **fields):
    return replace(sample, tissue=replace(sample.tissue, **fields))


@pytest.fixture(scope="module")
def inputs(simulated):
    return replace(simulated(sections=2), name="a"), replace(simulated(seed=1), name="b", labels=None)


@pytest.fixture(scope="module")
def joint(inputs):
    """The concatenation, after the second input has lost its image and 20 genes, and the others are reversed."""
    first, second = inputs
    columns = np.arange(79, 19, -1)
    tissue = second.tissue
    return concatenate_samples(
        [first, replace_tissue(second, x=tissue.x[:, columns], genes=tissue.genes[columns], images=(), grid=None)]
    )


def test_common_genes_are_aligned_by_name(inputs, joint):
    columns = [int(gene.removeprefix("gene")) for gene in joint.tissue.genes]
    assert sorted(columns) == list(range(20, 80))
    expected = np.vstack([sample.tissue.x.toarray() for sample in inputs])[:, columns]
    np.testing.assert_array_equal(joint.tissue.x.toarray(), expected)


def test_sections_are_named_and_renumbered(joint):
    assert joint.section_names == ("a/s1", "a/s2", "b")
    assert list(np.bincount(joint.tissue.sections)) == [150, 150, 300]


def test_images_are_dropped_if_one_is_missing(joint):
    assert joint.tissue.images == ()


def test_unlabelled_sample_contributes_missing_labels(inputs, joint):
    assert list(joint.labels[:300]) == list(inputs[0].labels)
    assert joint.labels[300:].isna().all()


def test_counts_and_normalised_values_are_scaled_to_equal_totals(sample):
    tissue = concatenate_samples([sample, replace_tissue(sample, x=sample.tissue.x / 7, values="normalised")]).tissue
    assert tissue.values == "normalised"
    np.testing.assert_allclose(tissue.x[:300].toarray(), tissue.x[300:].toarray(), rtol=1e-5)


def test_single_section_is_rejected(sample):
    with pytest.raises(InputError, match="several sections"):
        concatenate_samples([sample])


def test_different_value_kinds_are_rejected(sample):
    with pytest.raises(InputError, match="same values"):
        concatenate_samples([sample, replace_tissue(sample, values="log")])


def test_disjoint_genes_are_rejected(sample):
    with pytest.raises(InputError, match=r"0 features in common.*'GENE0'"):
        concatenate_samples([sample, replace_tissue(sample, genes=np.char.upper(sample.tissue.genes))])


def test_principal_components_are_rejected(sample):
    components = replace_tissue(sample, values="scaled", genes=np.array([f"PC{index}" for index in range(80)]))
    with pytest.raises(InputError, match="own basis"):
        concatenate_samples([components, components])


def test_different_k_is_rejected(sample):
    with pytest.raises(InputError, match="same K"):
        concatenate_samples([replace(sample, domains=(3,)), replace(sample, domains=(4,))])
