import numpy as np
import pytest

from tissuebench.reports.analyses.tumour import find_normal_spots, is_tumour_name

SUPPRESSORS = np.array([[0, 0, 0, 0, 5, 5, 5, 5]]).T
ONCOGENES = np.array([[0, 3, 3, 3, 0, 0, 0, 3]]).T


def test_normal_spots_are_high_only_in_suppressors():
    normal_mask, _ = find_normal_spots(SUPPRESSORS, ONCOGENES)
    assert list(np.flatnonzero(normal_mask)) == [4, 5, 6]


def test_normal_spots_p_value_equals_fishers_tea_tasting_example():
    _, p_value = find_normal_spots(SUPPRESSORS, ONCOGENES)
    assert p_value == pytest.approx(34 / 70)


@pytest.mark.parametrize(
    ("name", "expected"), [("IDC_2", True), ("invasive cancer", True), ("non-tumour", False), ("Healthy_1", False)]
)
def test_tumour_names_are_recognised(name, expected):
    assert is_tumour_name(name) == expected
