"""The decorators that register a plug-in's metrics and data sets. A method is a subclass of `Method`."""

from collections.abc import Callable
from typing import Any

EXTENSION_TYPE_ATTRIBUTE = "tissuebench_role"


def metric[Function: Callable[..., Any]](function: Function) -> Function:
    """Register `function` as a metric, which becomes a column of the results under the function's name.

    Args:
        function: Takes `labels` and `domains`, integer arrays of shape (scored spots,), and returns a number.

    Returns:
        The same function.
    """
    setattr(function, EXTENSION_TYPE_ATTRIBUTE, "metrics")
    return function


def dataset[Function: Callable[..., Any]](function: Function) -> Function:
    """Register `function` as a data set, which a suite's `data` can refer to by the function's name.

    Args:
        function: Takes no arguments, and returns an `AnnData`, a path, or a dict of samples by name. A value of that
            dict may also be the settings of an entry of a suite's `data`.

    Returns:
        The same function.
    """
    setattr(function, EXTENSION_TYPE_ATTRIBUTE, "datasets")
    return function
