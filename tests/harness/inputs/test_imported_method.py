"""Domains that were computed elsewhere."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from tissuebench.datasets.errors import InputError
from tissuebench.harness.inputs.imported_method import define_imported_method
from tissuebench.reports.statistics.leaderboard import build_leaderboards

MISSING_SPOT_COUNT = 30
DOMAINS = [0, 1, 2, 3] * 75
OTHER_DOMAINS = [0, 0, 1, 1] * 75


def load_domains(source, samples, seed_count=1):
    """Return the domains that `source` gives, as lists, by sample name and seed."""
    method = define_imported_method("external", str(source))()
    method.load_domains(samples, seed_count)
    return {key: list(domains.value) for key, domains in method.domains.items()}


@pytest.fixture
def table(sample):
    return pd.DataFrame({"Barcode": sample.spots, "domain": DOMAINS})


@pytest.fixture
def csv_path(tmp_path):
    return tmp_path / "domains.csv"


@pytest.fixture
def same_barcode_samples(sample):
    return [replace(sample, name=name, section_names=(name,)) for name in "AB"]


@pytest.fixture(scope="module")
def imported_run(open_workspace, sample):
    """Two seeds of the annotation itself, imported in reverse order and without its first spots."""
    with open_workspace() as workspace:
        path = workspace.directory / "external.csv"
        pd.Series(sample.labels, sample.spots)[MISSING_SPOT_COUNT:][::-1].to_csv(path)
        return workspace.execute_suite(imported={"external": str(path)}, seeds=2)


@pytest.fixture
def imported_rows(imported_run):
    return imported_run.results.query("method == 'external' and clustering == 'native'")


def test_missing_spots_are_scored_as_one_more_domain(imported_rows, sample):
    domains = np.where(np.arange(300) < MISSING_SPOT_COUNT, -1, sample.labels.codes)
    expected = adjusted_rand_score(sample.labels.codes, domains)
    assert expected < 1
    assert list(imported_rows["ari"]) == pytest.approx([expected] * 2)
    assert set(imported_rows["k_found"]) == {4}


def test_imported_rows_have_the_kind_imported(imported_rows):
    assert set(imported_rows["kind"]) == {"imported"}


def test_imported_rows_have_no_time(imported_rows):
    assert imported_rows["seconds"].isna().all()


def test_imported_domains_are_ranked_with_the_methods(imported_run):
    assert list(next(build_leaderboards(imported_run.results)).table.index) == ["external", "random"]


@pytest.mark.parametrize(
    "write_table",
    [
        lambda table, path: table[::-1].to_csv(path),
        lambda table, path: table.assign(label="truth").to_csv(path, index=False, sep=";", encoding="utf-8-sig"),
        lambda table, path: table.set_index("Barcode").to_csv(path, sep="\t", index_label=False, quoting=2),
        lambda table, path: table.assign(domain="Cluster " + table["domain"].astype(str)).to_csv(path, index=False),
        lambda table, path: table.astype({"domain": float}).to_csv(path, index=False, header=False),
    ],
    ids=["reversed with an index", "Excel", "R", "Loupe", "floats without a header"],
)
def test_import_reads_common_table_formats(write_table, table, sample, csv_path):
    write_table(table, csv_path)
    assert load_domains(csv_path, [sample]) == {(sample.name, 0): DOMAINS}


def test_import_rejects_a_file_that_matches_several_samples(table, same_barcode_samples, csv_path):
    table.to_csv(csv_path, index=False)
    with pytest.raises(InputError, match="matches 2 samples"):
        load_domains(csv_path, same_barcode_samples)


def test_import_covers_only_the_sample_that_the_file_names(table, same_barcode_samples, csv_path):
    table.assign(sample="A").to_csv(csv_path, index=False)
    assert load_domains(csv_path, same_barcode_samples) == {("A", 0): DOMAINS}


def test_import_rejects_a_file_of_another_sample(table, same_barcode_samples, csv_path):
    table.assign(sample="A").to_csv(csv_path, index=False)
    with pytest.raises(InputError, match="says A, and the sample is 'B'"):
        load_domains(csv_path, same_barcode_samples[1:])


def test_import_splits_a_file_by_its_sample_column(table, same_barcode_samples, csv_path):
    pd.concat([table.assign(sample="A"), table.assign(sample="B", domain=OTHER_DOMAINS)]).to_csv(csv_path, index=False)
    assert load_domains(csv_path, same_barcode_samples) == {("A", 0): DOMAINS, ("B", 0): OTHER_DOMAINS}


def test_import_fills_the_placeholders_of_its_path(table, same_barcode_samples, tmp_path):
    table.assign(cluster=OTHER_DOMAINS).to_csv(tmp_path / "B-1.csv", index=False)
    actual = load_domains(tmp_path / "{sample}-{seed}.csv:cluster", same_barcode_samples, seed_count=2)
    assert actual == {("B", 1): OTHER_DOMAINS}


def test_import_rejects_an_empty_column(table, sample, csv_path):
    table.assign(domain="NA").to_csv(csv_path, index=False)
    with pytest.raises(InputError, match="gives no spot"):
        load_domains(csv_path, [sample])


def test_published_clusters_get_their_published_score(execute_suite, real_data, tmp_path):
    column = "PRECAST_paper:iDR-SC"
    clusters_path = real_data / "oracles/151673_published_clusters.csv.gz"
    published_scores = pd.read_csv(real_data / "oracles/151673_published_scores.csv", index_col="column")
    pd.read_csv(clusters_path)[["barcode", "PRECAST_paper:truth"]].to_csv(tmp_path / "truth.csv", index=False)
    data = {"path": real_data / "dlpfc/151673", "labels": str(tmp_path / "truth.csv")}
    run = execute_suite(data=data, methods="external", imported={"external": f"{clusters_path}:{column}"})
    assert run.results["ari"][0] == pytest.approx(published_scores.loc[column, "ari_published"], abs=1e-6)
