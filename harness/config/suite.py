"""The settings of a benchmark. Flags, YAML files and Python calls all build a `Suite`."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError

from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.datasets.source import (
    ReaderOptions,
    Simulation,
    Source,
    StrictModel,
    parse_fraction,
    parse_list,
    parse_named_lists,
)

MAX_SEARCH_SIZE = 1000  # configurations of one method
MAX_JITTER_SPACINGS = 1000


def wrap_in_list(value: Any) -> Any:
    """Return `value` if it is a list or a tuple, and `[value]` otherwise."""
    return value if isinstance(value, list | tuple) else [value]


def _split_command_line(value: Any) -> Any:
    return shlex.split(value.replace("\N{NO-BREAK SPACE}", " ")) if isinstance(value, str) else value


def _parse_search(value: Any) -> int | str | None:
    text = str(value).strip().lower()
    if value is None or text == "grid":
        return value and text
    if not (text.isdecimal() and 2 <= int(text) <= MAX_SEARCH_SIZE):
        raise ValueError(f"write 'grid', or a number of configurations from 2 to {MAX_SEARCH_SIZE}")
    return int(text)


def _parse_retained_fraction(value: Any) -> float:
    with suppress(ValueError):
        if fraction := parse_fraction(value):
            return fraction
    raise ValueError("write the fraction that remains as 0.5 or 50%, above 0 and below 1; 1 always runs")


def _parse_jitter(value: Any) -> float:
    with suppress(ValueError):
        if 0 < (spacings := float(str(value))) <= MAX_JITTER_SPACINGS:
            return spacings
    raise ValueError(f"write a number of spot spacings, above 0 and up to {MAX_JITTER_SPACINGS}; 0 always runs")


def _parse_perturbations(value: Any) -> Any:
    degrees_by_kind = parse_named_lists(value, "KIND=DEGREE[,DEGREE...], such as counts=0.5,0.1")
    if degrees_by_kind is not value and not all(degrees_by_kind.values()):
        raise ValueError("give each kind at least one degree, as in counts=0.5,0.1")
    return degrees_by_kind


RetainedFractions = Annotated[
    tuple[Annotated[float, BeforeValidator(_parse_retained_fraction)], ...], BeforeValidator(parse_list)
]
JitterSpacings = Annotated[tuple[Annotated[float, BeforeValidator(_parse_jitter)], ...], BeforeValidator(parse_list)]
CommandLine = Annotated[tuple[str, ...], BeforeValidator(_split_command_line)]


class RelativePathString(str):
    """A parameter value from a suite file. If the parameter's type is `Path`, it is relative to `base_directory`."""

    base_directory = Path()


class Command(StrictModel):
    """A method that runs as an external program: an entry of a suite's `commands`."""

    run: CommandLine = Field(
        min_length=1, description="may contain {input}, {output}, {k}, {seed}, {threads} and {PARAMETER}"
    )
    returns: Literal["domains", "embedding"] = "domains"
    clustering: str = Field("mixture", description="the clustering that is applied to a returned embedding")
    refinement: str | None = None
    batch_correction: bool = Field(True, description="whether a returned embedding is corrected in a joint fit")
    needs: Annotated[tuple[Literal["counts", "image", "sections"], ...], BeforeValidator(parse_list)] = ()
    files: Annotated[tuple[str, ...], BeforeValidator(parse_list)] = Field(
        (), description="files and directories to copy, in addition to those that `run` names"
    )
    versions: CommandLine = Field((), description="a command that prints the versions of the program's packages")
    image: str | None = Field(None, description="the container image to run the program in")
    gpu: bool = False
    folder: Path = Field(Path(), description="the base directory of relative paths; by default the suite file's")


class Perturbations(StrictModel):
    """The degrees of each kind of perturbation. Each degree is applied alone, to a copy of each sample."""

    counts: RetainedFractions = Field(default=(), description="the fraction of the counts that remains")
    genes: RetainedFractions = Field(default=(), description="the fraction of the genes that remains")
    spots: RetainedFractions = Field(default=(), description="the fraction of each section's spots that remains")
    jitter: JitterSpacings = Field(
        default=(), description="the standard deviation of each coordinate, in spot spacings"
    )

    def list_degrees(self) -> list[tuple[str, float]]:
        """Return each distinct pair of a kind and a degree."""
        return [(kind, degree) for kind, degrees in self for degree in dict.fromkeys(degrees)]


class TrialOptions(StrictModel):
    """The settings of a suite that apply to every trial."""

    seeds: int = Field(3, ge=1, le=10_000, description="runs seeds 0 to N−1")
    max_seeds: dict[str, Annotated[int, Field(ge=1)]] = Field({}, description="by method; limits `seeds`")
    threads: int | None = Field(None, ge=1, description="per trial; by default 1, and 2 from 20,000 spots")
    timeout: float = Field(86_400, gt=0, description="seconds per step")
    memory: float | None = Field(None, gt=0, description="GB per trial; by default the memory of the largest node")
    device: Literal["auto", "cpu", "cuda"] = "auto"
    budget: Literal["light", "paper"] = "light"
    split: Annotated[tuple[Literal["blocks", "random"], ...], BeforeValidator(parse_list)] = Field(
        ("blocks",), min_length=1
    )
    revealed: Annotated[tuple[Annotated[float, Field(ge=0.05, le=0.95)], ...], BeforeValidator(parse_list)] = Field(
        (0.7,), min_length=1, description="the fraction of the labels that semi-supervised methods receive"
    )
    show_label_free: bool = Field(False, description="also score label-free methods on the hidden spots")
    joint: bool = Field(False, description="fit all sections of all the data together")
    batch_correction: bool = Field(True, description="correct joint fits of methods that do not integrate sections")
    debug: bool = Field(False, description="run the trials one at a time in this process, with the debugger")


class Suite(ReaderOptions, TrialOptions):
    """A benchmark: which methods to run on which data. The fields are the keys of a suite file."""

    name: str = Field("benchmark", min_length=1, max_length=100)
    description: str = ""
    data: Annotated[tuple[Source, ...], BeforeValidator(wrap_in_list)] = Field(min_length=1)
    methods: Annotated[tuple[str, ...], BeforeValidator(parse_list)] = Field(
        (), description="names, or 'all'; by default all, or only the fast ones if no sample has labels"
    )
    params: dict[str, dict[str, Any]] = Field({}, description="by method; a list of values runs each of them")
    configurations: dict[str, Annotated[list[dict[str, Any]], Field(min_length=1)]] = Field(
        {}, description="by method; explicit combinations of parameter values, in place of a grid or a search"
    )
    search: Annotated[int | Literal["grid"] | None, BeforeValidator(_parse_search)] = Field(
        None, description="try each method's whole search space, or this many configurations of it"
    )
    tune_on: Annotated[tuple[str, ...], BeforeValidator(parse_list)] = Field(
        (), description="the samples, donors or data sets that choose the parameters; the others are scored"
    )
    cross_validate: Literal["donor", "dataset"] | None = Field(
        None, description="score each donor or data set with the parameters that the others choose"
    )
    perturb: Annotated[Perturbations, BeforeValidator(_parse_perturbations)] = Field(
        default_factory=Perturbations.model_construct,
        description="also run each method on degraded copies of each sample",
    )
    plugins: Annotated[tuple[Path, ...], BeforeValidator(wrap_in_list)] = ()
    commands: dict[str, Command] = Field({}, description="methods that run as external programs, by name")
    imported: dict[str, str] = Field({}, description="FILE[:COLUMN] of domains computed elsewhere, by name")
    ray_address: str | None = Field(None, description="HOST:PORT of a cluster's head; by default a private instance")
    out: Path | None = Field(None, description="the output directory; by default results/NAME")
    cache: Path | None = Field(None, description="the feature cache; by default in the user's cache directory")

    @property
    def output_directory(self) -> Path:
        """`out`, or else `results/NAME` with each special character of the name replaced by an underscore."""
        safe_name = "".join(character if character.isalnum() or character in "-_" else "_" for character in self.name)
        return (self.out or Path("results", safe_name)).expanduser()


@contextmanager
def wrap_validation_errors(prefix: str = "") -> Iterator[None]:
    """Convert pydantic's `ValidationError` in the block into a one-line `InputError` that starts with `prefix`."""
    try:
        yield
    except ValidationError as error:
        problems = error.errors()
        problem = next((problem for problem in problems if problem["type"] == "extra_forbidden"), problems[0])
        location = [str(part) for part in problem["loc"]]
        if problem["type"] == "extra_forbidden":
            unknown_name_error = make_unknown_name_error(
                "setting", location[-1], _list_valid_keys(error.title, location[:-1])
            )
            raise InputError(f"{prefix}{unknown_name_error}") from None
        message = problem["msg"].removeprefix("Value error, ")
        if location:
            message = f"{'.'.join(location)}: {message}"
        if isinstance(problem["input"], str | int | float):
            message += f" (given: {problem['input']!r})"
        raise InputError(f"{prefix}{message}.") from None


def _list_valid_keys(model_name: str, location: list[str]) -> list[str]:
    """Return the keys that the model `model_name` allows at `location`, a sequence of nested keys."""
    nested_models: dict[str, type[StrictModel]] = {
        "commands": Command,
        "perturb": Perturbations,
        "simulate": Simulation,
        "data": Source,
    }
    for key, model in nested_models.items():
        if key in location or model.__name__ == model_name:
            return list(model.model_fields)
    return [*Suite.model_fields, "samples"]
