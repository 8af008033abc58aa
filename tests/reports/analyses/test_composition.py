"""The sizes and the borders of domains."""

import numpy as np
import pandas as pd
import pytest

from tissuebench.reports.analyses.composition import compute_condition_fractions, count_contacts, count_domain_spots


@pytest.fixture
def spots():
    """A hexagonal lattice of six rows of ten spots."""
    row, column = np.divmod(np.arange(60), 10)
    return pd.DataFrame({"section": pd.Categorical(["a"] * 60), "x": column + row % 2 / 2, "y": row * np.sqrt(3) / 2})


def get_contacts(spots, domains):
    return count_contacts(spots, domains).set_index(["domain", "neighbour"])["contacts"]


def test_layer_of_one_spot_separates_its_neighbours(spots):
    contacts = get_contacts(spots, np.repeat([0, 0, 1, 2, 2, 2], 10))
    assert contacts.to_dict() == {(0, 1): 19, (0, 2): 0, (1, 0): 19, (1, 2): 19, (2, 0): 0, (2, 1): 19}


def test_no_border_crosses_a_gap(spots):
    spots.loc[50:, "y"] += 1
    assert get_contacts(spots, np.repeat([0, 0, 0, 0, 0, 1], 10)).sum() == 0


def test_no_border_crosses_sections(spots):
    spots["section"] = pd.Categorical(np.repeat(["a", "b"], 30))
    assert get_contacts(spots, np.repeat([0, 1], 30)).sum() == 0


def test_spots_without_a_group_are_not_counted():
    counts = count_domain_spots(np.array([0, 0, 1, 1]), pd.Categorical(["T", None, "B", "T"]), "cell_type")
    assert counts.to_numpy().tolist() == [["B", 0, 0], ["B", 1, 1], ["T", 0, 1], ["T", 1, 1]]


def test_fractions_pool_the_sections_of_a_donor():
    sizes = pd.DataFrame(
        {"condition": "x", "donor": list("ppppqq"), "domain": [0, 1] * 3, "spots": [1, 9, 29, 1, 1, 1]}
    )
    assert list(compute_condition_fractions(sizes)["fraction"]) == [0.75, 0.25, 0.5, 0.5]
