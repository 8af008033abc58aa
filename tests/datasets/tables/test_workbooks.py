"""Labels and sample sheets in Excel workbooks."""

import pandas as pd
import pytest

from tissuebench.datasets.errors import InputError
from tissuebench.harness import load_suite


def write_workbook(path, sheets):
    with pd.ExcelWriter(path) as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, startrow=2)


@pytest.fixture
def two_slide_workbook(data, tmp_path):
    labels = data.obs.pop("label").astype(str)
    write_workbook(tmp_path / "layers.xlsx", {"A1": labels + " a", "B1": labels + " b"})
    return "layers.xlsx"


def test_labels_come_from_sheet_that_names_spots(data, sample, save_and_load, tmp_path):
    codes = data.obs.pop("label").cat.codes.astype(float).rename("layer")
    write_workbook(tmp_path / "layers.xlsx", {"about": pd.Series({"by": "lab"}), "data": codes[::-1]})
    assert list(save_and_load(data, labels="layers.xlsx").labels) == list(map(str, sample.labels.codes))


def test_two_matching_sheets_are_rejected(data, save_and_load, two_slide_workbook):
    with pytest.raises(InputError, match=r"A1, B1.*--label-sheet"):
        save_and_load(data, labels=two_slide_workbook)


def test_sample_name_selects_sheet(data, save_and_load, two_slide_workbook):
    actual = save_and_load(data, labels=two_slide_workbook, name="B1")
    assert actual.labels[0].endswith(" b")
    assert actual.files.label_file_rows == "those of the sheet B1"


def test_label_sheet_selects_sheet(data, save_and_load, two_slide_workbook):
    assert save_and_load(data, labels=two_slide_workbook, label_sheet="A1").labels[0].endswith(" a")


def test_sample_sheet_is_read_from_workbook(tmp_path):
    study = pd.DataFrame({"path": ["a.h5ad", "b.h5ad"], "donor": [1, 2], "K": [7, None]}).set_index("path")
    write_workbook(tmp_path / "study.xlsx", {"notes": pd.Series({"by": "lab"}), "samples": study})
    sources = load_suite(samples=tmp_path / "study.xlsx").data
    actual = [(source.path.name, source.donor, source.domains) for source in sources]
    assert actual == [("a.h5ad", "1", (7,)), ("b.h5ad", "2", ())]
