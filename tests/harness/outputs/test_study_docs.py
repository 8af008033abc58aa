"""docs/study.md, executed in order. Its files, commands and output are extracted from the Markdown."""

import contextlib
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import pytest

from tissuebench.harness import open_run
from tissuebench.harness.core.hashing import compute_hash
from tissuebench.harness.outputs.inventory import Inventory
from tissuebench.harness.reproduce.audit import audit_outputs

pytestmark = pytest.mark.slow

docs = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "test_docs.py")))

PAGE = docs.DOCS / "study.md"
# Each command line, with the output that the page shows for it.
DOCUMENTED_OUTPUTS = dict(
    step.split("\n", 1) for block in docs.list_blocks(PAGE, "console") for step in re.split(r"(?m)^\$ ", block.text)[1:]
)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("study")


@pytest.fixture(scope="module")
def outputs(directory, ray_instance):
    """The standard output of each command line. Figure files, UMAP and MLflow are slow, and are skipped."""
    with contextlib.chdir(directory), pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("tissuebench.harness.outputs.publish._publish_to_mlflow", lambda _: None)
        monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, path, **options: Path(path).touch())
        monkeypatch.setattr("matplotlib.figure.Figure.get_layout_engine", lambda _: None)
        monkeypatch.setattr("tissuebench.reports.analyses.analysis.compute_umap", lambda embedding: embedding[:, :2])
        for block in docs.list_blocks(PAGE, "csv"):
            Path(block.file_name).write_text(block.text, "utf-8")
        docs.run_python(docs.find_block(PAGE, "python", "make_slides.py"))
        return {
            line: Path(line.split()[1]).read_text("utf-8") if line.startswith("cat ") else docs.run_command(line)
            for line in DOCUMENTED_OUTPUTS
        }


@pytest.mark.parametrize("line", [line for line in DOCUMENTED_OUTPUTS if re.match("cat |tissuebench export", line)])
def test_command_prints_the_documented_lines(outputs, line):
    expected_lines = set(DOCUMENTED_OUTPUTS[line].splitlines()) - {"…"}
    assert expected_lines <= set(outputs[line].splitlines())


@pytest.mark.usefixtures("outputs")
@pytest.mark.parametrize(("index", "name"), [(0, "study"), (1, "all")])
def test_study_page_has_the_quoted_conclusion(directory, index, name):
    quotation = re.findall(r"(?m)(?:^> .*\n)+", PAGE.read_text("utf-8"))[index]
    page = (directory / "results" / name / "report/study.html").read_text("utf-8")
    assert " ".join(quotation.replace(">", "").split()) in page


@pytest.mark.usefixtures("outputs")
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive", "ignore::FutureWarning")
def test_scanpy_example_plots_the_named_domains(directory):
    matplotlib.use("agg")
    with contextlib.chdir(directory):
        variables, _ = docs.run_python(docs.find_block(PAGE, "python", "import scanpy"))
    obs = variables["treated"].obs
    assert set(obs.loc[obs["smooth-pca"] == "Tumour", "smooth-pca_number"]) == {3}


@pytest.mark.usefixtures("outputs")
def test_audit_finds_only_an_edited_table_in_a_named_study(directory):
    name = "report/tables/differences-joint-treated.csv"
    run = open_run(directory / "results/study")
    path = run.output_directory / name
    path.write_text(path.read_text("utf-8").replace("gene1,", "gene2,"), "utf-8")
    inventory = Inventory(run.output_directory)
    inventory.hashes[name] = compute_hash(path)
    inventory.save()
    assert audit_outputs(run).modified_files == [name]
