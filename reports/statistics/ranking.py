"""Rank entries by their paired differences, and say in a sentence what the ranks show."""

import math
from functools import cached_property
from itertools import takewhile

import numpy as np
import pandas as pd

from tissuebench.reports.statistics.uncertainty import MIN_UNIT_COUNT, SIGNIFICANCE_LEVEL, Estimate, PairedScores

MAX_NAMED_TIES = 4
MIN_SHOWN_P = 0.001


class Ranking:
    """The comparisons among the ranked entries of one table.

    Args:
        scores: The ARI of the entries. It may have further entries, which get a spread but no rank.
        table: A row for each ranked entry, best first, with `ari`, `kind`, `follows_sections`, and the number of
            trials that are `done` and `failed`.

    Attributes:
        entries: The index of `table`.
    """

    def __init__(self, scores: PairedScores, table: pd.DataFrame) -> None:
        self.scores = scores
        self.entries = list(table.index)
        self._rows = table.to_dict("index")
        # The leader is chosen by its score, so any pair could have been the one that is reported.
        self._pair_count = max(math.comb(len(table), 2), 1)

    @cached_property
    def ranks(self) -> dict[str, int]:
        """The rank of each entry. The best entry that has no rank yet shares the next one with all that it ties."""
        ranks: dict[str, int] = {}
        while remaining_entries := [entry for entry in self.entries if entry not in ranks]:
            ranks |= dict.fromkeys([remaining_entries[0], *self._find_ties(remaining_entries)], len(ranks) + 1)
        return ranks

    def compare_entries(self, entry: str, other_entry: str) -> Estimate:
        """Estimate `entry` − `other_entry`. It is not tested if the latter failed a trial, which widens its spread."""
        difference = self.scores.estimate_difference(entry, other_entry, self._pair_count)
        return Estimate(difference.mean) if self._rows[other_entry]["failed"] else difference

    def is_tied(self, entry: str, later_entry: str) -> bool:
        """Whether the data cannot tell `entry` from one that follows it in `entries`."""
        row = self._rows[entry]
        later_row = self._rows[later_entry]
        if later_row["failed"]:  # a failure never earns a tie
            return not row["done"] or (bool(later_row["done"]) and row["ari"] == later_row["ari"])
        if self.scores.is_testable:
            return self.compare_entries(entry, later_entry).p >= SIGNIFICANCE_LEVEL
        return self.scores.count_wins(entry, later_entry) < len(self.scores.table)

    def build_columns(self) -> pd.DataFrame:
        """Return, by entry: `rank`, the interval `low` to `high`, `p` against the first, `ari_min` and `ari_max`."""
        scores = self.scores
        columns = pd.DataFrame(np.nan, scores.table.columns, ["rank", "low", "high", "p", "ari_min", "ari_max"])
        columns["rank"] = pd.Series(self.ranks, dtype=float)
        if scores.is_testable:
            estimates = map(scores.estimate_mean, columns.index)
            columns[["low", "high"]] = np.clip([(estimate.low, estimate.high) for estimate in estimates], -1, 1)
            for entry in self.entries[1:]:
                columns.loc[entry, "p"] = self.compare_entries(self.entries[0], entry).p
        if len(scores.table) > 1:
            columns["ari_min"] = scores.table.min()
            columns["ari_max"] = scores.table.max()
        return columns

    def format_conclusion(self) -> str:
        """Say which entry leads, and what is known of its lead. One that follows the sections is never named."""
        succeeded_entries = [entry for entry in self.entries if self._rows[entry]["done"]]
        entries = [entry for entry in succeeded_entries if not self._rows[entry]["follows_sections"]]
        if not entries:
            return "Every method's domains follow the sections." if succeeded_entries else "No method could be ranked."
        leader = entries[0]
        prefix = "" if entries == succeeded_entries else "Of the methods whose domains do not follow the sections, "
        sentences = [f"{prefix}{leader} has the highest ARI, {self._rows[leader]['ari']:z.3f}."]
        tied_entries = self._find_ties(entries)
        if len(entries) > 1:
            sentences.append(self._format_lead(leader, entries[1]))
            win_count, donor_count = self.scores.count_donor_wins(leader, entries[1])
            if self.scores.unit == "samples" and self.scores.is_testable and donor_count:
                sentences.append(f"It is ahead for {win_count} of {donor_count} donors, too few to generalise.")
        if tied_entries:
            names = ", ".join(tied_entries) if len(tied_entries) <= MAX_NAMED_TIES else f"{len(tied_entries)} others"
            sentences.append(f"This data cannot tell it from {names}.")
        if any(self._rows[entry]["kind"] == "control" for entry in [leader, *tied_entries]):
            sentences.append("No method is shown to beat the controls, which use no expression.")
        return " ".join(sentences)

    def list_notes(self) -> list[str]:
        """Return the sentences that explain the intervals, the p-values and the ranks."""
        scores = self.scores
        if scores.is_testable:
            notes = [f"Intervals and paired tests are Student's t {scores.scope}. Tests are corrected for all pairs."]
            tie_rule = "that the test cannot tell from the best of their rank"
        else:
            unit = "data sets" if scores.unit == "data sets" else "samples"
            notes = [f"An interval or a test needs {MIN_UNIT_COUNT} {unit}, so the order may be due to chance."]
            tie_rule = f"that the best of their rank does not beat on all {scores.row_noun}"
        has_ties = len(set(self.ranks.values())) < len(self.ranks)
        return [*notes, f"= marks methods {tie_rule}."] if has_ties else notes

    def _find_ties(self, entries: list[str]) -> list[str]:
        """Return those that tie with the first of `entries`. Without a test, they must follow it directly."""
        leader, *others = entries
        select = filter if self.scores.is_testable else takewhile
        return list(select(lambda entry: self.is_tied(leader, entry), others))

    def _format_lead(self, leader: str, runner_up: str) -> str:
        scores = self.scores
        wins = f"{scores.count_wins(leader, runner_up)} of {len(scores.table)} {scores.row_noun}"
        difference = self.compare_entries(leader, runner_up)
        if scores.unit == "seeds":
            seed_text = f", with {wins}" if len(scores.table) > 1 else ""
            relation = "ahead of" if difference.mean > 0 else "level with"
            return f"It is {relation} {runner_up} on the only sample{seed_text}; too few for a test."
        lead = f"It is ahead of {runner_up} on {wins}"
        if not scores.is_testable:
            return f"{lead}; too few for a test."
        if np.isnan(difference.p):
            return f"{lead}; not tested, because {runner_up} failed trials."
        p_text = f"p < {MIN_SHOWN_P}" if difference.p < MIN_SHOWN_P else f"p = {format_p_value(difference.p)}"
        interval = f"95% interval {difference.low:z.3f} to {difference.high:z.3f}"
        scope = "" if scores.unit == "data sets" else f"; {scores.scope}"
        return f"{lead}, by {difference.mean:z.3f} ({interval}, {p_text}{scope})."


def format_p_value(p_value: float) -> str:
    """Round `p_value` for display, never across `SIGNIFICANCE_LEVEL`."""
    if p_value < MIN_SHOWN_P:
        return f"<{MIN_SHOWN_P}"
    return f"{min(p_value, SIGNIFICANCE_LEVEL - MIN_SHOWN_P) if p_value < SIGNIFICANCE_LEVEL else p_value:.3f}"
