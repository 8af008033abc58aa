"""Each method from values to its fit, and each clustering and refinement."""

import importlib
from dataclasses import replace
from functools import partial

import numpy as np
import torch._dynamo  # an optimiser would import it within the timing
from measuring import Skipped, measure_cost, measure_cost_and_result
from shortening import LoopExtrapolator

from tissuebench.harness import load_suite
from tissuebench.harness.core.step import Step
from tissuebench.harness.execution.step_process import retain_freed_memory
from tissuebench.harness.inputs.method_grid import get_parameters
from tissuebench.harness.runner import prepare_plan
from tissuebench.methods import registry

# These loops stop on convergence, so their total cannot be projected. One iteration of each is timed.
EARLY_STOPPING_LIMITS = {"ae_epochs": 1, "rounds": 1}


class StepTimer:
    """Measures each step of a plan once. As in a run, a method's cost includes all of its ancestors."""

    def __init__(self):
        self.outcomes = {}

    def sum_costs(self, step):
        costs = self.run_step(step)[0].values()
        reductions = {"seconds": sum, "peak_mb": max, "projected": any}
        return {name: reduce(cost[name] for cost in costs) for name, reduce in reductions.items()}

    def run_step(self, step):
        """Return the costs of `step` and its ancestors by key, and its arrays."""
        if step.key not in self.outcomes:
            costs = {key: cost for parent in step.iter_parents() for key, cost in self.run_step(parent)[0].items()}
            inputs = {
                name: self.run_step(source)[1] if isinstance(source, Step) else source.value
                for name, source in step.inputs.items()
            }
            costs[step.key], arrays = measure_cost_and_result(partial(_set_up_step, step, inputs))
            self.outcomes[step.key] = (costs, arrays)
        return self.outcomes[step.key]


def _set_up_step(step, inputs):
    torch.set_num_threads(1)
    if step.uses_torch:
        retain_freed_memory()
    extrapolator = LoopExtrapolator()

    def run_step():
        arrays = step.function(**step.arguments, **inputs)
        return Skipped(extrapolator.seconds, arrays)

    return run_step


def iter_method_cases(sample, names=tuple(registry.METHODS)):
    params = {}
    for name in names:
        parameters = get_parameters(registry.get_method_class(name)())
        params[name] = {key: value for key, value in EARLY_STOPPING_LIMITS.items() if key in parameters}
    suite = load_suite("quick", methods=names, params=params, seeds=1, threads=1, device="cpu", split="random")
    plan = prepare_plan(suite, [replace(sample, domains=(len(sample.labels.categories),))])
    for module in [*plan.code.source_modules, *plan.code.library_modules]:
        importlib.import_module(module)
    timer = StepTimer()
    for trial in plan.trials:
        if not trial.skip_reason:
            yield trial.method.name, partial(timer.sum_costs, trial.results[0].fit_step)


def iter_joint_cases(sample):
    """The methods that need several sections, on the four quarters of the slide."""
    coords = sample.tissue.coords
    tissue = replace(sample.tissue, sections=(coords > np.median(coords, axis=0)) @ [1, 2], images=())
    names = [name for name in registry.METHODS if "sections" in registry.get_method_class(name).needs]
    return iter_method_cases(replace(sample, tissue=tissue, section_names=tuple("abcd")), names)


def simulate_embedding(sample):
    """Thirty dimensions in which the domains overlap."""
    rng = np.random.default_rng(0)
    labels = sample.labels.codes
    return (rng.normal(0, 0.6, (labels.max() + 1, 30))[labels] + rng.normal(size=(len(labels), 30))).astype(np.float32)


def iter_clustering_cases(sample):
    tissue = sample.tissue
    embedding = simulate_embedding(sample)
    labels = sample.labels.codes.astype(int)
    workloads = {
        name: partial(registry.get_clustering(name), embedding, labels.max() + 1, 0) for name in registry.CLUSTERINGS
    }
    for name in registry.REFINEMENTS:
        workloads[name] = partial(registry.get_refinement(name), labels, tissue.coords, tissue.sections)
    return ((name, partial(measure_cost, lambda workload=workload: workload)) for name, workload in workloads.items())
