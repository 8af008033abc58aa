"""Select the spots of a file to load: by `--select`, by `in_tissue`, and by whether they have a position."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuebench.datasets import keys
from tissuebench.datasets.annotations.labels import normalise_labels
from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.datasets.source import ReaderOptions

IN_TISSUE_COLUMN = "in_tissue"


@dataclass(frozen=True)
class SpotSelection:
    """The result of `select_spots`. Every mask has shape (spots of the file,).

    Attributes:
        mask: The spots to load.
        step_masks: The mask of each single criterion and of their combinations, for the sections' signatures.
        notes: What was dropped, by topic.
    """

    mask: np.ndarray
    step_masks: list[np.ndarray]
    notes: dict[str, str]


def select_spots(data: AnnData, coords: np.ndarray, options: ReaderOptions) -> SpotSelection:
    """Select the spots that match `options.select`, lie in the tissue and have a position.

    Args:
        data: A reader's result.
        coords: Shape (spots, 2 or 3), with NaN for a spot without a position.
        options: Provides `select` and `drop_unplaced`.

    Raises:
        InputError: `select` names an unknown column or value; a spot has no position and `drop_unplaced` is unset; no
            spot remains; or all remaining spots have the same position.
    """
    info = data.uns.get(keys.INFO, {})
    notes = {}
    column_masks = [_match_column(data.obs, column, values) for column, values in options.select.items()]
    mask = np.ones(data.n_obs, dtype=bool)
    for column_mask in column_masks:
        mask &= column_mask
    step_masks = [mask.copy(), *column_masks]
    if options.select:
        criteria = " and ".join(f"{column} {', '.join(values)}" for column, values in options.select.items())
        notes["selected"] = f"{mask.sum():,} of {len(mask):,} spots, with {criteria}"

    if IN_TISSUE_COLUMN in data.obs and IN_TISSUE_COLUMN not in options.select:
        flags = normalise_labels(data.obs[IN_TISSUE_COLUMN])
        is_outside = flags.isin([flag for flag in flags.categories if flag.lower() in ("0", "false")])
        outside_count = (mask & is_outside).sum()
        if outside_count and info.get("filtered"):
            notes[IN_TISSUE_COLUMN] = (
                f"0 for {outside_count:,} spots, which stay because the pipeline's filtered matrix has them"
            )
        elif outside_count:
            notes["spots outside the tissue left out"] = f"{outside_count:,}, whose {IN_TISSUE_COLUMN} is 0"
            step_masks.append(~is_outside)
            mask &= ~is_outside

    lacks_position = mask & ~np.isfinite(coords).all(axis=1)
    if lacks_position.any():
        if not options.drop_unplaced:
            location = f" in {info['positions']}" if info.get("positions") else ""
            raise InputError(
                f"{lacks_position.sum():,} of {mask.sum():,} spots, such as {data.obs_names[lacks_position][0]!r}, "
                f"have no position{location}. Check that the positions are complete and belong to these counts, or "
                "leave those spots out with --drop-unplaced."
            )
        notes["unplaced"] = f"{lacks_position.sum():,} spots without a position left out"
        mask &= ~lacks_position

    if not mask.any():
        raise InputError(f"no spot is left. Check --select, {IN_TISSUE_COLUMN} and the positions.")
    if not np.ptp(coords[mask], axis=0).any():
        raise InputError("all its spots have the same position.")
    return SpotSelection(mask, [*step_masks, mask], notes)


def _match_column(obs: pd.DataFrame, column: str, requested: tuple[str, ...]) -> np.ndarray:
    """Return a mask of the spots with a requested value. Values are compared as labels are, so `-4` equals `-4.0`."""
    if column not in obs:
        raise make_unknown_name_error("column to select by", column, obs)
    values = normalise_labels(obs[column])
    requested_values = normalise_labels(requested).categories
    unknown_values = requested_values.difference(values.categories)
    if len(unknown_values):
        raise make_unknown_name_error(f"value of the column {column!r}:", unknown_values[0], values.categories)
    return values.isin(requested_values)
