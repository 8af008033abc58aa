"""The part of a finished run that is to be reproduced, and the stored code that this executes."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.harness.config.suite import Command, wrap_validation_errors
from tissuebench.harness.inputs.provenance import get_origins
from tissuebench.harness.storage.run import Run
from tissuebench.reports.schema import MethodRecord

MAX_FILE_NAME_LENGTH = 255


class Selection:
    """A subset of a run's results.

    Args:
        run: The recorded run.
        methods: The names of the methods to select. By default, all.
        samples: The names of the samples to select, with their perturbed copies. By default, all.
        seeds: Select seeds 0 to `seeds` − 1. By default, all.

    Attributes:
        rows: The selected rows of `run.results`.
        method_names: The methods of those rows.
        sample_names: The samples of those rows.
        seed_count: Their number of seeds.
        origins: The origins of the samples.
        flags: The flags of `tissuebench reproduce` that make this selection.

    Raises:
        InputError: If a name is not in the run, or `seeds` is below 1.
    """

    def __init__(
        self, run: Run, methods: Sequence[str] = (), samples: Sequence[str] = (), seeds: int | None = None
    ) -> None:
        rows = run.results
        for column, names in {"method": methods, "original_sample": samples}.items():
            for name in set(names) - set(run.results[column]):
                noun = column.removeprefix("original_")
                raise make_unknown_name_error(f"{noun} of this run:", name, run.results[column].unique())
            if names:
                rows = rows[rows[column].isin(names)]
        if seeds is not None and seeds < 1:
            raise InputError(f"--seeds is {seeds}. It must be at least 1.")
        self.run = run
        self.rows = rows[rows["seed"] < seeds] if seeds else rows
        self.method_names = list(self.rows["method"].unique())
        self.sample_names = list(self.rows["sample"].unique())
        self.seed_count = int(self.rows["seed"].max()) + 1
        self.origins = get_origins(run.manifest, self.sample_names)
        self.flags = [*(f"--methods={name}" for name in methods), *(f"--sample={name}" for name in samples)]
        self.flags.append(f"--seeds={self.seed_count}")

    def list_plugin_paths(self) -> list[Path]:
        """Return the stored copies of the plug-ins that define a selected method or an in-memory data set."""
        dataset_names = (origin["name"].partition("/")[0] for origin in self.origins if origin["in_memory"])
        required_names = {*self.method_names, *dataset_names}
        return [
            self.run.store.get_code_directory(plugin["code_key"]) / plugin["file"]
            for plugin in self.run.manifest["plugins"]
            if required_names.intersection(plugin["offers"])
        ]

    def restore_commands(self) -> dict[str, Command]:
        """Return the selected commands by name, with the stored copies of their files.

        A program in an environment, such as `env/bin/python`, is looked up in the recorded directory, and then in the
        working directory.
        """
        commands = {}
        for name, settings in self.run.manifest["suite"]["commands"].items():
            if name not in self.method_names:
                continue
            record = next(iter(self.get_method_records(name).values()))
            code_directory = self.run.store.get_code_directory(record["code_key"]).absolute()
            if not code_directory.is_dir():  # the command has no files
                code_directory = self.run.store.root
            command_lines = {
                key: [_resolve_argument(argument, settings, code_directory) for argument in settings[key]]
                for key in ("run", "versions")
            }
            with wrap_validation_errors(f"The command {name}: "):
                commands[name] = Command.model_validate(settings | command_lines | {"folder": code_directory})
        return commands

    def get_method_records(self, method_name: str) -> dict[str, MethodRecord]:
        """Return the manifest's record for each parameter combination of a method, by configuration name."""
        records = self.run.manifest["methods"]
        return {configuration: record for configuration, record in records.items() if record["name"] == method_name}

    def describe_stored_code(self) -> list[str]:
        """List the plug-in paths and command lines from the output directory that `reproduce` would execute."""
        lines = [f"the plug-in {path}, with the modules in its directory" for path in self.list_plugin_paths()]
        for command in self.restore_commands().values():
            image = f"in the image {command.image}, " if command.image else ""
            for arguments in filter(None, [command.run, command.versions]):
                lines.append(f"the command {shlex.join(arguments)}, {image}with files from {command.folder}")
        return lines


def _resolve_argument(argument: str, settings: dict[str, Any], code_directory: Path) -> str:
    """Return the absolute path of the file that `argument` names, if it is not among the stored files."""
    is_path = "/" in argument and len(argument) <= MAX_FILE_NAME_LENGTH
    if settings["image"] or not is_path or (code_directory / argument).is_file():
        return argument
    candidates = (directory / argument for directory in (Path(settings["folder"]), Path().absolute()))
    return str(next((path for path in candidates if path.is_file()), argument))
