"""Time each metric on the spots that the harness would give it."""

import inspect
from functools import partial
from pkgutil import resolve_name

import numpy as np
from measuring import measure_cost
from time_methods import simulate_embedding

from tissuebench.datasets.subsample import METRIC_MAX_SPOTS, subsample_indices
from tissuebench.harness.steps.score import compute_common_space
from tissuebench.metrics.neighbours import build_neighbour_graph
from tissuebench.metrics.registry import INTEGRATION_METRICS, METRICS

SUBSAMPLED_METRICS = ("gini", "trajectory", "coherence", "rogue")
TIMED_ARGUMENTS = ("graph", "space")  # computing them counts as part of the metric's time


def iter_metric_cases(sample):
    return ((name, partial(measure_cost, partial(_set_up_metric, name, sample))) for name in METRICS)


def _set_up_metric(name, sample):
    metric = resolve_name(f"tissuebench.metrics.{METRICS[name][0]}")
    tissue = sample.tissue
    indices = subsample_indices(tissue.n_spots, METRIC_MAX_SPOTS if name in SUBSAMPLED_METRICS else tissue.n_spots)
    labels = sample.labels.codes[indices].astype(int)
    embedding = simulate_embedding(sample)[indices]
    factories = {
        "labels": lambda: labels,
        "domains": lambda: np.where(indices % 5, labels, indices % 7),
        "embedding": lambda: embedding,
        "coords": lambda: tissue.coords,
        "sections": lambda: indices % 3 if name in INTEGRATION_METRICS else tissue.sections,
        "counts": lambda: tissue.x[indices],
        "graph": lambda: build_neighbour_graph(embedding),
        "space": lambda: compute_common_space(tissue),
        "order": lambda: range(5),
    }
    parameters = inspect.signature(metric).parameters.keys() & factories.keys()
    arguments = {parameter: factories[parameter]() for parameter in parameters.difference(TIMED_ARGUMENTS)}

    def run_metric():
        timed_arguments = {parameter: factories[parameter]() for parameter in parameters.intersection(TIMED_ARGUMENTS)}
        return metric(**arguments, **timed_arguments)

    return run_metric
