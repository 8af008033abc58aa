"""The contract of every registered method."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score, calinski_harabasz_score

from tissuebench.harness.inputs.method_grid import get_parameters
from tissuebench.harness.steps import fit
from tissuebench.methods import registry
from tissuebench.methods.deepst import method as deepst
from tissuebench.methods.interface import Method
from tissuebench.methods.stmvc import autoencoder, simclr

SHORT_PARAMETERS = {
    "epochs": 200,
    "dec_epochs": 20,
    "ae_epochs": 40,
    "steps": 40,
    "rounds": 1,
    "sweeps": 300,
    "burn_in": 20,
}
TRAINING_PARAMETERS = {"epochs", "ae_epochs"}  # a method with one of these trains a network
K = 3
SEED = 0

# The last loss of a curve over its first. Training reaches 0.92 or less, and a constant network stays above 0.96.
MAX_LOSS_RATIO = 0.95
# "round" has a single value here. "clustering" continues with the optimiser of the curve before it, on a moving target.
UNCHECKED_CURVES = {"round", "clustering"}


@dataclass
class Result:
    method: Method
    embedding: np.ndarray | None
    domains: np.ndarray


def shorten_method(method):
    parameters = get_parameters(method)
    return replace(method, **{name: value for name, value in SHORT_PARAMETERS.items() if name in parameters})


def run_method(method, tissue, labels):
    """Fit a shortened copy of `method` and assign its native domains, with two thirds of the labels revealed."""
    method = shorten_method(method)
    revealed = np.where(np.arange(len(labels)) % 3, labels, -1) if "labels" in method.needs else labels[:0]
    inputs = {}
    for name, feature in method.features().items():
        inputs[fit.FEATURE_PREFIX + name] = {"value": feature.compute(tissue)}
    for name, member in method.members(tissue).items():
        inputs[fit.MEMBER_PREFIX + name] = {"domains": run_method(member, tissue, labels).domains}
    fitted = fit.fit_method(method, K if method.uses_k else None, SEED, "cpu", tissue, revealed, **inputs)
    cluster = method.clustering and registry.get_clustering(method.clustering)
    refine = method.refinement and registry.get_refinement(method.refinement)
    assigned = fit.assign_domains(cluster, refine, K, SEED, fitted, (tissue.coords, tissue.sections))
    return Result(method, fitted.get("embedding"), assigned["domains"])


def assert_loss_decreases(curve, name):
    assert curve[-1] < MAX_LOSS_RATIO * curve[0], f"The loss {name!r} went from {curve[0]} to {curve[-1]}."


@pytest.fixture(scope="module", autouse=True)
def use_small_image_encoders(resnet_weights):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setitem(simclr.CONFIG_BY_BUDGET, "light", replace(simclr.CONFIG_BY_BUDGET["light"], steps=10))
        monkeypatch.setitem(deepst.LIGHT_TILE_PIXELS, "resnet50", 32)
        monkeypatch.setitem(SHORT_PARAMETERS, "weights", resnet_weights)
        yield


@pytest.fixture(scope="module", params=registry.METHODS)
def method_name(request):
    return request.param


@pytest.fixture(scope="module")
def method(method_name):
    return registry.get_method_class(method_name)()


@pytest.fixture(scope="module")
def method_sample(method, simulated):
    """A sample with clear domains that meets the method's needs."""
    if method.name == "scanorama":
        pytest.importorskip("scanorama")
    return simulated(sections=2, batch_effect=0) if "sections" in method.needs else simulated()


@pytest.fixture(scope="module")
def input_tissue(method_sample):
    """The copy of the tissue from which `result` is computed."""
    return copy.deepcopy(method_sample.tissue)


@pytest.fixture(scope="module")
def result(method, input_tissue, method_sample):
    return run_method(method, input_tissue, method_sample.labels.codes)


def test_method_has_its_registered_name(method, method_name):
    assert method.name == method_name


def test_method_returns_k_domains(result):
    assert set(result.domains) == set(range(K))


@pytest.mark.usefixtures("result")
def test_method_does_not_modify_the_tissue(input_tissue, method_sample):
    assert (input_tissue.x != method_sample.tissue.x).nnz == 0
    np.testing.assert_array_equal(input_tissue.coords, method_sample.tissue.coords)


def test_method_recovers_clear_domains(result, method_sample, request):
    if result.method.kind == "control":
        pytest.skip("a control uses no expression")
    if result.method.name == "mender":
        request.applymarker(pytest.mark.xfail(reason="the authors' code also scores under 0.5 for 4 of 10 seeds"))
    assert adjusted_rand_score(method_sample.labels.codes, result.domains) > 0.5


@pytest.mark.slow
def test_method_gives_identical_results_in_any_coordinate_unit(method, result, method_sample):
    tissue = method_sample.tissue
    images = tuple(replace(image, scale=image.scale * 64) for image in tissue.images)

    actual = run_method(method, replace(tissue, coords=tissue.coords / 64, images=images), method_sample.labels.codes)

    np.testing.assert_array_equal(actual.embedding, result.embedding)
    np.testing.assert_array_equal(actual.domains, result.domains)


def test_method_with_a_network_lowers_its_losses(result):
    """Untrained networks also recover clear domains, so the ARI cannot detect a broken optimiser."""
    method = result.method
    if TRAINING_PARAMETERS.isdisjoint(get_parameters(method)):
        pytest.skip("trains no network")
    if method.name in ("ae", "spagcn"):
        pytest.skip("reports no loss curve, and has a test of its own")
    curves = {name: curve for name, curve in method.losses().items() if name not in UNCHECKED_CURVES}
    assert curves
    for name, curve in curves.items():
        assert_loss_decreases(curve, name)


def test_ae_lowers_its_validation_loss(sample, monkeypatch):
    curves = []
    train_autoencoder = autoencoder.train_autoencoder

    def train_and_record_curve(*args):
        code, curve = train_autoencoder(*args)
        curves.append(curve)
        return code, curve

    monkeypatch.setattr(autoencoder, "train_autoencoder", train_and_record_curve)

    run_method(registry.get_method_class("ae")(), sample.tissue, sample.labels.codes)

    (curve,) = curves
    assert_loss_decreases(curve, "validation")


def test_spagcn_separates_domains_better_than_its_untrained_network(sample, monkeypatch):
    def measure_separation():
        result = run_method(registry.get_method_class("spagcn")(), sample.tissue, sample.labels.codes)
        return calinski_harabasz_score(result.embedding, sample.labels.codes)

    trained_score = measure_separation()
    monkeypatch.setattr(torch.optim.Adam, "step", lambda _: None)
    untrained_score = measure_separation()

    assert trained_score > 2 * untrained_score


@pytest.mark.parametrize(
    "values", ["counts", *(pytest.param(name, marks=pytest.mark.slow) for name in ("log", "scaled"))]
)
def test_method_handles_degenerate_input(method, method_sample, values, monkeypatch):
    """The tissue has empty spots, empty genes, duplicate coordinates, and no array positions."""
    # GraphST's vote of 50 neighbours would span half of this tissue, and leave one domain.
    monkeypatch.setattr("tissuebench.methods.blocks.clustering.refinement.MAJORITY_NEIGHBOUR_COUNT", 6)
    spots = np.arange(0, 300, 3)
    tissue = method_sample.tissue.take(spots).with_genes(np.arange(20))
    x = tissue.x.toarray()
    x[:3] = 0
    x[:, :2] = 0
    x = {"counts": x, "log": np.log1p(x), "scaled": np.log1p(x) - np.log1p(x).mean(axis=0)}[values]
    coords = tissue.coords.copy()
    coords[5:9] = coords[4]
    tissue = replace(tissue, x=csr_array(x), values=values, coords=coords, grid=None)
    if reason := method.get_skip_reason(tissue, labelled=True):
        pytest.skip(reason)

    actual = run_method(method, tissue, method_sample.labels.codes[spots])

    if actual.embedding is not None:
        assert np.isfinite(actual.embedding).all()
        assert actual.embedding.std() > 0
    assert len(actual.domains) == 100
    assert len(set(actual.domains)) > 1
