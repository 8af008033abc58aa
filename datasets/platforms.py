"""Recognise the technology that measured a sample."""

import numpy as np

PLATFORM_BY_FORMAT_PREFIX = {
    "Visium HD": "Visium HD",
    "Space Ranger": "Visium",
    "Xenium": "Xenium",
    "MERSCOPE": "MERFISH",
    "CosMx": "CosMx",
    "Stereo-seq": "Stereo-seq",
}
VISIUM_GRID_SHAPE = (128, 224)  # the array rows and columns of the largest capture area


def detect_platform(format_name: str, grid: np.ndarray | None) -> str:
    """Name a sample's platform.

    Args:
        format_name: The second result of `readers.read_path`.
        grid: The array positions, (spots, 2), if the sample has them.

    Returns:
        The platform of a vendor's format, "Visium" for its hexagonal array in any other format, and otherwise "".
    """
    for prefix, platform in PLATFORM_BY_FORMAT_PREFIX.items():
        if format_name.startswith(prefix):
            return platform
    is_visium = grid is not None and (grid < VISIUM_GRID_SHAPE).all() and not (grid.sum(axis=1) % 2).any()
    return "Visium" if is_visium else ""
