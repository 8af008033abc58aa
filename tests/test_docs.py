"""The manual's examples, commands and links. They are extracted from the Markdown, so that they cannot drift."""

import argparse
import ast
import contextlib
import inspect
import io
import re
import shlex
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pkgutil import resolve_name

import h5py
import matplotlib
import numpy as np
import pandas as pd
import pytest
import yaml
from markdown_it import MarkdownIt

import tissuebench
from tissuebench.harness import Suite, load_suite, open_run
from tissuebench.harness.cli import build_parser, main

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
CATALOG_PATH = "datasets/catalog/catalog.yaml"
SPOT_COUNT = 200

for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@dataclass(frozen=True)
class Block:
    """A fenced code block."""

    language: str
    text: str

    @property
    def file_name(self):
        """The name in a first line such as `# smooth.py`, or None."""
        match = re.match(r"# (\S+\.\w+)\n", self.text)
        return match and match[1]


@cache
def parse_page(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def list_inline_tokens(page):
    return [child for token in parse_page(page) for child in token.children or ()]


def list_blocks(page, *languages):
    blocks = [Block(token.info, token.content) for token in parse_page(page) if token.type == "fence"]
    return [block for block in blocks if block.language in languages]


def list_shell_lines(block):
    lines = block.text.replace("\\\n", " ").splitlines()
    return [line[2:] for line in lines if line.startswith("$ ")] if block.language == "console" else lines


def list_invocations(page, program):
    """Return the arguments of each call of `program` in the page's shell blocks and inline code."""
    lines = [line for block in list_blocks(page, "sh", "console") for line in list_shell_lines(block)]
    lines += [token.content for token in list_inline_tokens(page) if token.type == "code_inline"]
    invocations = []
    for line in lines:
        if match := re.search(rf"(?:^|\s){program} ([^&]+)", line.partition("#")[0]):
            invocations.append(shlex.split(re.sub(r"\$\w+", "1", match[1])))  # 1 is valid for any shell variable
    return invocations


def list_anchors(page):
    tokens = parse_page(page)
    headings = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def list_relative_links(page):
    """Return the file and the anchor of each link or image that is not a URL."""
    targets = [token.attrs.get("href") or token.attrs.get("src") for token in list_inline_tokens(page)]
    parts = [target.partition("#") for target in targets if target and "://" not in target]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


def get_section(page, heading):
    """Return the text under a second-level heading."""
    return page.read_text("utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]


def get_command_parsers():
    return next(action.choices for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction))


def list_make_targets():
    return re.search(r"^\.PHONY:(.*)", (ROOT / "Makefile").read_text("utf-8"), re.MULTILINE)[1].split()


def is_valid_invocation(arguments):
    if len(arguments) == 1 and arguments[0] in get_command_parsers():
        return True  # the text names a command
    try:
        build_parser().parse_args(arguments)
    except SystemExit as error:
        return error.code == 0  # --help and --version
    return True


def run_command(line, *extra_arguments):
    """Run a `tissuebench` command line in this process, require success, and return its standard output."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exit_status = main([*shlex.split(line, comments=True)[1:], *extra_arguments])
    assert exit_status == 0, f"{line}\n{output.getvalue()}"
    return output.getvalue()


def run_python(block):
    """Execute a Python block, and return its variables and its standard output."""
    variables = {}
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(block.text, variables)
    return variables, output.getvalue()


def find_block(page, language, text):
    (block,) = [block for block in list_blocks(page, language) if text in block.text]
    return block


def write_space_ranger_output(directory, adata):
    (directory / "spatial").mkdir(parents=True)
    with h5py.File(directory / "filtered_feature_bc_matrix.h5", "w") as file:
        file["matrix/data"] = adata.X.data.astype(np.int32)
        file["matrix/indices"] = adata.X.indices
        file["matrix/indptr"] = adata.X.indptr
        file["matrix/shape"] = adata.shape[::-1]
        file["matrix/barcodes"] = np.array(adata.obs_names, dtype="S")
        file["matrix/features/id"] = np.array(adata.var_names, dtype="S")
        file["matrix/features/name"] = np.array(adata.var_names, dtype="S")
        file["matrix/features/feature_type"] = np.full(adata.n_vars, b"Gene Expression")
    positions = adata.obs[["array_row", "array_col"]].assign(
        pxl_row_in_fullres=adata.obsm["spatial"][:, 1], pxl_col_in_fullres=adata.obsm["spatial"][:, 0]
    )
    positions.insert(0, "in_tissue", 1)
    positions.to_csv(directory / "spatial" / "tissue_positions.csv", index_label="barcode")


@pytest.fixture(scope="module")
def ray_instance():
    from tissuebench.harness.execution.ray_cluster import connect_to_ray

    with connect_to_ray(num_cpus=2):
        yield


@pytest.fixture(scope="module")
def tutorial_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("tutorial")


@pytest.fixture(scope="module")
def tutorial_outputs(tutorial_directory, ray_instance):
    """Run the tutorial's terminal session in order, and return the standard output of each command line."""
    lines = [line for block in list_blocks(DOCS / "getting-started.md", "console") for line in list_shell_lines(block)]
    with contextlib.chdir(tutorial_directory), pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
        return {line: run_command(line) for line in lines if line.startswith("tissuebench ")}


@pytest.fixture
def example_directory(tmp_path, monkeypatch, simulated):
    """A working directory with small data under the names that the examples use, and the files that they define."""
    monkeypatch.chdir(tmp_path)
    adata = simulated(spots=SPOT_COUNT).to_anndata()
    adata.write_h5ad("slide.h5ad")
    adata.write_h5ad("A1.h5ad")
    write_space_ranger_output(Path("slides/A1/outs"), adata)
    adata.obs["label"].rename("layer").to_csv("layers.csv", index_label="Barcode")
    adata.obs["label"].rename("domain").to_csv("clusters.csv", index_label="barcode")
    second_adata = simulated(spots=SPOT_COUNT, seed=4).to_anndata()
    second_adata.obs = second_adata.obs.rename(columns={"label": "region"})
    second_adata.write_h5ad("slides/B1.h5ad")
    for page in (DOCS / "adding-a-method.md", DOCS / "suites.md"):
        for block in list_blocks(page, "python", "yaml"):
            if block.file_name:
                Path(block.file_name).write_text(block.text, "utf-8")
    return tmp_path


@pytest.fixture
def skip_publishing(monkeypatch):
    """The report and MLflow take most of a small run's time, and the tutorial's run covers them."""
    monkeypatch.setattr("tissuebench.harness.runner.publish_if_stale", lambda *_: None)


@for_each_page
def test_relative_links_name_existing_files(page):
    assert [path for path, _ in list_relative_links(page) if not path.exists()] == []


@for_each_page
def test_anchors_name_existing_headings(page):
    links = [(path, anchor) for path, anchor in list_relative_links(page) if anchor]
    assert [(path.name, anchor) for path, anchor in links if anchor not in list_anchors(path)] == []


def test_readme_links_to_every_page():
    linked_paths = {path for path, _ in list_relative_links(ROOT / "README.md")}
    assert [page.name for page in DOCS.glob("*.md") if page.resolve() not in linked_paths] == []


@for_each_page
def test_tissuebench_commands_parse(page):
    assert [
        arguments for arguments in list_invocations(page, "tissuebench") if not is_valid_invocation(arguments)
    ] == []


@for_each_page
def test_make_targets_exist(page):
    assert {arguments[0] for arguments in list_invocations(page, "make")} <= set(list_make_targets())


@for_each_page
def test_python_examples_have_valid_syntax(page):
    for block in list_blocks(page, "python"):
        ast.parse(block.text)


@pytest.mark.parametrize("command", get_command_parsers())
def test_command_reference_names_every_flag(command):
    text = get_section(DOCS / "commands.md", f"`{command}`")
    if "#reader-flags" in text:
        text += get_section(DOCS / "commands.md", "Reader flags")
    flags = {flag for action in get_command_parsers()[command]._actions for flag in action.option_strings}
    assert flags - {"-h", "--help"} - set(re.findall(r"`(--[\w-]+)", text)) == set()


def test_command_reference_names_every_make_target():
    documented_targets = {arguments[0] for arguments in list_invocations(DOCS / "commands.md", "make")}
    assert documented_targets == set(list_make_targets())


@pytest.mark.parametrize(
    "block",
    [
        pytest.param(block, id=f"{page.stem}-{index}")
        for page in PAGES
        for index, block in enumerate(list_blocks(page, "yaml"))
        if block.file_name != CATALOG_PATH
    ],
)
def test_yaml_example_loads_as_a_suite(block, tmp_path):
    path = tmp_path / "suite.yaml"
    path.write_text(block.text, "utf-8")
    overrides = {} if "data" in yaml.safe_load(block.text) else {"data": ["slide.h5ad"]}
    assert isinstance(load_suite(path, **overrides), Suite)


def test_banksy_example_loads_as_a_suite():
    assert list(load_suite(DOCS / "examples" / "banksy" / "suite.yaml").commands) == ["pybanksy"]


def test_catalog_example_uses_the_keys_of_the_catalog():
    (declaration,) = yaml.safe_load(find_block(DOCS / "datasets.md", "yaml", CATALOG_PATH).text).values()
    catalog = yaml.safe_load((ROOT / CATALOG_PATH).read_bytes())
    assert set(declaration) <= {key for name in catalog if not name.startswith(".") for key in catalog[name]}


def test_entry_point_example_uses_the_plugin_group():
    (block,) = list_blocks(DOCS / "adding-a-method.md", "toml")
    assert list(tomllib.loads(block.text)["project"]["entry-points"]) == ["tissuebench.plugins"]


def test_count_and_position_table_examples_load(tmp_path):
    page = DOCS / "your-data.md"
    (tmp_path / "counts.csv").write_text(find_block(page, "csv", "cell,Actb").text, "utf-8")
    (tmp_path / "positions.csv").write_text(find_block(page, "csv", "cell,x,y").text, "utf-8")
    assert "Actb, Mbp" in run_command("tissuebench inspect", str(tmp_path))


def test_sample_sheet_example_loads(tmp_path):
    path = tmp_path / "study.csv"
    path.write_text(find_block(DOCS / "your-data.md", "csv", "path,name").text, "utf-8")
    assert [source.name for source in load_suite(samples=[path]).data] == ["A1", "B1"]


class TestGettingStarted:
    PAGE = DOCS / "getting-started.md"

    def get_documented_output(self, text):
        """Return the command line that contains `text`, and the output that the page shows for it."""
        line, _, output = find_block(self.PAGE, "console", text).text.partition("\n")
        return line.removeprefix("$ "), output

    @pytest.mark.parametrize("text", ["tissuebench simulate", "tissuebench inspect", "--dry-run", "tissuebench export"])
    def test_command_prints_the_documented_output(self, tutorial_outputs, text):
        line, expected = self.get_documented_output(text)
        assert tutorial_outputs[line] == expected

    def test_leaderboard_has_the_documented_columns_and_order(self, tutorial_outputs):
        line, expected = self.get_documented_output("--seeds 2")
        row_pattern = re.compile(r"^ +=?\d+  (\S+)", re.MULTILINE)
        header_pattern = re.compile(r"^Rank .*", re.MULTILINE)
        assert row_pattern.findall(tutorial_outputs[line]) == row_pattern.findall(expected)
        assert header_pattern.search(tutorial_outputs[line])[0].split() == header_pattern.search(expected)[0].split()

    @pytest.mark.usefixtures("tutorial_outputs")
    def test_output_directory_has_the_documented_files(self, tutorial_directory):
        line, expected = self.get_documented_output("$ ls")
        paths = (tutorial_directory / line.split()[-1]).glob("[!.]*")
        assert sorted(path.name + "/" * path.is_dir() for path in paths) == expected.split()

    @pytest.mark.usefixtures("tutorial_outputs")
    def test_every_column_of_the_results_is_documented(self, tutorial_directory):
        columns = pd.read_csv(tutorial_directory / "results" / "first" / "results.csv").columns
        tokens = [*list_inline_tokens(DOCS / "outputs.md"), *list_inline_tokens(DOCS / "protocol.md")]
        assert set(columns) - {token.content for token in tokens if token.type == "code_inline"} == set()

    @pytest.mark.usefixtures("tutorial_outputs")
    def test_pandas_example_prints_the_documented_rows(self, tutorial_directory):
        with contextlib.chdir(tutorial_directory):
            _, output = run_python(find_block(self.PAGE, "python", "import pandas"))
        expected = find_block(self.PAGE, "text", "k_found").text
        last_column = re.compile(r"\S+$", re.MULTILINE)  # the ARI can differ between processors
        assert last_column.sub("", output).split() == last_column.sub("", expected).split()

    @pytest.mark.usefixtures("tutorial_outputs")
    @pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
    def test_scanpy_example_prints_the_documented_fields(self, tutorial_directory):
        matplotlib.use("agg")
        with contextlib.chdir(tutorial_directory):
            _, output = run_python(find_block(self.PAGE, "python", "import scanpy"))
        assert output == find_block(self.PAGE, "text", "AnnData object").text

    @pytest.mark.usefixtures("example_directory")
    def test_labels_are_joined_to_space_ranger_output(self):
        inspect_line, run_line = list_shell_lines(find_block(self.PAGE, "sh", "--labels"))
        assert f"{SPOT_COUNT} of {SPOT_COUNT} spots" in run_command(inspect_line)
        assert f"{SPOT_COUNT} labelled" in run_command(run_line, "--dry-run")

    @pytest.mark.usefixtures("example_directory")
    def test_unlabelled_example_plans_the_requested_k(self):
        (line,) = list_shell_lines(find_block(self.PAGE, "sh", "--domains"))
        assert "K = 7" in run_command(line, "--dry-run")


@pytest.mark.usefixtures("ray_instance", "example_directory", "skip_publishing")
class TestAddingAMethod:
    PAGE = DOCS / "adding-a-method.md"

    def run_example(self, text):
        for line in list_shell_lines(find_block(self.PAGE, "sh", text)):
            run_command(line)

    def test_class_example_runs_each_parameter_value(self):
        self.run_example("--plugin smooth.py")
        results = open_run("results/benchmark").results.query("status == 'ok'")
        assert set(results["entry"]) == {"smooth", "smooth (neighbours=18)", "kmeans"}

    def test_class_example_passes_the_generic_tests(self):
        assert "No check failed." in run_command(find_block(self.PAGE, "sh", "tissuebench check").text)

    def test_metric_example_scores_each_sample_of_the_data_set_example(self):
        self.run_example("--plugin mine.py")
        results = open_run("results/study").results
        assert set(results["sample"]) == {"my_study/A1", "my_study/B1"}
        assert results["purity"].between(0, 1).all()

    def test_import_example_scores_the_table(self):
        self.run_example("--import")
        results = open_run("results/import").results.query("method == 'published' and status == 'ok'")
        assert results["kind"].tolist() == ["imported"]


@pytest.mark.usefixtures("example_directory")
class TestSuites:
    PAGE = DOCS / "suites.md"

    def test_dry_run_example_counts_the_trials(self):
        line = list_shell_lines(find_block(self.PAGE, "sh", "--dry-run"))[0]
        assert "45 trials" in run_command(line)  # 3 samples × 3 entries × 5 seeds

    @pytest.mark.usefixtures("ray_instance", "skip_publishing")
    def test_python_example_runs_both_suites(self):
        variables, _ = run_python(find_block(self.PAGE, "python", "open_run"))
        assert len(variables["embedding"]) == SPOT_COUNT
        assert variables["finished_run"].ok
        assert variables["sweep_run"].ok


class TestPythonApi:
    PAGE = DOCS / "python-api.md"

    @pytest.mark.usefixtures("ray_instance", "example_directory", "skip_publishing")
    def test_first_example_fits_scores_and_ranks(self):
        variables, _ = run_python(list_blocks(self.PAGE, "python")[0])
        assert variables["scores"]["ari"] > 0.5
        assert list(variables["leaderboard"].index) == ["banksy", "random"]

    def test_every_public_name_is_listed(self):
        assert set(tissuebench.__all__) <= set(re.findall(r"`tb\.(\w+)", self.PAGE.read_text("utf-8")))

    def test_every_method_of_a_run_is_listed(self):
        names = {name for name in vars(tissuebench.BenchmarkRun) if not name.startswith("_")}
        assert names <= set(re.findall(r"`(\w+)", get_section(self.PAGE, "`tb.BenchmarkRun`")))

    @pytest.mark.parametrize("call", re.findall(r"^\| `(.+?)\)`", get_section(PAGE, "Reusable blocks"), re.MULTILINE))
    def test_block_has_the_documented_parameters(self, call):
        name, _, parameters = call.partition("(")
        actual = list(inspect.signature(resolve_name(f"tissuebench.methods.blocks.{name}")).parameters)
        assert actual[: parameters.count(",") + 1] == parameters.split(", ")


def test_search_space_example_gives_the_requested_candidates():
    from tissuebench.harness.inputs.search import list_configurations

    method_class = run_python(find_block(DOCS / "tuning.md", "python", "search_space"))[0]["Mine"]
    assert len(list_configurations("mine", method_class.search_space, 5, {})) == 5
