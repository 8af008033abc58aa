"""The contribution of each part of a method: its ARI minus that of the variant without the part."""

from dataclasses import asdict

import pandas as pd

from tissuebench.reports.statistics.entries import find_default_entries
from tissuebench.reports.statistics.leaderboard import Leaderboard
from tissuebench.reports.statistics.uncertainty import PairedScores

METHOD_PAIR_BY_PART = {  # the method with the part, and the one without it
    "Attention": ("stmvc", "stmvc-m"),
    "Histology view": ("stmvc", "sgate-slg"),
    "Spatial view": ("stmvc", "sgate-hsg"),
    "Contrastive training": ("sgate-hsg", "sgate-hsg-n"),
    "Spatial graph": ("sgate-slg", "semi-ae"),
    "Labels": ("semi-ae", "ae"),
    "Augmentation": ("deepst", "deepst-noaug"),
    "Morphology": ("deepst", "deepst-nomorph"),
    "Discriminator": ("deepst", "deepst-nodan"),
    "The 2025 recipe": ("deepst-2025", "deepst"),
}
IMAGE_DEPENDENT_PARTS = ("Morphology",)


def compute_ablations(leaderboard: Leaderboard) -> tuple[pd.DataFrame, str]:
    """Compare each pair of `METHOD_PAIR_BY_PART` that `leaderboard` ranks with default parameters.

    Returns:
        A table and a note on its statistics, both empty if there is no pair. The columns are `part`, the entries `with`
        and `without` it, the `mean`, `low` and `high` of their difference in ARI, `p`, and the number of `wins`.
    """
    trials = leaderboard.scored_results
    entry_pairs = {}
    for part, methods in METHOD_PAIR_BY_PART.items():
        full_entries, ablated_entries = (
            find_default_entries(trials, method, requires_image=part in IMAGE_DEPENDENT_PARTS) for method in methods
        )
        if full_entries and ablated_entries:
            entry_pairs[part] = (full_entries[0], ablated_entries[0])
    if not (entry_pairs and leaderboard.ranked):
        return pd.DataFrame(), ""
    scores = PairedScores.from_trials(trials, "ari")
    table = pd.DataFrame(
        {"part": part, "with": pair[0], "without": pair[1], "wins": scores.count_wins(*pair)}
        | asdict(scores.estimate_difference(*pair, comparison_count=len(entry_pairs)))
        for part, pair in entry_pairs.items()
    )
    note = f"The paired difference in ARI. Wins are out of {len(scores.table)} {scores.row_noun}"
    if not scores.is_testable:
        return table, f"{note}; too few samples for a test."
    return table, f"{note}. Intervals and tests are Student's t {scores.scope}, with Bonferroni's correction."
