"""The interface between a method and the harness: `Method`, the `Task` that it is fitted on, and shared `Feature`s."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, dataclass_transform

import numpy as np

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.tissue import Tissue

Kind = Literal["port", "package", "own", "control", "plug-in", "command", "imported"]
"""Where a method's implementation comes from."""

Need = Literal["counts", "image", "sections", "labels"]
"""A requirement on the sample."""

Budget = Literal["light", "paper"]
"""The compute budget of image encoders. A parameter named `budget` defaults to the suite's."""


class Feature:
    """An intermediate result that trials share: `function(tissue, **arguments)`.

    The harness computes each distinct feature once, and adds its cost to every trial that uses it.

    Attributes:
        function: A top-level function that returns an array or a sparse matrix. If it has a parameter `seed` or
            `device`, it receives the trial's.
        arguments: Its keyword arguments. An argument that is itself a `Feature` is replaced by its result.
    """

    def __init__(self, function: Callable[..., Any], /, **arguments: Any) -> None:
        self.function = function
        self.arguments = arguments

    def bind(self, seed: int, device: str) -> tuple[dict[str, Any], dict[str, "Feature"]]:
        """Add the trial's `seed` and `device` to the arguments, if the function accepts them.

        Returns:
            The plain arguments and the arguments that are features, each by name.
        """
        parameters = inspect.signature(self.function).parameters
        trial_arguments = {"seed": seed, "device": device}
        arguments = {name: value for name, value in trial_arguments.items() if name in parameters} | self.arguments
        dependencies = {name: value for name, value in arguments.items() if isinstance(value, Feature)}
        plain_arguments = {name: value for name, value in arguments.items() if name not in dependencies}
        return plain_arguments, dependencies

    def compute(self, tissue: Tissue, seed: int = 0, device: str = "cpu") -> Any:
        """Compute the feature and its dependencies in this process, without the harness's cache."""
        plain_arguments, dependencies = self.bind(seed, device)
        results = {name: feature.compute(tissue, seed, device) for name, feature in dependencies.items()}
        return self.function(tissue, **plain_arguments, **results)


@dataclass(frozen=True)
class Task:
    """The complete input of `Method.fit`.

    Attributes:
        tissue: The sample, without labels.
        k: The number of domains. None if the method has `uses_k = False`, or with `--domains calinski-harabasz`.
        seed: The trial's seed.
        device: The torch device.
        features: The results of `Method.features`, by name.
        revealed: For a method that needs labels, a class number for each spot, with −1 where the label is hidden.
            Otherwise empty.
        members: The domains of each of `Method.members`, by name.
    """

    tissue: Tissue
    k: int | None
    seed: int
    device: str = "cpu"
    features: Mapping[str, Any] = field(default_factory=dict)
    revealed: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    members: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def required_k(self) -> int:
        """K, for a method that assigns domains itself. Such a method is skipped if K is chosen after the fit.

        Raises:
            ValueError: If `k` is None.
        """
        if self.k is None:
            raise ValueError("The method needs the number of domains, but task.k is None.")
        return self.k


@dataclass(frozen=True)
class Range:
    """An interval of parameter values in a `search_space`, with both ends included.

    Attributes:
        low: The smallest value. If both ends are integers, only integers are drawn.
        high: The largest value.
        log: Whether values are drawn uniformly on a logarithmic scale.
    """

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not self.low < self.high or (self.log and self.low <= 0):
            raise InputError(f"{self} is invalid: `low` must be below `high`, and above 0 on a logarithmic scale.")

    def __contains__(self, value: object) -> bool:
        return isinstance(value, int | float) and self.low <= value <= self.high


@dataclass_transform(kw_only_default=True)
class Method:
    """The base class of all methods. A subclass is a keyword-only dataclass, whose fields are its parameters.

    Attributes:
        name: The name in suites and results.
        kind: Where the implementation comes from.
        needs: Requirements on the sample. A sample that lacks one is skipped.
        image_optional: Whether it uses an image if there is one. Without one, its entry says "no image".
        uses_k: Whether the fit depends on K. If not, one fit serves every K.
        gpu: Whether it can use `task.device`.
        clustering: The authors' clustering, a key of `registry.CLUSTERINGS`. None if `predict` assigns the domains.
        refinement: A key of `registry.REFINEMENTS`, or None.
        batch_correction: Whether the harness corrects the embedding of a joint fit for its sections, before the
            clustering. False for a method that integrates the sections itself.
        corrected_feature: The name of a dense feature, shape (spots, dimensions), that is corrected before the fit,
            instead of the embedding. It lets a method that assigns domains itself be corrected.
        threads: The minimum number of threads for a fit, unless the suite sets it.
        spot_bytes: The peak memory per spot, excluding copies of the expression matrix.
        developed_on: The samples whose labels were used to design it, by the name of the sample, its donor or its data
            set. Built-in methods use the samples' signatures instead.
        citation: The paper that describes it.
        search_space: The values, or the range, of each parameter that `--search` varies.
    """

    name: ClassVar[str]
    kind: ClassVar[Kind] = "plug-in"
    needs: ClassVar[tuple[Need, ...]] = ()
    image_optional: ClassVar[bool] = False
    uses_k: ClassVar[bool] = True
    gpu: ClassVar[bool] = False
    clustering: ClassVar[str | None] = "mixture"
    refinement: ClassVar[str | None] = None
    batch_correction: ClassVar[bool] = True
    corrected_feature: ClassVar[str | None] = None
    threads: ClassVar[int] = 1
    spot_bytes: ClassVar[int] = 8_000
    developed_on: ClassVar[Collection[str]] = ()
    citation: ClassVar[str] = ""
    search_space: ClassVar[Mapping[str, Sequence[Any] | Range]] = {}

    def __init_subclass__(cls) -> None:
        dataclass(cls, kw_only=True)

    def features(self) -> dict[str, Feature]:
        """Declare the features whose results `fit` receives in `task.features`, under the same names."""
        return {}

    def members(self, tissue: Tissue) -> dict[str, "Method"]:
        """Declare label-free methods whose native domains `fit` receives in `task.members`.

        Their cost is added to this method's.
        """
        return {}

    def fit(self, task: Task) -> None:
        """Fit the method, and store the results on `self`. It must not modify `task`."""
        raise NotImplementedError

    def embed(self) -> np.ndarray | None:
        """Return the fitted embedding, shape (spots, dimensions), or None if the method has none."""
        raise NotImplementedError

    def predict(self) -> np.ndarray:
        """Return the fitted domains, shape (spots,). It is called only if `clustering` is None."""
        raise NotImplementedError

    def losses(self) -> dict[str, np.ndarray]:
        """Return the training curves by name, each with a value per epoch."""
        return {}

    def outputs(self) -> dict[str, np.ndarray]:
        """Return additional results to store, by name, each of shape (spots,)."""
        return {}

    def get_fixed_gpu_bytes(self) -> int:
        """Return the GPU memory that the method needs regardless of the spots, such as an image encoder's."""
        return 0

    def get_warning(self, device: str) -> str | None:
        """Return a warning to show before the method runs on `device`, or None."""
        return None

    def get_skip_reason(self, tissue: Tissue, labelled: bool) -> str | None:
        """Check `needs` against a sample.

        Args:
            tissue: The sample.
            labelled: Whether the sample has labels.

        Returns:
            The unmet requirements as one message, or None if the method can run.
        """
        reason_by_need = {
            "counts": None if tissue.values == "counts" else f"needs counts, and the values are {tissue.values}",
            "image": None if tissue.images else "needs an image",
            "sections": None if tissue.n_sections >= 2 else "needs several sections",
            "labels": None if labelled else "needs labels",
        }
        return "; ".join(reason for need in self.needs if (reason := reason_by_need[need])) or None


class EmbeddingMethod(Method):
    """A method whose fit gives an embedding that does not depend on K.

    The default `fit` takes the feature named "embedding", so that other trials can share it.

    Attributes:
        embedding: Set by `fit`, shape (spots, dimensions).
        curves: The training curves by name, which `fit` may set.
    """

    uses_k = False

    def __post_init__(self) -> None:
        self.curves: dict[str, np.ndarray] = {}

    def fit(self, task: Task) -> None:
        self.embedding: np.ndarray = task.features["embedding"]

    def embed(self) -> np.ndarray:
        return self.embedding

    def losses(self) -> dict[str, np.ndarray]:
        return self.curves
