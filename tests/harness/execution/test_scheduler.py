"""Packing, admission and retries, on the logical resources of `ray_instance`."""

from types import SimpleNamespace

import pytest
from sklearn.metrics import adjusted_rand_score

from tissuebench.harness.execution.scheduler import MAX_ATTEMPTS
from tissuebench.reports.leaderboard_text import format_summary
from tissuebench.reports.statistics.leaderboard import build_leaderboards

DEADLOCK_TIMEOUT_SECONDS = 300  # ends a trial that waits for another one that is never scheduled beside it
METRIC_PLUGIN = """
    from tissuebench.harness.extend import metric
    @metric
    def raise_error(labels, domains): return 1 / 0
    @metric
    def crash_process(labels, domains): os.kill(os.getpid(), signal.SIGSEGV)
    @metric
    def return_text(labels, domains): return "high"
    @metric
    def count_spots(labels, domains): return len(labels)
"""


def get_native_rows(run):
    return run.results.query("clustering == 'native'").set_index("entry")


def get_gpu_ids(run):
    return {run.fitted(result_id)["loss/gpu_id"][0] for result_id in run.records}


@pytest.fixture
def packing_plugin(write_plugin, tmp_path):
    """`concurrent` finishes only if two of its trials overlap. `large` fails if they do."""
    return write_plugin(f"""
        import glob
        class GpuRecorder(Base):
            def losses(self): return {{"gpu_id": [int(os.environ["CUDA_VISIBLE_DEVICES"] or -1)]}}
        class Concurrent(GpuRecorder):
            name = "concurrent"
            gpu = True
            def fit(self, task):
                super().fit(task)
                open("{tmp_path}/started" + str(task.seed), "w").close()
                while len(glob.glob("{tmp_path}/started*")) < 2: time.sleep(0.01)
        class Large(GpuRecorder):
            name = "large"
            spot_bytes = 5 * 2**30 // 300
            def fit(self, task):
                os.mkdir("{tmp_path}/running")
                super().fit(task)
                time.sleep(0.4)
                os.rmdir("{tmp_path}/running")
        class LargeOnGpu(Large):
            name = "large-on-gpu"
            gpu = True
            spot_bytes = 0
            def get_fixed_gpu_bytes(self): return 9 * 2**30
    """)


@pytest.mark.usefixtures("usable_gpu")
def test_two_trials_share_a_gpu(execute_suite, packing_plugin):
    run = execute_suite(
        plugins=packing_plugin, methods="concurrent", seeds=2, device="cuda", timeout=DEADLOCK_TIMEOUT_SECONDS
    )
    assert run.ok
    assert get_gpu_ids(run) == {0}


@pytest.mark.usefixtures("usable_gpu")
def test_cpu_trials_that_exceed_the_memory_together_run_in_sequence(execute_suite, packing_plugin):
    run = execute_suite(plugins=packing_plugin, methods="large", seeds=2, device="cuda")
    assert run.ok
    assert get_gpu_ids(run) == {-1}


@pytest.mark.usefixtures("usable_gpu")
def test_trials_that_exceed_the_gpu_memory_together_run_in_sequence(execute_suite, packing_plugin):
    run = execute_suite(plugins=packing_plugin, methods="large-on-gpu", seeds=2, device="cuda")
    assert run.ok
    assert get_gpu_ids(run) == {0}


@pytest.fixture(scope="module")
def oversized_trial(open_workspace):
    """A trial whose estimate is 3,000 GB, first under the node's memory limit and then under a higher `memory`."""
    with open_workspace() as workspace:
        marker_path = workspace.directory / "started"
        plugin_path = workspace.write_plugin(f"""
            def mark_start(tissue):
                open("{marker_path}", "w").close()
                return tissue.x
            class Oversized(Base):
                name = "oversized"
                spot_bytes = 10 * 2**30
                def features(self): return {{"x": Feature(mark_start)}}
        """)
        rows = get_native_rows(workspace.execute_suite(plugins=plugin_path, methods="oversized,random"))
        has_started = marker_path.exists()
        forced_run = workspace.execute_suite(plugins=plugin_path, methods="oversized", memory=4000)
    return SimpleNamespace(rows=rows, has_started=has_started, forced_run=forced_run)


def test_oversized_trial_is_rejected_without_affecting_others(oversized_trial):
    assert oversized_trial.rows["status"].to_dict() == {"oversized": "oom", "random": "ok"}


def test_oversized_trial_computes_no_feature(oversized_trial):
    assert not oversized_trial.has_started


def test_oversized_trial_message_compares_the_estimate_with_the_limit(oversized_trial):
    assert "needs about 3,000.4 GB, and a trial may use 8.0 GB" in oversized_trial.rows.loc["oversized", "message"]


def test_oversized_trial_runs_with_a_higher_memory_setting(oversized_trial):
    assert oversized_trial.forced_run.ok


@pytest.fixture(scope="module")
def retries(open_workspace):
    """A run of two methods with environment faults. Each has one trial that fails once, and one that always fails."""
    with open_workspace() as workspace:
        plugin_path = workspace.write_plugin(f"""
            import multiprocessing
            class Flaky(Base):
                failures: int = 0
                def fit(self, task):
                    super().fit(task)
                    with open("{workspace.directory}/" + self.name + str(self.failures), "a") as attempts:
                        attempts.write("x")
                        attempt_count = attempts.tell()
                    if attempt_count <= self.failures: self.trigger_fault()
            class Download(Flaky):
                name = "download"
                def trigger_fault(self): raise ConnectionResetError("no weights")
            class KillWorker(Flaky):
                name = "kill-worker"
                def trigger_fault(self):
                    os.kill(multiprocessing.parent_process().pid, signal.SIGKILL)
                    signal.pause()
        """)
        params = {name: {"failures": [1, 99]} for name in ("download", "kill-worker")}
        run = workspace.execute_suite(plugins=plugin_path, methods=[*params, "random"], params=params)
    return SimpleNamespace(run=run, rows=get_native_rows(run), directory=workspace.directory)


@pytest.mark.parametrize("method", ["download", "kill-worker"])
def test_transient_environment_fault_is_retried_until_it_succeeds(retries, method):
    assert list(retries.rows.loc[f"{method} (failures=1)", ["status", "fault"]]) == ["ok", ""]
    assert len((retries.directory / f"{method}1").read_text()) == 2


@pytest.mark.parametrize("method", ["download", "kill-worker"])
def test_persistent_environment_fault_fails_after_max_attempts(retries, method):
    assert list(retries.rows.loc[f"{method} (failures=99)", ["status", "fault"]]) == ["failed", "environment"]
    assert len((retries.directory / f"{method}99").read_text()) == MAX_ATTEMPTS


def test_environment_fault_does_not_affect_other_trials(retries):
    assert list(retries.rows.loc["random", ["status", "fault"]]) == ["ok", ""]


def test_environment_fault_makes_the_run_not_ok(retries):
    assert not retries.run.ok


def test_environment_fault_is_not_scored(retries):
    scored_entries = next(build_leaderboards(retries.run.results)).table["ari"].dropna().index
    assert set(scored_entries) == {"download (failures=1)", "kill-worker (failures=1)", "random"}


def test_environment_fault_is_summarised_as_not_run(retries):
    assert "download (failures=99) was not run on slide: ConnectionResetError" in format_summary(retries.run)


def test_worker_death_is_named_in_the_message(retries):
    assert "worker or node died" in retries.rows.loc["kill-worker (failures=99)", "message"]


@pytest.mark.usefixtures("usable_gpu")
def test_gpu_memory_error_is_retried_exclusively(execute_suite, write_plugin, tmp_path):
    """Seeds 0 and 1 fail unless they run alone. Seed 2 always fails."""
    plugin_path = write_plugin(f"""
        import glob
        class OutOfMemoryError(RuntimeError): pass
        class WholeGpu(Base):
            name = "whole-gpu"
            gpu = True
            def fit(self, task):
                super().fit(task)
                marker_path = "{tmp_path}/running" + str(task.seed)
                open(marker_path, "w").close()
                open("{tmp_path}/started" + str(task.seed), "w").close()
                while len(glob.glob("{tmp_path}/started*")) < 2: time.sleep(0.01)
                is_shared = len(glob.glob("{tmp_path}/running*")) > 1
                time.sleep(0.3)
                os.remove(marker_path)
                if is_shared or task.seed == 2: raise OutOfMemoryError("CUDA out of memory")
    """)
    run = execute_suite(
        plugins=plugin_path, methods="whole-gpu", seeds=3, device="cuda", timeout=DEADLOCK_TIMEOUT_SECONDS
    )
    assert get_native_rows(run)[["status", "fault"]].to_numpy().tolist() == [["ok", ""], ["ok", ""], ["oom", "method"]]


def test_feature_evicted_during_a_run_is_recomputed(execute_suite, write_plugin, tmp_path):
    """The fit waits for the feature of `coherence`, and deletes it before the scoring step has read it."""
    plugin_path = write_plugin(f"""
        import glob
        def get_counts(tissue): return tissue.x
        def copy_counts(tissue, counts): return counts
        class Evicting(Base):
            name = "evicting"
            def features(self): return {{"x": Feature(copy_counts, counts=Feature(get_counts))}}
            def fit(self, task):
                super().fit(task)
                while len(paths := glob.glob("{tmp_path}/cache/*.npz")) < 3: time.sleep(0.01)
                for path in paths: os.remove(path)
    """)
    run = execute_suite(
        plugins=plugin_path, methods="evicting", cache=tmp_path / "cache", timeout=DEADLOCK_TIMEOUT_SECONDS
    )
    assert run.results["coherence"].notna().all()


@pytest.fixture(scope="module")
def metric_failure_run(open_workspace):
    with open_workspace() as workspace:
        return workspace.execute_suite(plugins=workspace.write_plugin(METRIC_PLUGIN), methods="coordinates")


@pytest.fixture
def metric_failure_row(metric_failure_run):
    return get_native_rows(metric_failure_run).loc["coordinates"]


def test_failed_metric_is_not_a_fault_of_the_method(metric_failure_row):
    assert metric_failure_row["status"] == "ok"
    assert metric_failure_row["fault"] == "metric"


def test_failed_metric_is_nan(metric_failure_row):
    assert metric_failure_row[["raise_error", "crash_process", "return_text"]].isna().all()


def test_failed_metric_does_not_affect_the_other_metrics(metric_failure_run, metric_failure_row, sample):
    domains = metric_failure_run.read_domains(metric_failure_row["result_id"])
    assert metric_failure_row["ari"] == pytest.approx(adjusted_rand_score(sample.labels.codes, domains))
    assert metric_failure_row["count_spots"] == 300
    assert metric_failure_row[["coherence", "gini", "silhouette", "pas"]].notna().all()


def test_failed_metric_is_named_in_the_summary(metric_failure_run):
    assert "The metric raise_error failed: ZeroDivisionError" in format_summary(metric_failure_run)


def test_crashed_metric_message_names_the_signal(metric_failure_row):
    assert "SIGSEGV" in metric_failure_row["message"]
