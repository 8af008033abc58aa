"""Ports and their authors' packages on the same input. A package's training is projected from two short runs."""

import contextlib
import importlib
import io
import sys
import time
from functools import partial
from types import SimpleNamespace
from unittest.mock import MagicMock

import torch
from measuring import Skipped, measure_cost, time_call
from time_methods import iter_method_cases

SHORT_RUN_EPOCHS = 2
LONG_RUN_EPOCHS = 22


def run_stagate(adata, epochs):
    import scanpy as sc
    import STAGATE_pyG

    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    STAGATE_pyG.Cal_Spatial_Net(adata, rad_cutoff=110)
    STAGATE_pyG.train_STAGATE(adata, n_epochs=epochs, device="cpu")


def run_graphst(adata, epochs):
    importlib.import_module("GraphST.GraphST").GraphST(adata, epochs=epochs).train()


def run_deepst(adata, epochs):
    """deepstkit imports a package that no longer installs, and uses it only to hold an edge list."""

    def build_edge_list(row, col, **_):
        return SimpleNamespace(t=lambda: SimpleNamespace(to=lambda _: torch.stack([row, col])))

    sys.modules["torch_sparse"] = SimpleNamespace(SparseTensor=build_edge_list)
    import deepstkit

    job = deepstkit.main.run(pre_epochs=epochs // 2, epochs=epochs // 2, use_gpu=False)
    adata = job._get_augment(adata, spatial_type="BallTree", use_morphological=False)
    job._fit(job._data_process(adata, pca_n_comps=200), job._get_graph(adata.obsm["spatial"], distType="KDTree"))


def run_spagcn(adata, _):
    import scanpy as sc
    import SpaGCN

    adata.X = adata.X.toarray()
    distance = SpaGCN.calculate_adj_matrix(*adata.obsm["spatial"].T, histology=False)
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    width = SpaGCN.search_l(0.5, distance)
    k = adata.obs["label"].nunique()
    resolution = SpaGCN.search_res(adata, distance, width, k, start=0.7, step=0.1, tol=5e-3, lr=0.05, max_epochs=20)
    job = SpaGCN.SpaGCN()
    job.set_l(width)
    job.train(adata, distance, res=resolution, tol=5e-3, lr=0.05, max_epochs=200)


def run_banksy(adata, _):
    import scanpy as sc
    from banksy.embed_banksy import generate_banksy_matrix
    from banksy.initialize_banksy import initialize_banksy
    from sklearn.decomposition import PCA

    sc.pp.highly_variable_genes(adata, flavor="seurat_v3", n_top_genes=2000)
    sc.pp.normalize_total(adata)
    adata = adata[:, adata.var["highly_variable"]].copy()
    no_plots = dict.fromkeys(["plt_edge_hist", "plt_nbr_weights", "plt_theta"], False)
    graphs = initialize_banksy(adata, ("x", "y", "spatial"), num_neighbours=6, max_m=0, **no_plots)
    PCA(20).fit_transform(generate_banksy_matrix(adata, graphs, [0.2], max_m=0)[1].to_df().fillna(0))


# The function of each package, and the epoch count to project to. The last two run to completion.
PACKAGES = {
    "stagate": (run_stagate, 1000),
    "graphst": (run_graphst, 600),
    "deepst-2025": (run_deepst, 1000),
    "spagcn": (run_spagcn, None),
    "banksy": (run_banksy, None),
}


def set_up_package(run, epochs, sample):
    def run_quietly(epoch_count):
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            run(sample.to_anndata().copy(), epoch_count)

    def workload():
        start = time.perf_counter()
        short_seconds, long_seconds = (
            time_call(partial(run_quietly, epoch_count)) for epoch_count in (SHORT_RUN_EPOCHS, LONG_RUN_EPOCHS)
        )
        return Skipped(
            long_seconds
            + (long_seconds - short_seconds) / (LONG_RUN_EPOCHS - SHORT_RUN_EPOCHS) * (epochs - LONG_RUN_EPOCHS)
            - (time.perf_counter() - start)
        )

    sys.modules["pkg_resources"] = MagicMock()  # the package `louvain` asks it for a version
    torch.set_num_threads(1)
    run_quietly(SHORT_RUN_EPOCHS)  # imports and compilation are not the method's time
    return workload if epochs else partial(run_quietly, None)


def iter_peer_cases(sample):
    for name, (run, epochs) in PACKAGES.items():
        yield f"{name}: port", dict(iter_method_cases(sample, [name]))[name]
        yield f"{name}: package", partial(measure_cost, partial(set_up_package, run, epochs, sample))
