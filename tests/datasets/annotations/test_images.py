"""Images from sidecar files, and the matching of embedded images to sections."""

import numpy as np
import pytest
from PIL import Image

from tissuebench.datasets import limits
from tissuebench.datasets.annotations.images import read_pixels
from tissuebench.datasets.errors import InputError


@pytest.fixture
def blank_image(tmp_path):
    Image.new("RGB", (220, 200)).save(tmp_path / "he.png")
    return "he.png"


@pytest.fixture
def two_sections(simulated):
    """Sections `s1` and `s2` in the column `library_id`, each with an image."""
    data = simulated(sections=2).to_anndata()
    del data.uns["tissuebench"]
    data.obs["library_id"] = data.obs.pop("section")
    return data


@pytest.fixture(scope="module")
def large_image_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("images") / "scan.png"
    image = Image.new("1", (10_000, 10_000))
    image.putpixel((9000, 20), 1)
    image.save(path)
    return path


@pytest.mark.parametrize("mode", ["grey", "16-bit", "RGB", "RGBA"])
def test_image_file_loads_as_rgb(data, save_and_load, tmp_path, mode):
    column, row = (data.obsm["spatial"][40] * 0.1).astype(int)
    grey = np.zeros((200, 220), dtype=np.uint8)
    grey[row, column] = 255
    pixels_by_mode = {
        "grey": grey,
        "16-bit": grey.astype(np.uint16) * 16,
        "RGB": np.dstack([grey] * 3),
        "RGBA": np.dstack([grey] * 4),
    }
    Image.fromarray(pixels_by_mode[mode]).save(tmp_path / "he.png")
    (image,) = save_and_load(data, image="he.png", image_scale=0.1).tissue.images
    assert image.scale == 0.1
    assert image.pixels.dtype == np.uint8
    np.testing.assert_array_equal(image.pixels, pixels_by_mode["RGB"])


@pytest.mark.parametrize(("scale", "message"), [(None, "needs --image-scale"), (1, "on an image of 220 × 200")])
def test_image_file_requires_fitting_scale(data, save_and_load, blank_image, scale, message):
    with pytest.raises(InputError, match=message):
        save_and_load(data, image=blank_image, image_scale=scale)


def test_image_file_is_rejected_for_two_sections(simulated, save_and_load, blank_image):
    with pytest.raises(InputError, match="--select"):
        save_and_load(simulated(sections=2).to_anndata(), image=blank_image, image_scale=0.1)


def test_image_file_applies_to_selected_section(simulated, save_and_load, blank_image):
    actual = save_and_load(simulated(sections=2).to_anndata(), image=blank_image, image_scale=0.1, select="section=s2")
    assert actual.tissue.images[0].pixels.shape[0] == 200


@pytest.mark.filterwarnings("error")
def test_read_pixels_loads_100_megapixels_without_warning(large_image_path):
    assert read_pixels(large_image_path)[20, 8999:9001].tolist() == [[0, 0, 0], [255, 255, 255]]


@pytest.mark.filterwarnings("error")
def test_read_pixels_enforces_pixel_limit(large_image_path, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "pixels", limits.Limit(10**7, "Shrink it."))
    with pytest.raises(InputError, match="100,000,000 pixels"):
        read_pixels(large_image_path)


def test_section_gets_only_its_own_image(two_sections, save_and_load):
    expected = two_sections.uns["spatial"]["s1"]["images"]["hires"]
    del two_sections.uns["spatial"]["s2"]
    loaded = save_and_load(two_sections)
    for sample in (loaded, save_and_load(loaded.to_anndata())):
        first, second = sample.split_by_section()
        np.testing.assert_array_equal(first.tissue.images[0].pixels, expected)
        assert second.tissue.images == ()


@pytest.fixture(params=["library_id", "run"])
def imageless_selection(request, two_sections):
    """The value of `select` for section s2, whose image is removed."""
    del two_sections.uns["spatial"]["s2"]
    two_sections.obs[request.param] = two_sections.obs.pop("library_id")
    return f"{request.param}=s2"


def test_selected_section_does_not_get_other_image(two_sections, save_and_load, imageless_selection):
    actual = save_and_load(two_sections, select=imageless_selection)
    assert actual.tissue.images == ()
    assert actual.notes["images left out"].startswith("s1: no section matches")


def test_image_option_selects_embedded_image(two_sections, save_and_load, imageless_selection):
    assert len(save_and_load(two_sections, select=imageless_selection, image="s1").tissue.images) == 1


def test_unmatched_images_are_noted(two_sections, save_and_load):
    two_sections.obs["library_id"] = two_sections.obs["library_id"].cat.rename_categories(["0", "1"])
    assert save_and_load(two_sections).notes["images left out"].startswith("s1, s2")
