"""Every method that can use a GPU, scheduled by Ray on a real one."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from tissuebench.harness import Suite, run
from tissuebench.harness.cli import main
from tissuebench.harness.inputs.method_grid import get_parameters
from tissuebench.methods import registry

pytestmark = pytest.mark.gpu

SHORT_PARAMETERS = {"epochs": 200, "dec_epochs": 20, "ae_epochs": 40, "steps": 40, "rounds": 1}
MAX_ARI_DIFFERENCE = 0.15  # the devices draw different random numbers, so they differ as two seeds do
MEMORY_PLUGIN = """
import torch
from tissuebench.methods.interface import Method

class Oversized(Method):
    name = "oversized"
    gpu = True
    def fit(self, task):
        torch.empty(2 * torch.cuda.mem_get_info()[1], dtype=torch.uint8, device=task.device)
"""


def get_native_scores(finished_run):
    return finished_run.results.query("clustering == 'native'").groupby("method")["ari"].mean()


@pytest.fixture(scope="module")
def run_gpu_methods(simulated, resnet_weights, tmp_path_factory):
    """A function that runs the GPU methods on two sections jointly, in new directories and with an empty cache."""
    sample_path = tmp_path_factory.mktemp("data") / "slides.h5ad"
    simulated(spots=600, sections=2, batch_effect=0).to_anndata().write_h5ad(sample_path)
    short_parameters = SHORT_PARAMETERS | {"weights": resnet_weights}
    params = {
        name: {key: value for key, value in short_parameters.items() if key in get_parameters(method_class())}
        for name in registry.METHODS
        if (method_class := registry.get_method_class(name)).gpu
    }
    build_suite = partial(Suite, data=sample_path, joint=True, methods=list(params), params=params, seeds=2)

    def run_on_device(device):
        directory = tmp_path_factory.mktemp(device)
        suite = build_suite(device=device, out=directory / "out", cache=directory / "cache")
        return run(suite, progress=False), suite.output_directory

    return run_on_device


@pytest.fixture(scope="module")
def gpu_run(run_gpu_methods):
    return run_gpu_methods("cuda")


def test_every_gpu_method_runs_on_the_gpu(gpu_run):
    results = gpu_run[0].results
    assert set(results["status"]) == {"ok"}
    assert set(results["device"]) == {"cuda"}


def test_gpu_scores_agree_with_the_cpu(gpu_run, run_gpu_methods):
    cpu_scores = get_native_scores(run_gpu_methods("cpu")[0])
    pd.testing.assert_series_equal(get_native_scores(gpu_run[0]), cpu_scores, atol=MAX_ARI_DIFFERENCE)


def test_second_run_has_identical_embeddings_and_domains(gpu_run, run_gpu_methods):
    first_run, second_run = gpu_run[0], run_gpu_methods("cuda")[0]
    for result_id in first_run.records:
        np.testing.assert_equal(second_run.fitted(result_id), first_run.fitted(result_id))
        np.testing.assert_array_equal(second_run.read_domains(result_id), first_run.read_domains(result_id))


def test_gpu_run_is_reproduced(gpu_run):
    assert main(["reproduce", str(gpu_run[1])]) == 0


def test_gpu_memory_error_fails_only_its_trial(sample_path, tmp_path):
    plugin_path = tmp_path / "oversized.py"
    plugin_path.write_text(MEMORY_PLUGIN)
    suite = Suite(
        data=sample_path, plugins=plugin_path, methods="oversized,stagate", seeds=1, device="cuda", out=tmp_path / "out"
    )
    results = run(suite, progress=False).results.query("clustering == 'native'")
    assert results.set_index("method")["status"].to_dict() == {"oversized": "oom", "stagate": "ok"}
