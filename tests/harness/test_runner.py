"""End-to-end tests of `run`, through Ray and MLflow, and of its dry run."""

import ctypes
import json
import shutil
from types import SimpleNamespace

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from tissuebench.datasets.errors import InputError
from tissuebench.harness import Suite, open_run, run
from tissuebench.harness.outputs.mlflow_sync import MlflowClient, get_local_uri
from tissuebench.harness.runner import format_preview

SHORT_TRAINING = {"deepst-2025": {"epochs": 30, "dec_epochs": 10}}
UNSAFE_NAME = "<b>a/é\"'=%3F?#"
FAILURE_PLUGIN = """
    def raise_key_error(tissue): raise KeyError("no such gene")
    class Raising(Base):
        name = "raising"
        def fit(self, task):
            print("printed before the error")
            1 / 0
    class Crashing(Base):
        name = "crashing"
        def fit(self, task): os.kill(os.getpid(), signal.SIGSEGV)
    class NotANumber(Base):
        name = "not-a-number"
        def embed(self): return self.x * np.nan
    class WrongShape(Base):
        name = "wrong-shape"
        def embed(self): return self.x[1:]
    class OutOfMemory(Base):
        name = "out-of-memory"
        def fit(self, task): raise MemoryError
    class FailingFeature(Base):
        name = "failing-feature"
        def features(self): return {"x": Feature(raise_key_error)}
    class JointOnly(Base):
        name = "joint-only"
        needs = ("sections",)
    class TextDomains(Base):
        name = "text-domains"
        clustering = None
        def embed(self): return None
        def predict(self): return np.where(self.x[:, 0] > self.x[:, 0].mean(), "high", "low")
"""
FAILURES = [
    ("raising", "failed", "ZeroDivisionError"),
    ("crashing", "failed", "SIGSEGV"),
    ("not-a-number", "failed", "NaN"),
    ("wrong-shape", "failed", "(299, 10)"),
    ("out-of-memory", "oom", "MemoryError"),
    ("failing-feature", "failed", "no such gene"),
    ("joint-only", "skipped", "several sections"),
]


def get_archive_mtimes(directory):
    """Return the modification time of each step archive under `directory`, by file name."""
    return {path.name: path.stat().st_mtime_ns for path in directory.rglob("*.npz")}


def list_mlflow_runs(uri):
    client = MlflowClient(uri)
    return client.search_runs([client.get_experiment_by_name("tissuebench").experiment_id])


def record_library_symbols(monkeypatch):
    """Return a set that receives the name of each C function that this process looks up through ctypes."""
    symbols = set()
    get_function = ctypes.CDLL.__getitem__

    def record_lookup(library, name):
        symbols.add(name)
        return get_function(library, name)

    monkeypatch.setattr(ctypes.CDLL, "__getitem__", record_lookup)
    return symbols


@pytest.fixture(scope="module")
def published(open_workspace):
    """The outputs of two seeds of a network and a control, and the state after an identical second run.

    The names of the sample and of the output directory have characters that HTML, paths and URIs must escape.
    """
    with open_workspace() as workspace:
        directory = workspace.directory / "unsafe é?%41#"
        settings = {"data": {"path": workspace.sample_path, "name": UNSAFE_NAME}, "out": directory, "device": "cpu"}
        settings |= {"methods": "deepst-2025,random", "params": SHORT_TRAINING, "seeds": 2}
        driver_symbols = record_library_symbols(workspace.monkeypatch)
        first_run = workspace.run_suite(**settings)
        outcome = SimpleNamespace(
            run=first_run,
            directory=directory,
            driver_symbols=driver_symbols,
            results=pd.read_csv(directory / "results.csv"),
            domains=pd.read_parquet(directory / "domains.parquet"),
            index_page=(directory / "report/index.html").read_text(),
            mlflow_runs=list_mlflow_runs(get_local_uri(directory)),
            archive_mtimes=get_archive_mtimes(directory),
        )
        outcome.repeated_run = workspace.run_suite(**settings)
    return outcome


@pytest.fixture(scope="module")
def tracked_trial(published):
    """The native `row` of one trial of the network, its `mlflow_run`, and a `client` of the database."""
    row = published.results.query("method == 'deepst-2025' and clustering == 'native'").iloc[0]
    (mlflow_run,) = [child for child in published.mlflow_runs if child.data.tags.get("trial_id") == row["trial_id"]]
    return SimpleNamespace(row=row, mlflow_run=mlflow_run, client=MlflowClient(get_local_uri(published.directory)))


def test_results_have_a_row_for_each_method_seed_and_clustering(published):
    assert published.run.ok
    assert len(published.results) == 2 * 2 * 2


def test_results_keep_the_sample_name_verbatim(published):
    assert set(published.results["sample"]) == {UNSAFE_NAME}


def test_results_record_the_costs(published):
    assert (published.results["peak_mb"] > 0).all()
    assert (published.results.query("method != 'random'")["seconds"] > 0).all()


def test_published_domains_match_the_published_ari(published, sample):
    for row in published.results.itertuples():
        domains = published.domains[published.domains["result_id"] == row.result_id].set_index("spot")["domain"]
        assert row.ari == pytest.approx(adjusted_rand_score(sample.labels.codes, domains.loc[sample.spots]))


def test_manifest_records_package_versions(published):
    assert json.loads((published.directory / "manifest.json").read_text())["packages"]["numpy"] == np.__version__


def test_report_escapes_the_sample_name(published):
    assert "&lt;b&gt;a/é" in published.index_page
    assert "<b>a/" not in published.index_page


def test_report_marks_simulated_data(published):
    assert "simulated" in published.index_page


def test_report_refers_to_no_url(published):
    assert "http" not in published.index_page


def test_mlflow_database_has_a_run_for_the_suite_and_each_trial(published):
    assert (published.directory / "mlflow.db").is_file()
    assert len(published.mlflow_runs) == 1 + 2 * 2


def test_mlflow_trial_is_a_child_of_the_suite(published, tracked_trial):
    (parent,) = [tracked for tracked in published.mlflow_runs if "mlflow.parentRunId" not in tracked.data.tags]
    assert tracked_trial.mlflow_run.data.tags["mlflow.parentRunId"] == parent.info.run_id


def test_mlflow_trial_has_the_parameters(tracked_trial):
    params = tracked_trial.mlflow_run.data.params
    assert params["sample"] == UNSAFE_NAME
    assert params["method.epochs"] == "30"


def test_mlflow_trial_has_the_scores_of_both_clusterings(tracked_trial):
    metrics = tracked_trial.mlflow_run.data.metrics
    assert metrics["ari"] == pytest.approx(tracked_trial.row["ari"])
    assert "matched_ari" in metrics


def test_mlflow_trial_has_the_loss_of_every_epoch(tracked_trial):
    assert len(tracked_trial.client.get_metric_history(tracked_trial.mlflow_run.info.run_id, "loss_denoising")) == 30


def test_mlflow_trial_has_a_domain_map_in_the_output_directory(published, tracked_trial):
    artifacts = tracked_trial.client.list_artifacts(tracked_trial.mlflow_run.info.run_id)
    assert [artifact.path for artifact in artifacts] == ["domains.png"]
    assert list(published.directory.rglob("domains.png"))


def test_repeated_run_returns_the_same_results(published):
    assert published.repeated_run.results.equals(published.run.results)


def test_repeated_run_computes_no_step(published):
    assert get_archive_mtimes(published.directory) == published.archive_mtimes


def test_repeated_run_creates_no_mlflow_run(published):
    actual = [tracked.info.run_id for tracked in list_mlflow_runs(get_local_uri(published.directory))]
    assert actual == [tracked.info.run_id for tracked in published.mlflow_runs]


def test_driver_does_not_call_mallopt(published):
    """It changes the allocator for the rest of a process's life, and the driver may be a user's notebook."""
    assert "mallopt" not in published.driver_symbols


@pytest.fixture(scope="module")
def label_runs(open_workspace):
    """Runs of label-free methods on the `annotated` sample and with `shuffled` labels. They share no stored step."""
    with open_workspace() as workspace:
        directory = workspace.directory
        adata = anndata.read_h5ad(workspace.sample_path)
        adata.obs["label"] = np.random.default_rng(0).permutation(adata.obs["label"])
        adata.write_h5ad(directory / "shuffled.h5ad")
        settings = {
            "methods": "deepst-2025,deepst-nomorph,ae,seurat,kmeans,coordinates,random",
            "params": SHORT_TRAINING | {"ae": {"ae_epochs": 10}, "deepst-nomorph": {"epochs": 20}},
            "seeds": 2,
            "device": "cpu",
        }
        return SimpleNamespace(
            annotated=workspace.execute_suite(**settings),
            shuffled=workspace.execute_suite(
                **settings, data=directory / "shuffled.h5ad", out=directory / "shuffled", cache=directory / "cache"
            ),
        )


def test_shuffled_labels_reduce_the_scores_to_chance(label_runs):
    assert label_runs.annotated.ok
    assert label_runs.annotated.results["ari"].max() > 0.8
    assert label_runs.shuffled.results["ari"].max() < 0.1


@pytest.mark.parametrize(
    "read_array",
    [
        lambda finished_run, result_id: finished_run.read_domains(result_id),
        lambda finished_run, result_id: finished_run.fitted(result_id)["embedding"],
    ],
    ids=["domains", "embedding"],
)
def test_same_seed_gives_the_same_prediction_regardless_of_labels(label_runs, read_array):
    for annotated_id, shuffled_id in zip(label_runs.annotated.records, label_runs.shuffled.records, strict=True):
        expected = read_array(label_runs.annotated, annotated_id)
        np.testing.assert_array_equal(read_array(label_runs.shuffled, shuffled_id), expected)


@pytest.mark.parametrize("method", ["deepst-2025", "random"])
def test_different_seeds_give_different_embeddings(label_runs, method):
    result_ids = label_runs.annotated.results.query(f"method == '{method}' and clustering == 'native'")["result_id"]
    assert not np.array_equal(*(label_runs.annotated.fitted(result_id)["embedding"] for result_id in result_ids))


@pytest.fixture(scope="module")
def failure_run(open_workspace):
    with open_workspace() as workspace:
        methods = [*(method for method, _, _ in FAILURES), "text-domains", "kmeans"]
        return workspace.run_suite(plugins=workspace.write_plugin(FAILURE_PLUGIN), methods=methods)


@pytest.fixture
def failure_rows(failure_run):
    return failure_run.results.query("clustering == 'native'").set_index("method")


def test_run_with_a_failed_trial_is_not_ok(failure_run):
    assert not failure_run.ok


@pytest.mark.parametrize(("method", "status", "cause"), FAILURES)
def test_unfinished_trial_is_recorded_with_its_cause(failure_rows, method, status, cause):
    assert failure_rows.loc[method, "status"] == status
    assert cause in failure_rows.loc[method, "message"]


def test_failed_trials_do_not_affect_the_others(failure_rows):
    assert list(failure_rows.loc[["text-domains", "kmeans"], "status"]) == ["ok", "ok"]


def test_predicted_domains_may_be_text(failure_rows):
    assert failure_rows.loc["text-domains", "k_found"] == 2


@pytest.mark.parametrize("text", ["mine.py", "1 / 0", "printed before the error"])
def test_failure_file_has_the_traceback_with_the_output(failure_run, failure_rows, text):
    path = failure_run.output_directory / "failures" / f"{failure_rows.loc['raising', 'result_id']}.txt"
    assert text in path.read_text()


@pytest.fixture(scope="module")
def relocation(open_workspace):
    """Two suites in one output directory, and the first again after the directory is moved and the cache deleted."""
    with open_workspace() as workspace:
        first_run = workspace.run_suite(methods="kmeans")
        directory = first_run.output_directory
        outcome = SimpleNamespace(first_run=first_run, first_csv=(directory / "results.csv").read_bytes())

        workspace.run_suite(methods="random")
        (outcome.archive_directory,) = (directory / "earlier").iterdir()
        outcome.archived_csv = (outcome.archive_directory / "results.csv").read_bytes()
        outcome.has_archived_report = (outcome.archive_directory / "report/index.html").is_file()
        outcome.second_results = pd.read_csv(directory / "results.csv")
        outcome.log = workspace.log.getvalue()

        outcome.archive_mtimes = get_archive_mtimes(first_run.store.root)
        shutil.rmtree(first_run.store.cache_directory)
        moved_directory = directory.rename(workspace.directory / "moved")
        outcome.moved_run = workspace.run_suite(methods="kmeans", out=moved_directory)

        outcome.tracking_uri = f"sqlite:///{workspace.directory}/other.db"
        workspace.monkeypatch.setenv("MLFLOW_TRACKING_URI", outcome.tracking_uri)
        workspace.monkeypatch.chdir(workspace.directory)
        workspace.run_suite(methods="kmeans", out=moved_directory)
    return outcome


def test_second_suite_replaces_the_published_results(relocation):
    assert set(relocation.second_results["method"]) == {"random"}


def test_second_suite_archives_the_previous_outputs(relocation):
    assert relocation.archived_csv == relocation.first_csv
    assert relocation.has_archived_report


def test_second_suite_logs_the_archive_directory(relocation):
    assert str(relocation.archive_directory) in relocation.log


def test_moved_store_returns_the_results_of_an_earlier_suite(relocation):
    assert relocation.moved_run.results.equals(relocation.first_run.results)
    assert open_run(relocation.moved_run.output_directory).results.equals(relocation.first_run.results)


def test_moved_store_needs_no_recomputation_without_the_cache(relocation):
    assert get_archive_mtimes(relocation.moved_run.output_directory) == relocation.archive_mtimes


def test_moved_store_writes_nothing_to_its_previous_location(relocation):
    assert not relocation.first_run.output_directory.exists()


def test_stored_run_is_logged_to_a_new_tracking_uri(relocation):
    assert len(list_mlflow_runs(relocation.tracking_uri)) == 2


@pytest.fixture(scope="module")
def mlflow_outage(open_workspace):
    """A run during which MLflow refuses writes, and its `mlflow_runs` after the run is repeated."""

    def refuse_connection(*_, **__):
        raise ConnectionError("refused")

    with open_workspace() as workspace:
        uri = f"sqlite:///{workspace.directory}/server.db"
        workspace.monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        workspace.monkeypatch.chdir(workspace.directory)
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setattr(MlflowClient, "log_batch", refuse_connection)
            first_run = workspace.run_suite()
        log = workspace.log.getvalue()
        workspace.run_suite()
    return SimpleNamespace(first_run=first_run, log=log, mlflow_runs=list_mlflow_runs(uri))


def test_mlflow_outage_is_only_a_warning(mlflow_outage):
    assert mlflow_outage.first_run.ok
    assert "MLflow was not updated: refused" in mlflow_outage.log


def test_mlflow_is_updated_by_the_run_after_an_outage(mlflow_outage):
    assert [tracked.info.status for tracked in mlflow_outage.mlflow_runs] == ["FINISHED"] * 2


@pytest.mark.usefixtures("ray_instance")
def test_corrupt_weights_fail_the_trial(sample_path, tmp_path):
    weights_directory = tmp_path / "weights"
    weights_directory.mkdir()
    (weights_directory / "model.safetensors").write_bytes(b"truncated")
    params = {"deepst": {"weights": weights_directory}}
    results = run(data=sample_path, methods="deepst", params=params, seeds=1, out=tmp_path / "out").results
    (message,) = set(results["message"])
    assert "could not be loaded" in message


def test_preview_rejects_missing_weights(sample_path, tmp_path):
    with pytest.raises(InputError, match=r"model\.safetensors"):
        format_preview(Suite(data=sample_path, methods="deepst", params={"deepst": {"weights": tmp_path}}, seeds=1))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"budget": "paper"}, "takes days"),
        ({}, "stmvc (light)"),
        ({"image": "none"}, "stmvc skips slide: it needs an image"),
        ({"labels": "none", "domains": 3}, "needs labels"),
    ],
    ids=["warning", "entry", "no image", "no labels"],
)
def test_preview_describes_the_trials(settings, expected, sample_path, tmp_path):
    suite = Suite(data=sample_path, methods="stmvc", device="cpu", out=tmp_path / "out", **settings)
    assert expected in format_preview(suite)


def test_preview_reports_a_trial_above_the_memory_limit(write_plugin, sample_path, tmp_path):
    plugin_path = write_plugin("class Oversized(Base):\n    name = 'oversized'\n    spot_bytes = 10 * 2**30")
    suite = Suite(data=sample_path, plugins=plugin_path, methods="oversized", out=tmp_path / "out")
    assert "needs about 3,000.4 GB" in format_preview(suite)
