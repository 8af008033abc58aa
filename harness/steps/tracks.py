"""Tracks: which labels a trial's method receives, and which labels the trial is scored on."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from tissuebench.datasets.sample import Sample
from tissuebench.datasets.splits import split_labels
from tissuebench.harness.config.suite import TrialOptions
from tissuebench.harness.core.step import HashedInput

NO_LABELS = HashedInput.from_value(np.empty(0, dtype=int))


@dataclass(frozen=True, eq=False)
class Track:
    """The labels of one trial.

    Attributes:
        name: "unsupervised", "integration" or "semi-supervised".
        revealed_labels: The class indices that a semi-supervised method receives, (spots,), with −1 elsewhere.
        scored_labels: The class indices that results are scored on, (spots,), with −1 elsewhere.
        split: "blocks" or "random" on the semi-supervised track, and "" otherwise.
        revealed_fraction: The requested fraction of revealed labels on that track.
    """

    name: str
    revealed_labels: HashedInput
    scored_labels: HashedInput
    split: str = ""
    revealed_fraction: float | None = None

    @property
    def scored_count(self) -> int:
        """The number of scored spots."""
        return int((self.scored_labels.value >= 0).sum())

    def get_skip_reason(self) -> str | None:
        """Return why trials on this split cannot be scored, or None if they can."""
        labels = self.scored_labels.value
        if self.split and len(np.unique(labels[labels >= 0])) < 2:
            return "has fewer than two classes to score on this split"
        return None

    def build_role_table(self) -> pd.DataFrame:
        """Return a row for each spot, whose column `role` is "revealed", "scored" or "unused"."""
        codes = np.select([self.revealed_labels.value >= 0, self.scored_labels.value >= 0], [0, 1], 2)
        return pd.DataFrame({"role": pd.Categorical.from_codes(codes, ["revealed", "scored", "unused"])})


def build_label_free_track(sample: Sample) -> Track:
    """Return the track that reveals no label of `sample`, and scores all of them."""
    name = "integration" if sample.tissue.n_sections > 1 else "unsupervised"
    return Track(name, NO_LABELS, HashedInput.from_value(_get_class_indices(sample)))


def iter_semi_supervised_tracks(sample: Sample, options: TrialOptions, seed: int) -> Iterator[Track]:
    """Yield a track for each split and revealed fraction in `options`. They depend on `seed`, not on the method."""
    for kind, fraction in product(dict.fromkeys(options.split), dict.fromkeys(options.revealed)):
        tissue = sample.tissue
        split = split_labels(_get_class_indices(sample), tissue.coords, tissue.sections, kind, fraction, seed)
        revealed_labels = HashedInput.from_value(split.revealed)
        yield Track("semi-supervised", revealed_labels, HashedInput.from_value(split.scored), kind, fraction)


def _get_class_indices(sample: Sample) -> np.ndarray:
    return np.full(sample.tissue.n_spots, -1) if sample.labels is None else sample.labels.codes.astype(np.int16)
