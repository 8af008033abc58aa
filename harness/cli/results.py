"""The commands `report`, `export` and `ui`, which read a finished run."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tissuebench.datasets.errors import InputError
from tissuebench.harness.cli.options import Subparsers, add_command

if TYPE_CHECKING:
    from tissuebench.harness.storage.run import Run

DATA_ROOT_HELP = "search this directory for data that has moved"


def add_commands(subparsers: Subparsers) -> None:
    """Add this module's commands to `subparsers`."""
    description = "regenerate the tables, the report and the MLflow runs of an output directory, or merge several"
    parser = add_command(subparsers, "report", _write_report, description)
    parser.add_argument("output_directories", nargs="+", type=Path, metavar="DIR", help="one, or several to merge")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the directory of a merged report")
    parser.add_argument("--data-root", metavar="DIR", help=DATA_ROOT_HELP)
    add = parser.add_argument_group("for a paper", "These change the report, and not results.csv.").add_argument
    add("--only-methods", type=_split_entries, metavar="A,B", help="show only these methods or entries")
    add("--only-samples", type=_split_entries, metavar="A,B", help="show only these samples or data sets")
    add("--columns", type=_split_names, metavar="A,B", help="the leaderboards' columns, such as rank,ari,spread,nmi")
    add("--rename", action="append", metavar="OLD=NEW", help="a method's, entry's or data set's name; repeatable")
    add = parser.add_argument_group("analyses", "A region is an annotated class, or a domain's number.").add_argument
    add("--method", metavar="NAME", help="the method whose domains are analysed (default: the top-ranked one)")
    add("--domains", type=_parse_domains, metavar="K|auto", help="the K to analyse (default: that of the first table)")
    add("--sample", action="append", metavar="NAME", help="a sample to analyse; repeatable (default: the first 12)")
    add(
        "--between", type=_split_names, metavar="A,B", help="two regions to compare (default: the most similar domains)"
    )
    add("--region", metavar="REGION", help="the region to subcluster (default: the largest domain)")
    add("--genes", type=_split_names, metavar="A,B", help="genes to map, raw and denoised (default: the top markers)")
    add("--gene-sets", type=Path, metavar="FILE.gmt", help="gene sets to test the markers for enrichment in")
    add("--tumour", type=_split_names, metavar="A,B", help="regions to search for normal cells (default: by name)")
    add("--suppressors", type=_split_names, metavar="A,B", help="tumour suppressor genes (default: TP53,BRCA2)")
    add("--oncogenes", type=_split_names, metavar="A,B", help="oncogenes (default: MYC,NME1)")
    add("--names", type=Path, metavar="FILE.csv", help="a table of `domain` and `name` for the analysed domains")
    add("--cell-types", metavar="COLUMN", help="the column of cell types (default: cell_type, or a similar name)")
    add("--reference", metavar="CONDITION", help="the condition to compare with (default: a control, or the first)")

    description = "write each sample's domains and embeddings as .h5ad for scanpy, and its domains for viewers"
    add = add_command(subparsers, "export", _export_results, description).add_argument
    add("output_directory", type=Path, metavar="DIR", help="an output directory")
    add("--out", type=Path, required=True, metavar="DIR", help="the directory to write to")
    add("--methods", type=_split_names, metavar="A,B", help="default: all")
    add("--all-seeds", action="store_true", help="export every seed (default: the one nearest the mean)")
    add("--perturbed", action="store_true", help="also export each perturbed copy, as a sample")
    add("--denoise", action="store_true", help="add a layer of expression that is averaged in the embedding")
    add("--data-root", metavar="DIR", help=DATA_ROOT_HELP)

    add = add_command(subparsers, "ui", _serve_ui, "serve an output directory's MLflow runs on loopback").add_argument
    add("output_directory", type=Path, metavar="DIR", help="an output directory")
    add("--port", type=int, default=5000, help="default: 5000")


def print_run_summary(run: "Run") -> None:
    """Print the leaderboards of `run`, and the paths of its tracebacks and its report."""
    from tissuebench.harness.outputs.inventory import INDEX_PAGE, Inventory
    from tissuebench.reports.leaderboard_text import format_summary

    settings = Inventory(run.output_directory).report_settings
    print(format_summary(run, settings.domains if settings else None))
    if (run.results["fault"] != "").any():
        print(f"Tracebacks: {run.output_directory / 'failures'}")
    print(f"Report: {run.output_directory.absolute() / INDEX_PAGE}")


def _write_report(output_directories: list[Path], out: Path | None = None, **options: Any) -> None:
    from tissuebench.harness.storage.run import open_run

    unique_directories = {directory.expanduser().resolve(): directory for directory in output_directories}
    runs = [open_run(directory) for directory in unique_directories.values()]
    if len(runs) > 1 and not out:
        raise InputError("The merged report of several runs needs a directory of its own. Name it with --out.")
    if out and "names" in options:
        raise InputError("--names is stored in a run's own directory. Give it without --out, and then merge the runs.")
    if "between" in options and (len(options["between"]) != 2 or len(set(options["between"])) != 2):
        raise InputError("--between takes two regions, as in '--between 0,3'.")

    from tissuebench.harness.outputs.inventory import INDEX_PAGE
    from tissuebench.harness.outputs.publish import publish_run
    from tissuebench.harness.outputs.tables import write_merged_outputs
    from tissuebench.reports.analyses.gene_sets import read_gmt
    from tissuebench.reports.inputs import ReportSelection
    from tissuebench.reports.leaderboard_text import format_summary

    selection = ReportSelection(
        **{name: tuple(options.pop(name, ())) for name in ("only_methods", "only_samples", "columns")},
        rename=dict(map(_parse_renaming, options.pop("rename", ()))),
    )
    if selection != ReportSelection():
        options["selection"] = selection
    if "gene_sets" in options:
        read_gmt(options["gene_sets"])  # reject an invalid file before anything is written
    if out:
        print(format_summary(write_merged_outputs(runs, out.expanduser(), **options), options.get("domains")))
        print(f"Report: {out.expanduser().absolute() / INDEX_PAGE}")
        return
    with runs[0].store.lock():
        publish_run(runs[0], **options)
    print_run_summary(runs[0])


def _export_results(output_directory: Path, out: Path, **options: Any) -> None:
    from tissuebench.harness.storage.run import open_run

    run = open_run(output_directory)

    from tissuebench.harness.outputs.export import export_run

    for path in export_run(run, out.expanduser(), **options):
        print(path)


def _serve_ui(output_directory: Path, port: int) -> None:
    from tissuebench.harness.storage.run import open_run
    from tissuebench.harness.storage.store import MLFLOW_DATABASE, Store

    output_directory = output_directory.expanduser()
    is_first_run_in_progress = (output_directory / MLFLOW_DATABASE).is_file() and not Store(
        output_directory
    ).read_latest_key()
    run = None if is_first_run_in_progress else open_run(output_directory)

    from tissuebench.harness.outputs.mlflow_sync import create_ui_link, serve_ui, sync_run

    if run:
        try:
            with run.store.lock():
                sync_run(run)
        except InputError as error:
            print(f"MLflow was not updated, and shows its existing runs. {error}")
    print(f"MLflow: {create_ui_link(output_directory, port)}", flush=True)
    serve_ui(output_directory, port)


def _parse_renaming(text: str) -> tuple[str, str]:
    """Split at the first "=" outside parentheses, since an entry's name may be "kmeans (components=5)"."""
    if match := re.fullmatch(r"((?:[^=(]|\([^)]*\))+)=\s*(\S.*)", text):
        return match[1].strip(), match[2].strip()
    raise InputError(f"--rename takes OLD=NEW, as in '--rename banksy=BANKSY', and not {text!r}.")


def _split_entries(text: str) -> list[str]:
    """Split at the commas outside parentheses."""
    return [name.strip() for name in re.split(r",(?![^(]*\))", text) if name.strip()]


def _parse_domains(text: str) -> int | str:
    return int(text) if text.isdecimal() else text  # `Report` rejects any value that no result has


def _split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
