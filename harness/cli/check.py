"""The command `check`."""

from collections.abc import Sequence
from pathlib import Path

from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.harness.cli.options import Subparsers, add_assignment_option, add_command, parse_assignments


def add_commands(subparsers: Subparsers) -> None:
    """Add this module's command to `subparsers`."""
    parser = add_command(subparsers, "check", _check_plugin, "run the generic method tests on a plug-in's methods")
    parser.add_argument("path", type=Path, metavar="FILE.py", help="a plug-in file")
    add_assignment_option(parser, "a parameter value, such as fewer epochs")


def _check_plugin(path: Path, assignments: Sequence[str] = ()) -> int:
    from tissuebench.harness.inputs.plugins import load_plugins

    registry = load_plugins([path])
    names = [name for names in registry.names_by_source.values() for name in names if name in registry.methods]
    if not names:
        raise InputError(f"{path} has no subclass of Method with a `name`.")
    params = parse_assignments(assignments)
    for name in params.keys() - set(names):
        raise make_unknown_name_error("method", name, names)

    from tissuebench.harness.inputs.method_grid import create_method, format_entry_name
    from tissuebench.harness.inputs.search import list_configurations
    from tissuebench.harness.interactive.method_check import check_method

    methods = [
        create_method(registry.methods[name], configuration)
        for name in names
        for configuration in list_configurations(name, params.get(name, {}), "grid", {})
    ]
    failure_count = 0
    for method in methods:
        print(format_entry_name(method))
        for result in check_method(method):
            print(f"  {result.status:<8}{result.name}: {result.detail}", flush=True)
            failure_count += result.status == "failed"
    print(f"{failure_count} failed." if failure_count else "No check failed.")
    return 1 if failure_count else 0
