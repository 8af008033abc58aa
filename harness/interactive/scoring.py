"""`tissuebench.score`: compute the benchmark's metrics for the domains in an `AnnData`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.datasets.sample import Sample
from tissuebench.datasets.tissue import iter_group_indices
from tissuebench.harness.core.step import Arrays, HashedInput
from tissuebench.harness.interactive.fitting import REVEALED_SUFFIX
from tissuebench.harness.interactive.local_fit import create_local_builder, create_local_executor
from tissuebench.harness.interactive.reading import convert_to_sample
from tissuebench.harness.planning.score_steps import ScoreStepBuilder
from tissuebench.harness.steps.tracks import build_label_free_track
from tissuebench.metrics.registry import METRICS


def score(
    adata: AnnData,
    key: str,
    labels: str | None = None,
    *,
    use_rep: str | None = None,
    read_options: dict[str, Any] | None = None,
) -> pd.Series:
    """Score domains with every metric that is defined on them, as a benchmark would.

    Sections that `fit` fitted separately are scored separately, and their scores are averaged. The labels that a
    semi-supervised method received are not scored.

    Args:
        adata: The data. It is not modified.
        key: The column of `obs` with the domains, from `fit` or from any other tool. Spots without one are scored as
            one more domain.
        labels: The column of `obs` with the annotation, by default `label`. Without one, only the label-free metrics
            are computed.
        use_rep: The key of `obsm` with the embedding. By default "X_KEY", if there is one.
        read_options: Further reading options of `tissuebench.read`. Give those that `fit` was given.

    Returns:
        The scores, by the names of `tissuebench list metrics`. The Series is named `key`.

    Raises:
        InputError: If a key does not exist, or the data is invalid.
    """
    sample, rows = convert_to_sample(adata, dict(read_options or {}) | ({"labels": labels} if labels else {}))
    if key not in adata.obs:
        raise make_unknown_name_error("column of obs", str(key), adata.obs.columns)
    if use_rep is not None and use_rep not in adata.obsm:
        raise make_unknown_name_error("key of obsm", str(use_rep), adata.obsm)
    domains = adata.obs[key].astype("category").cat.codes.to_numpy()[rows]
    embedding = adata.obsm.get(use_rep or f"X_{key}")
    if embedding is not None:
        embedding = np.asarray(embedding, dtype=np.float32)[rows]
        if not np.isfinite(embedding).all():
            raise InputError(
                f"The embedding of {key!r} has missing values. Give the `read_options` that `fit` was given."
            )
    if key + REVEALED_SUFFIX in adata.obs and sample.labels is not None:
        hidden_labels = sample.labels.copy()
        hidden_labels[adata.obs[key + REVEALED_SUFFIX].to_numpy(dtype=bool)[rows]] = np.nan
        if hidden_labels.isna().all():
            raise InputError(f"{key!r} was fitted with all of these labels. Score it on a column with further labels.")
        sample = replace(sample, labels=hidden_labels)

    fit_record = adata.uns.get(key)
    groups = [np.arange(len(rows))]
    if isinstance(fit_record, dict) and not fit_record.get("joint", True):
        groups = list(iter_group_indices(sample.tissue.sections))
    scores = [
        _score_part(
            sample.take(indices) if len(groups) > 1 else sample,
            domains[indices],
            None if embedding is None else embedding[indices],
        )
        for indices in groups
    ]
    return pd.DataFrame(scores).mean().dropna().rename(key)


def _score_part(sample: Sample, domains: np.ndarray, embedding: np.ndarray | None) -> dict[str, float]:
    arrays = {"domains": np.unique(domains, return_inverse=True)[1].astype(np.int32)}
    if embedding is not None:
        arrays["embedding"] = embedding
    builder = create_local_builder(sample)
    result_step = builder.build_step(_return_arrays, {}, {"arrays": HashedInput("result", arrays)})
    track = build_label_free_track(sample)
    score_step = ScoreStepBuilder(builder, sample, {}).build_score_step(result_step, result_step, track)
    scores = create_local_executor().compute_arrays(score_step)
    return {name: float(scores[name]) for name in METRICS if name in scores}


def _return_arrays(arrays: Arrays) -> Arrays:
    return arrays
