"""Suites from YAML files, sample sheets and overrides."""

import pytest

from tissuebench.datasets.errors import InputError
from tissuebench.harness import Suite, load_suite
from tissuebench.harness.config.suite_loader import list_built_in_suites
from tissuebench.harness.inputs.method_grid import format_entry_name, instantiate_methods

WEIGHTS_SUITE = "data: a\nmethods: deepst\nparams: {deepst: {weights: models/resnet.pth, budget: light}}"
DECLARED_METHODS_SUITE = "data: a\nmethods: random\ncommands: {external: 'true {output}'}\nimported: {old: a.csv}"


@pytest.fixture
def load_yaml(tmp_path, monkeypatch):
    """A function that loads its `text` as a suite file in `tmp_path`, from another working directory."""
    monkeypatch.chdir(tmp_path.parent)

    def load_text(text, **overrides):
        (tmp_path / "study.yaml").write_text(text)
        return load_suite(tmp_path / "study.yaml", **overrides)

    return load_text


def test_yaml_builds_the_same_suite_as_python(load_yaml, tmp_path):
    actual = load_yaml(
        "\ufeffdata:\n- 151673\n- {path: b.h5ad, name: 010, donor: no}\nmethods: kmeans, random\ndomains: 7\nlabels:\n"
    )
    data = [tmp_path / "151673", {"path": tmp_path / "b.h5ad", "name": "010", "donor": "no"}]
    assert actual == Suite(name="study", data=data, methods=["kmeans", "random"], domains=[7])


def test_override_replaces_a_setting(load_yaml):
    assert load_yaml("data: a\nseeds: 5", seeds="1").seeds == 1


def test_override_merges_parameters_by_method(load_yaml):
    text = "data: a\nparams:\n  kmeans: {genes: 50}\n  seurat: {genes: 9}"
    suite = load_yaml(text, methods=["kmeans"], params={"kmeans": {"components": ["5", "10"]}})
    actual = [format_entry_name(method) for method in instantiate_methods(suite)]
    assert actual == ["kmeans (genes=50, components=5)", "kmeans (genes=50, components=10)"]


def test_path_parameter_is_relative_to_the_suite_file(load_yaml, tmp_path):
    (method,) = instantiate_methods(load_yaml(WEIGHTS_SUITE))
    assert method.weights == tmp_path / "models/resnet.pth"


def test_path_parameter_keeps_its_base_directory_through_a_model_dump(load_yaml, tmp_path):
    (method,) = instantiate_methods(load_suite(**load_yaml(WEIGHTS_SUITE).model_dump(exclude_unset=True)))
    assert method.weights == tmp_path / "models/resnet.pth"


def test_path_parameter_override_is_relative_to_the_working_directory(load_yaml, tmp_path):
    (method,) = instantiate_methods(load_yaml(WEIGHTS_SUITE, params={"deepst": {"weights": "local.pth"}}))
    assert method.weights == tmp_path.parent / "local.pth"


def test_declared_methods_are_selected_without_being_listed(load_yaml):
    suite = load_yaml(DECLARED_METHODS_SUITE)
    assert [method.name for method in instantiate_methods(suite)] == ["random", "external", "old"]


def test_methods_override_drops_the_unlisted_declared_methods_of_the_file(load_yaml):
    suite = load_yaml(DECLARED_METHODS_SUITE, methods=["kmeans", "old"], imported={"new": "b.csv"})
    assert [method.name for method in instantiate_methods(suite)] == ["kmeans", "old", "new"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data: a\nmethod: kmeans", "Did you mean 'methods'"),
        ("data: [{path: a, label: x}]", "Did you mean 'labels'"),
        ("data: a\nseeds: 1\nseeds: 2", "line 3: 'seeds' is given twice"),
        ("data: a\nseeds: many", "seeds: .*integer.*'many'"),
        ("data: [a", "line 1"),
        ("data: a\ncommands: {x: {run: 'true', return: domains}}", "Did you mean 'returns'"),
        ("data: a\ncommands: {x: env/bin/python x.py}", "env/bin/python, which is missing"),
        ("data: a\ncommands: {x: 'true {lambda}'}", "another name"),
        ("data: a\ncommands: {x: 'true {width}'}", "x.width has no default"),
        ("data: a\ncommands: {x: {run: 'true', files: ../secret}}", "suite's directory"),
        ('data: a\ncommands: {x: true "open}', "closing quotation"),
        ("just text", "not a suite"),
        ("data: a\nparams: {kmeans: {gene: 5}}", "Did you mean 'genes'"),
        ("data: a\nparams: {kmeans: {genes: 0}}", "kmeans.genes: .*greater than 0"),
        ("data: a\nmethods: random\nparams: {kmeans: {genes: 5}}", "not among the methods"),
    ],
)
def test_invalid_suite_error_names_the_cause(load_yaml, text, message):
    with pytest.raises(InputError, match=message):
        instantiate_methods(load_yaml(text))


@pytest.mark.parametrize("name", list_built_in_suites())
def test_built_in_suite_includes_the_controls(name):
    assert {method.name for method in instantiate_methods(load_suite(name))} >= {"random", "coordinates"}


@pytest.mark.parametrize("header", ["path", "path,donor,K"])
def test_sheet_accepts_short_rows_with_spaces_in_paths(header, tmp_path):
    (tmp_path / "sheet.csv").write_text(f"{header}\nfirst slide.h5ad\nsecond slide.h5ad\n")
    actual = [source.path for source in load_suite(samples=tmp_path / "sheet.csv").data]
    assert actual == [tmp_path / "first slide.h5ad", tmp_path / "second slide.h5ad"]


def test_suite_file_reads_the_sheet_in_its_directory(load_yaml, tmp_path):
    (tmp_path / "sheet.csv").write_text("path\nmore/other.h5ad\n")
    assert load_yaml("samples: sheet.csv").data == load_suite(samples=tmp_path / "sheet.csv").data


def test_data_override_replaces_the_sheet(load_yaml, tmp_path):
    (tmp_path / "sheet.csv").write_text("path\nmore/other.h5ad\n")
    suite = load_yaml("samples: sheet.csv", data=tmp_path / "slide.h5ad")
    assert [source.path for source in suite.data] == [tmp_path / "slide.h5ad"]
