"""Read samples into `AnnData` objects, and `AnnData` objects into samples."""

from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.loading import load_sample
from tissuebench.datasets.sample import Sample
from tissuebench.datasets.simulator import simulate_sample
from tissuebench.datasets.source import Simulation, Source
from tissuebench.harness.config.suite import wrap_validation_errors
from tissuebench.harness.inputs.plugins import load_plugins
from tissuebench.harness.inputs.samples import list_pending_sources


def read(path: str | Path, labels: str | Path | None = None, **options: Any) -> AnnData:
    """Read one sample as a benchmark would.

    Args:
        path: A file or directory in a supported format, or a name from `tissuebench list datasets`.
        labels: COLUMN, FILE or FILE:COLUMN. By default, the column `label`, or `labels.csv` in the directory.
        **options: The other reading options of `tissuebench inspect`, with underscores, such as `min_counts=100`.

    Returns:
        The values in `X`, the coordinates in `obsm["spatial"]`, any labels in `obs["label"]`, the sections in
        `obs["section"]`, any images with their scale factors in `uns["spatial"]`, and the file's own columns in `obs`
        and `var`.

    Raises:
        InputError: If the data or an option is invalid, or `path` stands for several samples.
    """
    if labels is not None:
        options["labels"] = str(labels)
    pending_sources = list_pending_sources([_validate_source({"path": path} | options)], load_plugins().datasets)
    if len(pending_sources) > 1:
        first = pending_sources[0].source
        example = (
            f"file_prefix={first.file_prefix!r}" if first.file_prefix else first.catalog or first.name or first.path
        )
        raise InputError(f"{path} has {len(pending_sources)} samples. Name one, such as {example}.")
    return pending_sources[0].load().sample.to_anndata()


def simulate(**settings: Any) -> AnnData:
    """Simulate tissue with known domains.

    Args:
        **settings: The flags of `tissuebench simulate`, with underscores, such as `spots=500, seed=1`.

    Returns:
        An `AnnData` with the layout of `read`.

    Raises:
        InputError: If a setting is unknown or invalid.
    """
    with wrap_validation_errors():
        simulation = Simulation.model_validate(settings)
    return simulate_sample(simulation).to_anndata()


def convert_to_sample(adata: AnnData, options: dict[str, Any]) -> tuple[Sample, np.ndarray]:
    """Read `adata` with the reading `options`, as its file would be read. It is not modified.

    Returns:
        The sample, and the row of `adata` of each of its spots, (spots,). Filters can leave rows out.

    Raises:
        InputError: If the data or an option is invalid.
    """
    if not isinstance(adata, AnnData):
        raise InputError(f"`adata` is a {type(adata).__name__}, not an AnnData. `tissuebench.read` reads a file.")
    options = {name: value for name, value in options.items() if value is not None}
    sample = load_sample(_validate_source({"path": Path("adata")} | options), data=adata)
    if len(sample.spots) == adata.n_obs:
        return sample, np.arange(adata.n_obs)
    if not adata.obs_names.is_unique:
        raise InputError("Some spots are left out, and `obs_names` repeat. Call `adata.obs_names_make_unique()` first.")
    return sample, adata.obs_names.get_indexer(sample.spots)


def _validate_source(settings: dict[str, Any]) -> Source:
    if isinstance(settings.get("image"), Path):
        settings["image"] = str(settings["image"])
    with wrap_validation_errors():
        return Source.model_validate(settings)
