"""The matrix and its kind are chosen on evidence, and hints are checked against it."""

import numpy as np
import pytest
import scanpy as sc

from tissuebench.datasets.errors import InputError


def normalise_totals(counts, total=1e4):
    return total * counts / counts.sum(axis=1, keepdims=True)


@pytest.fixture
def counts(data):
    """Sparse counts, as most platforms have."""
    return np.random.default_rng(0).binomial(data.X.toarray().astype(int), 0.05).astype(float)


@pytest.mark.parametrize(
    ("process", "hint", "expected"),
    [
        (normalise_totals, "log", "normalised"),
        (lambda x: normalise_totals(x, 50) * (np.arange(80) < 60), None, "normalised"),
        (lambda x: np.log1p(normalise_totals(x)) * (np.arange(80) < 60), "counts", "log"),
        (lambda x: np.log2(1 + normalise_totals(x, 100)).round(3), "normalised", "log"),
        (lambda x: np.log10(1 + x), "counts", "log"),
        (lambda x: x, "log", "counts"),
    ],
    ids=["stale log1p", "normalised subset", "log subset", "rounded log2", "log10 of counts", "counts restored"],
)
def test_evidence_overrides_stored_hint(data, counts, save_and_load, process, hint, expected):
    data.X = process(counts)
    if hint == "log":
        data.uns["log1p"] = {"base": 2}
    elif hint:
        data.uns["tissuebench"] = {"values": hint}
    assert save_and_load(data).tissue.values == expected


@pytest.mark.parametrize(
    ("process", "evidence"),
    [
        (lambda x: x * np.random.default_rng(0).uniform(0.9, 1, x.shape), "counts with fractions"),
        (lambda x: x / 2, "multiples of one fraction"),
        (lambda x: np.where(np.arange(x.size).reshape(x.shape) == 5, -1, x), "only 1 of"),
    ],
)
def test_ambiguous_values_require_values_option(data, counts, save_and_load, process, evidence):
    data.X = process(counts)
    with pytest.raises(InputError, match=f"{evidence}.*--values"):
        save_and_load(data)


def test_stated_kind_is_saved_with_the_sample(data, counts, save_and_load):
    data.X = counts / 2
    assert save_and_load(save_and_load(data, values="counts").to_anndata()).tissue.values == "counts"


@pytest.mark.parametrize(
    ("process", "stated"),
    [(lambda x: np.log1p(normalise_totals(x)), "counts"), (np.log1p, "normalised"), (normalise_totals, "log")],
)
def test_contradicted_stated_kind_is_rejected(data, counts, save_and_load, process, stated):
    data.X = process(counts)
    with pytest.raises(InputError, match=f"does not hold {stated} values"):
        save_and_load(data, values=stated)


def test_saved_sample_gives_counts_after_log_transform(sample, save_and_load, assert_matches_sample):
    data = sample.to_anndata().copy()
    data.layers["counts"] = data.X.copy()
    sc.pp.log1p(data)
    assert_matches_sample(save_and_load(data))


@pytest.fixture(
    params=[lambda x: 1.0 * (x > 0), lambda x: np.random.default_rng(0).permutation(x)], ids=["mask", "shuffled"]
)
def data_with_unrelated_layer(request, data, counts):
    data.X = np.log1p(normalise_totals(counts))
    data.layers["counts"] = request.param(counts)
    return data


def test_unrelated_layer_is_ignored(data_with_unrelated_layer, save_and_load):
    actual = save_and_load(data_with_unrelated_layer)
    assert actual.notes["values"] == "log, from X"
    assert actual.notes["matrix"] == "it does not derive from layer 'counts'"


def test_raw_counts_are_preferred_to_unrelated_layer(data_with_unrelated_layer, counts, save_and_load):
    data_with_unrelated_layer.raw = sc.AnnData(counts, var=data_with_unrelated_layer.var)
    assert save_and_load(data_with_unrelated_layer).notes["values"] == "counts, from .raw"


@pytest.fixture
def data_with_two_count_layers(data, counts):
    data.X = sc.pp.scale(np.log1p(normalise_totals(counts)))
    data.layers.update(whole=counts, nuclear=np.random.default_rng(0).binomial(counts.astype(int), 0.8))
    return data


def test_two_plausible_count_layers_are_rejected(data_with_two_count_layers, save_and_load):
    with pytest.raises(InputError, match="'--values-from nuclear' or '--values-from whole'"):
        save_and_load(data_with_two_count_layers)


def test_values_from_selects_layer(data_with_two_count_layers, counts, save_and_load):
    actual = save_and_load(data_with_two_count_layers, values_from="whole")
    np.testing.assert_array_equal(actual.tissue.x.toarray(), counts)


def test_layer_with_partial_counts_is_rejected(data, counts, save_and_load):
    data.X = np.log1p(normalise_totals(counts))
    data.layers["nuclear"] = np.random.default_rng(0).binomial(counts.astype(int), 0.5)
    with pytest.raises(InputError, match="'--values-from X' or '--values-from nuclear'"):
        save_and_load(data)


def test_layer_with_complete_counts_is_used_under_any_name(data, counts, save_and_load):
    data.X = np.log1p(normalise_totals(counts))
    data.layers["nuclear"] = counts
    assert save_and_load(data).notes["values"] == "counts, from layer 'nuclear'"
