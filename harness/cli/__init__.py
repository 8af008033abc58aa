"""The command line. Each command imports what it needs when it runs, so that help and usage errors are immediate."""

import argparse
import atexit
import gc
import importlib.metadata
import logging
import sys
from collections.abc import Sequence

from tissuebench.datasets.errors import InputError
from tissuebench.harness.cli import cache, check, data, node, reproduce, results, run

GARBAGE_COLLECTION_THRESHOLD = 50_000  # new objects between two collections


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command.

    Args:
        arguments: The command line without the program's name. By default, that of this process.

    Returns:
        The exit status: 0 on success, 1 if a trial failed, 2 for invalid input, and 130 after an interrupt.
    """
    if arguments is None:  # the process belongs to this command
        _configure_garbage_collector()
    options = vars(build_parser().parse_args(arguments))
    log = logging.getLogger("tissuebench")
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        return options.pop("handler")(**options) or 0
    except InputError as error:
        print(f"tissuebench: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\ntissuebench: interrupted. Completed steps are stored; rerun the command to resume.", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of all commands."""
    parser = argparse.ArgumentParser("tissuebench", description="Benchmark spatial domain methods on tissue slides.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {importlib.metadata.version('tissuebench')}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (run, data, check, results, reproduce, cache, node):
        module.add_commands(subparsers)
    return parser


def _configure_garbage_collector() -> None:
    """Collect less often, and not at exit. Traversing the libraries' objects would take two seconds of a command."""
    gc.set_threshold(GARBAGE_COLLECTION_THRESHOLD)
    atexit.register(gc.freeze)
