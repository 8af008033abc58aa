"""A step's own process: its threads, its GPU, its measured cost, and the modules that it can import."""

from types import SimpleNamespace

import numpy as np
import pytest

from tissuebench.harness.storage.npz import read_costs

FEATURE_SECONDS = 0.5


@pytest.fixture(scope="module")
def resource_run(open_workspace):
    """Two seeds of two methods with one slow feature. `large` uses the GPU, and allocates 400 MB."""
    with open_workspace() as workspace:
        workspace.enable_gpu()
        calls_path = workspace.directory / "calls"
        plugin_path = workspace.write_plugin(f"""
            def compute_slow_feature(tissue):
                with open("{calls_path}", "a") as calls: calls.write("x")
                time.sleep({FEATURE_SECONDS})
                return tissue.x
            class Small(Base):
                name = "small"
                def features(self): return {{"x": Feature(compute_slow_feature)}}
                def losses(self):
                    import gc, threadpoolctl
                    thread_counts = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
                    gpu_count = len(os.environ["CUDA_VISIBLE_DEVICES"])
                    return {{"thread_counts": thread_counts, "gpu_count": [gpu_count], "gc_enabled": [gc.isenabled()]}}
            class Large(Small):
                name = "large"
                gpu = True
                def fit(self, task):
                    super().fit(task)
                    np.ones(400 * 2**20, np.uint8)
        """)
        run = workspace.execute_suite(plugins=plugin_path, methods="large,small", seeds=2, threads=2, device="cuda")
    return SimpleNamespace(run=run, rows=run.results.set_index("method"), call_count=len(calls_path.read_text()))


def test_shared_feature_is_computed_once(resource_run):
    assert resource_run.call_count == 1


def test_shared_feature_is_charged_to_every_trial(resource_run):
    assert (resource_run.rows["seconds"] >= FEATURE_SECONDS).all()


def test_peak_memory_excludes_other_trials(resource_run):
    peak_mb = resource_run.rows["peak_mb"]
    assert peak_mb["large"].min() > peak_mb["small"].max() + 300


def test_thread_pools_have_the_requested_size(resource_run):
    for result_id in resource_run.rows["result_id"]:
        assert set(resource_run.run.fitted(result_id)["loss/thread_counts"]) == {2}


def test_garbage_collector_is_enabled(resource_run):
    assert resource_run.run.fitted(resource_run.rows["result_id"].iloc[0])["loss/gc_enabled"].all()


@pytest.mark.parametrize(("method", "expected"), [("large", 1), ("small", 0)])
def test_gpu_is_visible_only_to_a_gpu_method(resource_run, method, expected):
    for result_id in resource_run.rows.loc[method, "result_id"]:
        assert list(resource_run.run.fitted(result_id)["loss/gpu_count"]) == [expected]


def test_cost_records_the_device_of_each_step(resource_run):
    record = resource_run.run.records[resource_run.rows.loc["large", "result_id"].iloc[0]]
    costs = read_costs(resource_run.run.store.get_step_path_by_key(record["assigned"]))
    assert costs[record["fitted"]]["device"] == "cuda"
    assert costs[record["assigned"]]["device"] == "cpu"


def test_feature_function_of_a_helper_module_runs_on_a_worker(execute_suite, write_plugin, sample, tmp_path):
    """The feature's step refers to the helper only, and the worker's module path lacks the plug-in's directory."""
    (tmp_path / "feature_helper.py").write_text("def scale_coordinates(tissue): return 2 * tissue.coords")
    plugin_path = write_plugin("""
        from feature_helper import scale_coordinates
        class Scaled(Base):
            name = "scaled"
            def features(self): return {"x": Feature(scale_coordinates)}
            def fit(self, task): self.x = task.features["x"]
    """)
    run = execute_suite(plugins=plugin_path, methods="scaled")
    assert set(run.results["message"]) == {""}
    np.testing.assert_allclose(run.fitted(run.results["result_id"][0])["embedding"], 2 * sample.tissue.coords, 1e-6)
