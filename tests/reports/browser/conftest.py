"""One headless Chromium, and reports of runs whose steps are written straight into a store."""

import json
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from tissuebench.harness import load_suite, runner
from tissuebench.harness.core.step import StepFailure
from tissuebench.harness.outputs.tables import write_outputs
from tissuebench.harness.storage.npz import pack_arrays
from tissuebench.harness.storage.run import Run
from tissuebench.harness.storage.store import Store

BROWSER_FLAGS = [
    "--headless",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),  # Chromium does not start as root without it
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--enable-unsafe-swiftshader",  # WebGL without a GPU
]
VIEWPORTS = {"desktop": (1280, 900), "phone": (375, 800)}
TIMEOUT_SECONDS = 60
MARKUP = '</script><img src=x onerror="window.isInjected=true">$$\\x$$'
COSTS = {"step": {"seconds": 1.5, "peak_mb": 100, "device": "cpu"}}


@dataclass(frozen=True)
class SentReport:
    """The `directory` of a report that was copied away from the output directory of its `run`."""

    run: Run
    directory: Path

    @property
    def sample_page(self):
        (path,) = self.directory.glob("samples/*.html")
        return path


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open_page(self, path, viewport):
        """Load a page, and wait for its viewer. The logs then cover only that page."""
        width, height = VIEWPORTS[viewport]
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": viewport == "phone"}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        self.driver.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": viewport == "phone"})
        self.read_errors()
        self.read_requests()
        self.driver.get(path.as_uri())
        self.wait_until(lambda: self.evaluate("!document.querySelector('#viewer:not([data-state=ready])')"))
        return width

    def evaluate(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def wait_until(self, condition):
        return WebDriverWait(self.driver, TIMEOUT_SECONDS, poll_frequency=0.05).until(lambda _: condition())

    def read_errors(self):
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]

    def read_requests(self):
        events = (json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance"))
        return [event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"]


@pytest.fixture(scope="session")
def browser():
    binary_path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    driver_path = shutil.which("chromedriver")
    if not (binary_path and driver_path):
        pytest.skip("Chromium or chromedriver is not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = binary_path
    for flag in BROWSER_FLAGS:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver_path)) as driver:
        yield Browser(driver)


def write_trial_steps(plan, trials, store, *_):
    """Stand in for the execution of `trials`. Domains are vertical stripes, and `banksy` fails with the seed 1."""
    rng = np.random.default_rng(0)
    failures = {}
    for trial in trials:
        x = trial.sample.tissue.coords[:, 0]
        fit_arrays = {"embedding": rng.normal(size=(len(x), 2)), "loss/total": rng.random(5), "output/weight": x}
        for result in trial.results:
            if trial.method.name == "banksy" and trial.seed == 1:
                failures[result.fit_step.key] = StepFailure("failed", MARKUP, details=f"Traceback {200 * 'x'}")
                continue
            domains = rng.permutation(result.k)[(result.k * (x - x.min()) / (np.ptp(x) + 1)).astype(int)]
            scores = dict(zip(plan.metric_columns, rng.random(len(plan.metric_columns)), strict=True))
            if trial.sample.labels is None:
                scores = {name: scores[name] for name in ("coherence", "silhouette")}
            elif trial.sample.tissue.sections.any():
                scores["section/ari"] = rng.random(len(trial.sample.section_names))
            for step, arrays in zip(
                (result.fit_step, result.cluster_step, result.score_step),
                (fit_arrays, {"domains": domains}, scores),
                strict=True,
            ):
                store.write_step(step, pack_arrays(arrays, COSTS))
    return failures


@pytest.fixture(scope="session")
def build_report(browser, tmp_path_factory):
    def build_sent_report(data, name=MARKUP, keeps_data=True, **settings):
        directory = tmp_path_factory.mktemp("browser")
        data.write_h5ad(path := directory / "slide.h5ad")
        plan = runner.prepare_plan(load_suite(data=[{"path": path, "name": name}], out=directory / "out", **settings))
        with pytest.MonkeyPatch.context() as monkeypatch, (store := Store(directory / "out")).lock():
            monkeypatch.setattr(runner, "_execute_trials", write_trial_steps)
            run = runner.execute_plan(plan, store, progress=False)
        if not keeps_data:
            path.unlink()
        write_outputs(run)
        return SentReport(run, shutil.copytree(directory / "out/report", tmp_path_factory.mktemp("sent") / "alone"))

    return build_sent_report


@pytest.fixture(scope="session")
def markup():
    """A name with HTML and TeX syntax, which a sample, a class and a section have."""
    return MARKUP


@pytest.fixture(scope="session")
def labelled_data(simulated):
    data = replace(simulated(), simulated=False).to_anndata()  # no claim is tested on simulated data
    data.obs["label"] = data.obs["label"].cat.rename_categories({"layer 1": MARKUP})
    return data


@pytest.fixture(scope="session")
def mixed_report(build_report, labelled_data):
    """A semi-supervised board, a failed trial, a sweep and claims."""
    methods = ["kmeans", "banksy", "deepst", "nearest-label"]
    return build_report(labelled_data, "151673", methods=methods, seeds=2, params={"banksy": {"components": [20, 10]}})


@pytest.fixture(scope="session")
def joint_report(build_report, simulated):
    data = simulated(sections=3).to_anndata()
    data.obs["section"] = data.obs["section"].cat.rename_categories([MARKUP, "second", "third"])
    return build_report(data, methods="kmeans,smooth-pca", seeds=1, joint=True)


@pytest.fixture(scope="session")
def unlabelled_report(build_report, simulated):
    data = simulated(image=False).to_anndata()
    return build_report(data, keeps_data=False, methods="kmeans,smooth-pca", seeds=1, labels="none", domains=[3, 5])


@pytest.fixture(scope="session")
def large_report(build_report, simulated):
    data = simulated(spots=100_000, genes=10, image=False).to_anndata()
    return build_report(data, keeps_data=False, methods="kmeans", seeds=1)
