from tissuebench.datasets.loading import load_sample
from tissuebench.methods.smooth_pca import SmoothPCA


def test_development_sample_is_recognised(real_data):
    assert load_sample(real_data / "dlpfc/151510").signatures & SmoothPCA.developed_on


def test_development_sample_is_recognised_after_filtering(real_data):
    assert load_sample(real_data / "osmfish/cortex.h5ad", min_counts=200).signatures & SmoothPCA.developed_on


def test_other_samples_are_not_development_samples(real_data, sample):
    assert SmoothPCA.developed_on.isdisjoint(load_sample(real_data / "dlpfc_pcs/151507.h5ad").signatures)
    assert SmoothPCA.developed_on.isdisjoint(sample.signatures)
