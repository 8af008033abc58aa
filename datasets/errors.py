"""Errors that are caused by the user's input or by the machine, and not by the code."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

MAX_LISTED_NAME_COUNT = 40
MAX_CAUSE_LENGTH = 300  # characters


class InputError(ValueError):
    """Invalid input. The message is one line that names the cause and the fix. The command line exits with status 2."""


class UnknownNameError(InputError):
    """A name is not among the valid ones. `summary` is the message without the list of valid names."""

    summary = ""


class UnreadableFileError(InputError):
    """A library could not parse a file."""


class EnvironmentFaultError(RuntimeError):
    """A step lacks an external resource, such as pretrained weights. The step is retried, and never scored."""


def make_unknown_name_error(kind: str, name: str, valid: Iterable[str]) -> UnknownNameError:
    """Build the error for a misspelt name.

    Args:
        kind: What the name refers to, such as `method`.
        name: The unknown name.
        valid: The valid names. The message suggests the closest one, and lists the first 40.
    """
    valid_names = list(map(str, valid))
    suggestions = difflib.get_close_matches(name, valid_names, n=1)
    hint = f" Did you mean {suggestions[0]!r}?" if suggestions else ""
    choices = ", ".join(valid_names[:MAX_LISTED_NAME_COUNT])
    if len(valid_names) > MAX_LISTED_NAME_COUNT:
        choices += ", …"
    summary = f"Unknown {kind} {name!r}.{hint}"
    error = UnknownNameError(f"{summary} Choose from: {choices or '(none)'}.")
    error.summary = summary
    return error


@contextmanager
def wrap_read_errors(path: Path) -> Iterator[None]:
    """Convert exceptions raised while reading `path` into errors that name the file.

    `InputError` and `MemoryError` propagate unchanged.

    Raises:
        InputError: The file is missing, or is not UTF-8.
        UnreadableFileError: The block raised any other exception.
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or path} does not exist. Check the path.") from error
    except Exception as error:
        cause = " ".join(str(error).split())[:MAX_CAUSE_LENGTH] or type(error).__name__
        raise UnreadableFileError(
            f"Cannot read {path}: {cause}. If it is damaged or truncated, copy it again."
        ) from error
