"""The split of a run's samples into those that choose a method's parameters and those that score them."""

import logging
from dataclasses import dataclass

from tissuebench.datasets.errors import InputError, make_unknown_name_error
from tissuebench.datasets.sample import Sample
from tissuebench.harness.config.suite import Suite
from tissuebench.harness.core.hashing import hash_tissue

log = logging.getLogger("tissuebench")


@dataclass(frozen=True)
class TuningSplit:
    """Which samples choose the parameters that each scored sample is fitted with.

    Attributes:
        tuning_samples: For each scored sample, the names of the annotated samples that choose its parameters.
        is_cross_validated: Whether every sample is scored. Otherwise those with the role "tune" are not.
    """

    tuning_samples: dict[str, tuple[str, ...]]
    is_cross_validated: bool

    def get_role(self, sample_name: str) -> str:
        """Return "test" for a scored sample, and "tune" for the others."""
        return "test" if sample_name in self.tuning_samples else "tune"


def build_tuning_split(suite: Suite, samples: list[Sample]) -> TuningSplit | None:
    """Return the split that `suite.cross_validate`, `suite.tune_on` or the roles of `samples` define, if any does.

    Raises:
        InputError: If both kinds are given, a side of the split is empty, or the same data is on both sides.
    """
    tune_names = _select_tuning_samples(suite, samples)
    if not (tune_names or suite.cross_validate):
        return None
    if suite.joint:
        raise InputError("--joint fits one sample, which cannot be split for tuning. Tune without it, then use --set.")
    if suite.perturb.list_degrees():
        raise InputError("--perturb cannot be combined with a split for tuning. Tune without it, then use --set.")
    if tune_names and suite.cross_validate:
        raise InputError("Samples have the role 'tune', and --cross-validate is given. Use only one of the two.")
    if suite.cross_validate:
        split = _cross_validate(samples, suite.cross_validate)
    else:
        split = _split_by_role(samples, tune_names)
    samples_by_name = {sample.name: sample for sample in samples}
    for name, tuning_names in split.tuning_samples.items():
        for tuning_name in tuning_names:
            if hash_tissue(samples_by_name[name].tissue) == hash_tissue(samples_by_name[tuning_name].tissue):
                raise InputError(f"{tuning_name} would choose the parameters for {name}, which has the same data.")
    return split


def _select_tuning_samples(suite: Suite, samples: list[Sample]) -> set[str]:
    names = {sample.name for sample in samples if sample.role == "tune"}
    for requested in suite.tune_on:
        matches = [sample for sample in samples if requested in sample.list_group_names()]
        if not matches:
            valid_names = dict.fromkeys(name for sample in samples for name in sample.list_group_names())
            raise make_unknown_name_error("sample, donor or data set", requested, valid_names)
        for sample in matches:
            if sample.role == "test":
                raise InputError(f"--tune-on {requested} selects {sample.name}, whose role is 'test'.")
            names.add(sample.name)
    return names


def _split_by_role(samples: list[Sample], tune_names: set[str]) -> TuningSplit:
    tuning_samples = [sample for sample in samples if sample.name in tune_names]
    test_samples = [sample for sample in samples if sample.name not in tune_names]
    if not test_samples:
        raise InputError("Every sample has the role 'tune'. Leave at least one to score the chosen parameters on.")
    for sample in tuning_samples:
        if sample.labels is None:
            raise InputError(f"{sample.name} has the role 'tune', but no labels to choose parameters by.")
    shared_donors = {sample.donor for sample in tuning_samples} & {sample.donor for sample in test_samples} - {""}
    if shared_donors:
        message = (
            "Warning: the donors %s have both tuning and test samples, so tuned scores do not hold for new donors."
        )
        log.warning(message, ", ".join(sorted(shared_donors)))
    tuning_names = tuple(sample.name for sample in tuning_samples)
    return TuningSplit({sample.name: tuning_names for sample in test_samples}, is_cross_validated=False)


def _cross_validate(samples: list[Sample], attribute: str) -> TuningSplit:
    groups = {sample.name: getattr(sample, attribute) for sample in samples}
    for name, group in groups.items():
        if not group:
            raise InputError(
                f"--cross-validate {attribute} needs the {attribute} of {name}. Give it in a sample sheet."
            )
    labelled_names = [sample.name for sample in samples if sample.labels is not None]
    group_count = len({groups[name] for name in labelled_names})
    if group_count < 2:
        raise InputError(
            f"--cross-validate {attribute} needs annotated samples with at least 2 values of `{attribute}`, and they "
            f"have {group_count}."
        )
    tuning_samples = {
        name: tuple(other for other in labelled_names if groups[other] != groups[name]) for name in groups
    }
    return TuningSplit(tuning_samples, is_cross_validated=True)
