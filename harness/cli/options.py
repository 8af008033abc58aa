"""The parsers and flags that several commands share."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

from tissuebench.datasets.errors import InputError

type Subparsers = argparse._SubParsersAction[argparse.ArgumentParser]

DATA_HELP = "a sample's file or directory, or a name from 'tissuebench list datasets'"


def add_command(
    subparsers: Subparsers, name: str, handler: Callable[..., int | None], description: str
) -> argparse.ArgumentParser:
    """Add a command.

    Args:
        subparsers: The main parser's commands.
        name: The command's name.
        handler: Called with the flags that were given, as keyword arguments. It returns the exit status, or None for 0.
        description: The command's line in the help.

    Returns:
        The command's parser.
    """
    parser = subparsers.add_parser(name, help=description, description=description, argument_default=argparse.SUPPRESS)
    parser.set_defaults(handler=handler)
    return parser


def parse_method_names(text: str) -> list[str]:
    """Split `text` at commas and whitespace. An empty list is a usage error."""
    if names := text.replace(",", " ").split():
        return names
    raise argparse.ArgumentTypeError("expected at least one name")


def add_assignment_option(parser: argparse.ArgumentParser, help_text: str) -> None:
    """Add `--set` to `parser`."""
    parser.add_argument("--set", action="append", dest="assignments", metavar="METHOD.PARAM=VALUE", help=help_text)


def parse_assignments(assignments: Sequence[str]) -> dict[str, dict[str, list[str]]]:
    """Return the values of the `--set` flags `assignments`, by method and parameter."""
    params: dict[str, dict[str, list[str]]] = {}
    for assignment in assignments:
        target, separator, values = assignment.partition("=")
        method, _, parameter = target.strip().rpartition(".")
        if not (method and separator):
            raise InputError(f"--set {assignment}: write it as METHOD.PARAM=VALUE.")
        params.setdefault(method, {})[parameter] = [value.strip() for value in values.split(",")]
    return params


def add_plugin_option(parser: argparse.ArgumentParser) -> None:
    """Add `--plugin` to `parser`."""
    help_text = "a Python file that defines methods, metrics or data sets"
    parser.add_argument("--plugin", action="append", dest="plugins", type=Path, metavar="FILE", help=help_text)


def add_reader_options(parser: argparse.ArgumentParser) -> None:
    """Add a flag to `parser` for each field of `ReaderOptions`, except `domains`."""
    add = parser.add_argument_group("reading").add_argument
    add(
        "--labels",
        metavar="COLUMN|FILE[:COLUMN]",
        help="also labelme or GeoJSON shapes, or 'none' (default: the column 'label', or labels.csv in the directory)",
    )
    add("--label-kind", choices=["domains", "cell types"], help="what the labels are (default: domains)")
    add("--sections", metavar="COLUMN", help="or 'none' (default: the column 'section' or 'library_id')")
    add("--select", action="append", metavar="COLUMN=VALUE[,VALUE...]", help="keep only these spots")
    add("--coordinates", metavar="KEY|X,Y[,Z]", help="a key of obsm, or columns (default: obsm['spatial'])")
    add("--drop-unplaced", action="store_true", help="drop spots that have no coordinates")
    add("--values", choices=["counts", "normalised", "log", "scaled"], help="what X holds (default: inferred)")
    add("--bin-size", metavar="N", help="default: 50 DNBs for Stereo-seq, 8 µm for Visium HD")
    add(
        "--image",
        metavar="FILE|KEY",
        help="a file with --image-scale, or a key of uns['spatial']; 'none' ignores the sample's own image",
    )
    add("--image-scale", metavar="S", help="image pixels per coordinate unit")
    add("--data-root", metavar="DIR", help="read the catalog's samples from local copies, and download nothing")
    add = parser.add_argument_group("ambiguous files", "An error names the flag that is needed.").add_argument
    add("--values-from", metavar="X|raw|LAYER", help="the matrix of an AnnData")
    add("--id-column", metavar="COLUMN", help="the column of spot identifiers in a table, by heading or number")
    add("--label-sample", metavar="NAME", help="this sample's name in the label file")
    add("--label-sheet", metavar="NAME", help="the sheet of a workbook of labels")
    add("--label-scale", metavar="S", help="GeoJSON units per coordinate unit")
    add("--file-prefix", metavar="PREFIX", help="one sample of a directory that holds several samples' files")
    add("--zarr-table", metavar="NAME", help="the table of a SpatialData store")
    add = parser.add_argument_group("quality filters", "No filter applies by default.").add_argument
    add("--min-counts", metavar="N", help="keep spots with at least N counts")
    add("--min-genes", metavar="N", help="keep spots with at least N genes")
    add("--max-mito", metavar="FRACTION", help="keep spots with at most this mitochondrial fraction, as 0.2 or 20%%")
    add("--min-spots", metavar="N", help="keep genes detected in at least N spots")
