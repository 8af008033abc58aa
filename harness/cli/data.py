"""The commands `list`, `inspect`, `fetch` and `simulate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tissuebench.datasets.errors import InputError
from tissuebench.harness.cli.options import DATA_HELP, Subparsers, add_command, add_plugin_option, add_reader_options
from tissuebench.methods.registry import METHODS
from tissuebench.metrics.registry import METRICS

if TYPE_CHECKING:
    from tissuebench.datasets.sample import Sample

SIMULATION_FLAGS = {
    "spots": "over all sections (default: 2000)",
    "genes": "default: 300",
    "layers": "the number of layered domains (default: 5)",
    "islands": "the number of tumour-like domains that cut through the layers (default: 2)",
    "thin-layers": "the number of further layers, one spot thick, between the layers (default: 0)",
    "cell-types": "make each spot one of N cell types; domains then differ only in their mixture (default: 0, off)",
    "sections": "default: 1",
    "depth": "the mean count of a gene in a spot (default: 2)",
    "signal": "the standard deviation of a marker's log fold change (default: 0.6)",
    "batch-effect": "the standard deviation of a gene's log change between sections (default: 0.3)",
    "seed": "default: 0",
}


def add_commands(subparsers: Subparsers) -> None:
    """Add this module's commands to `subparsers`."""
    description = "list the methods, data sets, metrics, built-in suites or the papers' claims"
    parser = add_command(subparsers, "list", _list_names, description)
    parser.add_argument("category", choices=["methods", "datasets", "metrics", "suites", "claims"])
    parser.add_argument("name", nargs="?", metavar="NAME", help="a method, to show its parameters, needs and citation")
    add_plugin_option(parser)

    parser = add_command(subparsers, "inspect", _inspect_sample, "read a sample, and show how it was interpreted")
    parser.add_argument("path", metavar="PATH|NAME", help=DATA_HELP)
    add_reader_options(parser)
    add_plugin_option(parser)
    parser.add_argument("--save", type=Path, metavar="FILE.h5ad", help="write the sample as it was read")

    description = "download data sets of the catalog, into the directory TISSUEBENCH_DATA or the user's cache"
    parser = add_command(subparsers, "fetch", _fetch_datasets, description)
    parser.add_argument("names", nargs="+", metavar="NAME", help="DATASET or DATASET/SAMPLE")

    parser = add_command(subparsers, "simulate", _write_simulation, "write simulated tissue with known domains")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.h5ad", help="a file that does not exist yet")
    for name, help_text in SIMULATION_FLAGS.items():
        parser.add_argument(f"--{name}", metavar="N", help=help_text)
    parser.add_argument("--no-image", action="store_false", dest="image", help="omit the simulated histology image")


def _list_names(category: str, name: str | None = None, plugins: Sequence[Path] = ()) -> None:
    from tissuebench.harness.inputs.plugins import load_plugins

    if name and category != "methods":
        raise InputError(f"'list {category}' takes no name. Only 'list methods NAME' does.")
    if name:
        from tissuebench.harness.cli.method_help import format_method_help

        print(format_method_help(name, load_plugins(plugins)))
        return
    if category == "claims":
        from tissuebench.reports.claim_text import format_claim_list

        print(format_claim_list())
        return
    if category == "suites":
        from tissuebench.harness.config.suite_loader import list_built_in_suites, load_suite

        _print_columns({name: load_suite(name).description for name in list_built_in_suites()})
        return
    if category == "datasets":
        from tissuebench.datasets.catalog.entries import summarise_datasets

        summaries = summarise_datasets()
    else:
        summaries = {name: summary for name, (_, summary) in (METHODS if category == "methods" else METRICS).items()}
    _print_columns(summaries | load_plugins(plugins).get_summaries(category))


def _inspect_sample(save: Path | None = None, plugins: Sequence[Path] = (), **settings: Any) -> None:
    from tissuebench.datasets.catalog.resolve import check_source
    from tissuebench.datasets.source import Source
    from tissuebench.harness.config.suite import wrap_validation_errors
    from tissuebench.harness.inputs.plugins import load_plugins

    if save:
        _check_output_path(save)
    with wrap_validation_errors():
        source = Source(**settings)
    plugin_datasets = load_plugins(plugins).datasets
    if not plugin_datasets:
        check_source(source)

    from tissuebench.datasets.description import describe_sample
    from tissuebench.harness.inputs.samples import list_pending_sources

    pending_sources = list_pending_sources([source], plugin_datasets)
    if save and len(pending_sources) > 1:
        first = pending_sources[0].source
        example = (
            f"--file-prefix {first.file_prefix}" if first.file_prefix else first.catalog or first.name or first.path
        )
        raise InputError(f"--save writes one sample. Name one, such as '{example}'.")
    for index, pending in enumerate(pending_sources):
        sample = pending.load().sample
        if index:
            print()
        _print_columns(describe_sample(sample))
        if save:
            _write_sample(sample, save)


def _fetch_datasets(names: list[str]) -> None:
    from tissuebench.datasets.catalog.entries import get_entries

    entries = [entry for name in names for entry in get_entries(name)]

    from tissuebench.datasets.catalog.download import download_entry

    _print_columns({entry.name: str(download_entry(entry)[0]) for entry in entries})


def _write_simulation(out: Path, **settings: Any) -> None:
    from tissuebench.datasets.simulator import simulate_sample
    from tissuebench.datasets.source import Simulation
    from tissuebench.harness.config.suite import wrap_validation_errors

    _check_output_path(out)
    with wrap_validation_errors():
        simulation = Simulation(**settings)
    sample = simulate_sample(simulation)
    print(sample.format_summary())
    _write_sample(sample, out)


def _print_columns(text_by_name: dict[str, str]) -> None:
    width = max(map(len, text_by_name))
    print("\n".join(f"{name:<{width}}  {text}" for name, text in text_by_name.items()))


def _check_output_path(path: Path) -> None:
    if path.suffix != ".h5ad":
        raise InputError(f"{path} should end in .h5ad.")
    if path.exists():
        raise InputError(f"{path} exists. Remove it, or choose another name.")


def _write_sample(sample: "Sample", path: Path) -> None:
    from tissuebench.harness.core.atomic_write import write_atomically

    with write_atomically(path) as partial_path:
        sample.to_anndata().write_h5ad(partial_path)
    print(f"Wrote {path}")
