import pytest
import torch

from tissuebench.methods.blocks.image import encoder

MODEL_NAME = "resnet50.tv_in1k"


def test_network_has_the_weights_of_the_file(resnet_weights):
    expected = torch.load(resnet_weights)["conv1.weight"]
    assert torch.equal(encoder.load_imagenet_network(MODEL_NAME, resnet_weights).conv1.weight, expected)


def test_truncated_weights_raise_an_error(tmp_path):
    (tmp_path / "truncated.pth").write_bytes(b"PK")
    with pytest.raises(RuntimeError, match="could not be loaded"):
        encoder.load_imagenet_network(MODEL_NAME, tmp_path / "truncated.pth")


def test_fallback_download_is_deleted_after_loading(resnet_weights, monkeypatch):
    downloaded_paths = []

    def download_weights(model_name, fallback_directory):
        downloaded_paths.append(resnet_weights.copy_into(fallback_directory))
        return downloaded_paths[0]

    monkeypatch.setattr(encoder, "download_weights", download_weights)

    encoder.load_imagenet_network(MODEL_NAME, None)

    assert not downloaded_paths[0].parent.exists()
