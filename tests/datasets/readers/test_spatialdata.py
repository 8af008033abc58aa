"""Stores in the layout that spatialdata 0.9 writes."""

import anndata
import numpy as np
import pandas as pd
import pytest
import shapely
import zarr

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.loading import load_sample

pytestmark = pytest.mark.filterwarnings("ignore:.*[Zz]arr")
POINTS = np.random.default_rng(0).uniform(100, 900, (2, 30, 2))


def make_transform(axes, system, **transform):
    axis_list = [{"name": axis} for axis in axes]
    return {"type": "identity", "input": {"axes": axis_list}, "output": {"name": system, "axes": axis_list}} | transform


def write_raster(path, pixels, transform):
    multiscale = {"datasets": [{"path": "s0"}], "coordinateTransformations": [transform]}
    zarr.create_group(path, attributes={"ome": {"multiscales": [multiscale]}}).create_array("s0", data=pixels)


def write_table(path, regions, instances):
    obs = pd.DataFrame({"where": regions, "instance": instances}).rename(index=str)
    attributes = {"region": sorted(set(regions)), "region_key": "where", "instance_key": "instance"}
    anndata.AnnData(np.ones((len(obs), 3)), obs, uns={"spatialdata_attrs": attributes}).write_zarr(path)


@pytest.fixture
def store(tmp_path):
    """Regions `A` and `B`, whose shapes are in another order than the table. Only A's image is aligned."""
    root = tmp_path / "study.zarr"
    zarr.create_group(root)
    for region, points in zip("AB", POINTS, strict=True):
        transforms = [make_transform("xy", "global"), make_transform("xy", region)]
        zarr.create_group(root / "shapes" / region, attributes={"coordinateTransformations": transforms})
        shapes = pd.DataFrame({"geometry": shapely.to_wkb(shapely.points(points))}, np.arange(30) + 10)
        shapes[::-1].to_parquet(root / "shapes" / region / "shapes.parquet")
    pixels = np.full((3, 100, 100), 200, np.uint8)
    write_raster(root / "images/first", pixels, make_transform("cyx", "A", type="scale", scale=[1, 10, 10]))
    rotation = [[1, 0, 0, 0], [0, 0, 10, 0], [0, -10, 0, 0]]
    write_raster(root / "images/rotated", pixels, make_transform("cyx", "B", type="affine", affine=rotation))
    write_raster(root / "images/shared", pixels, make_transform("cyx", "global"))
    write_table(root / "tables/table", np.repeat(["A", "B"], 30), np.tile(np.arange(30) + 10, 2))
    return root


def test_regions_are_sections_with_shape_centroids(store):
    sample = load_sample(store)
    assert sample.section_names == ("A", "B")
    np.testing.assert_array_equal(sample.tissue.coords, POINTS.reshape(-1, 2))


def test_region_gets_only_exclusively_aligned_image(store):
    first, second = load_sample(store).split_by_section()
    assert first.tissue.images[0].scale == pytest.approx(0.1)
    assert second.tissue.images == ()
    assert second.notes["other images left out"].startswith("rotated, shared")


def test_several_tables_require_zarr_table(store):
    write_table(store / "tables/cells", ["cells"] * 2, [3, 7])
    with pytest.raises(InputError, match=r"cells, table.*--zarr-table"):
        load_sample(store)


def test_mask_centroids_are_coordinates(store):
    mask = np.zeros((10, 20), np.int32)
    mask[:2, :4] = 7
    mask[6:, 10:] = 3
    write_raster(store / "labels/cells", mask, make_transform("yx", "mask"))
    write_table(store / "tables/cells", ["cells"] * 2, [3, 7])
    assert load_sample(store, zarr_table="cells").tissue.coords.tolist() == [[15, 8], [2, 1]]
