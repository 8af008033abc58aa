"""The tables and the report, on real output directories."""

import html
import re
import shutil
from urllib.parse import unquote

import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from tissuebench.harness import open_run
from tissuebench.harness.cli import main
from tissuebench.harness.core.hashing import compute_hash
from tissuebench.harness.outputs.inventory import Inventory
from tissuebench.harness.outputs.tables import write_outputs
from tissuebench.harness.reproduce.audit import Audit, audit_outputs
from tissuebench.metrics.registry import INTEGRATION_METRICS, METRICS


def read_pages(output_directory):
    report_directory = output_directory / "report"
    return {
        path.relative_to(report_directory).as_posix(): path.read_text() for path in report_directory.rglob("*.html")
    }


@pytest.fixture(scope="module")
def pages(published_run):
    return read_pages(published_run.output_directory)


@pytest.fixture(scope="module")
def results(published_run):
    return pd.read_csv(published_run.output_directory / "results.csv")


@pytest.fixture
def output_directory(published_run, tmp_path):
    return shutil.copytree(published_run.output_directory, tmp_path / "out")


@pytest.fixture(scope="module")
def joint_pages(joint_run):
    write_outputs(joint_run)
    return read_pages(joint_run.output_directory)


def test_results_have_every_single_section_metric(results):
    assert results[[name for name in METRICS if name not in INTEGRATION_METRICS]].notna().all(axis=None)


def test_results_stability_is_the_ari_between_seeds(published_run, results):
    rows = results.query("sample == 'b' and method == 'coordinates' and clustering == 'native'")
    expected = adjusted_rand_score(*map(published_run.read_domains, rows["result_id"]))
    assert list(rows["stability"]) == pytest.approx([expected, expected])


@pytest.mark.parametrize("metric", ["coherence", "gini", "boundary_accuracy"])
def test_results_score_a_method_above_random(results, metric):
    means = results.groupby("method")[metric].mean()
    assert means["kmeans"] > means["random"] + 0.1


def test_report_has_an_index_and_a_page_for_each_sample(pages):
    assert sorted(pages) == ["index.html", "samples/b.html", "samples/i-x-é.html", "study.html"]


def test_pages_link_only_to_existing_files(published_run, pages):
    for name, page in pages.items():
        report_directory = (published_run.output_directory / "report").resolve()
        page_directory = (report_directory / name).parent
        links = [link for link in re.findall(r'(?:href|src)="([^"#]+)"', page) if not link.startswith("data:")]
        assert len(links) > 10
        paths = [(page_directory / unquote(link)).resolve() for link in links]
        assert [path for path in paths if not (path.is_file() and path.is_relative_to(report_directory))] == []


def test_pages_escape_sample_names(pages, markup_name):
    for page in pages.values():
        assert html.escape(markup_name) in page
        assert "<i>$" not in page


def test_sample_page_has_the_default_sections(pages):
    for text in ("Image", "Annotation", "domains of kmeans", "PAGA", "Between", "denoised", "within", "exploratory"):
        assert text in pages["samples/b.html"]


def test_overview_figure_is_saved_as_pdf(published_run):
    assert (published_run.output_directory / "report/figures/maps.pdf").read_bytes().startswith(b"%PDF")


def test_leaderboard_csv_has_the_unrounded_means(published_run):
    path = published_run.output_directory / "report/tables/leaderboard-simulated-unsupervised.csv"
    expected = published_run.results.query("clustering == 'native'").groupby("entry")["ari"].mean()
    assert pd.read_csv(path, index_col="Method")["ARI"].to_dict() == pytest.approx(expected.to_dict())


@pytest.mark.usefixtures("missing_data")
def test_report_without_the_data_reuses_stored_analyses(output_directory, pages):
    assert main(["report", str(output_directory)]) == 0
    assert read_pages(output_directory) == pages


@pytest.mark.usefixtures("missing_data")
def test_report_without_the_data_omits_a_new_analysis(output_directory, capsys):
    assert main(["report", str(output_directory), "--method", "random"]) == 0
    assert "Left out" in capsys.readouterr().err
    assert "Marker genes" not in read_pages(output_directory)["samples/b.html"]


@pytest.mark.parametrize(
    "flags",
    [
        ["--method", "kmean"],
        ["--sample", "c"],
        ["--domains", "9"],
        ["--between", "1"],
        ["--region", "layer 9"],
        ["--gene-sets", "gone.gmt"],
        ["--only-methods", "kmean"],
        ["--rename", "kmeans"],
    ],
    ids=lambda flags: flags[0],
)
def test_report_rejects_an_invalid_option_without_changes(output_directory, pages, flags, capsys):
    assert main(["report", str(output_directory), *flags]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert read_pages(output_directory) == pages


def test_report_of_several_runs_requires_out(published_run, output_directory, pages, capsys):
    assert main(["report", str(output_directory), str(published_run.output_directory)]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert read_pages(output_directory) == pages


def test_report_applies_the_analysis_options(output_directory, tmp_path):
    markers = pd.read_csv(output_directory / "report/tables/markers-b.csv")
    genes = markers["gene"][markers["group"] == markers["group"][0]]
    (tmp_path / "sets.gmt").write_text("\t".join(["<mine>", "", *genes]))
    flags = ["--sample", "b", "--between", "layer 1,tumour 1", "--gene-sets", str(tmp_path / "sets.gmt")]
    flags += ["--suppressors", genes[0], "--oncogenes", genes[1]]

    assert main(["report", str(output_directory), *flags]) == 0

    page = read_pages(output_directory)["samples/b.html"]
    assert "Between layer 1 and tumour 1" in page
    assert "&lt;mine&gt;" in page
    assert "Normal cells" in page
    assert pd.read_csv(output_directory / "report/tables/sets-b.csv")["hits"].max() == len(genes)


def test_unlabelled_index_has_a_shortlist_instead_of_ranks(joint_pages):
    assert "Most coherent" in joint_pages["index.html"]
    assert "Rank" not in joint_pages["index.html"]


def test_joint_sample_page_has_the_multi_section_figures(joint_pages):
    for text in ("three dimensions", "composition", "batches", "disagree", "Marker genes"):
        assert text in joint_pages["samples/stack.html"]


def test_report_has_copies_of_the_files_that_its_footer_links_to(published_run):
    for name in ("results.csv", "manifest.json"):
        directory = published_run.output_directory
        assert (directory / "report" / name).read_bytes() == (directory / name).read_bytes()


def test_audit_finds_an_edit_of_the_viewer_data_that_changes_no_digit(output_directory):
    path = output_directory / "report/samples/b.js"
    path.write_text(re.sub(r'("indices":"1:)A', r"\1B", path.read_text(), count=1))
    inventory = Inventory(output_directory)
    inventory.hashes["report/samples/b.js"] = compute_hash(path)
    inventory.save()
    assert audit_outputs(open_run(output_directory)).modified_files == ["report/samples/b.js"]


def test_audit_lists_a_sample_page_of_another_version_as_unchecked(output_directory):
    (output_directory / "report/samples/b.html").write_text("0 to 50% of 2 methods")
    inventory = Inventory(output_directory)
    inventory.hashes["report/samples/b.html"] = compute_hash(output_directory / "report/samples/b.html")
    inventory.report_settings.source_hash = "another version"
    inventory.save()
    assert audit_outputs(open_run(output_directory)) == Audit([], ["report/samples/b.html"])


def test_worker_process_writes_the_same_report(published_run, output_directory, monkeypatch):
    def read_files(directory):
        return {path.relative_to(directory): path.read_bytes() for path in directory.glob("report/**/*.*")}

    def fail_in_this_process(*_):
        pytest.fail("the analysis did not run in the worker")

    shutil.rmtree(output_directory / "store/analyses")
    monkeypatch.setattr("tissuebench.harness.outputs.report_writer.get_cpu_count", lambda: 2)
    monkeypatch.setattr("tissuebench.harness.outputs.report_writer.BYTES_PER_PROCESS", 1)
    monkeypatch.setattr("tissuebench.harness.outputs.report_writer.SPOTS_PER_WORKER", 1)
    monkeypatch.setattr("tissuebench.harness.outputs.analysis_job.build_analysis", fail_in_this_process)
    monkeypatch.setattr("tissuebench.reports.worker_pool.QUEUED_TASKS_PER_WORKER", 1000)
    write_outputs(open_run(output_directory))
    expected = read_files(published_run.output_directory)
    assert [path for path, content in read_files(output_directory).items() if content != expected[path]] == []


@pytest.fixture(scope="module")
def two_k_run(execute_settings, simulated, tmp_path_factory):
    """The report of `--method random --domains 4`, in a run with K = 2 and K = 4."""
    directory = tmp_path_factory.mktemp("two-k")
    simulated(image=False).to_anndata().write_h5ad(directory / "a.h5ad")
    run = execute_settings(data=directory / "a.h5ad", methods="kmeans,random", domains=[2, 4], out=directory / "out")
    write_outputs(run, method="random", domains=4)
    return run


def test_report_analyses_the_requested_k_and_lists_domains_without_markers(two_k_run):
    table = (two_k_run.output_directory / "report/tables/markers-a.md").read_text()
    assert re.findall(r"^\| (\d) .*No markers", table, re.MULTILINE) == ["0", "1", "2", "3"]


def test_audit_accepts_a_report_of_a_requested_k(two_k_run):
    assert audit_outputs(two_k_run) == Audit([], [])
