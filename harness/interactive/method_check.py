"""The generic tests of a method, which `tissuebench check` runs on simulated tissue."""

import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from tissuebench.datasets.sample import Sample
from tissuebench.datasets.simulator import simulate_sample
from tissuebench.datasets.source import Simulation
from tissuebench.datasets.tissue import Values
from tissuebench.harness.inputs.method_grid import create_method, get_parameters
from tissuebench.harness.inputs.search import list_configurations
from tissuebench.harness.interactive.local_fit import LocalFit, fit_locally
from tissuebench.harness.steps.builder import get_skip_reason
from tissuebench.methods.interface import Method
from tissuebench.metrics.agreement import ari

DOMAIN_COUNT = 3
SIMULATION_SETTINGS = {"spots": 300, "genes": 80, "layers": DOMAIN_COUNT, "islands": 0, "depth": 30, "signal": 2}
UNIT_FACTORS = (1 / 1024, 1024)  # powers of two, so that rescaling rounds nothing
SEARCH_CHECK_SIZE = 20


@dataclass(frozen=True)
class CheckResult:
    """The outcome of one test, with a line of detail or a traceback."""

    name: str
    status: Literal["passed", "failed", "skipped"]
    detail: str


class _CheckError(Exception):
    """The method ran, and its result is wrong."""


class _SkippedError(Exception):
    """The method declares that it cannot run on the test's input."""


def check_method(method: Method) -> Iterator[CheckResult]:
    """Test the shapes, the seeding, the independence of the coordinate unit, awkward input and the search space.

    Yields:
        The outcome of each test. If the method cannot be fitted at all, only the first.
    """
    sample = _simulate_input(method)
    fit_reference = cache(partial(_fit, method, sample))
    checks: dict[str, Callable[[], str]] = {
        "shapes": lambda: _describe_shapes(fit_reference(), sample),
        "same seed": lambda: _check_same_seed(method, sample, fit_reference()),
        "another seed": lambda: _describe_seed_effect(method, sample, fit_reference()),
        "coordinate unit": lambda: _check_units(method, sample, fit_reference()),
        "empty spots and genes": lambda: _check_awkward_input(method, sample, "counts"),
        "log values": lambda: _check_awkward_input(method, sample, "log"),
        "scaled values": lambda: _check_awkward_input(method, sample, "scaled"),
        "search space": lambda: _check_search_space(method),
    }
    for name, check in checks.items():
        try:
            result = CheckResult(name, "passed", check())
        except _SkippedError as error:
            result = CheckResult(name, "skipped", str(error))
        except _CheckError as error:
            result = CheckResult(name, "failed", str(error))
        except Exception as error:
            method_file = getattr(sys.modules.get(type(method).__module__), "__file__", None)
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == method_file]
            location = f" ({method_file}, line {frames[-1].lineno})" if frames else ""
            result = CheckResult(name, "failed", f"{type(error).__name__}: {error}{location}")
        yield result
        if name == "shapes" and result.status != "passed":
            return


def _simulate_input(method: Method) -> Sample:
    section_count = 2 if "sections" in method.needs else 1
    simulation = Simulation.model_validate(SIMULATION_SETTINGS | {"sections": section_count})
    return replace(simulate_sample(simulation), domains=(DOMAIN_COUNT,))


def _fit(method: Method, sample: Sample, seed: int = 0) -> LocalFit:
    if reason := get_skip_reason(method, sample, seed):
        raise _SkippedError(f"it {reason}")
    assert sample.labels is not None
    revealed_labels = sample.labels.copy()
    revealed_labels[::4] = np.nan
    return fit_locally(method, replace(sample, labels=revealed_labels), seed)


def _is_same_fit(first: LocalFit, second: LocalFit) -> bool:
    embeddings = (local_fit.arrays.get("embedding", ()) for local_fit in (first, second))
    return np.array_equal(first.domains, second.domains) and np.array_equal(*embeddings)


def _describe_shapes(local_fit: LocalFit, sample: Sample) -> str:
    """The fit step has already validated the shapes."""
    assert sample.labels is not None
    domain_count = local_fit.domains.max() + 1
    if domain_count < 2:
        raise _CheckError(f"all spots are in one domain, and {DOMAIN_COUNT} were requested")
    embedding = (
        f"embedding {local_fit.arrays['embedding'].shape}" if "embedding" in local_fit.arrays else "no embedding"
    )
    agreement = ari(sample.labels.codes, local_fit.domains)
    return f"{embedding}; {domain_count} of {DOMAIN_COUNT} domains; ARI {agreement:.2f} on clearly separated layers"


def _check_same_seed(method: Method, sample: Sample, reference: LocalFit) -> str:
    if not _is_same_fit(_fit(method, sample), reference):
        raise _CheckError("two fits differ. Seed each generator with `task.seed`, as in default_rng(task.seed)")
    return "the result is identical"


def _describe_seed_effect(method: Method, sample: Sample, reference: LocalFit) -> str:
    if _is_same_fit(_fit(method, sample, seed=1), reference):
        return "the result is identical, which is right only if the method draws no random numbers"
    return "the result differs"


def _check_units(method: Method, sample: Sample, reference: LocalFit) -> str:
    tissue = sample.tissue
    for factor in UNIT_FACTORS:
        images = tuple(replace(image, scale=image.scale / factor) for image in tissue.images)
        local_fit = _fit(method, replace(sample, tissue=replace(tissue, coords=tissue.coords * factor, images=images)))
        actual, expected = (result.arrays.get("embedding", np.zeros(1)) for result in (local_fit, reference))
        is_close = actual.shape == expected.shape and np.allclose(actual, expected, rtol=1e-3, atol=1e-3)
        if not (is_close and np.array_equal(local_fit.domains, reference.domains)):
            raise _CheckError(
                f"the result changes when the coordinates are multiplied by {factor:g}. Use neighbour counts, or "
                "distances relative to the spot spacing"
            )
    return "the result is the same in other units"


def _check_awkward_input(method: Method, sample: Sample, values: Values) -> str:
    """Fit 100 spots × 20 genes, with empty spots and genes, repeated coordinates, and no grid."""
    sample = sample.take(np.arange(0, sample.tissue.n_spots, 3))
    tissue = sample.tissue.with_genes(np.arange(20))
    x = tissue.x.toarray()
    x[:3] = 0
    x[:, :2] = 0
    if values != "counts":
        x = np.log1p(x)
    if values == "scaled":
        x -= x.mean(axis=0)
    coords = tissue.coords.copy()
    coords[5:9] = coords[4]
    _fit(method, replace(sample, tissue=replace(tissue, x=csr_array(x), values=values, coords=coords, grid=None)))
    return "the result is finite"


def _check_search_space(method: Method) -> str:
    if not method.search_space:
        raise _SkippedError("it declares none, so --search runs only its default")
    parameters = get_parameters(method)
    for configuration in list_configurations(method.name, method.search_space, SEARCH_CHECK_SIZE, parameters):
        create_method(type(method), parameters | configuration)
    return f"valid, over {', '.join(method.search_space)}"
