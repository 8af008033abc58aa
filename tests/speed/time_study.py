"""The report of a study of DLPFC's size. Its steps are written straight into a store, and no method runs."""

import subprocess
import sys
from functools import partial

import numpy as np
from inputs import simulate_input
from measuring import time_call
from time_harness import create_directory

from tissuebench.harness import load_suite
from tissuebench.harness.runner import execute_plan, prepare_plan
from tissuebench.harness.steps.fit import LOSS_PREFIX, OUTPUT_PREFIX
from tissuebench.harness.storage.npz import pack_arrays
from tissuebench.harness.storage.store import Store

NETWORKS = ["deepst", "deepst-noaug", "deepst-nomorph", "sgate-slg", "deepst-2025", "stmvc", "ae"]
NETWORKS += ["spagcn", "sedr", "stagate", "graphst"]  # these have training curves
OTHER_METHODS = ["kmeans", "seurat", "giotto", "squidpy", "stlearn", "bayesspace", "dr-sc", "clustermap", "banksy"]
OTHER_METHODS += ["smooth-pca", "consensus", "coordinates", "random", "nearest-label"]
METHODS_WITH_OUTPUTS = ("stmvc", "consensus")
SLICE_COUNT = 12
SEED_COUNT = 3
SLICE_SETTINGS = {"spots": 3600, "genes": 5000, "layers": 7, "islands": 0, "depth": 0.2}
EMBEDDING_DIMENSIONS = 30
EPOCH_COUNT = 500

# The command `report`, without its update of MLflow.
REPORT_SCRIPT = """
import sys
from tissuebench.harness.outputs.tables import write_outputs
from tissuebench.harness.storage.run import open_run

write_outputs(open_run(sys.argv[1]))
"""


def write_study(directory, slice_count=SLICE_COUNT):
    """Write the slices and the store of a finished run to `directory`, and return the output directory."""
    data = []
    for index in range(slice_count):
        path = directory / f"slice-{index}.h5ad"
        simulate_input(**SLICE_SETTINGS, seed=index).to_anndata().write_h5ad(path)
        data.append({"path": path, "donor": f"donor {index // 4}"})
    suite = load_suite(data=data, methods=[*NETWORKS, *OTHER_METHODS], seeds=SEED_COUNT, out=directory / "out")
    plan = prepare_plan(suite)
    rng = np.random.default_rng(0)
    with (store := Store(suite.output_directory)).lock():
        for trial in plan.trials:
            write_trial_steps(store, trial, plan.metric_columns, rng)
        results = execute_plan(plan, store, progress=False).results
    assert (results["status"] == "ok").all()
    return suite.output_directory


def write_trial_steps(store, trial, metric_columns, rng):
    labels = trial.sample.labels.codes.astype(int)
    class_count = labels.max() + 1
    embedding = rng.normal(size=(len(labels), EMBEDDING_DIMENSIONS)) + 3 * np.eye(EMBEDDING_DIMENSIONS)[labels]
    fit_arrays = {"embedding": embedding.astype(np.float32)}
    if trial.method.name in NETWORKS:
        fit_arrays[f"{LOSS_PREFIX}total"] = 1 / np.arange(1, EPOCH_COUNT + 1) + rng.normal(0, 0.01, EPOCH_COUNT)
    if trial.method.name in METHODS_WITH_OUTPUTS:
        fit_arrays[f"{OUTPUT_PREFIX}confidence"] = rng.random(len(labels))
    costs = {"fit": {"seconds": rng.lognormal(2), "peak_mb": rng.uniform(100, 2000), "device": "cpu"}}
    for result in trial.results:
        is_wrong = rng.random(len(labels)) < rng.uniform(0.05, 0.4)
        domains = np.where(is_wrong, rng.integers(class_count, size=len(labels)), labels)
        scores = {name: rng.random() for name in metric_columns if name not in ("seconds", "peak_mb")}
        store.write_step(result.fit_step, pack_arrays(fit_arrays, costs))
        store.write_step(result.cluster_step, pack_arrays({"domains": domains}, costs))
        store.write_step(result.score_step, pack_arrays(scores, costs))


def time_study_report():
    """Time a first report in a new process, which imports the libraries, reads the slices and runs the analyses."""
    command = [sys.executable, "-c", REPORT_SCRIPT, write_study(create_directory())]
    return {"seconds": time_call(partial(subprocess.run, command, check=True))}


def iter_study_cases(_sample):
    yield f"{len(NETWORKS) + len(OTHER_METHODS)} × {SLICE_COUNT} × {SEED_COUNT}", time_study_report
