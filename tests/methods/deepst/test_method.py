import numpy as np
import pytest
import timm
import torch
from scipy.spatial.distance import cdist
from torchvision.transforms.functional import normalize

from tissuebench.methods.blocks.image.tiles import extract_tiles
from tissuebench.methods.deepst.method import DeepST, DeepST2025
from tissuebench.methods.interface import Task


def test_morphology_preserves_the_distances_of_pooled_resnet_features(simulated, resnet_weights):
    tissue = simulated(spots=50).tissue
    tiles = normalize(torch.tensor(extract_tiles(tissue, 2.42, 64)) / 255, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    network = timm.create_model("resnet50").eval()
    network.load_state_dict(torch.load(resnet_weights))
    with torch.no_grad():
        pooled_features = network.forward_features(tiles).mean((2, 3))
    expected = cdist(pooled_features, pooled_features)

    morphology = DeepST(weights=resnet_weights).build_morphology_feature().compute(tissue)

    np.testing.assert_allclose(cdist(morphology, morphology), expected, atol=0.02 * expected.mean())


@pytest.mark.parametrize("method_class", [DeepST, DeepST2025])
def test_loss_is_linear_in_domain_weight(simulated, method_class):
    tissue = simulated(sections=2, batch_effect=0).tissue
    task = Task(tissue, None, 0, features={"x": np.random.default_rng(0).normal(size=(tissue.n_spots, 10))})
    initial_losses = []
    for domain_weight in (1, 3):
        method = method_class(epochs=1, dec_epochs=0, domain_weight=domain_weight)
        method.fit(task)
        initial_losses.append(method.losses()["denoising"][0])

    # An untrained discriminator of two sections has a cross-entropy near ln 2.
    assert (initial_losses[1] - initial_losses[0]) / 2 == pytest.approx(np.log(2), abs=0.05)
