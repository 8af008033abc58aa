"""Every published number is checked against the store."""

import re
import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from tissuebench.harness import open_run, run
from tissuebench.harness.cli import main
from tissuebench.harness.core.hashing import compute_hash
from tissuebench.harness.outputs.inventory import RUN_INVENTORY, Inventory
from tissuebench.harness.reproduce.audit import Audit, audit_outputs

LEADERBOARD = "report/tables/leaderboard-simulated-unsupervised"
TEXT_FILES = ["results.csv", "manifest.json", "report/index.html", "report/samples/slide.html"]
TEXT_FILES += [f"{LEADERBOARD}.{suffix}" for suffix in ("csv", "md", "tex")] + ["report/tables/markers-slide.csv"]


@pytest.fixture(scope="module")
def original_directory(ray_instance, sample, tmp_path_factory):
    """An output directory with a report under options other than the defaults, whose data is gone."""
    directory = tmp_path_factory.mktemp("original")
    path = directory / "slide.h5ad"
    sample.to_anndata().write_h5ad(path)
    run(data=path, methods="kmeans,coordinates", seeds=1, out=directory / "out", progress=False)
    assert main(["report", str(directory / "out"), "--method", "coordinates", "--region", "1"]) == 0
    path.unlink()
    return directory / "out"


@pytest.fixture
def output_directory(original_directory, tmp_path):
    return shutil.copytree(original_directory, tmp_path / "out")


def change_last_decimal(path):
    text = path.read_text()
    match = list(re.finditer(r"(?<=\d\.)\d", text.partition("<script")[0]))[-1]
    path.write_text(f"{text[: match.start()]}{(int(match[0]) + 1) % 10}{text[match.end() :]}")


def test_audit_ignores_a_file_that_a_user_added(output_directory):
    (output_directory / "report/tables/mine.csv").write_text("a\n1\n")
    assert audit_outputs(open_run(output_directory)).modified_files == []


def test_audit_ignores_wording_that_differs_between_versions(output_directory):
    name = "report/samples/slide.html"
    path = output_directory / name
    path.write_text(path.read_text().replace("Marker genes", "The domains&#39; markers"))
    inventory = Inventory(output_directory)
    inventory.hashes[name] = compute_hash(path)
    inventory.save()
    assert audit_outputs(open_run(output_directory)).modified_files == []


def test_audit_detects_edits_despite_an_edited_inventory(output_directory):
    inventory = Inventory(output_directory)
    for name in TEXT_FILES:
        change_last_decimal(output_directory / name)
    domains_path = output_directory / "domains.parquet"
    pd.read_parquet(domains_path).assign(domain=0).to_parquet(domains_path)
    inventory.hashes = {name: compute_hash(output_directory / name) for name in inventory.hashes}
    inventory.save()
    assert audit_outputs(open_run(output_directory)).modified_files == sorted([*TEXT_FILES, "domains.parquet"])


def test_audit_detects_an_edited_leaderboard_without_an_inventory(output_directory):
    (output_directory / RUN_INVENTORY).unlink()
    change_last_decimal(output_directory / f"{LEADERBOARD}.md")
    assert audit_outputs(open_run(output_directory)).modified_files == [f"{LEADERBOARD}.md"]


@pytest.fixture(scope="module")
def other_version_audit(original_directory, tmp_path_factory):
    """The audit of a report with other numbers, which another version wrote, beside an edited results.csv."""
    directory = shutil.copytree(original_directory, tmp_path_factory.mktemp("other") / "out")
    inventory = Inventory(directory)
    for name in ("results.csv", "report/index.html"):
        change_last_decimal(directory / name)
        inventory.hashes[name] = compute_hash(directory / name)
    inventory.report_settings.source_hash = "another"
    inventory.save()
    change_last_decimal(directory / f"{LEADERBOARD}.md")
    return audit_outputs(open_run(directory))


def test_audit_leaves_the_report_of_another_version_unchecked(other_version_audit):
    assert other_version_audit.unchecked_files == ["report/index.html"]


def test_audit_detects_edits_to_the_outputs_of_another_version(other_version_audit):
    assert other_version_audit.modified_files == [f"{LEADERBOARD}.md", "results.csv"]


def test_audit_accepts_a_limited_report(output_directory):
    flags = ["--only-methods", "kmeans", "--rename", "kmeans=K-means 2", "--columns", "nmi,ARI"]
    assert main(["report", str(output_directory), *flags]) == 0
    assert (output_directory / f"{LEADERBOARD}.csv").read_text().startswith("Method,NMI,ARI\nK-means 2,")
    assert len(pd.read_csv(output_directory / "results.csv")["method"].unique()) == 2
    assert audit_outputs(open_run(output_directory)) == Audit([], [])


def test_audit_detects_a_replaced_figure(output_directory):
    (output_directory / "report/figures/maps-slide.png").write_bytes(b"another")
    assert audit_outputs(open_run(output_directory)).modified_files == ["report/figures/maps-slide.png"]


def test_audit_detects_an_edited_mlflow_metric(output_directory):
    with closing(sqlite3.connect(output_directory / "mlflow.db")) as connection, connection:
        connection.execute("UPDATE latest_metrics SET value = 0.123 WHERE key = 'nmi'")
    assert audit_outputs(open_run(output_directory)).modified_files == ["mlflow.db"]


def test_audit_detects_an_edited_run_record(output_directory):
    (record_path,) = output_directory.glob("store/runs/*.json")
    record_path.write_text(record_path.read_text().replace('"n_scored": 300', '"n_scored": 301'))
    assert f"store/runs/{record_path.name}" in audit_outputs(open_run(output_directory)).modified_files


def test_reproduce_audits_unselected_methods_without_the_data(output_directory, capsys):
    rows = pd.read_csv(output_directory / "results.csv")
    rows.loc[rows["method"] == "coordinates", "nmi"] = 1
    rows.to_csv(output_directory / "results.csv", index=False)
    assert main(["reproduce", str(output_directory), "--methods", "kmeans"]) == 1
    assert "results.csv does not match the store" in capsys.readouterr().out
