"""Fixtures import what they need, so that the GPU tests run on a machine with little more than torch."""

from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("no GPU")


@pytest.fixture(scope="session", autouse=True)
def isolate_session_cache(tmp_path_factory):
    """Fixtures of a wider scope than a test must not write to the user's feature cache either."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("TISSUEBENCH_CACHE", str(tmp_path_factory.mktemp("features")))
        yield


@pytest.fixture(autouse=True)
def isolate_environment(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("TISSUEBENCH_CACHE", str(tmp_path_factory.mktemp("features")))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


@pytest.fixture(scope="session")
def real_data():
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("no real data next to the checkout")
    return directory


@pytest.fixture(scope="session")
def simulated():
    """A function that simulates a small sample with well-separated domains. Its keywords override the settings."""
    from tissuebench.datasets.simulator import simulate_sample
    from tissuebench.datasets.source import Simulation

    def simulate(**overrides):
        settings = {"spots": 300, "genes": 80, "layers": 3, "islands": 0, "depth": 30, "signal": 2, "seed": 3}
        return simulate_sample(Simulation(**settings | overrides))

    return simulate


@pytest.fixture(scope="session")
def sample(simulated):
    return simulated()


@pytest.fixture(scope="session")
def resnet_weights(tmp_path_factory):
    """Random weights that replace ImageNet's, because tests have no network."""
    import timm
    import torch

    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("weights") / "resnet50.pth"
    torch.save(timm.create_model("resnet50").state_dict(), path)
    return path
