"""The command `reproduce`."""

import sys
from pathlib import Path
from typing import Any

from tissuebench.datasets.errors import InputError
from tissuebench.harness.cli.options import Subparsers, add_command, parse_method_names


def add_commands(subparsers: Subparsers) -> None:
    """Add this module's command to `subparsers`."""
    description = "recompute the results of an output directory, and compare them with the stored ones"
    add = add_command(subparsers, "reproduce", _reproduce_results, description).add_argument
    add("output_directory", type=Path, metavar="DIR", help="an output directory")
    add("--container", action="store_true", help="run in the image, with no network and the data read-only")
    add("--image", metavar="NAME", help="the image of --container (default: tissuebench, which 'make image' builds)")
    add("--data-root", type=Path, metavar="DIR", help="search this directory for the data, by its content hash")
    add("--methods", action="extend", type=parse_method_names, metavar="A,B", help="check only these methods")
    add("--sample", action="append", dest="samples", metavar="NAME", help="check only this sample; repeatable")
    add("--seeds", type=int, metavar="N", help="check only seeds 0 to N−1")
    add("--yes", action="store_true", help="run the directory's plug-ins and commands without confirmation")


def _reproduce_results(
    output_directory: Path,
    container: bool = False,
    image: str | None = None,
    data_root: Path | None = None,
    yes: bool = False,
    **filters: Any,
) -> int:
    from tissuebench.harness.reproduce.selection import Selection
    from tissuebench.harness.storage.run import open_run

    selection = Selection(open_run(output_directory), **filters)
    stored_code = selection.describe_stored_code()
    if stored_code and not yes:
        _confirm_execution(output_directory, stored_code)
    if container or image:
        from tissuebench.harness.reproduce.container import reproduce_in_container

        return reproduce_in_container(image or "tissuebench", selection, data_root)

    from tissuebench.harness.reproduce.rerun import reproduce_run

    comparison = reproduce_run(selection, data_root)
    print(comparison.format_summary())
    return comparison.exit_status


def _confirm_execution(output_directory: Path, stored_code: list[str]) -> None:
    listing = "".join(f"\n  {line if line.isprintable() else repr(line)}" for line in stored_code)
    print(f"{output_directory} contains code that would run with your permissions:{listing}", file=sys.stderr)
    if not sys.stdin.isatty():
        raise InputError("Nothing was run. Read that code, then add --yes, or exclude its methods with --methods.")
    print("Run it? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("Nothing was run.")
