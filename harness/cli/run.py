"""The command `run`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.harness.cli.options import (
    DATA_HELP,
    Subparsers,
    add_assignment_option,
    add_command,
    add_plugin_option,
    add_reader_options,
    parse_assignments,
    parse_method_names,
)
from tissuebench.harness.cli.results import print_run_summary
from tissuebench.methods.registry import ALL_METHODS, METHODS

if TYPE_CHECKING:
    from tissuebench.harness.config.suite import Suite


def add_commands(subparsers: Subparsers) -> None:
    """Add this module's command to `subparsers`."""
    parser = add_command(
        subparsers, "run", _run_suite, "run a suite, or methods on your data, and print the leaderboard"
    )
    add = parser.add_argument
    add("suite_name", nargs="?", default=None, metavar="SUITE", help="a built-in name or a YAML file")
    add("--data", action="extend", nargs="+", metavar="PATH|NAME", help=DATA_HELP)
    add("--samples", action="append", metavar="SHEET.csv", help="a table with a row for each sample")
    methods_help = "default: all, or only the fast ones if no sample has labels"
    add("--methods", action="extend", type=parse_method_names, metavar="A,B|all", help=methods_help)
    add("--seeds", metavar="N", help="run seeds 0 to N−1 (default: 3)")
    add("--out", metavar="DIR", help="the output directory (default: results/NAME)")
    add_reader_options(parser)
    domains_help = "such as 7, 2-12, auto or calinski-harabasz (default: the number of annotated domains, else auto)"
    add("--domains", metavar="K[,K...]|K-K|auto", help=domains_help)
    add("--joint", action="store_true", help="fit all sections together, on their common genes")
    add("--no-batch-correction", action="store_false", dest="batch_correction", help="leave joint fits uncorrected")
    perturb_help = "also run on copies with this fraction of the counts, genes or spots, or jitter in spot spacings"
    add("--perturb", action="append", metavar="KIND=DEGREE[,...]", help=f"{perturb_help}, as in counts=0.5,0.1")
    add("--budget", choices=["light", "paper"], help="the size of the image encoders (default: light)")
    add_assignment_option(parser, "a parameter value; A,B as VALUE runs both")
    add_plugin_option(parser)
    add("--import", action="append", dest="imports", metavar="NAME=FILE[:COLUMN]", help="domains computed elsewhere")
    add("--threads", metavar="N", help="per trial (default: 1, and 2 from 20,000 spots)")
    add("--timeout", metavar="SECONDS", help="per step of a trial (default: 86400)")
    add("--memory", metavar="GB", help="per trial (default: 90%% of the largest node's memory)")
    add("--ray-address", metavar="HOST:PORT", help="join this cluster, from one of its nodes")
    add("--device", choices=["auto", "cpu", "cuda"], help="default: a GPU if torch can use one")
    add("--cache", metavar="DIR", help="the directory of the feature cache (see 'tissuebench cache')")
    add("--dry-run", action="store_true", help="check the input and show the plan")
    add("--debug", action="store_true", help="run trials one at a time in this process; an exception opens pdb")
    add = parser.add_argument_group(
        "tuning", "Without a split, several values are a sensitivity analysis."
    ).add_argument
    add("--search", metavar="N|grid", help="try N configurations of each method's search space, or all")
    add("--tune-on", metavar="NAME[,NAME...]", help="the samples, donors or data sets that choose the parameters")
    add("--cross-validate", choices=["donor", "dataset"], help="score each with the parameters that the others choose")
    add = parser.add_argument_group("semi-supervised methods").add_argument
    add("--split", metavar="blocks|random", help="how labels are hidden, or both as A,B (default: blocks)")
    add("--revealed", metavar="FRACTION[,...]", help="the fraction of the labels that methods receive (default: 0.7)")
    add("--show-label-free", action="store_true", help="also score label-free methods on the hidden spots")


def _run_suite(
    suite_name: str | None,
    dry_run: bool = False,
    assignments: Sequence[str] = (),
    imports: Sequence[str] = (),
    **settings: Any,
) -> int:
    from tissuebench.harness.config.suite_loader import load_suite

    if assignments:
        settings["params"] = parse_assignments(assignments)
    if imports:
        settings["imported"] = _parse_imports(imports)
    suite = load_suite(suite_name, **settings)
    _check_names(suite)

    from tissuebench.harness import runner

    if dry_run:
        print(runner.format_preview(suite))
        return 0
    run = runner.run(suite)
    print_run_summary(run)
    return 0 if run.ok else 1


def _parse_imports(imports: Sequence[str]) -> dict[str, str]:
    sources = {}
    for argument in imports:
        name, _, source = argument.partition("=")
        if not (name and source) or name in sources:
            raise InputError(f"--import {argument}: write it as NAME=FILE[:COLUMN], with a name of its own.")
        sources[name] = source
    return sources


def _check_names(suite: "Suite") -> None:
    """Reject an unknown method or data set before the slow imports. With plug-ins, the runner does so instead."""
    from tissuebench.datasets.catalog.resolve import check_source
    from tissuebench.harness.inputs.plugins import get_entry_points

    if suite.plugins or get_entry_points():
        return
    valid_names = [*METHODS, ALL_METHODS, *suite.commands, *suite.imported]
    for name in suite.methods:
        if name not in valid_names:
            raise make_unknown_name_error("method", name, valid_names)
    for source in suite.data:
        check_source(source)
