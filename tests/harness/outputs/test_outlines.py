"""The polygons of domains."""

import numpy as np
import pytest
import shapely

from tissuebench.harness.outputs.outlines import trace_outlines

GRID = np.indices((21, 21)).reshape(2, -1).T.astype(float)
RADII = np.abs(GRID - 10).max(axis=1)
LAYOUTS = {
    "square lattice": GRID * 8 + 50_000,
    "scattered cells": np.random.default_rng(0).normal(size=(441, 2)),
    "one line": np.c_[np.arange(441.0), np.zeros(441)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_random_domains_give_valid_polygons_that_contain_only_their_own_spots(layout):
    points = LAYOUTS[layout]
    domains = np.random.default_rng(1).integers(4, size=len(points))
    outlines = list(trace_outlines(points, domains).values())
    assert shapely.is_valid(outlines).all()
    is_inside = [shapely.contains_xy(outline, *points.T) for outline in outlines]
    np.testing.assert_array_equal(is_inside, domains == np.arange(4)[:, None])


def test_enclosed_domain_is_a_hole_of_its_own_shape():
    outlines = trace_outlines(GRID, (RADII <= 3).astype(int))
    (hole,) = shapely.get_parts(outlines[0]).item().interiors
    assert shapely.Polygon(hole).equals(outlines[1])
    assert outlines[1].area == pytest.approx(7 * 7, abs=1)


def test_gap_in_the_tissue_is_a_hole():
    (outline,) = trace_outlines(GRID[RADII > 3], np.zeros((RADII > 3).sum(), int)).values()
    assert outline.area == pytest.approx(21 * 21 - 7 * 7, rel=0.03)


def test_spots_at_one_position_have_one_outline():
    assert list(trace_outlines(np.zeros((3, 2)), np.array([2, 1, 0]))) == [2]
