"""Stereo-seq's GEM and GEF files, and the output directory of SAW."""

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tissuebench.datasets import limits
from tissuebench.datasets.errors import InputError
from tissuebench.datasets.loading import load_sample
from tissuebench.datasets.readers import stereoseq
from tissuebench.harness.core.hashing import compute_hash


@pytest.fixture
def gem(monkeypatch):
    monkeypatch.setattr(stereoseq, "GEM_BLOCK_BYTES", 4096)
    monkeypatch.setattr(stereoseq, "GEF_BLOCK_ROW_COUNT", 300)
    rng = np.random.default_rng(0)
    x, y = rng.integers(-40, 200, (2, 2000))
    genes = rng.choice(["Actb", "NA", "Mbp", "0610009B22Rik"], 2000)
    return pd.DataFrame({"geneID": genes, "x": x, "y": y, "MIDCount": rng.integers(1, 9, 2000)})


def assert_binned(actual, gem, size):
    expected = gem.pivot_table("MIDCount", [gem["x"] // size, gem["y"] // size], "geneID", "sum", fill_value=0)
    np.testing.assert_array_equal(actual.tissue.x.toarray(), expected)
    np.testing.assert_array_equal(actual.tissue.coords, (np.array(list(expected.index)) + 0.5) * size)
    assert list(actual.tissue.genes) == list(expected.columns)


@pytest.mark.parametrize("size", [20, 50])
def test_gem_bins_match_pivot_table(gem, tmp_path, size):
    head = "#FileFormat=GEMv0.1\n#SortedBy=None\n#BinSize=1\n#OffsetX=0\n"
    (tmp_path / "a.gem").write_text(head + gem.assign(ExonCount=1).to_csv(sep="\t", index=False))
    gem[::-1].astype({"x": float}).rename(columns={"MIDCount": "UMICount"}).to_csv(tmp_path / "b.csv.gz", index=False)
    for name in ("a.gem", "b.csv.gz"):
        assert_binned(load_sample(tmp_path / name, bin_size=size), gem, size)


def test_two_genes_with_one_symbol_are_both_retained(gem, tmp_path):
    gem.assign(geneName=gem["geneID"].replace("Mbp", "Actb")).to_csv(tmp_path / "a.gem", sep="\t", index=False)
    assert list(load_sample(tmp_path / "a.gem").tissue.genes) == ["0610009B22Rik", "Actb", "Actb-1", "NA"]


def test_gef_bins_match_pivot_table(gem, tmp_path):
    rows = gem.sort_values("geneID")
    sizes = gem.groupby("geneID").size()
    with h5py.File(tmp_path / "a.gef", "w") as file:
        file["geneExp/bin1/expression"] = np.rec.fromarrays(rows.iloc[:, 1:].to_numpy().T, names="x,y,count")
        columns = [[b"id"] * 4, sizes.index.to_numpy("S64"), sizes.cumsum() - sizes]
        file["geneExp/bin1/gene"] = np.rec.fromarrays(columns, names="geneID,geneName,offset")
    assert_binned(load_sample(tmp_path / "a.gef"), gem, 50)


def test_cell_bin_gef_gives_cells(sample, tmp_path, assert_matches_sample):
    x = sample.tissue.x
    cell_x, cell_y = sample.tissue.coords.T
    with h5py.File(tmp_path / "a.cellbin.gef", "w") as file:
        file["cellBin/cell"] = np.rec.fromarrays([range(300), cell_x, cell_y, x.indptr[:-1]], names="id,x,y,offset")
        file["cellBin/cellExp"] = np.rec.fromarrays([x.indices.astype("u2"), x.data.astype("u2")], names="geneID,count")
        file["cellBin/gene"] = np.rec.fromarrays([sample.tissue.genes.astype("S")], names="geneName")
    assert_matches_sample(load_sample(tmp_path / "a.cellbin.gef"))


@pytest.mark.parametrize("name", ["a.gem", "a.gem.gz"])
def test_truncated_gem_error_names_file(gem, tmp_path, name):
    path = tmp_path / name
    gem.to_csv(path, sep="\t", index=False)
    path.write_bytes(path.read_bytes()[: -2 if name == "a.gem" else -500])
    with pytest.raises(InputError, match=f"{name}.*truncated"):
        load_sample(path)


def test_too_many_bins_are_rejected(gem, tmp_path, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "spots", limits.LIMITS["spots"]._replace(max_count=100))
    gem.to_csv(tmp_path / "a.gem", sep="\t", index=False)
    with pytest.raises(InputError, match=r"bins of 1,.*--bin-size"):
        load_sample(tmp_path / "a.gem", bin_size=1)


@pytest.fixture(scope="module")
def real_gem_sample(real_data):
    return load_sample(real_data / "formats/stereoseq/crop.gem.gz")


def test_real_gem_and_gef_give_same_tissue(real_data, real_gem_sample):
    gef_sample = load_sample(real_data / "formats/stereoseq/crop.gef")
    assert compute_hash(real_gem_sample.tissue) == compute_hash(gef_sample.tissue)


def test_real_bin_totals_match_vendor(real_data, real_gem_sample):
    with h5py.File(real_data / "formats/stereoseq/crop.gef") as file:
        totals = pd.DataFrame(file["geneExp/bin50/expression"][:]).groupby(["x", "y"])["count"].sum()
    expected = {f"{x}_{y}": total for (x, y), total in totals.items()}
    assert dict(zip(real_gem_sample.spots, real_gem_sample.tissue.x.sum(axis=1), strict=True)) == expected
    assert real_gem_sample.tissue.x.sum() == 131_002


CELL_ROWS = ["A\t0\t0\t1\t1", "B\t4\t2\t3\t1", "A\t60\t60\t2\t2", "A\t62\t60\t2\t2"]


@pytest.mark.parametrize(("first_id", "background"), [("1", ["A\t0\t900\t5\t0", "B\t900\t0\t5\t0"]), ("0", [])])
def test_cell_bin_gem_gives_its_cells(tmp_path, first_id, background):
    rows = [f"{row[:-1]}{first_id}" for row in CELL_ROWS[:2]] + CELL_ROWS[2:] + background
    (tmp_path / "s.gem").write_text("\n".join(["#OffsetX=100", "#OffsetY=7", "geneID\tx\ty\tMIDCount\tCellID", *rows]))
    sample = load_sample(tmp_path / "s.gem")
    assert list(sample.spots) == [first_id, "2"]
    assert sample.tissue.x.toarray().tolist() == [[1, 3], [4, 0]]
    assert sample.tissue.coords.tolist() == [[103, 8.5], [161, 67]]
    assert ("counts left out" in sample.notes) == bool(background)


def test_gem_offset_is_added_before_binning(tmp_path):
    (tmp_path / "s.gem").write_text("#OffsetX=130\n#OffsetY=0\ngeneID\tx\ty\tMIDCount\nA\t0\t0\t1\nA\t30\t0\t2\n")
    assert list(load_sample(tmp_path / "s.gem").spots) == ["100_0", "150_0"]


def write_bin_gef(path, x_values, min_x, max_x):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["geneExp/bin1/gene"] = np.array([(b"A", 0)], [("gene", "S8"), ("offset", "u4")])
        rows = np.array([(x, 0, 2) for x in x_values], [("x", "u4"), ("y", "u4"), ("count", "u1")])
        file.create_dataset("geneExp/bin1/expression", data=rows).attrs.update(minX=[min_x], maxX=[max_x])


@pytest.mark.parametrize("x_values", [[0, 60], [100, 160]], ids=["relative", "absolute"])
def test_gef_gives_the_chips_coordinates(tmp_path, x_values):
    write_bin_gef(tmp_path / "s.gef", x_values, 100, 160)
    assert list(load_sample(tmp_path / "s.gef").spots) == ["100_0", "150_0"]


def test_saw_8_output_gives_the_tissue_bins_and_the_registered_image(tmp_path):
    write_bin_gef(tmp_path / "outs/feature_expression/SN.raw.gef", [0, 100, 160], 0, 160)
    write_bin_gef(tmp_path / "outs/feature_expression/SN.tissue.gef", [100, 160], 0, 160)
    (tmp_path / "outs/image").mkdir()
    Image.new("RGB", (200, 50)).save(tmp_path / "outs/image/SN_HE_regist.tif")
    for sample in (load_sample(tmp_path), load_sample(tmp_path / "outs")):
        assert list(sample.spots) == ["100_0", "150_0"]
        assert sample.tissue.images[0].scale == 1
        assert "SN.raw.gef" in sample.notes["counts"]
