"""The command `cache`."""

import pytest

from tissuebench.harness.cli import main


@pytest.fixture
def cache_directory(tmp_path):
    """A directory with three features and a user's file."""
    for name in [*(f"{index:024x}" for index in range(3)), "user"]:
        (tmp_path / f"{name}.npz").write_bytes(bytes(1000))
    return tmp_path


def test_cache_counts_only_features(cache_directory, capsys):
    assert main(["cache", "--cache", str(cache_directory)]) == 0
    assert "3 features" in capsys.readouterr().out


def test_cache_clear_deletes_only_features(cache_directory):
    assert main(["cache", "--cache", str(cache_directory), "--clear"]) == 0
    assert list(cache_directory.iterdir()) == [cache_directory / "user.npz"]
