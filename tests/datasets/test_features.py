"""Only genes reach a method, in every format."""

import numpy as np
import pandas as pd
import pytest

from tissuebench.datasets.loading import load_sample

GENES = ["S", "Ids", "row", "Actb"]


@pytest.fixture
def counts():
    values = np.random.default_rng(0).poisson(5, (60, len(GENES)))
    return pd.DataFrame(values, [f"c{index}" for index in range(60)], GENES)


def write_tables(directory, counts, **position_columns):
    counts.to_csv(directory / "counts.csv")
    index = [f"c{index}" for index in range(60)]
    positions = pd.DataFrame({"x": np.arange(60) % 8, "y": np.arange(60) // 8, **position_columns}, index)
    positions.to_csv(directory / "positions.csv", index_label="cell")


@pytest.mark.parametrize("transposed", [False, True])
def test_spot_metadata_is_not_read_as_genes(tmp_path, counts, transposed):
    properties = {"label": np.arange(60) // 20, "fov": 1, "Area": 7, "z": 3, "DAPI": 900}
    table = counts.assign(**properties)
    write_tables(tmp_path, table.T if transposed else table, DAPI=900)
    sample = load_sample(tmp_path)
    assert list(sample.tissue.genes) == GENES
    assert list(sample.labels.codes) == list(properties["label"])
    assert "label, fov, Area, z, DAPI" in sample.format_summary()


def test_feature_that_encodes_labels_is_dropped(tmp_path, counts):
    write_tables(tmp_path, counts.assign(gt=7 - np.arange(60) // 20), label=np.repeat(list("abc"), 20))
    sample = load_sample(tmp_path)
    assert list(sample.tissue.genes) == GENES
    assert sample.notes["label features left out"].startswith("gt")


def test_controls_and_antibodies_are_dropped_from_anndata(data, save_and_load, assert_matches_sample):
    data.var_names = [*data.var_names[:75], "CD3E", "Blank_1", "NegPrb3", "NegControlProbe_00042", "SystemControl7"]
    data.var["feature_types"] = np.where(data.var_names == "CD3E", "Antibody Capture", "Gene Expression")
    sample = save_and_load(data)
    assert_matches_sample(sample, gene_count=75)
    assert sample.notes["features left out"].startswith("5 controls and antibodies: CD3E")


def test_cosmx_cells_are_identified_by_number_and_field(tmp_path):
    (tmp_path / "Run_exprMat_file.csv").write_text("fov,cell_ID,A,NegPrb1\n1,0,99,9\n1,1,2,0\n2,0,99,9\n2,1,3,1\n")
    header = "fov,cell_ID,CenterX_local_px,CenterY_local_px,CenterX_global_px,CenterY_global_px"
    (tmp_path / "Run_metadata_file.csv").write_text(f"{header}\n2,1,5,5,205,15\n1,1,5,5,105,10\n")
    (tmp_path / "mine.csv").write_text("cell_ID,fov,label\n1,2,b\n1,1,a\n")
    sample = load_sample(tmp_path, labels="mine.csv")
    assert list(sample.spots) == ["1_1", "1_2"]
    assert sample.tissue.x.toarray().tolist() == [[2], [3]]
    assert sample.tissue.coords.tolist() == [[105, 10], [205, 15]]
    assert list(sample.labels) == ["a", "b"]
