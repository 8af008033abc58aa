"""The default list of methods."""

import logging

from tissuebench.harness import Suite
from tissuebench.harness.inputs.run_inputs import load_inputs

FAST_METHODS = ["smooth-pca", "banksy", "kmeans", "coordinates", "random"]


def list_method_names(path, **settings):
    return list(load_inputs(Suite(data=path, **settings)).grids)


def test_unlabelled_data_gets_the_fast_methods(sample_path):
    assert list_method_names(sample_path, labels="none") == FAST_METHODS


def test_default_for_unlabelled_data_is_announced(sample_path, caplog):
    with caplog.at_level(logging.INFO, "tissuebench"):
        list_method_names(sample_path, labels="none")
    assert f"{', '.join(FAST_METHODS)}. '--methods all' runs all." in caplog.text


def test_plugins_and_configured_methods_join_the_fast_methods(sample_path, write_plugin):
    settings = {"plugins": write_plugin("class Mine(Base): name = 'mine'"), "params": {"sedr": {"epochs": 5}}}
    assert list_method_names(sample_path, labels="none", **settings) == [*FAST_METHODS, "sedr", "mine"]


def test_all_selects_the_default_of_labelled_data(sample_path):
    expected = list_method_names(sample_path)
    assert "stagate" in expected
    assert list_method_names(sample_path, labels="none", methods="all") == expected
