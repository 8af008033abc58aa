"""Plan, run and record benchmarks: `run(Suite(...))`."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tissuebench.harness.config.suite import Suite
    from tissuebench.harness.config.suite_loader import load_suite
    from tissuebench.harness.runner import run
    from tissuebench.harness.storage.run import open_run

__all__ = ["Suite", "load_suite", "open_run", "run"]

_MODULE_BY_NAME = {
    "Suite": "config.suite",
    "load_suite": "config.suite_loader",
    "open_run": "storage.run",
    "run": "runner",
}


def __getattr__(name: str) -> Any:
    """Import `name` on first use, so that the command line and Ray's workers start quickly."""
    if name not in _MODULE_BY_NAME:
        raise AttributeError(name)
    return resolve_name(f"{__name__}.{_MODULE_BY_NAME[name]}:{name}")
