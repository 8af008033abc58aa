"""Each reader on a file of its format, and the report of a run."""

import json
import tempfile
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from measuring import measure_cost
from scipy.io import mmwrite

from tissuebench.datasets.loading import load_sample
from tissuebench.harness import load_suite
from tissuebench.harness.outputs.tables import write_outputs
from tissuebench.harness.runner import execute_plan, prepare_plan
from tissuebench.harness.storage.store import Store

TEMPORARY_ROOT = tempfile.TemporaryDirectory()


def create_directory():
    return Path(tempfile.mkdtemp(dir=TEMPORARY_ROOT.name))


def write_table(table, path, delimiter=","):
    options = pyarrow.csv.WriteOptions(delimiter=delimiter, quoting_style="none", quoting_header="none")
    pyarrow.csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), path, options)


def write_10x(sample, path):
    x = sample.tissue.x
    genes = sample.tissue.genes.astype("S")
    members = {"data": x.data.astype(np.int32), "indices": x.indices, "indptr": x.indptr, "shape": x.shape[::-1]}
    members["features/feature_type"] = np.full(len(genes), b"Gene Expression")
    with h5py.File(path, "w") as file:
        for name, values in (members | {"barcodes": sample.spots.astype("S"), "features/name": genes}).items():
            file[f"matrix/{name}"] = values


def write_positions(sample, directory):
    row, column = sample.tissue.grid.T
    x, y = sample.tissue.coords.T
    columns = {"array_row": row, "array_col": column, "pxl_row_in_fullres": y, "pxl_col_in_fullres": x}
    (directory / "spatial").mkdir()
    write_table(
        pd.DataFrame({"barcode": sample.spots, "in_tissue": 1, **columns}), directory / "spatial/tissue_positions.csv"
    )
    (directory / "spatial/scalefactors_json.json").write_text(json.dumps({}))


def build_position_table(sample, names):
    return pd.DataFrame(dict(zip(names, [sample.spots, *sample.tissue.coords.T], strict=True)))


def write_h5ad(sample, directory):
    sample.to_anndata().write_h5ad(directory / "slide.h5ad")
    return directory / "slide.h5ad"


def write_zarr(sample, directory):
    sample.to_anndata().write_zarr(directory / "slide.zarr")
    return directory / "slide.zarr"


def write_spaceranger_h5(sample, directory):
    write_10x(sample, directory / "filtered_feature_bc_matrix.h5")
    write_positions(sample, directory)


def write_spaceranger_mtx(sample, directory):
    matrix = directory / "filtered_feature_bc_matrix"
    matrix.mkdir()
    mmwrite(matrix / "matrix.mtx", sample.tissue.x.T.astype(int))
    (matrix / "barcodes.tsv").write_text("\n".join(sample.spots))
    (matrix / "features.tsv").write_text("".join(f"{gene}\t{gene}\tGene Expression\n" for gene in sample.tissue.genes))
    write_positions(sample, directory)


def write_xenium(sample, directory):
    write_10x(sample, directory / "cell_feature_matrix.h5")
    build_position_table(sample, ["cell_id", "x_centroid", "y_centroid"]).to_parquet(directory / "cells.parquet")


def write_tables(sample, directory, files=("counts.csv", "positions.csv"), columns=("cell", "x", "y")):
    counts = pd.DataFrame(sample.tissue.x.astype(np.int32).toarray(), sample.spots, sample.tissue.genes)
    write_table(counts.reset_index(names="cell"), directory / files[0])
    write_table(build_position_table(sample, columns), directory / files[1])


def write_merscope(sample, directory):
    write_tables(sample, directory, ("cell_by_gene.csv", "cell_metadata.csv"), ("EntityID", "center_x", "center_y"))


def write_gem(sample, directory):
    counts = sample.tissue.x.tocoo()
    x, y = sample.tissue.coords.astype(np.int32)[counts.row].T
    columns = {
        "geneID": pd.Categorical.from_codes(counts.col, sample.tissue.genes),
        "x": x,
        "y": y,
        "MIDCount": counts.data.astype(int),
    }
    write_table(pd.DataFrame(columns), directory / "slide.gem", "\t")
    return directory / "slide.gem"


def iter_reader_cases(sample):
    def set_up(write):
        directory = create_directory()
        return partial(load_sample, write(sample, directory) or directory)

    writers = (
        write_h5ad,
        write_zarr,
        write_spaceranger_h5,
        write_spaceranger_mtx,
        write_xenium,
        write_merscope,
        write_tables,
        write_gem,
    )
    return ((write.__name__.removeprefix("write_"), partial(measure_cost, partial(set_up, write))) for write in writers)


def iter_report_cases(sample):
    def set_up():
        directory = create_directory()
        plan = prepare_plan(
            load_suite(
                data=write_h5ad(sample, directory), methods="smooth-pca,kmeans,coordinates", seeds=1, out=directory
            )
        )
        with (store := Store(directory)).lock():
            run = execute_plan(plan, store, progress=False)
        return partial(write_outputs, run, {plan_sample.name: plan_sample for plan_sample in plan.samples})

    yield "three methods", partial(measure_cost, set_up)
