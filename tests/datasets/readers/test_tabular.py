"""Count tables with position tables, including those of MERSCOPE and Xenium."""

import numpy as np
import pandas as pd
import pytest

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.loading import load_sample
from tissuebench.datasets.readers import count_table

COUNTS = "cell,A,B\nc1,0,1200\nc2,3,0\nc3,4,5\n"
POSITIONS = "cell,x,y\nc3,5.5,6\nc1,1.5,2\nc2,3,-4\n"


@pytest.fixture
def counts(sample):
    return pd.DataFrame(sample.tissue.x.toarray().astype(int), sample.spots, sample.tissue.genes)


@pytest.fixture
def load_tables(tmp_path):
    def write_and_load(counts=COUNTS, positions=POSITIONS, **settings):
        (tmp_path / "counts.csv").write_text(counts, "utf-8")
        (tmp_path / "positions.csv").write_text(positions, "utf-8")
        return load_sample(tmp_path, **settings)

    return write_and_load


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "parquet"])
@pytest.mark.parametrize("transposed", [False, True])
def test_tables_load_in_every_format_and_orientation(
    tmp_path, sample, counts, assert_matches_sample, monkeypatch, suffix, transposed
):
    monkeypatch.setattr(count_table, "BLOCK_CELL_COUNT", 5000)
    tables = {"first": counts.T if transposed else counts, "second": sample.to_spot_table().set_index("spot")[::-1]}
    for name, table in tables.items():
        path = tmp_path / f"{name}.{suffix}"
        if suffix == "parquet":
            table.to_parquet(path)
        else:
            table.to_csv(path, sep="," if suffix == "csv" else "\t")
    actual = load_sample(tmp_path)
    assert_matches_sample(actual)
    assert list(actual.labels) == list(sample.labels)


@pytest.mark.parametrize(
    "tables",
    [
        {"counts": "c1\tc2\tc3\nA\t0\t3\t4\nB\t1200\t0\t5\n"},
        {"counts": ",cell,A,B\n0,c1,0.0,1200.0\n1,c2,3.0,0.0\n2,c3,4.0,5.0\n"},
        {"counts": "gene_id,gene_name,c1,c2,c3\nE1,A,0,3,4\nE2,B,1.2e3,0,5\n"},
        {"counts": "\ufeffSlide 4;;;\r\ncell;A;B;\r\nc1; 0;1200;\r\n;;;\r\nc2;3;0;\r\nc3;4;5;\r\n"},
        {"counts": "cell,x,y,A,B\nc1,1.5,2,0,1200\nc2,3,-4,3,0\nc3,5.5,6,4,5\n"},
        {"counts": "gene,c1,c2,c3,Total\nA,0,3,4,7\nB,1200,0,5,1205\nTotal,1200,3,9,1212\n"},
        {"positions": "c3,5.5,6\nc1,1.5,2\nc2,3,-4\nc9,0,0\n"},
        {"positions": "Y;X;Cell\n6;5,5;c3\n2;1,5;c1\n−4;3;c2\n"},
    ],
    ids=["R", "pandas", "two names", "Excel", "coordinates too", "totals", "no header", "decimal comma"],
)
def test_tables_load_from_export_formats(load_tables, tables):
    tissue = load_tables(**tables).tissue
    assert tissue.x.toarray().tolist() == [[0, 1200], [3, 0], [4, 5]]
    assert list(tissue.genes) == ["A", "B"]
    assert tissue.coords.tolist() == [[1.5, 2], [3, -4], [5.5, 6]]


def test_original_st_tables_join_on_x_and_y(load_tables):
    positions = "x\ty\tnew_x\tnew_y\tpixel_x\tpixel_y\n13\t10\t13.1\t9.9\t2600\t1900\n10\t13\t9.8\t12.9\t1923.6\t2622\n"
    actual = load_tables("\tA\tB\n10x13\t1\t2\n13x10\t3\t4\n", positions)
    assert actual.tissue.coords.tolist() == [[1923.6, 2622], [2600, 1900]]


def test_names_rewritten_by_r_match_positions(load_tables):
    actual = load_tables("AC.1,X7\nG,1,2\nG,3,4\nH,5,6\n", "id,x,y\n7,1,1\nAC-1,2,2\n")
    assert actual.tissue.coords.tolist() == [[2, 2], [1, 1]]


def test_duplicate_gene_rows_are_made_unique(load_tables):
    actual = load_tables("AC.1,X7\nG,1,2\nG,3,4\nH,5,6\n", "id,x,y\n7,1,1\nAC-1,2,2\n")
    assert list(actual.tissue.genes) == ["G", "G-1", "H"]


def test_identifier_column_named_label_is_not_annotation(load_tables):
    actual = load_tables("\t7\t9\nA\t1\t2\n", "\tlabel\tx\ty\n1\t9\t5\t5\n2\t7\t6\t6\n")
    assert actual.labels is None
    assert actual.tissue.coords.tolist() == [[6, 6], [5, 5]]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"counts": COUNTS[:-3]}, "line 4: '' is not a plain number"),
        ({"counts": COUNTS.replace("1200", "NA")}, "line 2: 'NA'"),
        ({"counts": COUNTS.replace("1200", '"1,200"')}, "line 2: '1,200' may have"),
        ({"counts": COUNTS.replace("1200", "1.200")}, "line 2: '1.200' may have"),
        ({"counts": COUNTS.replace("c", "spot")}, "neither the rows.*'spot1'.*c3"),
        ({"counts": COUNTS + "c4,1,1\n"}, "'c4', have no position"),
        ({"positions": POSITIONS + "c1,9,9\n"}, "line 5: 'c1' already has another position"),
        ({"positions": POSITIONS.replace("x,y", "east,north")}, "--coordinates.*'east', 'north'"),
    ],
)
def test_invalid_table_error_names_cause(load_tables, tables, message):
    with pytest.raises(InputError, match=message):
        load_tables(**tables)


def test_merscope_keeps_long_identifiers_and_drops_blanks(tmp_path, sample, counts, assert_matches_sample):
    cells = 112824700230101249 + np.arange(300)  # neighbours that a float cannot tell apart
    counts.set_axis(cells).rename(columns={"gene79": "Blank-1"}).to_csv(
        tmp_path / "cell_by_gene.csv", index_label="cell"
    )
    table = pd.DataFrame(sample.tissue.coords, columns=["center_x", "center_y"]).assign(EntityID=cells, fov="")
    table[::-1].to_csv(tmp_path / "cell_metadata.csv", index=False)
    assert_matches_sample(load_sample(tmp_path), gene_count=79)


@pytest.mark.parametrize("name", ["cells.parquet", "cells.csv.gz"])
def test_xenium_drops_controls(tmp_path, sample, write_10x_matrix, assert_matches_sample, name):
    cells = np.arange(1, 301)
    write_10x_matrix(tmp_path / "cell_feature_matrix.h5", cells, ["Gene Expression"] * 79 + ["Negative Control Probe"])
    table = pd.DataFrame(sample.tissue.coords, columns=["x_centroid", "y_centroid"]).assign(cell_id=cells)[::-1]
    getattr(table, "to_parquet" if "parquet" in name else "to_csv")(tmp_path / name, index=False)
    assert_matches_sample(load_sample(tmp_path), gene_count=79)
