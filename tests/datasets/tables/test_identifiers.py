"""A table is joined on the column that evidence chooses, and only to its own sample."""

import numpy as np
import pandas as pd
import pytest

from tissuebench.datasets import limits
from tissuebench.datasets.errors import InputError
from tissuebench.datasets.loading import load_sample


@pytest.fixture
def numbered_spots(data):
    """A sample whose spots are named 1 to 300, and the labels of every other one."""
    data.obs_names = np.arange(1, 301).astype(str)
    expected = data.obs.pop("label").iloc[::2].astype(str)
    return data, expected


def get_labels(sample):
    return pd.Series(sample.labels, sample.spots).dropna().astype(str).to_dict()


@pytest.mark.parametrize("row_heading", ["X", "", "Unnamed: 0", "position"])
def test_identifier_heading_outranks_row_numbers(numbered_spots, save_and_load, tmp_path, row_heading):
    data, expected = numbered_spots
    table = pd.DataFrame({row_heading: range(1, 151), "cell_id": expected.index, "label": expected.to_numpy()})
    table.to_csv(tmp_path / "layers.csv", index=False)
    assert get_labels(save_and_load(data, labels="layers.csv")) == expected.to_dict()


@pytest.fixture
def ambiguous_file(numbered_spots, tmp_path):
    _, expected = numbered_spots
    table = pd.DataFrame({"first": range(1, 151), "second": expected.index, "label": expected.to_numpy()})
    table.to_csv(tmp_path / "layers.csv", index=False)
    return "layers.csv"


def test_label_table_with_conflicting_identifiers_is_rejected(numbered_spots, save_and_load, ambiguous_file):
    data, _ = numbered_spots
    with pytest.raises(InputError, match=r"'first'.*'second'.*--id-column"):
        save_and_load(data, labels=ambiguous_file)


def test_id_column_selects_label_identifiers(numbered_spots, save_and_load, ambiguous_file):
    data, expected = numbered_spots
    assert get_labels(save_and_load(data, labels=ambiguous_file, id_column="second")) == expected.to_dict()


@pytest.fixture
def ambiguous_directory(tmp_path):
    (tmp_path / "counts.csv").write_text("cell,A,B\n1,1,2\n2,3,4\n3,5,6\n")
    (tmp_path / "positions.csv").write_text("first,second,x,y\n1,3,30,0\n2,1,10,0\n3,2,20,1\n")
    return tmp_path


def test_position_table_with_conflicting_identifiers_is_rejected(ambiguous_directory):
    with pytest.raises(InputError, match="--id-column"):
        load_sample(ambiguous_directory)


def test_id_column_selects_position_identifiers(ambiguous_directory):
    assert list(load_sample(ambiguous_directory, id_column="second").tissue.coords[:, 0]) == [10, 20, 30]


def test_row_numbers_do_not_replace_unmatched_barcodes(numbered_spots, save_and_load, tmp_path):
    data, expected = numbered_spots
    pd.DataFrame({"barcode": "AAAC" + expected.index, "label": expected.to_numpy()}).to_csv(tmp_path / "layers.csv")
    with pytest.raises(InputError, match="the file has 'AAAC1'"):
        save_and_load(data, labels="layers.csv")


def test_table_joins_on_identifier_column_of_obs(numbered_spots, save_and_load, tmp_path):
    data, _ = numbered_spots
    data.obs["cell_id"] = np.arange(2, 302)
    pd.DataFrame({"cell_id": [2, 3], "label": ["a", "b"]}).to_csv(tmp_path / "layers.csv", index=False)
    assert get_labels(save_and_load(data, labels="layers.csv")) == {"1": "a", "2": "b"}


@pytest.mark.parametrize(("name", "settings"), [("slide", {}), ("GSM7_Slide", {}), ("B7", {"label_sample": "B7"})])
def test_sample_column_that_names_the_sample_is_accepted(data, save_and_load, tmp_path, name, settings):
    data.obs.pop("label").to_frame().assign(sample=name).to_csv(tmp_path / "layers.csv")
    assert save_and_load(data, labels="layers.csv", **settings).labels.notna().all()


@pytest.mark.parametrize("name", ["B7", "slide2"])
def test_labels_of_other_sample_are_rejected(data, save_and_load, tmp_path, name):
    data.obs.pop("label").to_frame().assign(sample=name).to_csv(tmp_path / "layers.csv")
    with pytest.raises(InputError, match=f"says {name}, and the sample is 'slide'.*--label-sample {name}"):
        save_and_load(data, labels="layers.csv")


def test_none_is_valid_class_name(data, save_and_load):
    data.obs["label"] = data.obs["label"].cat.rename_categories(["None", "b", "c"])
    assert list(save_and_load(data).labels.categories) == ["None", "b", "c"]


def test_default_label_column_is_case_insensitive(data, sample, save_and_load):
    data.obs["Label"] = data.obs.pop("label")
    assert list(save_and_load(data).labels) == list(sample.labels)


def test_class_whose_rows_match_no_spot_is_noted(data, save_and_load, tmp_path):
    pd.concat([data.obs.pop("label").astype(str), pd.Series({"elsewhere": "WM"})]).to_csv(tmp_path / "layers.csv")
    assert save_and_load(data, labels="layers.csv").notes["classes left out"].startswith("WM")


@pytest.mark.parametrize("unit", ["cells", "bytes of text"])
def test_oversized_table_is_rejected_before_parsing(data, save_and_load, tmp_path, monkeypatch, unit):
    (tmp_path / "layers.csv").write_text("spot,label\n" + "spot1,a\n" * 100 + "spot2,too,many\n")
    monkeypatch.setitem(limits.LIMITS, unit, limits.Limit(150, ""))
    with pytest.raises(InputError, match=f"{unit} or more"):
        save_and_load(data, labels="layers.csv")


def test_sample_column_may_divide_the_sample_into_parts(data, save_and_load, tmp_path):
    data.obs.pop("label").to_frame().assign(sample=np.repeat(["core 1", "core 2"], 150)).to_csv(tmp_path / "layers.csv")
    assert save_and_load(data, labels="layers.csv").labels.notna().all()
