"""Add the perturbed copies that a suite requests to its samples."""

from dataclasses import replace

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.perturbations import get_perturbation_error, perturb_sample
from tissuebench.datasets.sample import Perturbation, Sample
from tissuebench.harness.config.suite import Perturbations
from tissuebench.harness.inputs.samples import MIN_SPOTS


def add_perturbed_copies(samples: list[Sample], perturbations: Perturbations, seed_count: int) -> list[Sample]:
    """Return `samples`, each with its `skipped_perturbations`, followed by a copy for each degree and seed.

    Args:
        samples: The unperturbed samples. Their copies keep their values of K.
        perturbations: The degrees of each kind.
        seed_count: The number of seeds.

    Raises:
        InputError: If no sample can take any of the perturbations, or a copy would have the name of another sample.
    """
    if not perturbations.list_degrees():
        return samples
    originals = []
    copies = []
    for sample in samples:
        degrees_by_error: dict[str, dict[str, list[str]]] = {}
        for kind, degree in perturbations.list_degrees():
            if error := _get_error(sample, kind, degree):
                degrees_by_error.setdefault(error, {}).setdefault(kind, []).append(f"{degree:g}")
                continue
            copies += [
                perturb_sample(sample, Perturbation(sample.name, kind, degree, seed)) for seed in range(seed_count)
            ]
        messages = tuple(
            f"not perturbed by {' or '.join(f'{kind}={",".join(texts)}' for kind, texts in degrees.items())}: {error}"
            for error, degrees in degrees_by_error.items()
        )
        originals.append(replace(sample, skipped_perturbations=messages))
    if not copies:
        first = originals[0]
        raise InputError(f"No sample can take --perturb. {first.name} is {'; '.join(first.skipped_perturbations)}.")
    for name in {sample.name for sample in samples} & {copy.name for copy in copies}:
        raise InputError(f"The sample {name!r} has the name of a perturbed copy. Give it another `name`.")
    return [*originals, *copies]


def _get_error(sample: Sample, kind: str, degree: float) -> str | None:
    if sample.labels is None:
        return "it has no labels to compute the ARI from"
    min_spot_count = max([MIN_SPOTS, *(2 * k for k in sample.domains if isinstance(k, int))])
    return get_perturbation_error(sample.tissue, kind, degree, min_spot_count)
