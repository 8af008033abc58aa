"""The design of a study: which sections form one unit of replication, and which units a comparison uses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tissuebench.datasets.tables.text import normalise_header
from tissuebench.reports.schema import SectionRecord

CONTROL_NAMES = ("control", "ctrl", "healthy", "normal", "wt", "wildtype", "untreated", "vehicle", "sham", "baseline")
MIN_REPLICATE_COUNT = 2  # of donors in each condition, or of pairs
ASSUMED_DONOR_SUFFIX = " (assumed)"


@dataclass(frozen=True)
class Design:
    """The linear model of one comparison.

    Attributes:
        kind: "paired", "unpaired", or "untested" if there are too few donors for a test.
        units: The rows of the table of units that the model uses.
        is_treated: Whether each of them has the compared condition, and not the reference, (units,).
    """

    kind: str
    units: pd.DataFrame
    is_treated: np.ndarray

    def build_matrix(self) -> np.ndarray:
        """Return the design matrix, (units, coefficients). Its last column is the effect of the condition."""
        is_paired = self.kind == "paired"
        baseline = pd.get_dummies(self.units["donor"]).to_numpy(float) if is_paired else np.ones(len(self.units))
        return np.column_stack([baseline, self.is_treated])


def build_section_table(sections: Sequence[SectionRecord]) -> pd.DataFrame:
    """Return a row for each section: `section`, `donor`, `condition`, `is_assumed` and `unit`.

    A unit is a donor in a condition. Units are numbered from 0, and a section without a condition has −1. A section
    without a donor is assumed to share one with the other sections of its file, and with no others.
    """
    records = pd.DataFrame(sections)
    is_assumed = records["donor"] == ""
    donors = records["donor"].mask(is_assumed, records["source"] + ASSUMED_DONOR_SUFFIX)
    table = pd.DataFrame({"section": records["name"], "donor": donors, "condition": records["condition"]})
    units = table[table["condition"] != ""].groupby(["donor", "condition"], sort=False).ngroup()
    return table.assign(is_assumed=is_assumed, unit=units.reindex(table.index, fill_value=-1))


def list_conditions(sections: Sequence[SectionRecord]) -> list[str]:
    """Return the distinct conditions. The default reference is first: one named like a control, or else the first."""
    conditions = dict.fromkeys(section["condition"] for section in sections if section["condition"])
    return sorted(conditions, key=lambda condition: normalise_header(condition) not in CONTROL_NAMES)


def choose_design(units: pd.DataFrame, condition: str) -> Design:
    """Choose a model in which no donor counts as two independent replicates. The choice does not depend on any value.

    The model is paired if at least half of the donors have both conditions, and then omits the other donors. Otherwise
    each donor that has both is kept only in the condition with fewer donors.

    Args:
        units: A row for each unit of two conditions, with the columns `donor` and `condition`.
        condition: The one that is not the reference.
    """
    is_treated = (units["condition"] == condition).to_numpy()
    is_paired = units["donor"].duplicated(keep=False).to_numpy()
    is_independent = ~is_paired
    for donor in units["donor"][is_paired].unique():
        keeps_treated = (is_independent & is_treated).sum() <= (is_independent & ~is_treated).sum()
        is_independent |= (units["donor"] == donor).to_numpy() & (is_treated == keeps_treated)
    has_replicates = np.bincount(is_treated[is_independent], minlength=2).min() >= MIN_REPLICATE_COUNT
    pair_count = is_paired.sum() // 2
    if pair_count >= MIN_REPLICATE_COUNT and (2 * pair_count >= units["donor"].nunique() or not has_replicates):
        return Design("paired", units[is_paired], is_treated[is_paired])
    if has_replicates:
        return Design("unpaired", units[is_independent], is_treated[is_independent])
    return Design("untested", units, is_treated)
