"""The detection of undeclared sections that overlap."""

import anndata
import numpy as np
import pytest
from scipy.spatial import KDTree

from tissuebench.datasets.errors import InputError
from tissuebench.methods.blocks.spatial import build_knn_graph

SECTIONS = np.repeat(np.arange(3), 300)


@pytest.fixture
def data(simulated):
    """The three `SECTIONS` in one coordinate range, without a column that names them."""
    data = simulated(spots=900, sections=3, image=False).to_anndata().copy()
    del data.uns["tissuebench"]
    del data.obs["section"]
    data.obsm["spatial"] += np.random.default_rng(0).normal(0, 10, (900, 2))
    return data


def test_interleaved_batch_column_is_suggested(data, save_and_load):
    data.obs["batch"] = SECTIONS
    with pytest.raises(InputError, match="--sections batch"):
        save_and_load(data)


def test_sections_option_separates_graph(data, save_and_load):
    data.obs["batch"] = SECTIONS
    tissue = save_and_load(data, sections="batch").tissue
    rows, columns = build_knn_graph(tissue.coords, tissue.sections, 6).nonzero()
    assert (SECTIONS[rows] == SECTIONS[columns]).all()


def test_sections_none_disables_check(data, save_and_load):
    data.obs["batch"] = SECTIONS
    assert save_and_load(data, sections="none").tissue.n_sections == 1


def test_overlap_is_detected_from_array_positions(data, save_and_load):
    with pytest.raises(InputError, match="600 spots repeat"):
        save_and_load(data)


def test_overlap_is_detected_from_row_order(data, save_and_load):
    del data.obs["array_row"]
    with pytest.raises(InputError, match="different parts of the file"):
        save_and_load(data)


@pytest.fixture
def three_planes(data):
    data.obsm["spatial"] = np.c_[data.obsm["spatial"], 50 * SECTIONS]
    return data


def test_few_planes_are_rejected(three_planes, save_and_load):
    with pytest.raises(InputError, match="3 planes"):
        save_and_load(three_planes)


def test_sections_z_splits_planes(three_planes, save_and_load):
    assert save_and_load(three_planes, sections="z").section_names == ("0", "50", "100")


def test_saved_volume_is_not_checked_again(three_planes, save_and_load):
    volume = save_and_load(three_planes, sections="none")
    assert save_and_load(volume.to_anndata()).tissue.coords.shape == (900, 3)


@pytest.fixture
def forty_planes(data):
    rng = np.random.default_rng(0)
    del data.obs["array_row"]
    data.obsm["spatial"] = np.c_[rng.uniform(0, 500, (900, 2)), rng.integers(40, size=900)]
    return data


def test_many_close_planes_are_one_volume(forty_planes, save_and_load):
    assert save_and_load(forty_planes).tissue.n_sections == 1


def test_many_distant_planes_are_rejected(forty_planes, save_and_load):
    forty_planes.obsm["spatial"][:, 2] *= 200
    with pytest.raises(InputError, match="40 planes"):
        save_and_load(forty_planes)


@pytest.mark.parametrize("order", ["shuffled", "by x", "by type", "by field"])
def test_single_section_is_accepted_in_any_row_order(data, save_and_load, order):
    rng = np.random.default_rng(1)
    del data.obs["array_row"]
    xy = rng.uniform(0, 4, (900, 2))
    data.obsm["spatial"] = xy
    data.obs["fov"] = xy.astype(int) @ [4, 1]
    data.obs["cell_type"] = rng.integers(5, size=900)
    sort_keys = {
        "shuffled": rng.random(900),
        "by x": xy[:, 0],
        "by type": data.obs["cell_type"],
        "by field": data.obs["fov"],
    }
    assert save_and_load(data[np.argsort(np.asarray(sort_keys[order]))].copy()).tissue.n_sections == 1


def test_real_fields_of_view_are_detected_without_metadata(real_data, save_and_load):
    data = anndata.read_h5ad(real_data / "mibitof/mibitof.h5ad")
    data.obs = data.obs[[]]
    with pytest.raises(InputError, match="overlap"):
        save_and_load(data)


def draw_cells(rng, count):
    """Centres that keep a minimum distance, as those of one section do."""
    points = rng.uniform(0, 1000, (3 * count, 2))
    too_close = KDTree(points).query_pairs(15, output_type="ndarray")[:, 1]
    return np.delete(points, too_close, axis=0)[:count]


def test_overlap_is_detected_in_column_of_any_name(data, save_and_load):
    rng = np.random.default_rng(0)
    del data.obs["array_row"]
    data.obsm["spatial"] = np.vstack([draw_cells(rng, 300) for _ in range(3)])
    data.obs["cell_type"] = rng.integers(3, size=900)
    data.obs["who"] = SECTIONS
    data.obs["sex"] = SECTIONS == 0
    with pytest.raises(InputError, match="--sections who"):
        save_and_load(data[rng.permutation(900)].copy())


def test_array_position_column_is_not_suggested_as_sections(data, save_and_load):
    data = data[:800].copy()
    rng = np.random.default_rng(0)
    grid = np.indices((20, 20)).reshape(2, -1).T
    data.obs = data.obs[[]].assign(lane=np.r_[grid[:, 0], grid[:, 0] + 3], who=np.repeat(["a", "b"], 400))
    data.obsm["spatial"] = np.r_[grid, grid + 0.2] + rng.normal(0, 0.02, (800, 2))
    with pytest.raises(InputError, match="--sections who"):
        save_and_load(data[rng.permutation(800)].copy())


def test_overlap_is_detected_from_duplicate_positions(data, save_and_load):
    rng = np.random.default_rng(0)
    del data.obs["array_row"]
    data.obsm["spatial"] = rng.permutation(np.tile(rng.uniform(0, 1000, (450, 2)), (2, 1)))
    with pytest.raises(InputError, match="100% of the spots share their position"):
        save_and_load(data)


def test_real_animals_are_detected_among_cell_types(real_data, save_and_load):
    parts = [anndata.read_h5ad(path) for path in sorted(real_data.glob("starmap/mpfc_*"))]
    data = anndata.concat(parts, label="who", index_unique="-")
    with pytest.raises(InputError, match="--sections who"):
        save_and_load(data[np.random.default_rng(0).permutation(data.n_obs)].copy())
