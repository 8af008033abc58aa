"""Run and benchmark spatial domain methods: `import tissuebench as tb`.

This directory is installed as the root package. Each name is imported on first use, so that the import is immediate.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tissuebench.datasets.errors import InputError
    from tissuebench.harness.extend import dataset, metric
    from tissuebench.harness.interactive.benchmark import open_run, run
    from tissuebench.harness.interactive.benchmark_run import BenchmarkRun
    from tissuebench.harness.interactive.fitting import fit
    from tissuebench.harness.interactive.reading import read, simulate
    from tissuebench.harness.interactive.scoring import score
    from tissuebench.methods.interface import Feature, Method, Range, Task

__all__ = [
    "BenchmarkRun",
    "Feature",
    "InputError",
    "Method",
    "Range",
    "Task",
    "dataset",
    "fit",
    "metric",
    "open_run",
    "read",
    "run",
    "score",
    "simulate",
]

_MODULE_BY_NAME = {
    "BenchmarkRun": "harness.interactive.benchmark_run",
    "InputError": "datasets.errors",
    "fit": "harness.interactive.fitting",
    "score": "harness.interactive.scoring",
    **dict.fromkeys(["Feature", "Method", "Range", "Task"], "methods.interface"),
    **dict.fromkeys(["dataset", "metric"], "harness.extend"),
    **dict.fromkeys(["open_run", "run"], "harness.interactive.benchmark"),
    **dict.fromkeys(["read", "simulate"], "harness.interactive.reading"),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return resolve_name("importlib.metadata:version")("tissuebench")
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'tissuebench' has no attribute {name!r}")
    return resolve_name(f"tissuebench.{_MODULE_BY_NAME[name]}:{name}")


def __dir__() -> list[str]:
    return __all__
