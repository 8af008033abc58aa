import errno
import hashlib

import pytest

from tissuebench.methods.blocks.image import weights


@pytest.fixture
def mock_hub(monkeypatch, tmp_path):
    """Make successive downloads return `contents`, and return the list of requested revisions."""
    pinned = {"revision": "abc", "sha256": hashlib.sha256(b"valid").hexdigest()}
    monkeypatch.setitem(weights.PRETRAINED_WEIGHTS, "net", pinned)

    def install_mock(*contents, is_cache_read_only=False):
        revisions = []

        def download(repository, file_name, revision, force_download, cache_dir=None):
            if is_cache_read_only and cache_dir is None:
                raise OSError(errno.EROFS, "Read-only file system")
            path = (cache_dir or tmp_path) / file_name
            path.write_bytes(contents[len(revisions)])
            revisions.append(revision)
            return path

        monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
        return revisions

    return install_mock


@pytest.fixture
def fallback_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("fallback")


def test_corrupt_weights_are_downloaded_again_at_the_pinned_revision(mock_hub, fallback_directory):
    revisions = mock_hub(b"corrupt", b"valid")
    assert weights.download_weights("net", fallback_directory).read_bytes() == b"valid"
    assert revisions == ["abc", "abc"]


def test_weights_with_another_hash_raise_an_error(mock_hub, fallback_directory):
    mock_hub(b"other", b"other")
    with pytest.raises(ValueError, match="does not have the SHA-256"):
        weights.download_weights("net", fallback_directory)


def test_read_only_cache_is_replaced_by_the_fallback_directory(mock_hub, fallback_directory):
    mock_hub(b"valid", is_cache_read_only=True)
    assert weights.download_weights("net", fallback_directory).parent == fallback_directory
