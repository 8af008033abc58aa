"""Merge runs into one table of results, in which no trial counts twice and no name has two meanings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tissuebench.harness.steps.fit import LOSS_PREFIX, OUTPUT_PREFIX
from tissuebench.harness.storage.run import Run
from tissuebench.reports.schema import Manifest, MergedManifest, MethodRecord, ResultRecord, SampleRecord
from tissuebench.reports.statistics.originals import select_original_samples

RESULT_KEY_COLUMNS = ["sample", "entry", "track", "split", "revealed", "seed", "k_requested", "k_rule", "clustering"]
MAX_NAMED_SAMPLES = 6  # in the message that the runs' samples differ


@dataclass
class _MethodVersion:
    """One of the distinct methods that have the same configuration name."""

    suffix: str  # added to the name; empty for the first version
    definition: dict[str, Any]
    result_by_trial: dict[str, tuple[Run, str]]  # a run, and the result's id in it


class MergedRuns:
    """One or more runs, read as one.

    A sample or a method that has the name of one in an earlier run, and differs from it, gets the suffix " [RUN]".

    Args:
        runs: The runs, in order of precedence.

    Attributes:
        manifest: The content of `manifest.json`. For a single run, it is that run's.
        results: A row for each distinct result. For several runs, it has a column `run`.
        sections: The rows of `sections.csv` for those results.
        run_by_sample: Each sample's run, and its name in that run.
        run_by_result_id: Each result's run, and its id in that run.
    """

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = runs
        self.run_by_sample: dict[str, tuple[Run, str]] = {}
        self.run_by_result_id: dict[str, tuple[Run, str]] = {}
        self._samples: dict[str, SampleRecord] = {}
        self._methods: dict[str, MethodRecord] = {}
        self._versions: dict[str, list[_MethodVersion]] = {}
        self._renaming_messages: list[str] = []
        self._latest_roles: dict[str, pd.Series | None] = {}
        run_by_name = dict(zip(_name_runs(runs), runs, strict=True))
        results = pd.concat([self._add_run(run, name) for name, run in run_by_name.items()], ignore_index=True)
        self.manifest: Manifest | MergedManifest
        if len(runs) == 1:
            self.manifest = runs[0].manifest
            self.results = results.drop(columns="run")
        else:
            self.manifest = self._build_manifest(run_by_name)
            self.results = _drop_duplicate_results(results)
        self.sections = self._merge_sections()

    def read_spots(self, sample_name: str) -> pd.DataFrame:
        """Return `Run.read_spots` for a merged sample name."""
        return Run.read_spots(*self.run_by_sample[sample_name])

    def read_roles(self, result_id: str) -> pd.Series | None:
        """Return `Run.read_roles` for a merged result id."""
        run, original_id = self.run_by_result_id[result_id]
        key = run.records[original_id]["roles"]
        if key and key not in self._latest_roles:  # consecutive results usually have the same split
            self._latest_roles = {key: run.read_roles(original_id)}
        return self._latest_roles[key] if key else None

    def read_domains(self, result_id: str) -> np.ndarray:
        """Return `Run.read_domains` for a merged result id."""
        return Run.read_domains(*self.run_by_result_id[result_id])

    def read_embedding(self, result_id: str) -> np.ndarray | None:
        """Return the embedding of a result's fit, (spots, dimensions), or None if the method has none."""
        return Run.fitted(*self.run_by_result_id[result_id]).get("embedding")

    def read_outputs(self, result_id: str) -> dict[str, np.ndarray]:
        """Return the further outputs of a result's fit, each (spots,), by name."""
        return Run.read_fit_arrays(*self.run_by_result_id[result_id], OUTPUT_PREFIX)

    def read_losses(self, result_id: str) -> dict[str, np.ndarray]:
        """Return the training curves of a result's fit, each (epochs,), by name."""
        return Run.read_fit_arrays(*self.run_by_result_id[result_id], LOSS_PREFIX)

    def get_record(self, result_id: str) -> ResultRecord:
        """Return the record of a result as its own run stored it."""
        run, original_id = self.run_by_result_id[result_id]
        return run.records[original_id]

    def _add_run(self, run: Run, run_name: str) -> pd.DataFrame:
        """Register the run's samples, methods and results, and return its rows under their merged names."""
        rows = run.results.assign(run=run_name)
        self._add_samples(run, run_name, rows)
        for configuration in run.manifest["methods"]:
            row_mask = run.results["configuration"] == configuration
            if suffix := self._add_method(run, run_name, configuration, rows[row_mask]):
                rows.loc[row_mask, ["entry", "configuration"]] += suffix
                self._renaming_messages.append(
                    f"{run_name} has another version of {configuration}, or other results of it, "
                    f"listed as {configuration}{suffix}."
                )
        rows["result_id"] = [
            f"{result_id}-{len(self.run_by_result_id)}" if result_id in self.run_by_result_id else result_id
            for result_id in run.records
        ]
        for merged_id, original_id in zip(rows["result_id"], run.records, strict=True):
            self.run_by_result_id[merged_id] = (run, original_id)
        return rows

    def _add_samples(self, run: Run, run_name: str, rows: pd.DataFrame) -> None:
        """Register the run's samples, and rename them in `rows`. Equal content takes the name of an earlier run's."""
        name_by_content = {_get_content_key(record): name for name, record in self._samples.items()}
        merged_names: dict[str, str] = {}
        for name, record in run.manifest["samples"].items():  # a perturbed copy follows its original
            row_mask = run.results["sample"] == name
            original_name = None
            if "perturbation" in record:
                original_name = merged_names[record["perturbation"]["original"]]
                record = {**record, "perturbation": {**record["perturbation"], "original": original_name}}
            content_key = _get_content_key(record)
            merged_name = name_by_content.get(content_key, name)
            if content_key not in name_by_content and name in self._samples:
                merged_name = f"{name} [{run_name}]"
                rows.loc[row_mask, "dataset"] += f" [{run_name}]"
                if not original_name:
                    self._renaming_messages.append(
                        f"{run_name} has other data or labels for {name}, so it is ranked separately."
                    )
            merged_names[name] = merged_name
            rows.loc[row_mask, ["sample", "original_sample"]] = [merged_name, original_name or merged_name]
            self._samples.setdefault(merged_name, record)
            self.run_by_sample.setdefault(merged_name, (run, name))

    def _add_method(self, run: Run, run_name: str, configuration: str, rows: pd.DataFrame) -> str:
        """Register the method of `rows`, and return its suffix: that of an earlier run's same method, or a new one.

        Two methods are the same if their definitions are equal, and each trial that both have has the same domains.
        """
        definition = _get_method_definition(run.manifest, configuration)
        succeeded = rows[rows["status"] == "ok"]
        trials = succeeded[[column for column in RESULT_KEY_COLUMNS if column != "entry"]].itertuples(index=False)
        result_by_trial = {
            str(trial): (run, result_id) for trial, result_id in zip(trials, succeeded["result_id"], strict=True)
        }
        versions = self._versions.setdefault(configuration, [])
        for version in versions:
            if version.definition == definition and _have_same_domains(version.result_by_trial, result_by_trial):
                version.result_by_trial |= result_by_trial
                return version.suffix
        suffix = f" [{run_name}]" if versions else ""
        versions.append(_MethodVersion(suffix, definition, result_by_trial))
        self._methods[configuration + suffix] = run.manifest["methods"][configuration]
        return suffix

    def _build_manifest(self, run_by_name: dict[str, Run]) -> MergedManifest:
        manifests = [run.manifest for run in self.runs]
        return {
            "format": manifests[0]["format"],
            "code": manifests[0]["code"],
            "hardware": manifests[0]["hardware"],
            "suite": {
                "name": " + ".join(dict.fromkeys(manifest["suite"]["name"] for manifest in manifests)),
                "description": f"Merged from {', '.join(run_by_name)}.",
            },
            "finished": max(manifest["finished"] for manifest in manifests),
            "measures": list(dict.fromkeys(name for manifest in manifests for name in manifest["measures"])),
            "samples": self._samples,
            "methods": self._methods,
            "differences": [*self._renaming_messages, *_iter_setting_differences(run_by_name)],
            "merged": {name: run.manifest for name, run in run_by_name.items()},
        }

    def _merge_sections(self) -> pd.DataFrame:
        tables = []
        for run in self.runs:
            merged_ids = {
                original_id: merged_id
                for merged_id, (source_run, original_id) in self.run_by_result_id.items()
                if source_run is run
            }
            table = run.sections
            tables.append(table.assign(result_id=table["result_id"].map(merged_ids)))
        sections = pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)
        sections["entry"] = sections["result_id"].map(self.results.set_index("result_id")["entry"])
        return sections.dropna(subset="entry")  # those of duplicate results


def _name_runs(runs: Sequence[Run]) -> list[str]:
    """Return the names of the output directories, or their full paths if the names are not unique."""
    directories = [run.output_directory.resolve() for run in runs]
    names = [directory.name for directory in directories]
    return names if len(set(names)) == len(names) else list(map(str, directories))


def _drop_duplicate_results(results: pd.DataFrame) -> pd.DataFrame:
    """Of a result that several runs have, keep the first that succeeded."""
    results = results.sort_values("status", key=lambda statuses: statuses != "ok", kind="stable")
    results = results.drop_duplicates(RESULT_KEY_COLUMNS).sort_index().reset_index(drop=True)
    results[["dataset", "donor"]] = results.groupby("original_sample")[["dataset", "donor"]].transform("first")
    return results


def _get_content_key(sample: SampleRecord) -> tuple[str, str, str, str]:
    perturbation = str(sorted(sample.get("perturbation", {}).items()))
    return sample["data_hash"], sample["spots_key"], sample["label_kind"], perturbation


def _get_method_definition(manifest: Manifest, configuration: str) -> dict[str, Any]:
    """Return a method's code hash, parameters and files and, for a command, its arguments and settings."""
    method = manifest["methods"][configuration]
    command = manifest["suite"]["commands"].get(method["name"], {})
    return {
        **method,
        "command": {name: value for name, value in command.items() if name != "folder"},
        "paths": {text: record["hash"] for text, record in method.get("paths", {}).items()},
    }


def _have_same_domains(first: dict[str, tuple[Run, str]], second: dict[str, tuple[Run, str]]) -> bool:
    return all(
        np.array_equal(Run.read_domains(*first[trial]), Run.read_domains(*second[trial]))
        for trial in first.keys() & second.keys()
    )


def _iter_setting_differences(run_by_name: dict[str, Run]) -> Iterator[str]:
    settings = pd.DataFrame({name: _describe_settings(run.manifest) for name, run in run_by_name.items()})
    for setting, values in settings.iterrows():
        if values.nunique() > 1:
            descriptions = "; ".join(f"{run_name} has {value}" for run_name, value in values.items())
            yield f"The runs differ in their {setting}: {descriptions}."


def _describe_settings(manifest: Manifest) -> dict[str, str]:
    sample_names = sorted(select_original_samples(manifest["samples"]))
    samples = ", ".join(sample_names[:MAX_NAMED_SAMPLES])
    if len(sample_names) > MAX_NAMED_SAMPLES:
        samples += f" and {len(sample_names) - MAX_NAMED_SAMPLES} more"
    hardware = manifest["hardware"]
    return {
        "samples": samples,
        "budgets": manifest["suite"]["budget"],
        "numbers of seeds": str(manifest["suite"]["seeds"]),
        "hardware, so their times are not comparable": ", ".join([hardware["cpu"], *hardware["gpus"]]),
        "versions of tissuebench": f"{manifest['code']['version']} ({manifest['code']['source_hash'][:7]})",
    }
