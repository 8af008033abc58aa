"""Limits on the size of the input. If a file has a header, its size is checked before its content is read."""

from typing import NamedTuple

from tissuebench.datasets.errors import InputError


class Limit(NamedTuple):
    """An inclusive upper bound, and the advice for an input that exceeds it."""

    max_count: int
    fix: str


LIMITS = {
    "spots": Limit(2_000_000, "Take larger bins with --bin-size, or a part of the tissue."),
    "stored values": Limit(1_000_000_000, "Save it as a sparse matrix, or keep fewer genes or spots."),
    "pixels": Limit(400_000_000, "Shrink the image, and --image-scale with it."),
    "bytes of text": Limit(1_000_000_000, "Keep only the columns that are needed."),
    "cells": Limit(100_000_000, "Keep only the columns that are needed."),
}


def check_size(subject: object, count: int, unit: str) -> None:
    """Check a size against its limit.

    Args:
        subject: The path or description with which the message starts.
        count: The size, or a lower bound of it while a file is being read.
        unit: A key of `LIMITS`.

    Raises:
        InputError: `count` exceeds the limit.
    """
    max_count, fix = LIMITS[unit]
    if count > max_count:
        raise InputError(f"{subject} holds {count:,} {unit} or more, and the limit is {max_count:,}. {fix}")
