"""The estimate of a trial's peak memory."""

import pytest

from tissuebench.harness.core.process_usage import GB
from tissuebench.harness.planning.memory import INTERPRETER_BYTES, estimate_peak_bytes, get_memory_limit_error
from tissuebench.methods.interface import Method


class LargeMethod(Method):
    spot_bytes = Method.spot_bytes + 1_000_000


class Ensemble(Method):
    def members(self, tissue):
        return {"first": LargeMethod(), "second": LargeMethod()}


def test_estimate_is_9_to_20_kb_for_a_spot_of_300_genes(simulated):
    tissue = simulated(spots=1000, genes=300).tissue
    spot_bytes = (estimate_peak_bytes(Method(), tissue) - INTERPRETER_BYTES) / tissue.n_spots
    assert 9_000 < spot_bytes < 20_000


def test_estimate_adds_the_declared_bytes_for_each_spot(sample):
    actual = estimate_peak_bytes(LargeMethod(), sample.tissue) - estimate_peak_bytes(Method(), sample.tissue)
    assert actual == 300 * 1_000_000


def test_estimate_of_an_ensemble_is_that_of_its_largest_member(sample):
    assert estimate_peak_bytes(Ensemble(), sample.tissue) == estimate_peak_bytes(LargeMethod(), sample.tissue)


@pytest.mark.parametrize(("estimated_bytes", "is_admitted"), [(GB, True), (GB + 1, False)])
def test_memory_limit_is_inclusive(estimated_bytes, is_admitted):
    assert (get_memory_limit_error(estimated_bytes, limit_bytes=GB) is None) == is_admitted
