"""A file's own columns and scale factors, from reading it to writing it back."""

import json
from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from matplotlib.figure import Figure

from tissuebench.datasets.cell_types import find_cell_types
from tissuebench.datasets.concatenation import concatenate_samples
from tissuebench.datasets.loading import load_sample
from tissuebench.harness.core.hashing import compute_hash


@pytest.fixture
def write_back(tmp_path):
    def write_and_read(sample):
        sample.to_anndata().write_h5ad(tmp_path / "saved.h5ad")
        return anndata.read_h5ad(tmp_path / "saved.h5ad")

    return write_and_read


@pytest.fixture
def annotated_data(data):
    data.obs["cell_type"] = [f"type {index % 7}" for index in range(data.n_obs)]
    data.var["gene_ids"] = "id-" + data.var_names
    return data


def test_own_columns_follow_the_filtered_spots_and_genes(annotated_data, save_and_load, write_back):
    saved = write_back(save_and_load(annotated_data, min_counts=2400, min_spots=120))
    assert 0 < saved.n_obs < 200
    assert 0 < saved.n_vars < 80
    assert list(saved.obs["cell_type"]) == list(annotated_data.obs["cell_type"][saved.obs_names])
    assert list(saved.var["gene_ids"]) == list("id-" + saved.var_names)


def test_own_columns_do_not_change_the_tissue(annotated_data, save_and_load, sample):
    assert compute_hash(save_and_load(annotated_data, donor="p").tissue) == compute_hash(sample.tissue)


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_joint_sample_has_the_columns_donor_and_condition_of_each_file(annotated_data, save_and_load, write_back):
    first = save_and_load(annotated_data, name="a", donor="p", condition="x")
    annotated_data.obs = annotated_data.obs.rename(columns={"cell_type": "Cell_class"}).assign(passed=True)
    joint = concatenate_samples([first, save_and_load(annotated_data, name="b/1", donor="q")])
    saved = write_back(joint)
    rows = saved.obs.iloc[[0, -1]][["donor", "condition", "cell_type", "passed"]].astype(object).fillna("")
    assert rows.to_numpy().tolist() == [["p", "x", "type 0", ""], ["q", "", "", True]]
    assert list(saved.var["gene_ids"]) == list("id-" + saved.var_names)
    assert list(saved.obs["library_id"].cat.categories) == list(saved.uns["spatial"])
    assert list(find_cell_types(joint)) == 2 * list(annotated_data.obs["Cell_class"])


def test_ignored_labels_are_kept_but_not_loaded_again(data, save_and_load, write_back):
    saved = write_back(save_and_load(data, labels="none"))
    assert list(saved.obs["label_original"]) == list(data.obs["label"])
    assert save_and_load(saved).labels is None


def test_stated_donor_keeps_the_files_own_column(data, save_and_load, write_back):
    data.obs["donor"] = "mine"
    saved = write_back(save_and_load(data, donor="stated"))
    assert list(saved.obs.iloc[0][["donor", "donor_original"]]) == ["stated", "mine"]


def test_columns_give_each_section_its_donor_and_condition(simulated, save_and_load):
    data = simulated(sections=2, image=False).to_anndata()
    data.obs["Patient ID"] = np.repeat(["p", "q"], 150)
    data.obs["condition"] = ["x"] * 299 + ["y"]
    sections = save_and_load(data).list_section_metadata()
    assert [(section.donor, section.condition) for section in sections] == [("p", "x"), ("q", "")]


def test_columns_that_hdf5_rejects_are_converted(sample, write_back):
    obs = pd.DataFrame({"CD4/CD8": [1, "high", None] * 100, "day": pd.Timestamp("2020-01-02"), 5: None})
    saved = write_back(replace(sample, obs=obs))
    assert list(saved.obs["CD4_CD8"][:2]) == ["1", "high"]
    assert saved.obs["day"].iloc[0].startswith("2020-01-02")


def test_text_table_columns_become_numbers_except_identifiers(outs_directory, positions, write_back):
    positions.assign(area=1.5, well="007").to_csv(outs_directory / "spatial/tissue_positions.csv", index=False)
    assert list(write_back(load_sample(outs_directory)).obs.iloc[0][["area", "well"]]) == [1.5, "007"]


def test_ensembl_index_is_kept_as_gene_ids(data, save_and_load, write_back):
    data.var["feature_name"] = data.var_names
    data.var_names = [f"ENSG{index:011d}" for index in range(data.n_vars)]
    assert write_back(save_and_load(data)).var.loc["gene3", "gene_ids"] == "ENSG00000000003"


def test_selected_spots_outside_the_tissue_are_loaded_again(data, save_and_load, write_back):
    data.obs["in_tissue"] = np.arange(data.n_obs) % 2
    assert len(save_and_load(write_back(save_and_load(data, select="in_tissue=0,1"))).spots) == data.n_obs


def test_space_ranger_image_keeps_its_key_and_scale_factors(outs_directory, sample, write_back):
    factors = {"tissue_lowres_scalef": sample.tissue.images[0].scale, "tissue_hires_scalef": 0.5}
    factors |= {"spot_diameter_fullres": 55.0, "fiducial_diameter_fullres": 85.0}
    (outs_directory / "spatial/scalefactors_json.json").write_text(json.dumps(factors))
    entry = write_back(load_sample(outs_directory)).uns["spatial"]["slide"]
    assert list(entry["images"]) == ["lowres"]
    assert entry["scalefactors"] == factors


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_scanpy_plots_a_file_that_had_no_spot_diameter(outs_directory, sample, write_back):
    saved = write_back(load_sample(outs_directory))
    (axes,) = sc.pl.spatial(saved, color="section", ax=Figure().subplots(), show=False)
    spot_width = axes.collections[0].get_paths()[0].get_extents().width
    assert spot_width == pytest.approx(100 * sample.tissue.images[0].scale)  # the simulator's pitch


def test_merscope_transform_is_read(tmp_path):
    (tmp_path / "images").mkdir()
    (tmp_path / "images/micron_to_mosaic_pixel_transform.csv").write_text("9.2 0 30\n0 9.3 40\n0 0 1\n")
    (tmp_path / "cell_by_gene.csv").write_text("cell,Actb,Mbp\nc1,0,12\nc2,3,0\n")
    (tmp_path / "cell_metadata.csv").write_text("EntityID,center_x,center_y\nc1,1,2\nc2,30,40\n")
    assert load_sample(tmp_path).section_metadata[0].pixel_transform == (9.2, 0, 30, 0, 9.3, 40)
