"""The feature, fit and clustering steps. None of them receives hidden labels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tissuebench.datasets.tissue import Tissue
from tissuebench.methods.interface import Method, Task

Arrays = dict[str, Any]  # as in `core.step`, which is not imported so that it stays out of these steps' source hash
Layout = tuple[np.ndarray, np.ndarray]  # the coordinates, (spots, 2 or 3), and the section indices, (spots,)

LOSS_PREFIX = "loss/"
OUTPUT_PREFIX = "output/"
# Input names have these prefixes so that they cannot collide with the names of arguments.
FEATURE_PREFIX = "feature:"
MEMBER_PREFIX = "member:"


def compute_feature(
    function: Callable[..., Any], settings: dict[str, Any], tissue: Tissue, **parents: Arrays
) -> Arrays:
    """Compute a `Feature`.

    Args:
        function: The feature's function.
        settings: Its plain arguments.
        tissue: Its first argument.
        **parents: The results of the features among its arguments, under `FEATURE_PREFIX` and the argument's name.

    Returns:
        The function's result under "value".
    """
    return {"value": function(tissue, **settings, **_select_inputs(parents, FEATURE_PREFIX, "value"))}


def fit_method(
    method: Method,
    k: int | None,
    seed: int,
    device: str,
    tissue: Tissue,
    revealed: np.ndarray,
    k_choice: Arrays | None = None,
    **parents: Arrays,
) -> Arrays:
    """Fit a method, and validate what it returns.

    Args:
        method: The method to fit.
        k: See `Task`.
        seed: See `Task`.
        device: See `Task`.
        tissue: See `Task`.
        revealed: See `Task`.
        k_choice: The result of `evaluate_k`, whose K replaces `k`.
        **parents: The results of the method's features under `FEATURE_PREFIX`, and of its members under
            `MEMBER_PREFIX`.

    Returns:
        "embedding", (spots, dimensions), if the method has one; "domains", (spots,), if it assigns them itself; and
        its loss curves and outputs under `LOSS_PREFIX` and `OUTPUT_PREFIX`.

    Raises:
        ValueError: If a returned array has the wrong shape or is not finite.
    """
    features = _select_inputs(parents, FEATURE_PREFIX, "value")
    members = _select_inputs(parents, MEMBER_PREFIX, "domains")
    method.fit(Task(tissue, int(k_choice["k"]) if k_choice else k, seed, device, features, revealed, members))
    arrays = {LOSS_PREFIX + name: np.asarray(curve, dtype=np.float32) for name, curve in method.losses().items()}
    for name, values in method.outputs().items():
        arrays[OUTPUT_PREFIX + name] = _validate_array("outputs()", np.asarray(values, dtype=np.float32), 1, tissue)
    embedding = method.embed()
    if embedding is not None:
        arrays["embedding"] = _validate_array("embed()", np.asarray(embedding, dtype=np.float32), 2, tissue)
    if method.clustering is None:
        arrays["domains"] = _validate_array("predict()", np.asarray(method.predict()), 1, tissue)
    elif embedding is None:
        raise ValueError("embed() returned None. A method without an embedding sets `clustering = None` and predicts.")
    return arrays


def assign_domains(
    cluster: Callable[..., np.ndarray] | None,
    refine: Callable[..., np.ndarray] | None,
    k: int | Callable[..., int] | None,
    seed: int,
    fit_result: Arrays,
    layout: Layout,
    k_choice: Arrays | None = None,
) -> Arrays:
    """Cluster a fit's embedding, and refine the clusters spatially.

    Args:
        cluster: `cluster(embedding, k, seed)`, or None to take the domains that the method assigned itself.
        refine: `refine(domains, coords, sections)`, or None.
        k: The number of domains, or `k(embedding, seed)`, which chooses it, or None if `k_choice` has it.
        seed: The trial's seed.
        fit_result: The result of `fit_method`.
        layout: The coordinates and section indices.
        k_choice: The result of `evaluate_k`.

    Returns:
        "domains", (spots,), int32, numbered from 0 in order of decreasing size. The result is empty if `cluster` is
        given and the fit has no embedding.
    """
    if cluster is None:
        domains = fit_result["domains"]
    elif "embedding" in fit_result:
        embedding = fit_result["embedding"]
        if k_choice:
            k = int(k_choice["k"])
        domains = cluster(embedding, k(embedding, seed) if callable(k) else k, seed)
    else:
        return {}
    domains = np.unique(domains, return_inverse=True)[1]
    if refine:
        domains = refine(domains, *layout)
    _, first_indices, domains, sizes = np.unique(domains, return_index=True, return_inverse=True, return_counts=True)
    return {"domains": np.argsort(np.lexsort((first_indices, -sizes)))[domains].astype(np.int32)}


def _select_inputs(parents: dict[str, Arrays], prefix: str, array_name: str) -> dict[str, Any]:
    return {
        name.removeprefix(prefix): arrays[array_name] for name, arrays in parents.items() if name.startswith(prefix)
    }


def _validate_array(call: str, array: np.ndarray, dimension_count: int, tissue: Tissue) -> np.ndarray:
    if array.ndim != dimension_count or len(array) != tissue.n_spots or not array.size:
        expected_shape = f"({tissue.n_spots}, dimensions)" if dimension_count == 2 else f"({tissue.n_spots},)"
        raise ValueError(f"{call} returned the shape {array.shape}, not {expected_shape}.")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{call} returned NaN or infinite values.")
    return array.astype(str) if array.dtype == object else array
