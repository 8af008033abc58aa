"""stMVC's test for normal cells among the spots of a tumour (Zuo et al. 2022)."""

import re

import numpy as np
from scipy.stats import fisher_exact

TUMOUR_PATTERN = re.compile(
    r"tumou?r|cancer|carcinoma|malignant|invasive|(?<![a-z])(idc|[dl]cis)(?![a-z])", re.IGNORECASE
)
NEGATION_PATTERN = re.compile(r"(?<![a-z])(non|no|normal|peri|adjacent)", re.IGNORECASE)


def is_tumour_name(class_name: str) -> bool:
    """Whether `class_name` denotes a tumour, as "IDC_2" does and "non-tumour" does not."""
    return bool(TUMOUR_PATTERN.search(class_name)) and not NEGATION_PATTERN.search(class_name)


def find_normal_spots(suppressors: np.ndarray, oncogenes: np.ndarray) -> tuple[np.ndarray, float]:
    """Find the spots that are above the median in tumour suppressors and not in oncogenes.

    Args:
        suppressors: Log values, (spots, suppressor genes).
        oncogenes: Log values, (spots, oncogenes).

    Returns:
        A mask of those spots, (spots,), and the p-value of Fisher's exact test for an association between the two gene
        sets. The paper calls the spots normal only if it is above 0.05.
    """
    suppressor_high = _is_above_median(suppressors.mean(axis=1))
    oncogene_high = _is_above_median(oncogenes.mean(axis=1))
    contingency_table = np.bincount(2 * suppressor_high + oncogene_high, minlength=4).reshape(2, 2)
    return suppressor_high & ~oncogene_high, float(fisher_exact(contingency_table).pvalue)


def _is_above_median(values: np.ndarray) -> np.ndarray:
    return values > np.median(values)
