"""Search spaces, and the configurations that a search tries."""

import pytest

from tissuebench.datasets.errors import InputError
from tissuebench.harness import Suite
from tissuebench.harness.inputs.method_grid import build_method_grids, get_parameters
from tissuebench.harness.inputs.search import list_configurations
from tissuebench.methods.interface import Range
from tissuebench.methods.registry import METHODS

SPACE = {"width": [1, 2, 3], "mode": [None, "a"]}
DEFAULTS = {"width": 2, "mode": None}


def build_grid(name, **settings):
    return build_method_grids(Suite(data="slide.h5ad", methods=name, **settings))[name]


@pytest.mark.parametrize("search", ["grid", 6, 50])
def test_search_covers_space_that_fits_budget(search):
    actual = list_configurations("mine", SPACE, search, DEFAULTS)
    assert [tuple(values.values()) for values in actual] == [(w, m) for w in (1, 2, 3) for m in (None, "a")]


def test_budget_gives_distinct_configurations_from_default():
    actual = list_configurations("mine", SPACE, 5, DEFAULTS)
    assert actual[0] == DEFAULTS
    assert len({tuple(values.values()) for values in actual}) == 5


def test_larger_budget_extends_smaller_one():
    space = {"rate": Range(1e-4, 1, log=True), "width": Range(1, 100)}
    assert list_configurations("mine", space, 8, {})[:4] == list_configurations("mine", space, 4, {})


def test_range_gives_values_of_its_type_and_scale():
    actual = list_configurations("mine", {"rate": Range(1e-4, 1.0, log=True), "width": Range(1, 9)}, 100, {})
    assert {values["width"] for values in actual} == set(range(1, 10))
    assert 30 < sum(1e-4 <= values["rate"] < 1e-2 for values in actual) < 70


def test_grid_over_range_is_input_error():
    with pytest.raises(InputError, match="has a range"):
        list_configurations("mine", {"rate": Range(0.0, 1.0)}, "grid", {})


@pytest.mark.parametrize("name", METHODS)
def test_built_in_search_space_is_small_and_contains_default(name):
    grid = build_grid(name, search="grid")
    assert grid.default in grid.candidates
    assert grid.is_swept == bool(get_parameters(grid.default))
    assert len(grid.candidates) <= 12


def test_set_value_is_fixed_during_search():
    grid = build_grid("kmeans", search="grid", params={"kmeans": {"genes": 77}})
    assert [(method.genes, method.components) for method in grid.candidates] == [(77, n) for n in (10, 20, 30, 50)]
    assert (grid.default.genes, grid.default.components) == (77, 30)


def test_set_list_replaces_declared_space():
    grid = build_grid("kmeans", search=5, params={"kmeans": {"genes": [7, 8]}})
    assert [(method.genes, method.components) for method in grid.candidates] == [(7, 30), (8, 30)]
