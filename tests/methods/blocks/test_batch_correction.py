import numpy as np
import pytest

from tissuebench.methods.blocks.batch_correction import align_sections

CENTRES = 8 * np.eye(4)


def draw_sections(sizes_by_section, shift_scale):
    """Return Gaussian clusters with a random shift for each section, the unshifted points, and the sections."""
    rng = np.random.default_rng(0)
    clusters = np.concatenate([np.repeat(np.arange(4), sizes) for sizes in sizes_by_section])
    sections = np.repeat(np.arange(len(sizes_by_section)), np.sum(sizes_by_section, axis=1))
    points = CENTRES[clusters] + rng.normal(size=(len(clusters), 4))
    shifts = shift_scale * rng.normal(size=(len(sizes_by_section), 4))
    return points + shifts[sections] - shifts[0], points, sections


@pytest.mark.parametrize("shift_scale", [0, 3, 30])
@pytest.mark.parametrize(
    "sizes_by_section",
    [
        [(100, 100, 100, 100), (90, 90, 90, 90), (80, 80, 80, 80)],
        [(200, 100, 50, 50), (50, 50, 100, 150)],
        [(150, 150, 150, 0), (90, 90, 90, 130)],
    ],
    ids=["equal fractions", "other fractions", "private cluster"],
)
def test_alignment_recovers_the_unshifted_points(sizes_by_section, shift_scale):
    shifted, expected, sections = draw_sections(sizes_by_section, shift_scale)
    assert np.linalg.norm(align_sections(shifted, sections) - expected, axis=1).max() < 0.7


def test_alignment_accepts_interleaved_sections():
    shifted, expected, sections = draw_sections([(60, 60, 60, 60), (50, 50, 50, 50)], 30)
    order = np.random.default_rng(0).permutation(len(sections))
    np.testing.assert_allclose(align_sections(shifted[order], sections[order]), expected[order], atol=0.7)


def test_alignment_accepts_a_constant_embedding_and_a_section_of_one_spot():
    sections = np.array([0, 0, 0, 1])
    np.testing.assert_array_equal(align_sections(np.c_[sections, sections], sections), np.zeros((4, 2)))
