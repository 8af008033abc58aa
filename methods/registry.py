"""Methods, clusterings and refinements by name. A module is imported only when one of its names is requested."""

from pkgutil import resolve_name
from typing import Any

from tissuebench.datasets.errors import make_unknown_name_error

# name: (import path under `tissuebench.methods`, summary)
METHODS = {
    "stmvc": ("stmvc.method:StMVC", "semi-supervised: spatial and histology graphs, fused by attention"),
    "stmvc-m": ("stmvc.method:MeanStMVC", "semi-supervised: stMVC with the mean of its two views"),
    "sgate-slg": ("stmvc.method:SpatialSGATE", "semi-supervised: stMVC's spatial view alone"),
    "sgate-hsg": ("stmvc.method:HistologySGATE", "semi-supervised: stMVC's histology view alone"),
    "sgate-hsg-n": ("stmvc.method:ImageNetSGATE", "semi-supervised: the histology view on ImageNet features"),
    "semi-ae": ("stmvc.method:SemiAE", "semi-supervised: stMVC's autoencoder with a classifier"),
    "ae": ("stmvc.method:AE", "non-spatial: stMVC's negative-binomial autoencoder"),
    "deepst": ("deepst.method:DeepST", "DeepST as in its paper: morphology, augmentation and a graph autoencoder"),
    "deepst-noaug": ("deepst.method:DeepSTWithoutAugmentation", "DeepST without augmentation"),
    "deepst-nomorph": ("deepst.method:DeepSTWithoutMorphology", "DeepST without morphology"),
    "deepst-nodan": ("deepst.method:DeepSTWithoutDiscriminator", "for --joint: DeepST without its discriminator"),
    "deepst-2025": ("deepst.method:DeepST2025", "DeepST as in its 2025 tutorial: graph attention and DEC"),
    "kmeans": ("baselines.single_cell:KMeans", "non-spatial: k-means on principal components"),
    "seurat": ("baselines.single_cell:Seurat", "non-spatial: Seurat's shared-nearest-neighbour Louvain"),
    "giotto": ("baselines.single_cell:Giotto", "non-spatial: Giotto's shared-nearest-neighbour Leiden"),
    "squidpy": ("baselines.squidpy:Squidpy", "Leiden on expression and colour statistics of the image"),
    "stlearn": ("baselines.stlearn:StLearn", "k-means after smoothing weighted by expression and morphology"),
    "spagcn": ("baselines.spagcn.method:SpaGCN", "a graph convolution over coordinates and colour, with DEC"),
    "sedr": ("baselines.sedr.method:SEDR", "a masked variational graph autoencoder, with DEC"),
    "stagate": ("baselines.stagate.method:STAGATE", "a graph attention autoencoder"),
    "graphst": ("baselines.graphst.method:GraphST", "a contrastive graph autoencoder"),
    "bayesspace": ("baselines.bayesspace.method:BayesSpace", "a t mixture with a Potts prior, by MCMC"),
    "dr-sc": ("baselines.drsc:DRSC", "factor analysis and a hidden Markov random field, fitted jointly"),
    "clustermap": ("baselines.clustermap:ClusterMap", "Leiden on the cell-type composition of neighbourhoods"),
    "banksy": ("baselines.banksy:BANKSY", "Leiden on expression with its neighbourhood mean and gradient"),
    "bass": ("baselines.bass.method:BASS", "domains as mixtures of cell types with a Potts prior, by MCMC"),
    "nichepca": ("baselines.nichepca:NichePCA", "Leiden on principal components of neighbourhood means"),
    "cellcharter": ("baselines.cellcharter:CellCharter", "a Gaussian mixture on components and their means in rings"),
    "mender": ("baselines.mender:MENDER", "Leiden on the counts of cell states in concentric rings"),
    "harmony": ("baselines.harmony:Harmony", "for --joint, non-spatial: Harmony on principal components"),
    "scanorama": ("baselines.scanorama:Scanorama", "for --joint, non-spatial: Scanorama on variable genes"),
    "smooth-pca": ("smooth_pca:SmoothPCA", "this project's baseline: smoothed PCA and a Gaussian mixture"),
    "potts-mixture": ("potts_mixture:PottsMixture", "this project's mixture of cell states, with a Potts prior"),
    "consensus": ("consensus:Consensus", "this project's ensemble: consensus clustering with a confidence per spot"),
    "coordinates": ("controls:Coordinates", "control: k-means on the coordinates alone"),
    "random": ("controls:Random", "control: random domains"),
    "nearest-label": ("controls:NearestLabel", "control, semi-supervised: copies the nearest revealed label"),
}

# The default if no sample has labels: methods that take seconds on a slide, and the controls.
UNLABELLED_METHODS = ("smooth-pca", "banksy", "kmeans", "coordinates", "random")
ALL_METHODS = "all"  # in a suite's `methods`

# name: import path of `function(embedding, k, seed) -> domains`
CLUSTERINGS = {
    "kmeans": "blocks.clustering.kmeans:cluster_kmeans",
    "leiden": "blocks.clustering.community:cluster_leiden",
    "leiden-30": "blocks.clustering.community:cluster_leiden_30",
    "leiden-bisection": "blocks.clustering.community:cluster_leiden_by_bisection",
    "leiden-steps": "blocks.clustering.community:cluster_leiden_by_steps",
    "shared-leiden-30": "blocks.clustering.community:cluster_snn_leiden",
    "shared-leiden-50": "blocks.clustering.community:cluster_snn_leiden_50",
    "louvain": "blocks.clustering.community:cluster_seurat_louvain",
    "mixture": "blocks.clustering.mixture:cluster_tied_mixture",
    "standardised-mixture": "blocks.clustering.standardised_mixture:cluster_standardised_mixture",
    "full-mixture": "blocks.clustering.full_mixture:cluster_full_mixture",
}

# name: import path of `function(domains, coords, sections) -> domains`
REFINEMENTS = {
    "vote": "blocks.clustering.refinement:refine_by_vote",
    "majority": "blocks.clustering.refinement:refine_by_majority",
    "absolute-majority": "blocks.clustering.refinement:refine_by_absolute_majority",
}


def get_method_class(name: str) -> Any:
    """Import the `Method` subclass registered as `name`.

    Raises:
        InputError: If `name` is not in `METHODS`.
    """
    import_paths = {method_name: import_path for method_name, (import_path, _) in METHODS.items()}
    return _import_by_name("method", name, import_paths)


def get_clustering(name: str) -> Any:
    """Import the clustering function registered as `name`.

    Raises:
        InputError: If `name` is not in `CLUSTERINGS`.
    """
    return _import_by_name("clustering", name, CLUSTERINGS)


def get_refinement(name: str) -> Any:
    """Import the refinement function registered as `name`.

    Raises:
        InputError: If `name` is not in `REFINEMENTS`.
    """
    return _import_by_name("refinement", name, REFINEMENTS)


def _import_by_name(kind: str, name: str, import_paths: dict[str, str]) -> Any:
    if name not in import_paths:
        raise make_unknown_name_error(kind, name, import_paths)
    return resolve_name(f"tissuebench.methods.{import_paths[name]}")
