"""The normalisation of labels."""

from tissuebench.datasets.annotations.labels import normalise_labels


def test_normalise_labels_merges_spellings_in_natural_order():
    labels = normalise_labels(["1", "1.0", " 1 ", "10", "2", "", "NA", "nan", None, "1.5"])
    assert list(labels.categories) == ["1", "1.5", "2", "10"]
    assert list(labels.codes) == [0, 0, 0, 3, 2, -1, -1, -1, -1, 1]
