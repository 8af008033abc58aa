"""Limit a report to some methods and samples, and give its entries and data sets their display names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import pandas as pd

from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.reports.columns import resolve_column_names
from tissuebench.reports.inputs import ReportSelection, RunData
from tissuebench.reports.statistics.entries import show_swept_values
from tissuebench.reports.statistics.originals import select_original_results, select_original_samples


def apply_selection(run: RunData, selection: ReportSelection) -> RunData:
    """Return the input of a report: the selected results of `run`, under their display names.

    Raises:
        InputError: If a name is unknown, nothing is selected, or two things would have one name.
    """
    results = show_swept_values(run.results).assign(stored_entry=run.results["entry"])
    method_mask = _match_rows(results, ["method", "stored_entry", "entry"], selection.only_methods, "--only-methods")
    sample_mask = _match_rows(results, ["original_sample", "dataset"], selection.only_samples, "--only-samples")
    _match_rows(results, ["method", "stored_entry", "entry", "dataset"], list(selection.rename), "--rename")
    selected = results[method_mask & sample_mask]
    if not (method_mask & sample_mask).all() and (selected["status"] == "skipped").all():
        raise InputError("--only-methods and --only-samples select no trial that ran. Name others.")
    manifest: dict[str, Any] = dict(run.manifest)
    if len(selected) < len(results):
        entries, samples = (
            f"{selected[column].nunique()} of {results[column].nunique()}" for column in ("entry", "original_sample")
        )
        limit = f"This report shows {entries} entries on {samples} samples, and ranks only those."
        manifest["differences"] = [*manifest.get("differences", []), limit]
        for key, column in {"samples": "sample", "methods": "configuration"}.items():
            manifest[key] = {name: manifest[key][name] for name in selected[column].unique() if name in manifest[key]}
    selected = _rename_rows(selected, selection.rename).drop(columns="stored_entry")
    sections = run.sections.assign(entry=run.sections["result_id"].map(selected.set_index("result_id")["entry"]))
    return replace(
        run,
        manifest=cast(Any, manifest),
        results=selected,
        sections=sections.dropna(subset="entry"),
        samples={name: outline for name, outline in run.samples.items() if name in manifest["samples"]},
        selection=replace(selection, columns=resolve_column_names(selection.columns, run.manifest["measures"])),
    )


def remove_perturbed_copies(run: RunData) -> RunData:
    """Return `run` without its perturbed copies and their results."""
    results = select_original_results(run.results)
    records = select_original_samples(run.manifest["samples"])
    return replace(
        run,
        manifest=cast(Any, {**run.manifest, "samples": records}),
        results=results,
        sections=run.sections[run.sections["result_id"].isin(results["result_id"])],
        samples={name: run.samples[name] for name in records},
    )


def get_display_name(run: RunData, shown_run: RunData, entry: str) -> str:
    """Return the name in `shown_run` of an `entry` of `run`. Any other name is returned unchanged."""
    result_ids = run.results.loc[run.results["entry"] == entry, "result_id"]
    return next(iter(shown_run.results.loc[shown_run.results["result_id"].isin(result_ids), "entry"]), entry)


def _match_rows(results: pd.DataFrame, columns: list[str], names: Sequence[str], flag: str) -> pd.Series:
    """Return whether each row has one of `names` in one of `columns`. Without names, every row matches."""
    valid_names = dict.fromkeys(name for column in columns for name in results[column].unique())
    for name in names:
        if name not in valid_names:
            raise make_unknown_name_error(f"name in {flag}:", name, valid_names)
    return results[columns].isin(list(names or valid_names)).any(axis=1)


def _rename_rows(results: pd.DataFrame, new_names: Mapping[str, str]) -> pd.DataFrame:
    """A method's new name replaces the start of its entries, which keep their parameters and marks."""

    def rename_entry(method: str, stored_entry: str, entry: str) -> str:
        for name in (entry, stored_entry):
            if name in new_names and name != method:
                return new_names[name]
        return new_names[method] + entry.removeprefix(method) if method in new_names else entry

    renamed = results.assign(
        entry=list(map(rename_entry, results["method"], results["stored_entry"], results["entry"])),
        dataset=[new_names.get(name, name) for name in results["dataset"]],
    )
    for column in ("entry", "dataset"):
        for new_name, old_names in results[column].groupby(renamed[column]).unique().items():
            if len(old_names) > 1:
                raise InputError(f"--rename gives {' and '.join(old_names)} one name, {new_name!r}. Choose another.")
    return renamed
