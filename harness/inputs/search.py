"""Choose the configurations of a method that a search tries."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from tissuebench.datasets.errors import InputError
from tissuebench.harness.config.suite import MAX_SEARCH_SIZE
from tissuebench.methods.interface import Range

Configuration = dict[str, Any]
SearchSpace = Mapping[str, Sequence[Any] | Range]

SIGNIFICANT_DIGITS = 3  # of a number that is drawn from a range
MAX_DRAWS_PER_CONFIGURATION = 50


def list_configurations(
    method_name: str, space: SearchSpace, search: int | Literal["grid"], defaults: Configuration
) -> list[Configuration]:
    """Return every configuration of a search space, or a random subset.

    The subset does not depend on any score. An adaptive sampler would let the held-out samples of one fold choose the
    candidates of another.

    Args:
        method_name: For error messages.
        space: The values or the range of each parameter.
        search: "grid" for all combinations, or the largest number of configurations.
        defaults: The method's default values. If they are in `space`, they are the first of a subset.

    Raises:
        InputError: If "grid" is requested of a range, or of more than `MAX_SEARCH_SIZE` combinations.
    """
    choices = {name: values for name, values in space.items() if not isinstance(values, Range)}
    size = math.prod(map(len, choices.values())) if len(choices) == len(space) else math.inf
    if size <= (MAX_SEARCH_SIZE if search == "grid" else search):
        return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]
    if search == "grid":
        cause = "a range" if size == math.inf else f"{size:,} combinations, and the limit is {MAX_SEARCH_SIZE:,}"
        raise InputError(f"The search space of {method_name} has {cause}. Give a number instead, as in --search 20.")
    has_defaults = all(name in defaults and defaults[name] in values for name, values in space.items())
    configurations = [{name: defaults[name] for name in space}] if has_defaults else []
    _draw_configurations(space, configurations, search)
    return configurations


def _draw_configurations(space: SearchSpace, configurations: list[Configuration], count: int) -> None:
    """Append distinct configurations from Optuna's random sampler, with a fixed seed, until there are `count`."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    for _ in range(count * MAX_DRAWS_PER_CONFIGURATION):
        trial = study.ask()
        configuration = {}
        for name, values in space.items():
            if not isinstance(values, Range):
                configuration[name] = values[trial.suggest_int(name, 0, len(values) - 1)]
            elif isinstance(values.low, int) and isinstance(values.high, int):
                configuration[name] = trial.suggest_int(name, values.low, values.high, log=values.log)
            else:
                value = trial.suggest_float(name, values.low, values.high, log=values.log)
                configuration[name] = min(max(float(f"{value:.{SIGNIFICANT_DIGITS}g}"), values.low), values.high)
        if configuration not in configurations:
            configurations.append(configuration)
        if len(configurations) == count:
            return
