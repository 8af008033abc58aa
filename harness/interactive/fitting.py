"""`tissuebench.fit`: run one method on an `AnnData`."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.source import K
from tissuebench.datasets.tissue import iter_group_indices
from tissuebench.harness.config.suite import TrialOptions, wrap_validation_errors
from tissuebench.harness.execution.device import resolve_device_for
from tissuebench.harness.inputs.method_grid import create_method, find_method_class, get_parameters
from tissuebench.harness.inputs.samples import resolve_k
from tissuebench.harness.interactive.local_fit import LocalFit, fit_locally
from tissuebench.harness.interactive.reading import convert_to_sample
from tissuebench.harness.steps.fit import LOSS_PREFIX, OUTPUT_PREFIX
from tissuebench.harness.storage.npz import select_arrays
from tissuebench.methods.interface import Method

REVEALED_SUFFIX = "_revealed"
MAX_SEED = 2**32 - 1  # NumPy's limit


def fit(
    adata: AnnData,
    method: str | type[Method] | Method,
    *,
    n_domains: K | None = None,
    seed: int = 0,
    key_added: str | None = None,
    copy: bool = False,
    labels: str | None = None,
    joint: bool = False,
    batch_correction: bool = True,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    threads: int | None = None,
    read_options: dict[str, Any] | None = None,
    **params: Any,
) -> AnnData | None:
    """Find spatial domains with one method, in this process. The domains are those that a benchmark would find.

    The caller's random state, thread counts, determinism flags and allocator settings are unchanged afterwards.

    Args:
        adata: The data, with coordinates in `obsm["spatial"]`. It is read as its `.h5ad` file would be.
        method: A name from `tissuebench list methods`, a subclass of `Method`, or an instance of one.
        n_domains: The number of domains, "auto" or "calinski-harabasz". By default, the number of annotated classes,
            and else "auto".
        seed: The seed of all random numbers.
        key_added: KEY in the names below. By default, the method's name.
        copy: Whether to write to a copy of `adata`, and return that.
        labels: The column of `obs` with the annotation, by default `label`. Only a semi-supervised method receives
            it: all labels that are not missing.
        joint: Whether to fit several sections together. Otherwise each is fitted alone, and its domains are named
            SECTION/NUMBER.
        batch_correction: Whether to correct a joint fit for its sections, unless the method integrates them itself.
        device: "auto" uses a GPU if the method and torch can.
        threads: By default, as in a benchmark. The count can change floating-point results.
        read_options: Further reading options of `tissuebench.read`, such as `{"values_from": "counts"}`.
        **params: The method's parameters.

    Returns:
        The copy if `copy` is set, and otherwise None. These fields are set, with missing values for spots that the
        reading options leave out: `obs[KEY]`, the domains, numbered from "0" by decreasing size; `obsm["X_KEY"]`, the
        embedding, if the method has one; `obs["KEY_NAME"]` for each further output; `obs["KEY_revealed"]` for a
        semi-supervised method; and `uns[KEY]`, with the `method`, its `params` and any training `losses`.

    Raises:
        InputError: If an argument is invalid, or the method cannot run on this data. An exception that the method
            raises propagates unchanged.
    """
    with wrap_validation_errors():
        options = TrialOptions.model_validate(
            {"joint": joint, "batch_correction": batch_correction, "device": device, "threads": threads}
        )
    if not isinstance(seed, int | np.integer) or not 0 <= seed <= MAX_SEED:
        raise InputError(f"`seed` is {seed!r}. It must be an integer from 0 to {MAX_SEED}.")
    instance = _create_instance(method, params)
    key = instance.name if key_added is None else key_added
    if not isinstance(key, str) or not key or "/" in key:
        raise InputError(f"`key_added` is {key!r}. It must be text without '/'.")
    read_options = dict(read_options or {})
    read_options |= {
        name: value for name, value in {"labels": labels, "domains": n_domains}.items() if value is not None
    }
    sample, rows = convert_to_sample(adata, read_options)
    if key == read_options.get("labels", "label"):
        raise InputError(f"`key_added` is {key!r}, which would overwrite the annotation. Choose another.")
    if len(sample.domains) > 1:
        raise InputError(f"`n_domains` is {n_domains!r}. Give one number; `tissuebench.run` takes several.")

    parts = [resolve_k(part) for part in ([sample] if options.joint else sample.split_by_section())]
    device_name = resolve_device_for(options.device, [instance], parts).name
    fits = [
        fit_locally(instance, part, int(seed), device_name, options.threads, options.batch_correction) for part in parts
    ]

    adata = adata.copy() if copy else adata
    is_split = len(parts) > 1
    part_rows = [rows[indices] for indices in iter_group_indices(sample.tissue.sections)] if is_split else [rows]
    _remove_previous_fit(adata, key)
    _write_domains(adata, key, fits, part_rows, [f"{name}/" for name in sample.section_names] if is_split else [""])
    columns = _write_arrays(adata, key, fits, part_rows)
    if "labels" in instance.needs and sample.labels is not None:
        columns.append(key + REVEALED_SUFFIX)
        adata.obs[columns[-1]] = np.isin(np.arange(adata.n_obs), rows[sample.labels.codes >= 0])
    adata.uns[key] = {
        "method": instance.name,
        "params": {name: _convert_for_hdf5(value) for name, value in get_parameters(instance).items()},
        "n_domains": " ".join(str(part.domains[0]) for part in parts) if is_split else parts[0].domains[0],
        "seed": int(seed),
        "joint": not is_split,
        "batch_corrected": fits[0].is_corrected,
        "columns": columns,
        "losses": {} if is_split else _select_arrays(fits[0], LOSS_PREFIX),
    }
    return adata if copy else None


def _create_instance(method: str | type[Method] | Method, params: dict[str, Any]) -> Method:
    if isinstance(method, str):
        return create_method(find_method_class(method), params)
    method_class, instance_params = split_method_object(method)
    return create_method(method_class, instance_params | params)


def split_method_object(method: Any) -> tuple[type[Method], dict[str, Any]]:
    """Return the class of `method`, a subclass of `Method` or an instance of one, and an instance's parameters.

    Raises:
        InputError: If `method` is neither, or its class has no `name`.
    """
    method_class = type(method) if isinstance(method, Method) else method
    if not (isinstance(method_class, type) and issubclass(method_class, Method)):
        raise InputError(f"{method!r} is not a method. Give a name, a subclass of tissuebench.Method, or an instance.")
    if not isinstance(vars(method_class).get("name"), str):
        raise InputError(f'{method_class.__name__} has no name of its own. Add a line such as `name = "mine"` to it.')
    return method_class, get_parameters(method) if isinstance(method, Method) else {}


def _remove_previous_fit(adata: AnnData, key: str) -> None:
    previous = adata.uns.get(key)
    if isinstance(previous, dict) and {"method", "columns"} <= previous.keys():
        adata.obs = adata.obs.drop(columns=list(previous["columns"]), errors="ignore")
        adata.obsm.pop(f"X_{key}", None)
    adata.uns.pop(f"{key}_colors", None)  # scanpy's, for the previous categories


def _write_domains(
    adata: AnnData, key: str, fits: list[LocalFit], part_rows: list[np.ndarray], prefixes: list[str]
) -> None:
    codes = np.full(adata.n_obs, -1)
    categories: list[str] = []
    for local_fit, rows, prefix in zip(fits, part_rows, prefixes, strict=True):
        codes[rows] = local_fit.domains + len(categories)
        categories += [f"{prefix}{domain}" for domain in range(local_fit.domains.max() + 1)]
    adata.obs[key] = pd.Categorical.from_codes(codes, categories)


def _write_arrays(adata: AnnData, key: str, fits: list[LocalFit], part_rows: list[np.ndarray]) -> list[str]:
    """Write the embedding and the further outputs, and return the names of the new columns of `obs`."""
    if "embedding" in fits[0].arrays:
        width = max(local_fit.arrays["embedding"].shape[1] for local_fit in fits)
        embedding = np.full((adata.n_obs, width), np.nan, dtype=np.float32)
        for local_fit, rows in zip(fits, part_rows, strict=True):
            part = local_fit.arrays["embedding"]
            embedding[rows] = np.pad(part, [(0, 0), (0, width - part.shape[1])])
        adata.obsm[f"X_{key}"] = embedding
    columns: dict[str, np.ndarray] = {}
    for local_fit, rows in zip(fits, part_rows, strict=True):
        for name, values in _select_arrays(local_fit, OUTPUT_PREFIX).items():
            columns.setdefault(f"{key}_{name}", np.full(adata.n_obs, np.nan, dtype=np.float32))[rows] = values
    for name, values in columns.items():
        adata.obs[name] = values
    return list(columns)


def _select_arrays(local_fit: LocalFit, prefix: str) -> dict[str, np.ndarray]:
    """HDF5 does not allow a slash in a name."""
    return {name.replace("/", "_"): array for name, array in select_arrays(local_fit.arrays, prefix).items()}


def _convert_for_hdf5(value: Any) -> Any:
    return value if isinstance(value, str | int | float | None) else str(value)
