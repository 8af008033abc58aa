"""`load_sample` on AnnData files."""

import h5py
import numpy as np
import pytest
import scanpy as sc
from PIL import Image
from scipy.sparse import csc_matrix

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.loading import load_sample
from tissuebench.datasets.sample import SourceFiles
from tissuebench.harness.core.hashing import compute_hash
from tissuebench.methods.blocks.spatial import build_knn_graph


@pytest.mark.parametrize("convert", [np.asarray, csc_matrix, lambda x: x.astype(np.uint16), lambda x: x.astype(float)])
def test_matrix_storage_does_not_change_hash(data, sample, save_and_load, convert):
    data.X = convert(data.X.toarray())
    assert compute_hash(save_and_load(data).tissue) == compute_hash(sample.tissue)


@pytest.mark.parametrize("location", ["layer 'counts'", ".raw"])
def test_counts_are_preferred_to_log_values(data, sample, save_and_load, location):
    if location == ".raw":
        data.raw = data.copy()
    else:
        data.layers["counts"] = data.X.copy()
    sc.pp.log1p(data)
    actual = save_and_load(data)
    assert compute_hash(actual.tissue) == compute_hash(sample.tissue)
    assert actual.notes["values"] == f"counts, from {location}"


@pytest.mark.parametrize(
    ("process", "kind"),
    [
        (lambda x: 1e4 * x / x.sum(1, keepdims=True), "normalised"),
        (lambda x: x / x.sum(1, keepdims=True), "normalised"),
        (lambda x: np.log2(1 + 1e6 * x / x.sum(1, keepdims=True)), "log"),
        (lambda x: x - x.mean(0), "scaled"),
    ],
)
def test_processed_values_are_recognised(data, save_and_load, process, kind):
    data.X = process(data.X.toarray())
    assert save_and_load(data).tissue.values == kind
    assert save_and_load(save_and_load(data).to_anndata()).tissue.values == kind


@pytest.mark.filterwarnings("ignore:.*names are not unique")
def test_duplicate_genes_are_made_unique(data, save_and_load):
    data.var_names = ["A", "A", *data.var_names[2:]]
    assert list(save_and_load(data).tissue.genes[:2]) == ["A", "A-1"]


@pytest.mark.filterwarnings("ignore:.*names are not unique")
def test_duplicate_barcodes_require_sections(data, save_and_load):
    data.obs_names = list(data.obs_names[:150]) * 2
    with pytest.raises(InputError, match="--sections"):
        save_and_load(data)


@pytest.mark.filterwarnings("ignore:.*names are not unique")
def test_duplicate_barcodes_load_in_separate_sections(data, save_and_load):
    data.obs_names = list(data.obs_names[:150]) * 2
    data.obs["slice"] = np.repeat([10, 9], 150)
    sections = save_and_load(data, sections="slice").split_by_section()
    assert [(section.name, len(section.spots)) for section in sections] == [("slide/9", 150), ("slide/10", 150)]


def test_round_trip_preserves_sections_and_images(simulated, save_and_load):
    expected = simulated(sections=3)
    actual = save_and_load(expected.to_anndata())
    assert compute_hash(actual.tissue) == compute_hash(expected.tissue)
    assert actual.simulated
    assert actual.to_spot_table().equals(expected.to_spot_table())


def test_files_have_only_path_without_sidecar_files(data, save_and_load, tmp_path):
    assert save_and_load(data).files == SourceFiles(path=tmp_path / "slide.h5ad")


def test_files_record_sidecar_files(data, sample, save_and_load, tmp_path):
    (image,) = sample.tissue.images
    Image.fromarray(image.pixels).save(tmp_path / "he.png")
    data.obs.pop("label").to_frame().assign(sample="slide").to_csv(tmp_path / "layers.csv")
    actual = save_and_load(data, labels="layers.csv", image="he.png", image_scale=image.scale)
    assert actual.files == SourceFiles(
        path=tmp_path / "slide.h5ad",
        label_file=(tmp_path / "layers.csv").resolve(),
        image_file=(tmp_path / "he.png").resolve(),
        label_file_rows="those of slide",
    )


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda data: data.obsm.pop("spatial"), "no coordinates"),
        (lambda data: data.obsm["spatial"].__setitem__(3, np.nan), "'spot3', have no position"),
        (lambda data: data.X.data.__setitem__(0, np.nan), "NaN"),
        (lambda data: data.obsm["spatial"].__imul__(10), "on an image of"),
        (lambda data: data.obs.__setitem__("label", "all one"), "fewer than two"),
    ],
)
def test_invalid_content_error_names_file_and_cause(data, save_and_load, corrupt, message):
    corrupt(data)
    with pytest.raises(InputError, match=f"slide.h5ad.*{message}"):
        save_and_load(data)


def test_spots_and_genes_without_counts_are_retained(data, save_and_load):
    x = data.X.toarray()
    x[5] = 0
    x[:, 7] = 0
    data.X = x
    np.testing.assert_array_equal(save_and_load(data).tissue.x.toarray(), x)


def test_graph_with_duplicate_positions_is_unit_invariant(data, save_and_load):
    del data.uns["spatial"]
    data.obsm["spatial"][:30] = data.obsm["spatial"][30:60]
    graphs = []
    for factor, shift in [(1, 0), (0.001, -7)]:
        data.obsm["spatial"] = data.obsm["spatial"] * factor + shift
        tissue = save_and_load(data).tissue
        graphs.append(build_knn_graph(tissue.coords, tissue.sections, 6))
    assert (graphs[0] != graphs[1]).nnz == 0
    assert graphs[0].sum(axis=1).min() >= 6


@pytest.fixture
def data_with_coordinate_columns(data):
    coords = data.obsm.pop("spatial")
    data.obs[["X", "Y"]] = coords
    data.obs[["east", "north"]] = coords
    data.obs["z"] = data.obs["label"].cat.codes
    return data


def test_default_coordinate_columns_exclude_z(data_with_coordinate_columns, save_and_load, assert_matches_sample):
    assert_matches_sample(save_and_load(data_with_coordinate_columns))


def test_coordinates_option_selects_three_columns(data_with_coordinate_columns, save_and_load):
    actual = save_and_load(data_with_coordinate_columns, coordinates="east,north,z", labels="none")
    assert actual.tissue.coords.shape == (300, 3)


def test_misspelt_coordinate_column_gets_suggestion(data_with_coordinate_columns, save_and_load):
    with pytest.raises(InputError, match="Did you mean 'north'"):
        save_and_load(data_with_coordinate_columns, coordinates="east,nort")


@pytest.mark.filterwarnings("ignore:.*[Zz]arr")
def test_zarr_store_loads_with_name_and_image(data, tmp_path, assert_matches_sample):
    data.write_zarr(tmp_path / "slide.zarr")
    actual = load_sample(tmp_path / "slide.zarr")
    assert_matches_sample(actual)
    assert actual.name == "slide"
    assert len(actual.tissue.images) == 1


def test_select_compares_normalised_values(data, sample, save_and_load):
    data.obs["depth"] = np.repeat([-4.0, -9.0, -14.0], 100)
    assert list(save_and_load(data, select="depth=-4, -14").spots) == [*sample.spots[:100], *sample.spots[200:]]


def test_select_rejects_unknown_value(data, save_and_load):
    data.obs["depth"] = np.repeat([-4.0, -9.0, -14.0], 100)
    with pytest.raises(InputError, match="Choose from: -4, -9, -14"):
        save_and_load(data, select="depth=4")


def test_label_kind_defaults_to_domains(data, save_and_load):
    assert save_and_load(data).label_kind == "domains"


def test_round_trip_preserves_label_kind(data, save_and_load):
    assert save_and_load(save_and_load(data, label_kind="cell types").to_anndata()).label_kind == "cell types"


@pytest.mark.parametrize(("shape", "unit"), [((3_000_000, 5), "spots"), ((100_000, 30_000), "stored values")])
def test_oversized_file_is_rejected_from_header(tmp_path, shape, unit):
    with h5py.File(tmp_path / "big.h5ad", "w") as file:
        file.create_dataset("X", shape, "f4", chunks=True)
    with pytest.raises(InputError, match=f"{unit} or more, and the limit is"):
        load_sample(tmp_path / "big.h5ad")


def test_truncated_file_error_names_file(data, tmp_path):
    path = tmp_path / "slide.h5ad"
    data.write_h5ad(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"slide\.h5ad.*truncated"):
        load_sample(path)


@pytest.fixture(scope="module")
def real_summaries(real_data):
    """The shape, section count and kind of values of every real sample, by name."""
    paths = [*real_data.glob("*/*.h5ad"), *real_data.glob("dlpfc/*"), *real_data.glob("formats/*")]
    summaries = {}
    for path in [*paths, real_data / "breast/block_a"]:
        tissue = load_sample(path).tissue
        summaries[path.stem] = {"shape": tissue.x.shape, "section_count": tissue.n_sections, "kind": tissue.values}
    return summaries


def test_real_samples_have_expected_shapes(real_summaries):
    assert real_summaries["xenium"]["shape"][0] == 526
    assert real_summaries["merscope"]["shape"] == (1058, 49)
    assert real_summaries["spaceranger_v2"]["shape"] == (12, 5)
    assert real_summaries["starmap_3d"]["shape"] == (33_598, 28)
    assert real_summaries["visium_hd"]["shape"] == (2695, 100)


def test_real_mibitof_has_three_sections(real_summaries):
    assert real_summaries["mibitof"]["section_count"] == 3


@pytest.mark.parametrize(
    ("name", "expected"), [("bregma_-0.09", "counts"), ("bregma_-0.29", "normalised"), ("mibitof", "scaled")]
)
def test_real_value_kind_is_inferred(real_summaries, name, expected):
    assert real_summaries[name]["kind"] == expected
