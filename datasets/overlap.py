"""Detect a file that holds several undeclared sections in one coordinate range."""

import re

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import bdtr

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.tables.text import normalise_header
from tissuebench.datasets.tissue import Tissue, iter_group_indices

SECTION_HEADING_PATTERN = re.compile(
    r"section|slice|slide|sample|batch|librar|fov|field|point|bregma|orig.ident|donor|patient|animal|replicate|"
    r"puck|image(?!.?(row|col))|\b(core|roi)|^(mouse|subject|specimen|embryo|individual)(.?id)?$",
    re.IGNORECASE,
)
# The depth of a cell within its section.
DEPTH_HEADING_PATTERN = re.compile(r"(center|centre|centroid|global)?z(centroid|index|plane|coord)?")
PROBED_SPOT_COUNT = 20_000  # spots whose neighbours are queried
MIN_MEAN_SECTION_SIZE = 20  # spots
MIN_OPTICAL_PLANE_COUNT = 30  # this many planes, spaced closer than the spots within one, are one imaged volume
MAX_REPEATED_FRACTION = 0.6  # of the spots that have another spot's position; rounding produces fewer
SIGNIFICANCE_LEVEL = 1e-6


def check_overlap(tissue: Tissue, obs: pd.DataFrame) -> None:
    """Reject a section that appears to be several, because neighbour graphs would connect them.

    Args:
        tissue: Each of its sections is checked separately.
        obs: The spots' metadata, which is searched for a column that separates the sections.

    Raises:
        InputError: `find_overlap` finds evidence in a section.
    """
    for spots in iter_group_indices(tissue.sections):
        grid = None if tissue.grid is None else tissue.grid[spots]
        if evidence := find_overlap(tissue.coords[spots], grid, obs.iloc[spots]):
            raise InputError(f"it seems to hold sections that overlap: {evidence}, or '--sections none' if it is one.")


def find_overlap(coords: np.ndarray, grid: np.ndarray | None, obs: pd.DataFrame) -> str | None:
    """Search for evidence that the spots belong to several overlapping sections.

    Args:
        coords: Shape (spots, 2 or 3), in the order of the file.
        grid: Array positions, shape (spots, 2), if the platform has them.
        obs: The spots' metadata.

    Returns:
        The first evidence and its fix as display text, or None.
    """
    spot_count = len(coords)
    if spot_count < 2 * MIN_MEAN_SECTION_SIZE:
        return None
    probed_spots = np.random.default_rng(0).permutation(spot_count)[:PROBED_SPOT_COUNT]
    distances, neighbours = KDTree(coords[:, :2], balanced_tree=False).query(coords[probed_spots, :2], 9)
    nearest_spots = np.where(neighbours[:, 0] == probed_spots, neighbours[:, 1], neighbours[:, 0])
    nearest_distances = distances[:, 1]
    close_rows = np.flatnonzero(nearest_distances <= 0.5 * np.median(distances[:, -1]))
    close_rows = close_rows[np.argsort(nearest_distances[close_rows], kind="stable")]

    def get_closest_pairs(divisor: int) -> np.ndarray:
        """Return the distinct nearest-neighbour pairs of the closest 1 / `divisor` of the probed spots."""
        rows = close_rows[: len(probed_spots) // divisor]
        return np.unique(np.sort(np.c_[probed_spots[rows], nearest_spots[rows]], axis=1), axis=0)

    column = _find_section_column_by_name(obs, probed_spots, nearest_spots)
    if not column and coords.shape[1] == 2:
        baseline_pairs = np.c_[probed_spots, neighbours[:, 6]]
        column = _find_section_column_by_spacing(obs, [get_closest_pairs(4), get_closest_pairs(12)], baseline_pairs)
    if column:
        return f"the {obs[column].nunique()} groups of the column {column!r} share one area. Give '--sections {column}'"
    if coords.shape[1] == 3:
        return _describe_planes(coords[:, 2], float(np.median(nearest_distances)))

    fix = "Name them in a column and give it with --sections"
    duplicate_count = 0 if grid is None else pd.DataFrame(grid).duplicated().sum()
    if duplicate_count > 0.1 * spot_count:
        return f"{duplicate_count:,} spots repeat another spot's array position. {fix}"
    repeated_fraction = (nearest_distances == 0).mean()
    if repeated_fraction > MAX_REPEATED_FRACTION:
        return f"{repeated_fraction:.0%} of the spots share their position with another. {fix}"
    if _are_rows_far_apart(np.diff(get_closest_pairs(4)).ravel() / spot_count):
        return f"the spots closest to each other come from different parts of the file. {fix}"
    return None


def _find_section_column_by_name(obs: pd.DataFrame, probed_spots: np.ndarray, nearest_spots: np.ndarray) -> str | None:
    """Find a column with a name like `batch` whose groups are spatially interleaved."""
    for column in filter(SECTION_HEADING_PATTERN.search, map(str, obs)):
        codes, groups = pd.factorize(obs[column], use_na_sentinel=False)
        if not 1 < len(groups) <= len(obs) / MIN_MEAN_SECTION_SIZE:
            continue
        random_mismatch_rate = 1 - ((np.bincount(codes) / len(obs)) ** 2).sum()
        if (codes[probed_spots] != codes[nearest_spots]).mean() > 0.3 * random_mismatch_rate:
            return column
    return None


def _find_section_column_by_spacing(
    obs: pd.DataFrame, closest_pair_sets: list[np.ndarray], baseline_pairs: np.ndarray
) -> str | None:
    """Find a column of any name whose groups almost never contain both spots of a closest pair.

    Cells of one section cannot overlap, and cells of different sections can. Cell types are interleaved too, but their
    closest pairs are of one type at least as often as the more distant `baseline_pairs` are.
    """
    ratios = {}
    for column, values in obs.items():
        if DEPTH_HEADING_PATTERN.fullmatch(normalise_header(column)):
            continue
        baseline_rate = _count_equal_pairs(values, baseline_pairs) / len(baseline_pairs)
        for pairs in closest_pair_sets:
            count = _count_equal_pairs(values, pairs)
            expected_count = baseline_rate * len(pairs)
            if count < 0.25 * expected_count and bdtr(count, len(pairs), baseline_rate) < SIGNIFICANCE_LEVEL:
                ratios[str(column)] = (count + 1) / expected_count  # of two zero counts, the less likely ranks first
                break
    return min(ratios, key=ratios.__getitem__, default=None)


def _count_equal_pairs(values: pd.Series, pairs: np.ndarray) -> int:
    codes, _ = pd.factorize(values.iloc[pairs.ravel()], use_na_sentinel=False)
    return int((codes[::2] == codes[1::2]).sum())


def _describe_planes(z: np.ndarray, projected_spacing: float) -> str | None:
    """Describe discrete z planes that are sections. `projected_spacing` is the spots' median distance in x and y."""
    planes = np.unique(z)
    if not 1 < len(planes) <= len(z) / MIN_MEAN_SECTION_SIZE:
        return None
    in_plane_spacing = projected_spacing * np.sqrt(len(planes))
    if len(planes) >= MIN_OPTICAL_PLANE_COUNT and np.median(np.diff(planes)) < in_plane_spacing:
        return None
    return f"its spots lie in {len(planes)} planes. Give '--sections z' to keep them apart"


def _are_rows_far_apart(row_gaps: np.ndarray) -> bool:
    """Test whether pairs of spots are in nearby rows less often than in a shuffled file.

    `row_gaps` are fractions of the file's length. Spots of one section have a minimum distance, so in concatenated
    sections the closest pairs join two different sections.
    """
    for window in (0.2, 0.1, 0.02):
        count = int((row_gaps < window).sum())
        probability = window * (2 - window)
        if count < 0.5 * probability * len(row_gaps) and bdtr(count, len(row_gaps), probability) < SIGNIFICANCE_LEVEL:
            return True
    return False
