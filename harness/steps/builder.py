"""Construct the feature, fit, correction and clustering steps of a sample, and compute their keys."""

from collections.abc import Callable
from functools import cached_property, singledispatch
from typing import Any

from tissuebench.datasets.errors import make_unknown_name_error
from tissuebench.datasets.sample import Sample
from tissuebench.datasets.source import K
from tissuebench.harness.core.hashing import compute_hash, hash_tissue
from tissuebench.harness.core.source_hash import SourceHasher
from tissuebench.harness.core.step import Arrays, HashedInput, Step
from tissuebench.harness.steps.correction import correct_feature, correct_fit, is_correctable
from tissuebench.harness.steps.fit import FEATURE_PREFIX, MEMBER_PREFIX, assign_domains, compute_feature, fit_method
from tissuebench.harness.steps.k_choice import evaluate_k
from tissuebench.harness.steps.tracks import NO_LABELS
from tissuebench.methods import registry
from tissuebench.methods.blocks.clustering.domain_count import MAX_AUTO_K
from tissuebench.methods.blocks.clustering.kmeans import choose_k
from tissuebench.methods.interface import Feature, Method
from tissuebench.methods.smooth_pca import SmoothPCA

K_EMBEDDING_METHOD = SmoothPCA()  # in whose embedding a sample's K is chosen


class StepBuilder:
    """Builds steps on one sample.

    Args:
        sample: The sample. Steps receive only its `Tissue`.
        hasher: Hashes the steps' source.
        device: The device of methods that can use a GPU.
        threads: The thread count of a step.
        is_thread_count_fixed: Whether `threads` also applies to methods that declare a higher count.
        is_debug: Whether the steps run under the debugger. They then have other keys, so that no normal run uses them.
        batch_correction: Whether joint fits are corrected, for the methods that allow it.
    """

    def __init__(
        self,
        sample: Sample,
        hasher: SourceHasher,
        device: str,
        threads: int,
        is_thread_count_fixed: bool,
        is_debug: bool = False,
        batch_correction: bool = True,
    ) -> None:
        self.sample_name = sample.name
        self.tissue = HashedInput(hash_tissue(sample.tissue), sample.tissue)
        self.layout = HashedInput.from_value((sample.tissue.coords, sample.tissue.sections))
        self._requested_k_values = sorted(k for k in sample.domains if isinstance(k, int))
        self._batch_correction = batch_correction
        self._hasher = hasher
        self._is_debug = is_debug
        self._device = device
        self._threads = threads
        self._is_thread_count_fixed = is_thread_count_fixed

    def get_device(self, method: Method) -> str:
        """Return the device that `method` is fitted on."""
        return self._device if method.gpu else "cpu"

    def is_corrected(self, method: Method) -> bool:
        """Whether the domains of `method` on this sample are computed after batch correction."""
        return self._batch_correction and is_correctable(method, self.tissue.value)

    @cached_property
    def k_step(self) -> Step:
        """The step that chooses the sample's K, and scores every requested K. No trial's seed or method affects it."""
        fit_step = build_corrected_fit_step(K_EMBEDDING_METHOD, self, "auto", 0, NO_LABELS)
        arguments = {"extra_k_values": [k for k in self._requested_k_values if k > MAX_AUTO_K]}
        return self.build_step(evaluate_k, arguments, {"fit_result": fit_step})

    def build_k_inputs(self, k: K, uses_k: bool) -> dict[str, Step | HashedInput]:
        """Return the input that gives the sample's chosen K to a step, if the step `uses_k` and `k` is "auto"."""
        return {"k_choice": self.k_step} if uses_k and k == "auto" else {}

    def build_step(
        self,
        function: Callable[..., Arrays],
        arguments: dict[str, Any],
        inputs: dict[str, Step | HashedInput],
        seed: int = 0,
        device: str = "cpu",
        min_threads: int = 1,
    ) -> Step:
        """Build a step and its key. `min_threads` raises the default thread count on a CPU. See `Step`."""
        is_fixed = self._is_thread_count_fixed or device == "cuda"
        threads = self._threads if is_fixed else max(self._threads, min_threads)
        modules: set[str] = set()
        call = self._hasher.describe_value({"function": function, "arguments": arguments}, modules)
        input_keys = {name: source.key for name, source in inputs.items()}
        return Step(
            key=compute_hash(call, input_keys, seed, threads, device, self._is_debug),
            function=function,
            arguments=arguments,
            inputs=inputs,
            seed=seed,
            threads=threads,
            device=device,
            is_feature=function is compute_feature,
            modules=frozenset(modules),
            uses_torch=any(self._hasher.get_closure(module).uses_library("torch") for module in modules),
        )

    def build_feature_step(self, feature: Feature, seed: int = 0, device: str = "cpu") -> Step:
        """Build the step of `feature`. `seed` and `device` enter its key only if its function takes them."""
        settings, parents = feature.bind(seed, device)
        return self.build_step(
            compute_feature,
            {"function": feature.function, "settings": settings},
            self.build_feature_inputs(parents, seed, device),
            settings.get("seed", 0),
            settings.get("device", "cpu"),
        )

    def build_feature_inputs(
        self, features: dict[str, Feature], seed: int, device: str
    ) -> dict[str, Step | HashedInput]:
        """Return the inputs of a step that takes the tissue and `features`."""
        inputs: dict[str, Step | HashedInput] = {"tissue": self.tissue}
        for name, feature in features.items():
            inputs[FEATURE_PREFIX + name] = self.build_feature_step(feature, seed, device)
        return inputs

    def build_cluster_step(self, fit_step: Step, clustering: str | None, refinement: str | None, k: K) -> Step:
        """Build the step that turns `fit_step` into `k` domains. `clustering` and `refinement` are registry names."""
        arguments = {
            "cluster": clustering and registry.get_clustering(clustering),
            "refine": refinement and registry.get_refinement(refinement),
            "k": k if isinstance(k, int) else choose_k if k == "calinski-harabasz" else None,
            "seed": fit_step.seed,
        }
        inputs: dict[str, Step | HashedInput] = {"fit_result": fit_step, "layout": self.layout}
        inputs |= self.build_k_inputs(k, uses_k=clustering is not None)
        return self.build_step(assign_domains, arguments, inputs, fit_step.seed)


def get_fit_k(method: Method, k: K) -> int | None:
    """Return the K among a fit's arguments: None if `method` does not use it or if a rule chooses it."""
    return k if method.uses_k and isinstance(k, int) else None


def build_corrected_fit_step(
    method: Method, builder: StepBuilder, k: K, seed: int, revealed_labels: HashedInput
) -> Step:
    """Like `build_fit_step`, followed by the batch correction of the embedding where that applies."""
    fit_step = build_fit_step(method, builder, k, seed, revealed_labels)
    if not (builder.is_corrected(method) and method.clustering) or method.corrected_feature:
        return fit_step
    inputs: dict[str, Step | HashedInput] = {"fit_result": fit_step, "layout": builder.layout}
    return builder.build_step(correct_fit, {}, inputs, seed, min_threads=fit_step.threads)


@singledispatch
def build_fit_step(method: Method, builder: StepBuilder, k: K, seed: int, revealed_labels: HashedInput) -> Step:
    """Build the step that fits a method. Commands and imported domains register their own implementations.

    Args:
        method: The method, with its parameter values.
        builder: The builder of the sample.
        k: The requested number of domains.
        seed: The trial's seed.
        revealed_labels: The labels that the method receives. Its members receive none.

    Returns:
        A step whose result has the keys of `fit_method`'s.
    """
    device = builder.get_device(method)
    arguments = {"method": method, "k": get_fit_k(method, k), "seed": seed, "device": device}
    features = dict(method.features())
    if method.corrected_feature and builder.is_corrected(method):
        if method.corrected_feature not in features:
            raise make_unknown_name_error(f"`corrected_feature` of {method.name}:", method.corrected_feature, features)
        features[method.corrected_feature] = Feature(correct_feature, scores=features[method.corrected_feature])
    inputs = builder.build_feature_inputs(features, seed, device) | builder.build_k_inputs(k, method.uses_k)
    inputs["revealed"] = revealed_labels
    build_member_fit = build_corrected_fit_step if method.batch_correction else build_fit_step
    for name, member in method.members(builder.tissue.value).items():
        member_fit = build_member_fit(member, builder, k, seed, NO_LABELS)
        inputs[MEMBER_PREFIX + name] = builder.build_cluster_step(member_fit, member.clustering, member.refinement, k)
    return builder.build_step(fit_method, arguments, inputs, seed, device, method.threads)


@singledispatch
def get_skip_reason(method: Method, sample: Sample, seed: int) -> str | None:
    """Return why `method` has no fit on `sample` with `seed`, or None. Imported domains register their own rule."""
    reason = method.get_skip_reason(sample.tissue, labelled=sample.labels is not None)
    if not reason and "calinski-harabasz" in sample.domains and method.uses_k and method.clustering is None:
        return "needs K before it assigns domains"
    return reason
