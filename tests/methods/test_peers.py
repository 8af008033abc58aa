"""The ports against their authors' packages, from the same input and weights. `make peers` installs the packages."""

from dataclasses import replace

import anndata
import numpy as np
import pytest
import torch
from scipy.sparse import csr_matrix, eye_array
from sklearn.decomposition import PCA

from tissuebench.datasets.tissue import Tissue
from tissuebench.methods.baselines.banksy import compute_banksy_components
from tissuebench.methods.baselines.graphst import network as graphst
from tissuebench.methods.baselines.nichepca import compute_niche_components
from tissuebench.methods.baselines.sedr import network as sedr
from tissuebench.methods.baselines.spagcn import network as spagcn
from tissuebench.methods.baselines.spagcn.method import build_gaussian_kernel
from tissuebench.methods.baselines.stagate import network as stagate
from tissuebench.methods.blocks.clustering.kmeans import cluster_kmeans, compute_centroids
from tissuebench.methods.blocks.clustering.knn_graphs import build_pruned_snn_graph
from tissuebench.methods.blocks.preprocessing import log_normalise_variable_genes, scale_to_unit_variance
from tissuebench.methods.blocks.spatial import build_knn_graph, build_lattice_graph, nearest


@pytest.fixture(scope="module")
def tissue(simulated):
    """A tissue with jittered spots, so that no two distances tie."""
    tissue = simulated(genes=400, depth=60).tissue
    coords = tissue.coords + np.random.default_rng(0).normal(0, 2, tissue.coords.shape)
    return Tissue(tissue.x, "counts", tissue.genes, coords, tissue.sections)


def convert_to_anndata(tissue):
    return anndata.AnnData(csr_matrix(tissue.x, copy=True), obsm={"spatial": tissue.coords.copy()})


def test_stagate_training_matches_the_package(tissue, monkeypatch):
    peer = pytest.importorskip("STAGATE_pyG")
    x = log_normalise_variable_genes(tissue, 400)
    data = convert_to_anndata(tissue)
    data.X = csr_matrix(x)
    peer.Cal_Spatial_Net(data, rad_cutoff=120)
    torch.manual_seed(0)
    reference = peer.STAGATE([400, 64, 8])
    network = stagate.Network(400, 64, 8)
    network.weight1.data.copy_(reference.conv1.lin_src)
    network.weight2.data.copy_(reference.conv2.lin_src)
    network.target_attention.data.copy_(reference.conv1.att_dst)
    network.source_attention.data.copy_(reference.conv1.att_src)
    monkeypatch.setattr(stagate, "Network", lambda *_: network)

    graph = build_lattice_graph(tissue.coords, tissue.sections, 6)
    embedding, curves = stagate.train_network(x, graph, 64, 8, 50, 0, "cpu")
    peer.train_STAGATE(data, [64, 8], 50, random_seed=0, save_loss=True, device="cpu", verbose=False)

    assert curves["reconstruction"][-1] == pytest.approx(float(data.uns["STAGATE_loss"]), rel=1e-4)
    np.testing.assert_allclose(embedding, data.obsm["STAGATE"], atol=2e-3 * embedding.std())


def test_graphst_training_matches_the_package(tissue, monkeypatch):
    peer = pytest.importorskip("GraphST.GraphST")
    permutation = np.random.default_rng(0).permutation(tissue.n_spots)
    monkeypatch.setattr(peer, "permutation", lambda x: x[permutation])
    monkeypatch.setattr(graphst, "shuffle_rows", lambda x: x[permutation])
    x = scale_to_unit_variance(log_normalise_variable_genes(tissue, 3000), "counts", 10)
    neighbour_indices = nearest(tissue.coords, tissue.sections, 3)
    network = graphst.Network(x, neighbour_indices)
    encoder_class = peer.Encoder

    def create_encoder_with_same_weights(*args):
        encoder = encoder_class(*args)
        encoder.weight1.data.copy_(network.encoder_weight)
        encoder.weight2.data.copy_(network.decoder_weight.T)
        encoder.disc.f_k.weight.data.copy_(network.bilinear_weight)
        return encoder

    monkeypatch.setattr(peer, "Encoder", create_encoder_with_same_weights)
    reference = peer.GraphST(convert_to_anndata(tissue), epochs=50)
    expected_embedding = PCA(5, svd_solver="full").fit_transform(reference.train().obsm["emb"])
    expected_loss = (10 * reference.loss_feat + reference.loss_sl_1 + reference.loss_sl_2).item()
    monkeypatch.setattr(graphst, "Network", lambda *_: network)

    embedding, curves = graphst.train_network(x, neighbour_indices, 5, 50, 0, "cpu")

    assert curves["total"][-1] == pytest.approx(expected_loss, rel=1e-4)
    np.testing.assert_allclose(np.abs(embedding), np.abs(expected_embedding), atol=2e-3 * expected_embedding.std())


@pytest.fixture(scope="module")
def spagcn_kernels(tissue):
    """The port's kernel with a unit diagonal, and the package's dense one."""
    peer = pytest.importorskip("SpaGCN")
    distances = peer.calculate_adj_matrix(*tissue.coords.T, histology=False)
    reference = np.exp(-(distances**2) / (2 * peer.search_l(0.5, distances, tol=1e-5) ** 2))
    return build_gaussian_kernel(tissue, 0.5) + eye_array(tissue.n_spots), reference


def test_spagcn_kernel_matches_the_package(spagcn_kernels):
    actual, expected = spagcn_kernels
    np.testing.assert_allclose(actual.toarray(), expected, atol=1e-4)


def test_spagcn_training_matches_the_package(tissue, spagcn_kernels, monkeypatch):
    peer = pytest.importorskip("SpaGCN")
    kernel, reference_kernel = spagcn_kernels
    scores = PCA(20, svd_solver="full").fit_transform(log_normalise_variable_genes(tissue, 400).toarray())
    torch.manual_seed(0)
    reference = peer.models.simple_GC_DEC(20, 20)
    initial_layer = torch.nn.Linear(20, 20)
    initial_layer.load_state_dict({"weight": reference.gc.weight.T, "bias": reference.gc.bias})
    x = torch.tensor(kernel @ scores, dtype=torch.float32)
    initial_embedding = initial_layer(x).detach().numpy()
    clusters = cluster_kmeans(initial_embedding, 5, 0)
    monkeypatch.setattr(peer.models.KMeans, "fit_predict", lambda *_: clusters)
    reference.fit(
        scores, reference_kernel, 0.05, 10, weight_decay=0, opt="admin", init="kmeans", n_clusters=5, tol=5e-3
    )
    expected = reference.predict(scores, reference_kernel)[0].detach()

    centres = torch.tensor(compute_centroids(initial_embedding, clusters))
    actual = spagcn.train_layer(initial_layer, x, centres, 10)(x).detach()

    torch.testing.assert_close(actual, expected, atol=0.01 * actual.std(), rtol=0)


def test_sedr_loss_matches_the_repository(tissue, monkeypatch):
    """SEDR is not on PyPI: put a clone of JinmiaoChenLab/SEDR on the path."""
    peer = pytest.importorskip("SEDR")
    monkeypatch.setattr(sedr, "MASK_RATE", 1)
    x = PCA(30).fit_transform(log_normalise_variable_genes(tissue, 400).toarray())
    graphs = peer.graph_construction(convert_to_anndata(tissue), 12)
    network = sedr.Network(x, build_knn_graph(tissue.coords, tissue.sections, 12), 0)
    reference = peer.SEDR_module.SEDR_module(30)
    reference.gc1.weight.data.copy_(network.hidden_weight)
    reference.gc2.weight.data.copy_(network.mean_weight)
    reference.gc3.weight.data.copy_(network.log_std_weight)
    reference.decoder.weight.data.copy_(network.decoder_weight)
    for block, reference_block in zip(network.encoder, reference.encoder, strict=True):
        reference_block.load_state_dict(block.state_dict())
    reference.enc_mask_token.data.copy_(network.mask_token.data.normal_())
    reference._mask_rate = 1

    z, mean, log_std, reconstruction, *_, cosine_error = reference.eval()(network.x, graphs["adj_norm"])
    pairs = torch.sparse_coo_tensor(torch.stack([network.pairs.target, network.pairs.source]), network.is_edge)
    assert torch.equal(pairs.to_dense(), graphs["adj_label"].to_dense().float())
    graph_loss = peer.SEDR_model.gcn_loss(
        reference.dc(z, pairs), network.is_edge, mean, log_std, len(x), graphs["norm_value"]
    )
    expected = 10 * peer.SEDR_model.reconstruction_loss(reconstruction, network.x) + 0.1 * graph_loss + cosine_error

    torch.testing.assert_close(network.eval().compute_loss(include_cosine_error=True)[0], expected)


@pytest.fixture(scope="module")
def banksy_components(tissue):
    return compute_banksy_components(tissue, 2000, 10, 0.8, 15, gradients=True)


def test_banksy_components_match_the_package(tissue, banksy_components):
    peer = pytest.importorskip("banksy.main")
    peer_embedding = pytest.importorskip("banksy.embed_banksy")
    import scanpy

    data = convert_to_anndata(tissue)
    scanpy.pp.normalize_total(data)
    weights = {m: peer.generate_spatial_weights_fixed_nbrs(tissue.coords, m, 15, "scaled_gaussian")[0] for m in (0, 1)}
    neighbour_matrices = peer_embedding.create_nbr_matrix(data, {"decay": {"weights": weights}}, "decay", 1)
    augmented = peer.concatenate_all([data.X.toarray(), *neighbour_matrices.values()], 0.8)
    expected = PCA(10, svd_solver="full").fit_transform(augmented) * np.sqrt(1 - 1 / tissue.n_spots)

    np.testing.assert_allclose(np.abs(banksy_components), np.abs(expected), atol=5e-3)


def test_banksy_graph_matches_the_package(banksy_components):
    peer = pytest.importorskip("banksy.main")
    directed = peer.LeidenPartition(banksy_components, num_nn=10).snn_weighted
    actual = build_pruned_snn_graph(banksy_components, 10).toarray()
    np.testing.assert_allclose(actual, (directed + directed.T).toarray(), atol=1e-6)


@pytest.mark.parametrize("section_count", [1, 2])
def test_nichepca_components_match_the_package(tissue, section_count):
    peer = pytest.importorskip("nichepca")
    tissue = replace(tissue, sections=np.arange(tissue.n_spots) % section_count)
    data = convert_to_anndata(tissue)
    data.obs["section"] = tissue.sections
    peer.wf.nichepca(data, knn=25, n_comps=10, sample_key="section", allow_harmony=False)

    actual = compute_niche_components(tissue, 25, 10)

    np.testing.assert_allclose(np.abs(actual), np.abs(data.obsm["X_npca"]), atol=1e-3)
