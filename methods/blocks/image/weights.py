"""Files of pretrained weights: a verified download at a pinned revision, or a path that the user gives."""

import errno
import hashlib
import os
from functools import partial
from pathlib import Path

from tissuebench.datasets.errors import InputError

MAX_TIMEOUT_SECONDS = 86_400  # httpcore2 2.19 overflows beyond 24 days, which mirrors set to mean no timeout

# The revision and hash of `model.safetensors` in each repository under huggingface.co/timm.
PRETRAINED_WEIGHTS = {
    "resnet50.tv_in1k": {
        "revision": "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
        "sha256": "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
    },
    "inception_v3.tv_in1k": {
        "revision": "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
        "sha256": "9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb",
    },
}


def download_weights(model_name: str, fallback_directory: Path) -> Path:
    """Download the pinned weights into Hugging Face's cache. A corrupt cached copy is downloaded again.

    Args:
        model_name: A key of `PRETRAINED_WEIGHTS`.
        fallback_directory: The cache to use if Hugging Face's is read-only. The caller deletes it.

    Returns:
        The path of the verified file.

    Raises:
        ValueError: If a new download does not have the pinned SHA-256.
    """
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import constants, hf_hub_download

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
    pinned = PRETRAINED_WEIGHTS[model_name]
    download = partial(hf_hub_download, f"timm/{model_name}", "model.safetensors", revision=pinned["revision"])
    for force_download in (False, True):
        try:
            path = Path(download(force_download=force_download))
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EROFS):
                raise
            path = Path(download(force_download=force_download, cache_dir=fallback_directory))
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == pinned["sha256"]:
                return path
    raise ValueError(f"{path} does not have the SHA-256 {pinned['sha256']}.")


def resolve_weights_file(path: Path | None, model_name: str) -> Path | None:
    """Resolve a method's parameter `weights` to a file.

    Args:
        path: A weights file, a directory that contains one, or None.
        model_name: The timm model name, under which a directory may hold the file.

    Returns:
        The absolute path of the file, or None if `path` is None, in which case the weights are downloaded.

    Raises:
        InputError: If there is no such file.
    """
    if path is None:
        return None
    absolute_path = path.expanduser().absolute()
    file_names = [f"{model_name}.safetensors", f"{model_name}/model.safetensors", "model.safetensors"]
    for candidate in [absolute_path, *(absolute_path / name for name in file_names)]:
        if candidate.is_file():
            return candidate
    raise InputError(f"{path} is neither a weights file nor a directory that contains {' or '.join(file_names)}.")
