"""Methods that are external programs. `steps.command` runs them."""

import keyword
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any, ClassVar

from tissuebench.datasets.errors import InputError, wrap_read_errors
from tissuebench.datasets.source import K
from tissuebench.harness.config.suite import Command
from tissuebench.harness.core.containers import get_image_id
from tissuebench.harness.core.file_listing import list_files
from tissuebench.harness.core.hashing import compute_hash, get_field_values
from tissuebench.harness.core.step import HashedInput, Step
from tissuebench.harness.steps.builder import StepBuilder, build_fit_step, get_fit_k
from tissuebench.harness.steps.command import (
    BUILT_IN_PLACEHOLDERS,
    INPUT_FILE,
    OUTPUT_FILE,
    PLACEHOLDER,
    Program,
    fill_placeholders,
    is_contained_path,
    run_command,
)
from tissuebench.methods.interface import Method


class CommandMethod(Method):
    """The base of the classes that `define_command_method` creates.

    Attributes:
        declared_command: The entry of the suite's `commands`.
        program: What the step runs.
        files: The content of the files that are copied for each trial, by relative path.
        versions: The image's id, or the output of the command's `versions`.
    """

    kind = "command"

    declared_command: ClassVar[Command]
    program: ClassVar[Program]
    files: ClassVar[HashedInput]
    versions: ClassVar[str]

    @classmethod
    def find_paths(cls, settings: dict[str, Any]) -> dict[str, Path]:
        """Find the existing files and directories that a trial's arguments name.

        Args:
            settings: The values of the placeholders. A value may name a file or a directory. An argument of the
                command, or its part after `=`, may name a file once its placeholders are filled.

        Returns:
            Absolute paths, by the text that names them. Relative paths start from the suite's directory.
        """
        command = cls.declared_command
        values = [value for value in settings.values() if isinstance(value, str)]
        arguments = [fill_placeholders(argument, settings) for argument in command.run[1:]]
        paths = {}
        for text in [*values, *arguments, *(argument.partition("=")[2] for argument in arguments)]:
            relative_path = _expand_user(text)
            path = command.folder.expanduser().absolute() / relative_path
            exists = (os.path.exists if text in values else os.path.isfile)(path)
            is_reserved = relative_path.name in ("", "..", INPUT_FILE, OUTPUT_FILE)
            is_copied = any(Path(name).is_relative_to(relative_path) for name in cls.files.value)
            is_image_path = command.image and not is_contained_path(relative_path)
            if exists and not (is_reserved or is_copied or is_image_path):
                paths[text] = path
        return paths


def define_command_method(name: str, command: Command) -> type[CommandMethod]:
    """Create the method class of a command. This reads the command's files, and runs its `versions`.

    Args:
        name: The method's name.
        command: The entry of the suite's `commands`.

    Returns:
        A class with a text parameter for each placeholder that is not built in.

    Raises:
        InputError: If a placeholder has a reserved name, or the program, a file or the image is missing.
    """
    placeholders = dict.fromkeys(match for argument in command.run for match in PLACEHOLDER.findall(argument))
    parameters = [placeholder for placeholder in placeholders if placeholder not in BUILT_IN_PLACEHOLDERS]
    reserved_names = {"name", *CommandMethod.__annotations__}
    for parameter in parameters:
        if keyword.iskeyword(parameter) or hasattr(CommandMethod, parameter) or parameter in reserved_names:
            raise InputError(f"The command {name} cannot have a parameter {{{parameter}}}. Give it another name.")
    image_id = command.image and get_image_id(command.image)
    arguments, files = _resolve_arguments(name, command, command.run)
    versions = _query_versions(name, command) if command.versions else ""
    executables = [Path(arguments[0])] if not image_id and _is_absolute_file(arguments[0]) else []
    environment_hash = compute_hash(image_id, versions, executables)
    attributes: dict[str, Any] = {
        "__annotations__": dict.fromkeys(parameters, str),
        "__module__": __name__,
        "name": name,
        "needs": command.needs,
        "gpu": command.gpu,
        "uses_k": "k" in placeholders,
        "clustering": command.clustering if command.returns == "embedding" else None,
        "refinement": command.refinement,
        "batch_correction": command.batch_correction,
        "declared_command": command,
        "program": Program(tuple(arguments), command.returns, command.image, environment_hash),
        "files": HashedInput.from_value(files | _read_listed_files(name, command)),
        "versions": "\n".join(filter(None, [image_id, versions])),
    }
    return type(name, (CommandMethod,), attributes)


@build_fit_step.register
def _build_command_fit_step(
    method: CommandMethod, builder: StepBuilder, k: K, seed: int, revealed_labels: HashedInput
) -> Step:
    device = builder.get_device(method)
    settings = {"k": get_fit_k(method, k), "seed": seed} | get_field_values(method)
    arguments = {
        "program": method.program,
        "settings": settings,
        "paths": method.find_paths(settings),
        "device": device,
    }
    inputs = {"tissue": builder.tissue, "files": method.files} | builder.build_k_inputs(k, method.uses_k)
    return builder.build_step(run_command, arguments, inputs, seed, device)


def _resolve_arguments(name: str, command: Command, line: tuple[str, ...]) -> tuple[list[str], dict[str, bytes]]:
    """Return the arguments of `line`, and the content of the files among them that are in the suite's directory.

    Those files are copied for each trial. A program in a subdirectory, such as `env/bin/python`, works only at its own
    path, so it becomes an absolute path instead, as do files outside the directory.
    """
    directory = command.folder.expanduser().absolute()
    arguments = list(line)
    files = {}
    for index, argument in enumerate(line):
        path = _expand_user(argument)
        is_program = index == 0
        if is_program and "/" not in argument:
            continue  # it is looked up in PATH
        is_file = _is_absolute_file(str(directory / path))
        if is_file and is_contained_path(path) and (not is_program or len(path.parts) == 1):
            files[path.as_posix()] = (directory / path).read_bytes()
        elif not command.image and (is_file or is_program):
            arguments[index] = str(directory / path)
    if not (command.image or Path(line[0]).as_posix() in files or shutil.which(arguments[0])):
        raise InputError(f"The command {name} needs the program {arguments[0]}, which is missing or not executable.")
    return arguments, files


def _read_listed_files(name: str, command: Command) -> dict[str, bytes]:
    directory = command.folder.expanduser()
    files = {}
    for entry in map(Path, command.files):
        if not is_contained_path(entry):
            raise InputError(f"The command {name} lists {entry}. Its files must be inside the suite's directory.")
        for path in list_files(directory / entry):
            with wrap_read_errors(path):
                files[path.relative_to(directory).as_posix()] = path.read_bytes()
    return files


def _query_versions(name: str, command: Command) -> str:
    if command.image:
        raise InputError(f"The command {name} has an image, whose digest identifies its packages. Remove `versions`.")
    arguments, _ = _resolve_arguments(name, command, command.versions)
    process = subprocess.run(arguments, cwd=command.folder.expanduser(), capture_output=True, text=True, check=False)
    if process.returncode:
        raise InputError(f"`versions` of the command {name} failed: {' '.join(process.stderr.split())[-300:]}")
    return process.stdout.strip()


def _expand_user(text: str) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111, because Path.expanduser raises on an unknown user


def _is_absolute_file(text: str) -> bool:
    return text.startswith("/") and os.path.isfile(text)  # noqa: PTH113, because Path.is_file raises on a long name
