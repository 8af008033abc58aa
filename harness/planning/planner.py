"""Expand the inputs of a run into trials, and each trial into steps."""

from collections.abc import Iterator

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.sample import Sample
from tissuebench.harness.config.suite import Suite
from tissuebench.harness.core.allocation import get_cpu_count
from tissuebench.harness.core.hashing import compute_hash
from tissuebench.harness.inputs.imported_method import ImportedMethod
from tissuebench.harness.inputs.method_grid import format_entry_name
from tissuebench.harness.inputs.run_inputs import RunInputs
from tissuebench.harness.planning.memory import MemoryEstimate, estimate_gpu_bytes, estimate_peak_bytes
from tissuebench.harness.planning.plan import CodeDependencies, Device, Plan, ResultSteps, Trial
from tissuebench.harness.planning.score_steps import ScoreStepBuilder
from tissuebench.harness.steps.builder import K_EMBEDDING_METHOD, StepBuilder, build_corrected_fit_step, get_skip_reason
from tissuebench.harness.steps.tracks import NO_LABELS, Track, build_label_free_track, iter_semi_supervised_tracks
from tissuebench.methods.interface import Method
from tissuebench.metrics.registry import METRICS
from tissuebench.reports.schema import ResultRow

MATCHED_CLUSTERING = "mixture"
TWO_THREAD_MIN_SPOTS = 20_000
COST_COLUMNS = ["seconds", "peak_mb"]


def build_plan(suite: Suite, inputs: RunInputs, device: Device, recorded_threads: dict[str, int] | None = None) -> Plan:
    """Build every trial of a suite. No step is executed, and nothing is written.

    Args:
        suite: The suite.
        inputs: Its loaded methods, samples and plug-ins.
        device: The device of the methods that can use a GPU.
        recorded_threads: To reproduce a run, the thread count that each sample had, by name.

    Returns:
        The plan. Within a sample the trials alternate between methods, so that early trials predict the total time.

    Raises:
        InputError: If a plug-in's metric has the name of another column, or a step's arguments cannot be hashed.
    """
    for name in inputs.plugin_metrics:
        if name in {*ResultRow.__annotations__, *METRICS, *COST_COLUMNS}:
            raise InputError(f"The results already have a column {name!r}. Give the plug-in's metric another name.")
    threads = recorded_threads or {
        sample.name: suite.threads or get_default_thread_count(sample, is_on_cluster=bool(suite.ray_address))
        for sample in inputs.samples
    }
    hasher = inputs.hasher
    trials: list[Trial] = []
    for sample in inputs.samples:
        has_fixed_threads = suite.threads is not None
        builder = StepBuilder(
            sample, hasher, device.name, threads[sample.name], has_fixed_threads, suite.debug, suite.batch_correction
        )
        score_builder = ScoreStepBuilder(builder, sample, inputs.plugin_metrics)
        for method, track, seed in _iter_trial_settings(suite, sample, _select_methods(inputs, sample)):
            trials.append(_build_trial(builder, score_builder, sample, method, track, seed))
    method_hashes = {method.name: hasher.describe_value(type(method), set()) for method in inputs.methods}
    code = CodeDependencies(
        source_modules=hasher.list_source_modules(),
        library_modules=hasher.list_library_modules(),
        distributions=hasher.list_distributions(),
        method_hashes=method_hashes,
    )
    return Plan(
        suite=suite,
        grids=inputs.grids,
        methods=inputs.methods,
        tuning_split=inputs.tuning_split,
        samples=inputs.samples,
        origins=inputs.origins,
        plugins=inputs.plugins,
        trials=trials,
        device=device,
        threads=threads,
        metric_columns=[*METRICS, *inputs.plugin_metrics, *COST_COLUMNS],
        code=code,
        is_reproduction=recorded_threads is not None,
    )


def _select_methods(inputs: RunInputs, sample: Sample) -> list[Method]:
    """Only the candidates of tuned methods run on a sample with the role "tune". No import covers a perturbed copy."""
    if sample.perturbation:
        return [method for method in inputs.methods if not isinstance(method, ImportedMethod)]
    if inputs.tuning_split and inputs.tuning_split.get_role(sample.name) == "tune":
        return [method for grid in inputs.grids.values() if grid.is_swept for method in grid.candidates]
    return inputs.methods


def get_default_thread_count(sample: Sample, is_on_cluster: bool = False) -> int:
    """Return the thread count of the steps on `sample`, unless the user sets one.

    It is limited to this machine's CPUs: OpenBLAS's threads wait for each other by spinning, so with two of them on one
    CPU, a matrix product can take hundreds of times as long.
    """
    thread_count = 1 if sample.tissue.n_spots < TWO_THREAD_MIN_SPOTS else 2
    return thread_count if is_on_cluster else min(thread_count, get_cpu_count())


def _iter_trial_settings(suite: Suite, sample: Sample, methods: list[Method]) -> Iterator[tuple[Method, Track, int]]:
    label_free_track = build_label_free_track(sample)
    needs_splits = suite.show_label_free or any("labels" in method.needs for method in methods)
    for seed in [sample.perturbation.seed] if sample.perturbation else range(suite.seeds):
        split_tracks = list(iter_semi_supervised_tracks(sample, suite, seed)) if needs_splits else []
        label_free_tracks = [label_free_track, *split_tracks] if suite.show_label_free else [label_free_track]
        for method in methods:
            if seed >= suite.max_seeds.get(method.name, suite.seeds):
                continue
            for track in split_tracks if "labels" in method.needs else label_free_tracks:
                yield method, track, seed


def _build_trial(
    builder: StepBuilder, score_builder: ScoreStepBuilder, sample: Sample, method: Method, track: Track, seed: int
) -> Trial:
    """A fit receives the revealed labels only if its method needs labels, and never any others."""
    revealed_labels = track.revealed_labels if "labels" in method.needs else NO_LABELS
    fit_steps = {k: build_corrected_fit_step(method, builder, k, seed, revealed_labels) for k in sample.domains}
    fit_keys = sorted({step.key for step in fit_steps.values()})
    trial_id = compute_hash(
        sample.name, format_entry_name(method), seed, track.split, track.revealed_fraction, fit_keys
    )
    pipelines = {"native": (method.clustering, method.refinement), "matched": (MATCHED_CLUSTERING, None)}
    results = []
    for k, fit_step in fit_steps.items():
        for name, (clustering, refinement) in pipelines.items():
            cluster_step = builder.build_cluster_step(fit_step, clustering, refinement, k)
            score_step = score_builder.build_score_step(fit_step, cluster_step, track)
            result_id = compute_hash(trial_id, name, cluster_step.key)
            results.append(ResultSteps(result_id, name, k, fit_step, cluster_step, score_step))
    skip_reason = get_skip_reason(method, sample, seed) or track.get_skip_reason()
    has_k_step = "auto" in sample.domains or sum(isinstance(k, int) for k in sample.domains) > 1
    fitted_methods = [method, K_EMBEDDING_METHOD] if has_k_step else [method]
    return Trial(
        trial_id,
        sample,
        method,
        track,
        seed,
        results,
        skip_reason,
        MemoryEstimate(
            max(estimate_peak_bytes(fitted, sample.tissue) for fitted in fitted_methods),
            estimate_gpu_bytes(method, sample.tissue),
        ),
        is_corrected=builder.is_corrected(method),
        k_step=builder.k_step if has_k_step else None,
    )
