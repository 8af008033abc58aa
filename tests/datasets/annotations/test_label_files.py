"""The join of label tables to spots."""

import numpy as np
import pytest

from tissuebench.datasets.annotations.label_files import read_labels
from tissuebench.datasets.errors import InputError

SPOTS = np.array(["AA-1", "CC-1", "GG-1", "TT-1"], dtype=object)


STUDY_TABLE = "AA-1\t7\tL1\nAA-1\t8\tL2\nCC-1\t8\tWM\nGG-1\t7\tL3\n"


@pytest.fixture
def read_text(tmp_path):
    """A function that calls `read_labels` on text. `sections` has one character per spot."""

    def write_and_read(text, column=None, spots=SPOTS, sections="ssss", encoding="utf-8"):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return read_labels(tmp_path / "labels.csv", column, np.array(spots), np.array(list(sections)))

    return write_and_read


def list_labels(result):
    return list(result.labels.add_categories("–").fillna("–"))


@pytest.mark.parametrize(
    "text",
    [
        "barcode,layer\nGG-1,L 2\nAA-1,WM\nXX-1,L3\nCC-1,NA\n",
        "GG-1,L 2\nAA-1,WM\nCC-1,\n",
        'layer\n"AA-1"\t"WM"\n"CC-1"\tNA\n"GG-1"\t"L 2"\n',
        '"","barcode","layer"\n"1","AA-1","WM"\n"2","GG-1","L 2"\n',
        '"barcode" "layer"\n"1" "AA-1" "WM"\n"2" "GG-1" "L 2"\n',
        "\ufeffBarcode;Graph-based\r\nAA-1; WM \r\n;\r\nGG-1;L 2\r\nTT-1;nan\r\n",
        "Slide 4,,\n,,\nlayer,barcode,\nWM,AA-1,\nL 2,GG-1,\nL 2,GG-1,\n",
        "barcode,score,label\nAA-1,0.5,WM\nGG-1,0.7,L 2\n",
    ],
    ids=["other order", "no header", "R table", "R csv", "R spaces", "Excel", "title", "named label"],
)
def test_read_labels_accepts_export_formats(read_text, text):
    assert list_labels(read_text(text)) == ["WM", "–", "L 2", "–"]


def test_note_reports_column_and_matched_rows(read_text):
    result = read_text("id,a,b\nAA-1,1,x\nXX-1,2,y\nCC-1,3,z\n", "b")
    assert list_labels(result) == ["x", "z", "–", "–"]
    assert result.notes["labels"] == "labels.csv:b, 2 of its 3 rows matched"


def test_duplicate_barcodes_join_by_section(read_text):
    result = read_text("slice,id,layer\nb,AA-1,x\na,AA-1,y\n", spots=["AA-1", "AA-1"], sections="ab")
    assert list_labels(result) == ["y", "x"]


def test_duplicate_barcodes_require_section_column(read_text):
    with pytest.raises(InputError, match="column of section names"):
        read_text("id,layer\nAA-1,x\n", spots=["AA-1", "AA-1"], sections="ab")


@pytest.mark.parametrize(("slide", "expected"), [("7", ["L1", "–", "L3", "–"]), ("8", ["L2", "WM", "–", "–"])])
def test_study_table_gives_slide_its_rows(read_text, slide, expected):
    result = read_text(STUDY_TABLE, sections=slide * 4)
    assert list_labels(result) == expected
    assert result.label_file_rows == f"those of {slide}"


def test_study_table_is_rejected_for_unlisted_slide(read_text):
    with pytest.raises(InputError, match="already has another label"):
        read_text(STUDY_TABLE, "3", sections="9999")


def test_coincidental_section_name_does_not_filter_rows(read_text):
    assert list_labels(read_text("id,cluster,layer\nAA-1,1,x\nCC-1,2,y\n", "layer", sections="1111")) == [
        "x",
        "y",
        "–",
        "–",
    ]


def test_row_numbers_are_not_mistaken_for_numeric_identifiers(read_text):
    assert list_labels(read_text(",cell,layer\n0,2,a\n1,0,b\n2,1,c\n", spots=["0", "1", "2"], sections="sss")) == [
        "b",
        "c",
        "a",
    ]


def test_original_st_labels_join_on_rounded_positions(read_text):
    text = "Row.names\tx\ty\tlabel\n1\t9.852\t12.991\tcancer\n2\t10.1\t14.007\tfat\nNA\tNA\tNA\tNA\n"
    assert list_labels(read_text(text, spots=["10x14", "10x13", "2x2"], sections="sss")) == ["fat", "cancer", "–"]


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("id,layer\nAA,1\nCC,2\n", None, "the file has 'AA', and the sample has 'AA-1'"),
        ("id,a,b\nAA-1,1,2\n", None, "Which column.*a, b"),
        ("id,layer\nAA-1,1\n", "layr", "Did you mean 'layer'"),
        ("id,layer\nAA-1,1\nCC-1,1\nAA-1,2\n", None, "line 4.*another label"),
        ("id,layer\nAA-1,1\nGG-1,1\nCC-1,deep, inner\n", None, "line 4: 3 cells"),
        ('id,layer\nAA-1,"1\nGG-1,1\nCC-1,2\n', None, "quote"),
        ("", None, "empty"),
    ],
)
def test_invalid_file_error_names_cause(read_text, text, column, message):
    with pytest.raises(InputError, match=message):
        read_text(text, column)


def test_non_utf8_file_is_rejected(read_text):
    with pytest.raises(InputError, match="UTF-8"):
        read_text("id,layer\nAA-1,é\n", encoding="cp1252")
