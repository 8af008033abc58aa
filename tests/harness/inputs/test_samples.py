"""The samples of a sample sheet, with their label files and images."""

import shutil

import pandas as pd
import pytest
from PIL import Image

from tissuebench.datasets.errors import InputError
from tissuebench.harness import Suite, load_suite
from tissuebench.harness.inputs.samples import build_samples, load_sources

TWO_SAMPLE_SHEET = "path\nslide.h5ad\nmore/other.h5ad\n"


@pytest.fixture
def load_sheet(sample_path, tmp_path):
    """A function that loads the samples of its `text`, a sheet that can name `slide.h5ad` and `more/other.h5ad`."""
    (tmp_path / "more").mkdir()
    shutil.copy(sample_path, tmp_path / "more/other.h5ad")

    def load_text(text, **settings):
        (tmp_path / "sheet.csv").write_text(text, "utf-8")
        suite = load_suite(samples=tmp_path / "sheet.csv", **settings)
        return build_samples(load_sources(suite, {}), suite.joint)

    return load_text


@pytest.fixture
def label_table(sample):
    return pd.DataFrame({"id": sample.spots, "sample": "slide", "layer": [0, 1] * 150})


@pytest.fixture
def image_path(tmp_path):
    Image.new("RGB", (200, 200)).save(tmp_path / "histology.png")
    return tmp_path / "histology.png"


@pytest.mark.parametrize(
    "text",
    [
        "path,name,donor,condition,K\nslide.h5ad,010,D1,<b>é/=1,\nmore/other.h5ad,,D2,,4\n",
        "\ufeffStudy;;;;;\r\nSample;Path;Patient;Condition;k;Age\r\n010;slide.h5ad ;D1;<b>é/=1;NA;50\r\n;;;;;\r\n"
        ";more\\other.h5ad;D2;;4.0;\r\n",
    ],
    ids=["CSV", "Excel"],
)
def test_sheet_provides_the_metadata_of_each_sample(load_sheet, text):
    actual = [(sample.name, sample.donor, sample.condition, sample.domains) for sample in load_sheet(text)]
    assert actual == [("010", "D1", "<b>é/=1", (3,)), ("other", "D2", "", (4,))]


def test_label_file_is_relative_to_the_sheet(load_sheet, sample, tmp_path):
    pd.DataFrame({"spot": sample.spots, "label": ["a", "b"] * 150}).to_csv(tmp_path / "parity.csv", index=False)
    (actual,) = load_sheet("path;labels\nmore/other.h5ad;parity.csv\n")
    assert list(actual.labels) == ["a", "b"] * 150


def test_image_is_relative_to_the_sheet(load_sheet, image_path):
    (actual,) = load_sheet(f"path;image;image scale\nmore/other.h5ad;{image_path.name};0,1\n")
    assert actual.tissue.images[0].scale == 0.1


def test_image_of_several_samples_is_rejected(load_sheet, image_path):
    with pytest.raises(InputError, match="would be the image of 2 samples"):
        load_sheet(TWO_SAMPLE_SHEET, image=str(image_path), image_scale=0.1)


def test_label_file_that_omits_a_sample_is_rejected(load_sheet, label_table, tmp_path):
    label_table.to_csv(tmp_path / "layers.csv", index=False)
    with pytest.raises(InputError, match="says slide, and the sample is 'other'"):
        load_sheet(TWO_SAMPLE_SHEET, labels=f"{tmp_path}/layers.csv:layer")


def test_label_file_of_several_samples_requires_a_sample_column(load_sheet, label_table, tmp_path):
    label_table.drop(columns="sample").to_csv(tmp_path / "layers.csv", index=False)
    with pytest.raises(InputError, match="would be the labels of 2 samples"):
        load_sheet(TWO_SAMPLE_SHEET, labels=f"{tmp_path}/layers.csv:layer")


def test_label_file_is_split_by_its_sample_column(load_sheet, label_table, tmp_path):
    other_table = label_table.assign(sample="other", layer=[0, 1, 2] * 100)
    pd.concat([label_table, other_table]).to_csv(tmp_path / "layers.csv", index=False)
    samples = load_sheet(TWO_SAMPLE_SHEET, labels=str(tmp_path / "layers.csv"))
    assert [list(sample.labels.codes) for sample in samples] == [[0, 1] * 150, [0, 1, 2] * 100]


def test_relative_label_file_beside_several_samples_is_rejected(sample_path, sample, tmp_path):
    sample.to_spot_table()[["spot", "label"]].to_csv(tmp_path / "layers.csv")
    suite = Suite(data=[sample_path, shutil.copy(sample_path, tmp_path / "copy.h5ad")], labels="layers.csv")
    with pytest.raises(InputError, match="would be the labels of 2 samples"):
        load_sources(suite, {})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,lables\nslide.h5ad,x\n", "Did you mean 'labels'"),
        ("slide.h5ad,D1\n", "needs a header"),
        ("path,K\nslide.h5ad,3\n,4\n", "line 3: the row has no path"),
        ("path,K\nslide.h5ad,seven\n", "line 2: domains"),
        ("path,K,domains,domains\nslide.h5ad,3,4,5\n", "two columns"),
        ("path,name\nslide.h5ad,a\nmore/other.h5ad,a\n", "'a' is given 2 times"),
        ("path\nslide.h5ad\nmissing.h5ad\n", "missing.h5ad does not exist"),
    ],
)
def test_invalid_sheet_error_names_the_cause(load_sheet, text, message):
    with pytest.raises(InputError, match=message):
        load_sheet(text)
