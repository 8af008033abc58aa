"""The scoring steps, which are the only steps that receive hidden labels."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tissuebench.datasets.subsample import METRIC_MAX_SPOTS, subsample_indices
from tissuebench.datasets.tissue import Tissue, iter_group_indices
from tissuebench.harness.steps.fit import Arrays, Layout
from tissuebench.methods.blocks.preprocessing import variable_gene_components
from tissuebench.methods.blocks.spatial import nearest
from tissuebench.metrics.common_space import compute_spatial_factors
from tissuebench.metrics.neighbours import build_neighbour_graph

Metrics = dict[str, Callable[..., float]]

SECTION_PREFIX = "section/"
COMMON_SPACE_GENE_COUNT = 2000
COMMON_SPACE_COMPONENT_COUNT = 30
COMMON_SPACE_NEIGHBOUR_COUNT = 6


def compute_common_space(tissue: Tissue) -> np.ndarray:
    """Compute the method-independent space in which `coherence` compares domains without labels.

    Returns:
        The spatial factors of the fixed subsample, (min(spots, METRIC_MAX_SPOTS), factors). The neighbours of a
        subsampled spot are searched among all spots.
    """
    indices = subsample_indices(tissue.n_spots, METRIC_MAX_SPOTS)
    neighbourhoods = np.c_[indices, nearest(tissue.coords, tissue.sections, COMMON_SPACE_NEIGHBOUR_COUNT)[indices]]
    unique_indices, inverse = np.unique(neighbourhoods, return_inverse=True)
    components = variable_gene_components(
        tissue.take(unique_indices), COMMON_SPACE_GENE_COUNT, COMMON_SPACE_COMPONENT_COUNT
    )[inverse.reshape(neighbourhoods.shape)]
    return compute_spatial_factors(components[:, 0], components[:, 1:].mean(axis=1), tissue.sections[indices])


def compute_scores(
    label_metrics: Metrics,
    spatial_metrics: Metrics,
    embedding_metrics: Metrics,
    custom_input_metrics: Metrics,
    layer_order: list[int],
    fit_result: Arrays,
    cluster_result: Arrays,
    labels: np.ndarray,
    layout: Layout,
    counts: csr_array | None,
    common_space: Arrays | None = None,
    integration_scores: Arrays | None = None,
) -> Arrays:
    """Score one result with every metric that is defined on it.

    Args:
        label_metrics: Each is called with the labels and domains of the scored spots.
        spatial_metrics: Each is called with the domains and `layout`.
        embedding_metrics: Each is called with the embedding and the domains.
        custom_input_metrics: Metrics of `registry.CUSTOM_INPUT_METRICS`.
        layer_order: The class indices of cortical layers, in anatomical order.
        fit_result: The result of `fit_method`.
        cluster_result: The result of `assign_domains`.
        labels: Class indices, (spots,), with −1 where a spot is not scored.
        layout: The coordinates and section indices.
        counts: The counts of the fixed subsample, or None if the values are not counts.
        common_space: The feature `compute_common_space`.
        integration_scores: The result of `compute_integration_scores`, which is passed through.

    Returns:
        A scalar for each metric. For several sections, also an array (sections,) for each label metric, under
        `SECTION_PREFIX`. The result is empty if `cluster_result` is.
    """
    if not cluster_result:
        return {}
    domains = cluster_result["domains"]
    embedding = fit_result.get("embedding")
    sections = layout[1]
    subsample = subsample_indices(len(domains), METRIC_MAX_SPOTS)
    has_labels = (labels >= 0).any()

    scores = _score_against_labels(label_metrics, labels, domains) | (integration_scores or {})
    scores |= {name: metric(domains, *layout) for name, metric in spatial_metrics.items()}
    if embedding is not None:
        scores |= {name: metric(embedding, domains) for name, metric in embedding_metrics.items()}

    arguments: dict[str, tuple[Any, ...]] = {}
    if common_space is not None:
        arguments["coherence"] = (common_space["value"], domains[subsample])
    if counts is not None:
        arguments["rogue"] = (counts, domains[subsample])
    if has_labels:
        arguments["spari"] = arguments["boundary_accuracy"] = (labels, domains, *layout)
    if embedding is not None and has_labels and custom_input_metrics.keys() & {"trajectory", "gini"}:
        graph = build_neighbour_graph(embedding[subsample])
        arguments["trajectory"] = (labels[subsample], domains[subsample], graph, layer_order)
        if counts is not None:
            arguments["gini"] = (counts, labels[subsample], graph)
    scores |= {name: metric(*arguments[name]) for name, metric in custom_input_metrics.items() if name in arguments}

    if sections.any():
        section_scores = [
            _score_against_labels(label_metrics, labels[indices], domains[indices])
            for indices in iter_group_indices(sections)
        ]
        for name in section_scores[0]:
            scores[SECTION_PREFIX + name] = np.array([section[name] for section in section_scores])
    return scores


def compute_integration_scores(
    integration_metrics: Metrics, fit_result: Arrays, labels: np.ndarray, layout: Layout
) -> Arrays:
    """Score how well a joint fit's embedding mixes the sections. The arguments are as in `compute_scores`.

    Returns:
        A scalar for each metric, or nothing if the fit has no embedding.
    """
    if "embedding" not in fit_result:
        return {}
    return {name: metric(fit_result["embedding"], layout[1], labels) for name, metric in integration_metrics.items()}


def _score_against_labels(label_metrics: Metrics, labels: np.ndarray, domains: np.ndarray) -> Arrays:
    scored_mask = labels >= 0
    scores: Arrays = {"n_spots": len(labels), "n_scored": int(scored_mask.sum()), "k_found": len(np.unique(domains))}
    for name, metric in label_metrics.items():
        scores[name] = float(metric(labels[scored_mask], domains[scored_mask])) if scored_mask.any() else np.nan
    return scores
