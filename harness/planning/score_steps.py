"""Construct the scoring steps of a sample."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from tissuebench.datasets.sample import Sample
from tissuebench.datasets.subsample import METRIC_MAX_SPOTS, subsample_indices
from tissuebench.harness.core.hashing import compute_hash
from tissuebench.harness.core.step import HashedInput, Step
from tissuebench.harness.steps.builder import StepBuilder
from tissuebench.harness.steps.score import Metrics, compute_common_space, compute_integration_scores, compute_scores
from tissuebench.harness.steps.tracks import Track
from tissuebench.methods.interface import Feature
from tissuebench.metrics import registry
from tissuebench.metrics.trajectory import get_layer_order

METRIC_ARGUMENTS = ("label_metrics", "spatial_metrics", "embedding_metrics", "custom_input_metrics")


class ScoreStepBuilder:
    """Builds the scoring steps of one sample.

    Args:
        builder: The sample's step builder.
        sample: The sample.
        plugin_metrics: The `@metric` functions, by name.
    """

    def __init__(self, builder: StepBuilder, sample: Sample, plugin_metrics: Metrics) -> None:
        tissue = sample.tissue
        self._builder = builder
        self._arguments = {
            "label_metrics": _import_metrics(registry.LABEL_METRICS) | plugin_metrics,
            "spatial_metrics": _import_metrics(registry.SPATIAL_METRICS),
            "embedding_metrics": _import_metrics(registry.EMBEDDING_METRICS),
            "custom_input_metrics": _import_metrics(registry.CUSTOM_INPUT_METRICS),
            "layer_order": [] if sample.labels is None else get_layer_order(list(map(str, sample.labels.categories))),
        }
        self._integration_metrics = _import_metrics(registry.INTEGRATION_METRICS) if tissue.n_sections > 1 else {}
        counts = tissue.x if tissue.values == "counts" else None
        if counts is not None and tissue.n_spots > METRIC_MAX_SPOTS:
            counts = counts[subsample_indices(tissue.n_spots, METRIC_MAX_SPOTS)]
        self._counts = HashedInput(compute_hash(builder.tissue.key, "counts", METRIC_MAX_SPOTS), counts)
        self._common_space_step = builder.build_feature_step(Feature(compute_common_space))

    def build_score_step(self, fit_step: Step, cluster_step: Step, track: Track) -> Step:
        """Build the step that computes every metric of one result against the scored labels of `track`."""
        fit_inputs: dict[str, Step | HashedInput] = {
            "fit_result": fit_step,
            "labels": track.scored_labels,
            "layout": self._builder.layout,
        }
        inputs = fit_inputs | {"cluster_result": cluster_step, "common_space": self._common_space_step}
        inputs["counts"] = self._counts
        if self._integration_metrics:  # all clusterings of a fit share this step
            arguments = {"integration_metrics": self._integration_metrics}
            inputs["integration_scores"] = self._builder.build_step(compute_integration_scores, arguments, fit_inputs)
        return self._builder.build_step(compute_scores, self._arguments, inputs)


def split_score_step(score_step: Step) -> dict[str, Step]:
    """Derive a step for each metric, to run if the combined step fails, so that one metric does not fail the others.

    Args:
        score_step: A result of `ScoreStepBuilder.build_score_step`.

    Returns:
        The steps by metric name. Each has only the parent steps that its metric needs.
    """
    integration_step = score_step.inputs.get("integration_scores")
    shared_inputs = {
        name: source for name, source in score_step.inputs.items() if name not in ("common_space", "integration_scores")
    }

    def derive_step(metric_name: str, group: str | None, **inputs: Step | HashedInput) -> Step:
        arguments: dict[str, Any] = score_step.arguments | {name: {} for name in METRIC_ARGUMENTS}
        if group:
            arguments[group] = {metric_name: score_step.arguments[group][metric_name]}
        key = compute_hash(score_step.key, metric_name)
        return replace(score_step, key=key, arguments=arguments, inputs=shared_inputs | inputs)

    steps = {name: derive_step(name, group) for group in METRIC_ARGUMENTS for name in score_step.arguments[group]}
    steps["coherence"] = derive_step(
        "coherence", "custom_input_metrics", common_space=score_step.inputs["common_space"]
    )
    if isinstance(integration_step, Step):
        for name, metric in integration_step.arguments["integration_metrics"].items():
            key = compute_hash(integration_step.key, name)
            parent = replace(integration_step, key=key, arguments={"integration_metrics": {name: metric}})
            steps[name] = derive_step(name, None, integration_scores=parent)
    return steps


def _import_metrics(group: dict[str, tuple[str, str]]) -> Metrics:
    return {name: resolve_name(f"tissuebench.metrics.{location}") for name, (location, _) in group.items()}
