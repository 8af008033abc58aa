"""GeoJSON from QuPath and Xenium Explorer."""

import json

import numpy as np
import pytest
import shapely

from tissuebench.datasets.errors import InputError


@pytest.fixture
def cells(data):
    """Cells on a grid of 20 × 15 from (5, 5) to (195, 145), without an image."""
    del data.uns["spatial"]
    data.obsm["spatial"] = 5 + 10.0 * np.c_[np.arange(300) % 20, np.arange(300) // 20]
    return data


def make_feature(bounds, scale=1, **properties):
    geometry = shapely.geometry.mapping(shapely.box(*(scale * np.array(bounds))))
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def count_classes(sample):
    return sample.labels.value_counts().to_dict()


@pytest.mark.parametrize("is_collection", [True, False])
def test_qupath_spot_gets_smallest_named_annotation(cells, save_and_load, tmp_path, is_collection):
    features = [
        make_feature([0, 0, 20, 20], objectType="annotation", classification={"name": "Tumor"}),
        make_feature([0, 0, 200, 100], objectType="annotation", classification={"name": "Stroma"}, name="left"),
        make_feature([0, 100, 200, 150], objectType="annotation"),
        make_feature([50, 50, 60, 60], objectType="cell", classification={"name": "Immune"}),
    ]
    document = {"type": "FeatureCollection", "features": features} if is_collection else features
    (tmp_path / "regions.geojson").write_text(json.dumps(document))
    sample = save_and_load(cells, labels="regions.geojson")
    assert count_classes(sample) == {"Tumor": 4, "Stroma": 196}
    assert sample.notes["shapes left out"].startswith("2 ")


@pytest.mark.parametrize("scale", [1, 1 / 0.2125])
def test_xenium_explorer_unit_is_detected(cells, save_and_load, tmp_path, scale):
    features = [make_feature([0, 0, 50, 150], scale, name="cortex"), make_feature([50, 0, 200, 150], scale, name="WM")]
    (tmp_path / "regions.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    assert count_classes(save_and_load(cells, labels="regions.geojson")) == {"cortex": 75, "WM": 225}


@pytest.fixture
def ambiguous_file(tmp_path):
    (tmp_path / "regions.geojson").write_text(json.dumps(make_feature([0, 0, 50, 50], name="focus")))
    return "regions.geojson"


def test_shapes_that_fit_two_units_are_rejected(cells, save_and_load, ambiguous_file):
    with pytest.raises(InputError, match=r"more than one unit.*--label-scale"):
        save_and_load(cells, labels=ambiguous_file)


def test_label_scale_selects_unit(cells, save_and_load, ambiguous_file):
    assert count_classes(save_and_load(cells, labels=ambiguous_file, label_scale=1)) == {"focus": 25, "outside": 275}
