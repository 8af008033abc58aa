import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import colormaps
from matplotlib.colors import to_hex

from tissuebench.datasets.tissue import Image
from tissuebench.reports.figures.maps import MapRenderer, get_palette, match_domain_colours


def test_domain_colours_follow_the_matched_classes():
    assert list(match_domain_colours(np.array([0, 0, 1, 1, 2]), np.array([1, 1, 0, 0, -1]))) == [1, 0, 2]


def test_domain_never_takes_the_colour_of_a_class_that_it_lacks():
    """A one-to-one match would give the second domain the colour of the class 1."""
    assert list(match_domain_colours(np.array([0, 0, 0, 0, 1]), np.array([0, 0, 0, 1, 0]))) == [0, 2]


def test_unmatched_domain_avoids_the_colour_of_a_class_without_spots():
    assert list(match_domain_colours(np.array([0, 0, 1]), np.array([0, 0, 0]), class_count=3)) == [0, 3]


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(-1, 3)), min_size=1, max_size=40))
def test_domain_colours_obey_the_printed_rule(spots):
    domains, labels = np.array(spots).T
    colours = list(match_domain_colours(domains, labels, class_count=4))
    overlaps = [[spots.count((domain, label)) for label in range(4)] for domain in range(len(colours))]
    assert len(set(colours)) == len(colours)
    for colour, counts in zip(colours, overlaps, strict=True):
        if colour < 4:
            assert counts[colour] == max(counts) > 0
        elif max(counts):
            top_class = counts.index(max(counts))
            assert overlaps[colours.index(top_class)][top_class] >= max(counts)


def test_palette_has_no_repeated_colour():
    assert len(set(get_palette(1000))) == 1001


def build_grid_spots(section_names):
    x, y = (grid.ravel() for grid in np.meshgrid(np.arange(10), np.arange(10)))
    spots = pd.concat([pd.DataFrame({"x": x, "y": y, "section": name}) for name in section_names], ignore_index=True)
    return spots.assign(section=pd.Categorical(spots["section"], section_names))


@pytest.mark.parametrize(("index", "corner"), [(0, (0, 0)), (1, (0, 1)), (2, (1, 0))])
def test_joint_map_has_each_name_above_its_section(index, corner):
    names = ["a", "b", "c"]
    first_map = MapRenderer(build_grid_spots(names)).draw_categories(np.zeros(300, int))
    names[index] = "renamed"
    second_map = MapRenderer(build_grid_spots(names)).draw_categories(np.zeros(300, int))
    changed_fractions = np.argwhere((first_map != second_map).any(axis=2)) / first_map.shape[:2]
    assert changed_fractions.mean(axis=0) == pytest.approx(0.5 * np.array(corner) + [0.02, 0.25], abs=0.04)


def test_value_map_has_a_colour_bar_from_low_to_high():
    renderer = MapRenderer(build_grid_spots(["a"]))
    margin = renderer.draw_values(np.zeros(100), 0, 1)[renderer.size[1] :]
    bar = next(row for row in margin if row.min() < 255)
    bar = bar[bar.min(axis=1) < 255]
    assert bar[[0, -1]].tolist() == colormaps["viridis"]([0.0, 1.0], bytes=True)[:, :3].tolist()


def test_colour_bar_shows_its_range():
    renderer = MapRenderer(build_grid_spots(["a"]))
    first_map, second_map = (renderer.draw_values(np.zeros(100), 0, high) for high in (1, 7))
    assert np.argwhere(first_map != second_map)[:, 1].min() > renderer.size[0] / 2


def test_histology_keeps_the_resolution_of_its_image():
    image = Image(np.zeros((1000, 1000, 3), dtype=np.uint8), scale=100)
    assert MapRenderer(build_grid_spots(["a"])).align_histology([image]).shape[0] == pytest.approx(900 * 1.05, abs=4)


def test_histology_is_aligned_with_the_map():
    """The top right quadrant has the second class, and is the red part of the image."""
    x, y = (grid.ravel() for grid in np.meshgrid(np.arange(100, 300, 10), np.arange(400, 600, 10)))
    top_right_mask = (x >= 200) & (y < 500)
    pixels = np.zeros((400, 400, 3), dtype=np.uint8)
    pixels[200:250, 100:150, 0] = 255
    renderer = MapRenderer(pd.DataFrame({"x": x, "y": y, "section": pd.Categorical(["s"] * 400)}))

    class_map = renderer.draw_categories(top_right_mask.astype(int))
    histology = renderer.draw_histology(renderer.align_histology([Image(pixels, 0.5)]))

    quadrant_centres = [(90, 90), (90, 290), (290, 90), (290, 290)]
    assert [to_hex(class_map[centre] / 255) for centre in quadrant_centres] == list(get_palette(2)[[0, 1, 0, 0]])
    assert [histology[centre][0] for centre in quadrant_centres] == [0, 255, 0, 0]
    assert histology.shape == class_map.shape
