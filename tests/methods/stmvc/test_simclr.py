from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from tissuebench.methods.stmvc import simclr


def make_striped_tiles(count):
    """Make tiles of equal brightness, whose stripes are alternately horizontal and vertical."""
    rng = np.random.default_rng(0)
    wave = 40 * np.sin(np.arange(32) + rng.uniform(0, 7, (count, 1, 1, 1)))
    tiles = 128 + wave + rng.normal(0, 25, (count, 3, 32, 32))
    tiles[::2] = tiles[::2].transpose(0, 1, 3, 2).copy()
    return tiles.clip(0, 255).astype(np.uint8)


def train_light_encoder(device):
    """Return the features of 64 striped tiles, and the loss curve."""
    tiles = make_striped_tiles(64)
    encoder, curve = simclr.train_encoder(tiles, replace(simclr.CONFIG_BY_BUDGET["light"], steps=40), 0, device)
    return simclr.compute_tile_features(encoder, tiles, device), curve


def train_paper_encoder(device):
    config = replace(simclr.CONFIG_BY_BUDGET["paper"], epochs=2 if device == "cpu" else 6)
    return simclr.train_encoder(make_striped_tiles(2), config, 0, device)


@pytest.fixture(scope="module")
def light_result(device):
    return train_light_encoder(device)


@pytest.fixture(scope="module")
def paper_result(device):
    return train_paper_encoder(device)


def test_contrastive_loss_equals_a_cross_entropy():
    first_view, second_view = torch.randn(2, 6, 5)
    views = torch.cat([first_view, second_view])
    logits = (functional.cosine_similarity(views[:, None], views[None], dim=2) / 0.5).fill_diagonal_(-1e9)
    expected = functional.cross_entropy(logits, torch.arange(12).roll(6))
    torch.testing.assert_close(simclr.compute_contrastive_loss(first_view, second_view), expected)


def test_light_encoder_lowers_the_loss(light_result):
    _, curve = light_result
    assert curve[-5:].mean() < curve[:2].mean() - 0.4


def test_light_encoder_separates_stripe_orientations(light_result):
    features, _ = light_result
    nearest_indices = (features @ features.T - 2 * np.eye(64)).argmax(axis=1)
    np.testing.assert_array_equal(nearest_indices % 2, np.arange(64) % 2)


def test_light_encoder_is_deterministic(light_result, device):
    np.testing.assert_array_equal(train_light_encoder(device)[0], light_result[0])


def test_paper_encoder_is_a_resnet50_with_a_small_stem(paper_result):
    encoder, _ = paper_result
    classifier_size = 2_049_000
    stem_reduction = 64 * 3 * (7 * 7 - 3 * 3)
    assert sum(parameter.numel() for parameter in encoder.parameters()) == 25_557_032 - classifier_size - stem_reduction


def test_paper_encoder_gives_features_of_unit_length(paper_result, device):
    encoder, _ = paper_result
    features = simclr.compute_tile_features(encoder, make_striped_tiles(2), device)
    np.testing.assert_allclose(np.linalg.norm(features, axis=1), 1, rtol=1e-5)


def test_paper_encoder_is_deterministic(paper_result, device):
    np.testing.assert_array_equal(train_paper_encoder(device)[1], paper_result[1])
