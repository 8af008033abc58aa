"""The step that chooses one K for a sample. It receives an embedding, and no labels."""

from tissuebench.harness.steps.fit import Arrays
from tissuebench.methods.blocks.clustering.domain_count import score_domain_counts


def evaluate_k(extra_k_values: list[int], fit_result: Arrays) -> Arrays:
    """Return `score_domain_counts` of the embedding of `fit_result`. Its keys are those of `KEvidence`."""
    return score_domain_counts(fit_result["embedding"], extra_k_values)
