"""`tissuebench.read`, `fit` and `score`."""

import inspect
import os
import random
import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
import threadpoolctl
import torch
from sklearn.metrics import adjusted_rand_score, silhouette_score

import tissuebench as tb

PARAMS = {"smooth-pca": {}, "stagate": {"epochs": 5}, "dr-sc": {}, "noisy": {}}


class Noisy(tb.Method):
    """Draws from every global generator, and modifies its input."""

    name = "noisy"
    clustering = "kmeans"

    def fit(self, task):
        task.tissue.x.data[:] = 0
        shape = (task.tissue.n_spots, 2)
        self.embedding = np.random.random(shape) + torch.rand(shape).numpy() + random.random()  # noqa: NPY002

    def embed(self):
        return self.embedding

    def outputs(self):
        return {"height": self.embedding[:, 0]}


@pytest.fixture
def adata(sample):
    return sample.to_anndata()


@pytest.fixture(scope="module")
def benchmark_run(open_workspace):
    from tissuebench.harness import Suite
    from tissuebench.harness.inputs.run_inputs import InMemoryInputs
    from tissuebench.harness.runner import execute_plan, prepare_plan
    from tissuebench.harness.storage.store import Store

    with open_workspace() as workspace:
        suite = Suite(data=workspace.sample_path, methods=list(PARAMS), params=PARAMS, seeds=2, device="cpu")
        plan = prepare_plan(suite, in_memory=InMemoryInputs(extensions=[define_noisy_method()]))
        store = Store(workspace.directory / "out")
        with store.lock():
            return execute_plan(plan, store, progress=False)


def define_noisy_method():
    """A worker cannot import this module, so it gets a local copy of the class, as of a notebook."""
    namespace = {"tb": tb, "np": np, "torch": torch, "random": random, "__name__": "__main__"}
    exec(inspect.getsource(Noisy), namespace)
    return namespace["Noisy"]


def get_native_row(run, name):
    return run.results.query("method == @name and seed == 1 and clustering == 'native'").iloc[0]


def capture_global_state():
    return {
        "python": random.getstate(),
        "numpy": np.random.get_state()[1].tobytes(),  # noqa: NPY002
        "torch": torch.get_rng_state().numpy().tobytes(),
        "torch threads": torch.get_num_threads(),
        "thread pools": {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()},
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "fills memory": torch.utils.deterministic.fill_uninitialized_memory,
        "environment": dict(os.environ),
    }


def test_import_loads_no_large_library():
    code = "import sys, tissuebench; print(sorted({'numpy', 'pandas', 'torch', 'ray'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize("name", tb.__all__)
def test_public_name_has_docstring(name):
    assert getattr(tb, name).__doc__


@pytest.mark.parametrize("name", PARAMS)
def test_fit_gives_domains_of_benchmark(name, adata, benchmark_run):
    tb.fit(adata, Noisy if name == "noisy" else name, seed=1, device="cpu", **PARAMS[name])
    expected = benchmark_run.read_domains(get_native_row(benchmark_run, name)["result_id"])
    np.testing.assert_array_equal(adata.obs[name].cat.codes, expected)


def test_score_gives_scores_of_benchmark(adata, benchmark_run):
    actual = tb.score(tb.fit(adata, "smooth-pca", seed=1, copy=True), "smooth-pca")
    expected = get_native_row(benchmark_run, "smooth-pca")[benchmark_run.manifest["measures"]].dropna()
    pd.testing.assert_series_equal(actual, expected.drop(["seconds", "peak_mb"]).astype(float), check_names=False)


def test_fit_restores_global_state(adata):
    tb.fit(adata, "stagate", epochs=1, device="cpu")  # loads the libraries
    torch.use_deterministic_algorithms(False)
    torch.utils.deterministic.fill_uninitialized_memory = True
    with threadpoolctl.threadpool_limits(3):
        expected = capture_global_state()
        tb.fit(adata, "stagate", epochs=1, seed=5, device="cpu")
        tb.fit(adata, Noisy)
        assert capture_global_state() == expected


def test_fit_trains_inside_no_grad(adata):
    with torch.no_grad():
        tb.fit(adata, "stagate", epochs=3, device="cpu")
    (losses,) = adata.uns["stagate"]["losses"].values()
    assert losses[-1] < losses[0]


def test_fit_leaves_expression_values_unchanged(adata):
    expected = adata.X.copy()
    tb.fit(adata, Noisy)
    assert (expected != adata.X).nnz == 0


def test_fit_with_copy_leaves_original_unchanged(adata):
    result = tb.fit(adata, "kmeans", key_added="mine", copy=True)
    assert "mine" not in adata.obs
    assert list(result.obs["mine"].cat.categories) == ["0", "1", "2"]
    assert result.obsm["X_mine"].shape == (300, 30)


def test_fit_result_can_be_saved(adata, tmp_path):
    tb.fit(adata, "banksy", n_domains=2)
    adata.write_h5ad(tmp_path / "fitted.h5ad")
    actual = anndata.read_h5ad(tmp_path / "fitted.h5ad")
    assert actual.obs["banksy"].nunique() == 2
    assert actual.uns["banksy"]["params"]["components"] == 20


def test_fit_replaces_fields_of_previous_fit(adata):
    tb.fit(adata, Noisy, key_added="mine")
    assert "mine_height" in adata.obs
    tb.fit(adata, "bayesspace", sweeps=10, key_added="mine")
    assert "mine_height" not in adata.obs
    assert "X_mine" not in adata.obsm


def test_fit_leaves_filtered_spots_missing(adata):
    counts = np.asarray(adata.X.sum(axis=1)).ravel()
    threshold = int(np.median(counts))
    tb.fit(adata, "kmeans", read_options={"min_counts": threshold})
    np.testing.assert_array_equal(adata.obs["kmeans"].isna(), counts < threshold)


def test_fit_separates_interleaved_sections(simulated):
    adata = simulated(sections=2).to_anndata()[np.random.default_rng(0).permutation(300)].copy()
    tb.fit(adata, "smooth-pca")
    agreements = []
    for section, obs in adata.obs.groupby("section", observed=True):
        assert obs["smooth-pca"].str.startswith(f"{section}/").all()
        agreements.append(adjusted_rand_score(obs["label"], obs["smooth-pca"]))
    assert min(agreements) > 0.7
    assert tb.score(adata, "smooth-pca")["ari"] == pytest.approx(np.mean(agreements))


def test_score_excludes_revealed_labels(adata):
    is_revealed = np.arange(adata.n_obs) % 10 == 0
    adata.obs["partial"] = adata.obs["label"].where(is_revealed)
    tb.fit(adata, "nearest-label", labels="partial")
    hidden = adata.obs[~is_revealed]
    expected = adjusted_rand_score(hidden["label"], hidden["nearest-label"])
    assert tb.score(adata, "nearest-label")["ari"] == pytest.approx(expected)


def test_score_accepts_domains_of_another_tool(adata):
    adata.obs["halves"] = np.where(adata.obsm["spatial"][:, 0] > np.median(adata.obsm["spatial"][:, 0]), "a", "b")
    actual = tb.score(adata, "halves", use_rep="spatial")
    assert actual["ari"] == pytest.approx(adjusted_rand_score(adata.obs["label"], adata.obs["halves"]))
    assert actual["silhouette"] == pytest.approx(silhouette_score(adata.obsm["spatial"], adata.obs["halves"]), abs=1e-4)


def test_read_applies_options(sample_path, sample):
    actual = tb.read(sample_path, select={"label": list(sample.labels.categories[:2])})
    assert actual.n_obs == (sample.labels.codes < 2).sum()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda adata: tb.fit(adata, "bansky"), "Did you mean 'banksy'"),
        (lambda adata: tb.fit(adata, "banksy", weigth=1), "Did you mean 'weight'"),
        (lambda adata: tb.fit(adata, "banksy", weight=2), "banksy.weight"),
        (lambda adata: tb.fit(adata, "banksy", n_domains=0), "K is a whole number"),
        (lambda adata: tb.fit(adata, "banksy", n_domains=[2, 3]), "Give one number"),
        (lambda adata: tb.fit(adata, "banksy", seed=-1), "`seed` is -1"),
        (lambda adata: tb.fit(adata, "banksy", device="tpu"), "device"),
        (lambda adata: tb.fit(adata, "banksy", key_added="label"), "overwrite the annotation"),
        (lambda adata: tb.fit(adata, "harmony"), "needs several sections"),
        (lambda adata: tb.fit(adata, dict), "is not a method"),
        (lambda adata: tb.fit("slide.h5ad", "banksy"), "not an AnnData"),
        (lambda adata: tb.score(adata, "leiden"), "Unknown column of obs 'leiden'"),
        (lambda adata: tb.read("missing.h5ad"), "does not exist"),
        (lambda adata: tb.read("missing.h5ad", min_count=1), "Did you mean 'min_counts'"),
        (lambda adata: tb.simulate(spots=1), "spots"),
        (lambda adata: tb.run(data=adata, seeds="many"), "seeds"),
        (lambda adata: tb.run(data=adata, method="kmeans"), "Did you mean 'methods'"),
        (lambda adata: tb.run(data=adata, methods=[]), "is empty"),
        (lambda adata: tb.run(data=[3], methods="kmeans"), "data"),
        (lambda adata: tb.run(adata), "Use `data=`"),
    ],
)
def test_invalid_input_raises_input_error(call, message, adata):
    with pytest.raises(tb.InputError, match=message):
        call(adata)


def test_first_fit_restores_flags_of_torch_that_it_imports():
    code = (
        "import tissuebench as tb; tb.fit(tb.simulate(spots=100, genes=20), 'stagate', epochs=1, device='cpu');"
        "import torch; print(torch.are_deterministic_algorithms_enabled())"
    )
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True).strip() == "False"
