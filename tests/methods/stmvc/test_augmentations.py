import pytest
import torch
from torchvision.transforms import functional as reference

from tissuebench.methods.stmvc import augmentations

TILES = torch.rand(4, 3, 32, 32, generator=torch.Generator().manual_seed(0))


def repeat_per_tile(*values):
    return [torch.full((len(TILES),), value) for value in values]


def test_colour_adjustments_equal_torchvision():
    expected = reference.adjust_saturation(reference.adjust_contrast(reference.adjust_brightness(TILES, 1.3), 0.7), 1.4)
    actual = augmentations.adjust_colours(TILES, *repeat_per_tile(1.3, 0.7, 1.4))
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("hue_shift", [-0.1, 0.07])
def test_hue_shift_equals_torchvision(hue_shift):
    actual = augmentations.shift_hue(TILES, *repeat_per_tile(hue_shift))
    torch.testing.assert_close(actual, reference.adjust_hue(TILES, hue_shift))


def test_crop_equals_torchvision_inside_the_border():
    expected = reference.hflip(reference.resized_crop(TILES, top=4, left=12, height=8, width=16, size=[32, 32]))
    centre_x, centre_y, width, height = repeat_per_tile(0.25, -0.5, -0.5, 0.25)
    actual = augmentations.crop_and_resize(TILES, centre_x, centre_y, width, height)
    torch.testing.assert_close(actual[..., 2:-2, 1:-1], expected[..., 2:-2, 1:-1])


@pytest.fixture(scope="module")
def views():
    """A batch of 1,000 augmentations of one tile."""
    torch.manual_seed(0)
    return augmentations.augment_tiles(TILES[:1].expand(1000, -1, -1, -1))


def test_views_are_drawn_independently_for_each_tile(views):
    assert len(views.flatten(1).unique(dim=0)) == 1000


def test_views_stay_in_the_unit_range(views):
    assert views.min() >= 0
    assert views.max() <= 1


def test_views_are_greyscale_with_probability_0_8(views):
    assert (views[:, 0] == views[:, 1]).all((1, 2)).float().mean() == pytest.approx(0.8, abs=0.04)
