"""The study page, the names of domains and the exports of a study, on stored runs."""

import json
import shutil

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.loading import load_sample
from tissuebench.harness import open_run
from tissuebench.harness.outputs.analysis_cache import AnalysisCache
from tissuebench.harness.outputs.domain_names import find_named_result, read_domain_names, store_domain_names
from tissuebench.harness.outputs.export import export_run
from tissuebench.harness.outputs.merge import MergedRuns
from tissuebench.harness.outputs.run_data import build_run_data
from tissuebench.harness.outputs.sample_loader import SampleLoader
from tissuebench.harness.outputs.study_data import StudyLoader, StudyOptions
from tissuebench.harness.steps.command import _write_input
from tissuebench.reports.html.assets import AssetWriter
from tissuebench.reports.html.page_writer import PageWriter
from tissuebench.reports.html.study_page import write_study_page
from tissuebench.reports.inputs import SampleRequest

MARKUP_NAME = "=<b>Cortex</b>"


class StoredStudy:
    """A copy of a run, in which `kmeans` is analysed."""

    def __init__(self, run, directory):
        self.directory = directory
        self.run = open_run(shutil.copytree(run.output_directory, directory / "out"))
        self.merged = MergedRuns([self.run])
        rows = self.run.results.query("method == 'kmeans' and clustering == 'native'")
        self.requests = [SampleRequest(row.sample, (row.result_id,), row.result_id) for row in rows.itertuples()]
        self.result_id = self.requests[0].analysed_result_id

    def store_names(self, text):
        (self.directory / "names.csv").write_text(text)
        store_domain_names(self.merged, self.requests, self.directory / "names.csv")

    def write_page(self, **options):
        loader = StudyLoader(self.merged, AnalysisCache([self.run]), SampleLoader(self.merged), StudyOptions(**options))
        studies = loader.load_studies(self.requests)
        directory = self.directory / "report"
        shutil.rmtree(directory, ignore_errors=True)
        run_data = build_run_data(self.merged)
        assets = AssetWriter(directory, save_figures=False)
        write_study_page(run_data, studies, assets, PageWriter(directory, run_data, {}))
        return (directory / "study.html").read_text()

    def read_table(self, name):
        return pd.read_csv(self.directory / "report/tables" / f"{name}.csv")

    def export(self, **options):
        list(export_run(self.run, self.directory / "export", **options))
        return self.directory / "export"


@pytest.fixture(scope="module")
def sources(simulated, tmp_path_factory):
    """Two slides of Xenium cells without donors, of which the second has the control condition."""
    directory = tmp_path_factory.mktemp("slides")
    for name, section in zip("ab", simulated(sections=2, image=False, batch_effect=0).split_by_section(), strict=True):
        data = section.to_anndata()
        data.obs = data.obs.rename(columns={"label": "cell_type"}).assign(control_codeword_counts=0, lineage="L")
        data.write_h5ad(directory / f"{name}.h5ad")
    return [{"path": directory / "a.h5ad", "condition": "sick"}, {"path": directory / "b.h5ad", "condition": "healthy"}]


@pytest.fixture(scope="module")
def runs(execute_settings, sources, tmp_path_factory):
    return {
        joint: execute_settings(
            data=sources, methods=methods, domains=3, joint=joint, out=tmp_path_factory.mktemp("out")
        )
        for joint, methods in {True: "random,kmeans", False: "kmeans"}.items()
    }


@pytest.fixture
def joint(runs, tmp_path):
    return StoredStudy(runs[True], tmp_path)


@pytest.fixture
def separate(runs, tmp_path):
    return StoredStudy(runs[False], tmp_path)


@pytest.fixture
def remove_data(sources, tmp_path):
    path = sources[0]["path"]
    yield lambda: path.rename(tmp_path / "moved")
    (tmp_path / "moved").rename(path)


def test_sections_table_has_the_conditions(joint):
    assert list(joint.run.sections["condition"][:2]) == ["sick", "healthy"]


def test_page_states_the_assumed_donors(joint):
    assert "No donor is given for a, b, so each file is assumed" in joint.write_page()


def test_reference_flag_reverses_the_changes(joint):
    joint.write_page()
    default = joint.read_table("differences-joint-sick")
    joint.write_page(reference="sick")
    both = default.merge(joint.read_table("differences-joint-healthy"), on=["domain", "gene"])
    assert len(both) > 100
    np.testing.assert_allclose(both["change_x"], -both["change_y"])


def test_separate_fits_ask_for_a_joint_fit(separate):
    page = separate.write_page()
    assert "command with --joint" in page
    assert "Expression in" not in page


def test_cell_types_are_counted_in_each_domain(separate, sources):
    separate.write_page()
    cell_types = anndata.read_h5ad(sources[0]["path"]).obs["cell_type"]
    expected = pd.crosstab(separate.run.read_domains(separate.result_id), cell_types.to_numpy())
    actual = separate.read_table("cell-types-a").pivot(index="domain", columns="cell_type", values="spots")
    np.testing.assert_array_equal(actual, expected)


def test_cell_types_flag_selects_the_column(joint):
    joint.write_page(cell_types="lineage")
    assert set(joint.read_table("cell-types-joint")["cell_type"]) == {"L"}


@pytest.mark.parametrize("options", [{"cell_types": "linage"}, {"reference": "helthy"}])
def test_misspelt_option_is_an_input_error(joint, options):
    with pytest.raises(InputError, match="Did you mean"):
        joint.write_page(**options)


def test_stored_study_needs_no_data(joint, remove_data):
    expected = joint.write_page(cell_types="lineage")
    remove_data()
    assert joint.write_page(cell_types="lineage") == expected


def test_page_without_the_data_has_the_borders_and_names_what_it_lacks(joint, remove_data):
    remove_data()
    assert "Left out: the expression differences of joint. The data of a is missing" in joint.write_page()
    assert joint.read_table("borders-joint")["contacts"].sum() > 0


def test_names_stay_text_in_the_page_and_its_tables(joint):
    joint.store_names(f"domain,name\n1,{MARKUP_NAME}\n")
    assert "<b>Cortex" not in joint.write_page()
    assert set(joint.read_table("fractions-joint")["domain"]) == {"0", f"1: {MARKUP_NAME}", "2"}


def test_names_attach_to_no_other_partition(separate):
    separate.store_names("sample,domain,name\nb,0,Cortex\n")
    names = [read_domain_names(separate.merged, request.analysed_result_id) for request in separate.requests]
    assert names == [{}, {0: "Cortex"}]


def test_names_attach_to_no_other_result_of_the_sample(joint):
    joint.store_names("domain,name\n0,Cortex\n")
    rows = joint.run.results.query("method == 'random' and status == 'ok'")
    assert read_domain_names(joint.merged, rows["result_id"].iloc[0]) == {}


def test_named_entry_is_remembered_until_its_names_are_cleared(joint):
    joint.store_names("domain,name\n0,Cortex\n")
    assert find_named_result(joint.merged) == {"method": "kmeans (MNN-corrected)"}
    joint.store_names("domain,name\n0,\n")
    assert find_named_result(joint.merged) == {}


def test_names_of_separate_fits_need_a_sample(separate):
    with pytest.raises(InputError, match="Add a column 'sample'"):
        separate.store_names("domain,name\n0,Cortex\n")


@pytest.mark.parametrize(
    ("rows", "message"),
    [("3,A", "0 to 2, not 3"), ("0,A\n0,B", "already named"), ("0,A\n1,A", "two domains"), ("0,Domain 1", "mistaken")],
)
def test_invalid_names_leave_the_stored_ones(joint, rows, message):
    joint.store_names("domain,name\n0,Cortex\n")
    with pytest.raises(InputError, match=message):
        joint.store_names(f"domain,name\n{rows}\n")
    assert read_domain_names(joint.merged, joint.result_id) == {0: "Cortex"}


def test_xenium_groups_have_the_cells_and_names_of_their_section(joint):
    joint.store_names("domain,name\n1,Cortex\n")
    groups = np.array(["Domain 0", "Cortex", "Domain 2"])[joint.run.read_domains(joint.result_id)[150:]]
    table = pd.read_csv(joint.export() / "joint-b.kmeans.xenium.csv")
    assert table.to_dict("list") == {"cell_id": [f"spot{index}" for index in range(150, 300)], "group": list(groups)}


def test_outlines_load_as_the_same_domains_in_xenium_pixels(joint, sources):
    path = joint.export() / "joint-b.kmeans.geojson"
    labels = load_sample(sources[1]["path"], labels=str(path), label_scale=1 / 0.2125).labels
    assert list(labels) == [f"Domain {domain}" for domain in joint.run.read_domains(joint.result_id)[150:]]
    assert json.loads(path.read_text())["features"][0]["properties"]["objectType"] == "annotation"


def test_denoised_layer_is_the_mean_of_the_nearest_spots(joint):
    data = anndata.read_h5ad(joint.export(denoise=True) / "joint.h5ad")
    nearest = cdist(data.obsm["X_kmeans"], data.obsm["X_kmeans"]).argsort(axis=1)[:, :15]
    np.testing.assert_allclose(data.layers["kmeans_denoised"], data.X.toarray()[nearest].mean(axis=1), rtol=1e-5)


def test_denoising_above_the_limit_writes_nothing(joint, monkeypatch):
    monkeypatch.setattr("tissuebench.harness.outputs.denoised_layer.MAX_LAYER_VALUE_COUNT", 1000)
    with pytest.raises(InputError, match="at most 1,000 values"):
        joint.export(denoise=True)
    assert not (joint.directory / "export").exists()


def test_export_without_the_data_has_the_conditions(joint, remove_data):
    remove_data()
    assert list(anndata.read_h5ad(joint.export() / "joint.h5ad").obs["condition"].iloc[[0, -1]]) == ["sick", "healthy"]


def test_command_input_has_none_of_the_metadata(sources, tmp_path):
    _write_input(tmp_path / "input.h5ad", load_sample(sources[0]["path"], donor="p", condition="x").tissue)
    assert list(anndata.read_h5ad(tmp_path / "input.h5ad").obs) == ["section", "array_row", "array_col"]
