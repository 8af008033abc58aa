"""Run pybanksy with its settings for Visium, and search for the Leiden resolution that gives K domains.

Usage: run_pybanksy.py INPUT.h5ad OUTPUT.csv K SEED WEIGHT. The script does not import tissuebench.
"""

import sys

import anndata
import pandas as pd
import scanpy
from banksy.embed_banksy import generate_banksy_matrix
from banksy.initialize_banksy import initialize_banksy
from banksy.main import LeidenPartition
from sklearn.decomposition import PCA

BISECTION_STEP_COUNT = 12

input_path, output_path, k, seed, weight = sys.argv[1:]
adata = anndata.read_h5ad(input_path)

# Select Seurat's variable genes from the counts, then normalise the depth without a logarithm.
scanpy.pp.highly_variable_genes(adata, flavor="seurat_v3", n_top_genes=min(2000, adata.n_vars))
scanpy.pp.normalize_total(adata)
adata = adata[:, adata.var["highly_variable"]].copy()

plot_options = dict.fromkeys(["plt_edge_hist", "plt_nbr_weights", "plt_theta"], False)
graphs = initialize_banksy(adata, ("x", "y", "spatial"), num_neighbours=6, max_m=0, **plot_options)
matrix = generate_banksy_matrix(adata, graphs, [float(weight)], max_m=0, verbose=False)[1].to_df().fillna(0)
components = PCA(20, random_state=int(seed)).fit_transform(matrix.to_numpy())

leiden = LeidenPartition(components, num_nn=50, verbose=False)
min_resolution = 0.0
max_resolution = 1.6
for _ in range(BISECTION_STEP_COUNT):
    resolution = (min_resolution + max_resolution) / 2
    partition = leiden.partition(resolution, n_iterations=-1, seed=int(seed))[0]
    if k == "auto" or partition.num_labels == int(k):
        break
    if partition.num_labels < int(k):
        min_resolution = resolution
    else:
        max_resolution = resolution

pd.DataFrame(components, adata.obs_names).add_prefix("pc").assign(domain=partition.dense).to_csv(output_path)
