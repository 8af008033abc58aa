"""The plan of a run: plain data, which `planner.build_plan` creates."""

from dataclasses import dataclass

from tissuebench.datasets.sample import Sample
from tissuebench.datasets.source import K
from tissuebench.harness.config.suite import Suite
from tissuebench.harness.core.step import Step
from tissuebench.harness.inputs.method_grid import MethodGrid
from tissuebench.harness.inputs.run_inputs import PluginBundle
from tissuebench.harness.inputs.tuning_split import TuningSplit
from tissuebench.harness.planning.memory import MemoryEstimate
from tissuebench.harness.steps.tracks import Track
from tissuebench.methods.interface import Method
from tissuebench.reports.schema import Origin


@dataclass(frozen=True)
class Device:
    """The device of the methods that can use a GPU.

    Attributes:
        name: "cpu" or "cuda".
        gpu_names: The models of the usable GPUs.
        local_gpu_ids: The GPUs that a private Ray instance offers, as in `CUDA_VISIBLE_DEVICES`.
        gpu_bytes: The smallest free memory among the usable GPUs, when they were probed.
    """

    name: str = "cpu"
    gpu_names: tuple[str, ...] = ()
    local_gpu_ids: tuple[str, ...] = ()
    gpu_bytes: int = 0


@dataclass(frozen=True)
class ResultSteps:
    """The steps of one result, which is one clustering of one fit. `clustering` is "native" or "matched"."""

    id: str
    clustering: str
    k: K
    fit_step: Step
    cluster_step: Step
    score_step: Step


@dataclass(frozen=True)
class Trial:
    """One method with its parameter values, on one sample and track, with one seed.

    Attributes:
        results: A native and a matched result for each K.
        skip_reason: Why the trial does not run, if it does not.
        estimate: Its estimated peak memory.
        is_corrected: Whether its domains are computed after batch correction.
        k_step: The step with the sample's evidence on K, if K is "auto" or has several values.
    """

    id: str
    sample: Sample
    method: Method
    track: Track
    seed: int
    results: list[ResultSteps]
    skip_reason: str | None
    estimate: MemoryEstimate
    is_corrected: bool = False
    k_step: Step | None = None

    @property
    def device(self) -> str:
        """`cuda` if any of its steps, including those of its members, runs on a GPU, and `cpu` otherwise."""
        return "cuda" if self.results[0].fit_step.uses_gpu() else "cpu"

    def get_target_steps(self) -> list[Step]:
        """Return the steps whose results the store must hold. Features are computed only as far as these need them."""
        if self.skip_reason:
            return []
        steps = [step for result in self.results for step in (result.fit_step, result.cluster_step, result.score_step)]
        return [*steps, self.k_step] if self.k_step else steps


@dataclass(frozen=True)
class CodeDependencies:
    """The code that a plan's steps import.

    Attributes:
        source_modules: The modules that count by their source.
        library_modules: The modules of installed libraries.
        distributions: The installed distributions that provide them.
        method_hashes: The source hash of each method's class, by method name.
    """

    source_modules: list[str]
    library_modules: list[str]
    distributions: list[str]
    method_hashes: dict[str, str]


@dataclass(frozen=True)
class Plan:
    """Every trial of a run, and what the manifest records about them.

    Attributes:
        threads: The default thread count of each sample, by name.
        metric_columns: The names of the metric and cost columns of the results.
        is_reproduction: The thread counts are those of a recorded run, and may exceed this machine's CPUs.
    """

    suite: Suite
    grids: dict[str, MethodGrid]
    methods: list[Method]
    tuning_split: TuningSplit | None
    samples: list[Sample]
    origins: list[Origin]
    plugins: list[PluginBundle]
    trials: list[Trial]
    device: Device
    threads: dict[str, int]
    metric_columns: list[str]
    code: CodeDependencies
    is_reproduction: bool
