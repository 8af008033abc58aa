from importlib import import_module

import pytest

from tissuebench import metrics
from tissuebench.metrics.registry import METRICS


def test_package_exports_every_metric_even_after_its_module_is_imported():
    locations = [*(location for location, _ in METRICS.values()), "seed_agreement:stability"]
    expected = {}
    for location in locations:
        module_name, _, name = location.partition(":")
        expected[name] = getattr(import_module(f"tissuebench.metrics.{module_name}"), name)
    assert {name: getattr(metrics, name) for name in metrics.__all__} == expected


def test_package_rejects_an_unknown_name():
    with pytest.raises(AttributeError, match="unknown"):
        _ = metrics.unknown
