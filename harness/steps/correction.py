"""The batch correction step of a joint fit, and the rule for which methods get it."""

import numpy as np

from tissuebench.datasets.tissue import Tissue
from tissuebench.harness.steps.fit import Arrays, Layout
from tissuebench.methods.blocks.batch_correction import align_sections
from tissuebench.methods.interface import Method

CORRECTION_LABEL = "MNN-corrected"  # in the name of an entry


def is_correctable(method: Method, tissue: Tissue) -> bool:
    """Whether batch correction is applied to something from which the native domains of `method` are computed."""
    if tissue.n_sections < 2 or not method.batch_correction:
        return False
    members = method.members(tissue).values()
    return bool(method.clustering or method.corrected_feature) or any(is_correctable(one, tissue) for one in members)


def correct_fit(fit_result: Arrays, layout: Layout) -> Arrays:
    """Return the result of a fit with its "embedding" corrected, and its other arrays unchanged."""
    return fit_result | {"embedding": align_sections(fit_result["embedding"], layout[1])}


def correct_feature(tissue: Tissue, scores: np.ndarray) -> np.ndarray:
    """Correct the `scores` of a method's `corrected_feature`, shape (spots, dimensions)."""
    return align_sections(scores, tissue.sections)
