import numpy as np
import pytest

from tissuebench.metrics.section_overlap import compute_section_overlaps, follows_sections


def expand_counts(counts):
    """Return the domains and sections of spots whose numbers are `counts`, by section and domain."""
    sections, domains = np.indices(np.shape(counts)).reshape(2, -1).repeat(np.ravel(counts), axis=1)
    return domains, sections


def test_overlap_is_the_mean_shared_fraction():
    actual = compute_section_overlaps(*expand_counts([[5, 5, 0], [20, 60, 20], [0, 0, 3]]))
    assert actual == pytest.approx([(0.7 + 0) / 2, (0.7 + 0.2) / 2, (0 + 0.2) / 2])


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        pytest.param([[50, 50]], False, id="one section"),
        pytest.param([[30, 70], [60, 40]], False, id="other fractions"),
        pytest.param([[50, 50, 0], [25, 25, 50]], False, id="private domain in half of a section"),
        pytest.param([[50, 50, 0]] * 3 + [[20, 20, 60]] * 3, False, id="private domain of a condition"),
        pytest.param([[50, 50, 0]] * 3 + [[0, 0, 10]], False, id="small fragment"),
        pytest.param([[50, 48, 2], [3, 0, 97]], True, id="domains are sections"),
        pytest.param([[50, 50, 0]] * 3 + [[0, 0, 100]], True, id="one section apart"),
        pytest.param([[50, 50, 0, 0]] * 2 + [[0, 0, 50, 50]] * 2, True, id="two batches"),
    ],
)
def test_follows_sections(counts, expected):
    assert follows_sections(*expand_counts(counts)) is expected
