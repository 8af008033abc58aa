import numpy as np
import pandas as pd
import pytest

from tissuebench.reports.columns import get_cells
from tissuebench.reports.inputs import RunData, SampleOutline
from tissuebench.reports.leaderboard_columns import build_leaderboard_columns
from tissuebench.reports.statistics.leaderboard import build_leaderboards

DEFAULT_COLUMNS = {
    "track": "unsupervised",
    "dataset": "d",
    "clustering": "native",
    "kind": "port",
    "budget": "light",
    "split": "",
    "revealed": np.nan,
    "uses_labels": False,
    "label_kind": "domains",
    "params": "{}",
    "changed_params": "",
    "variant": "",
    "perturbation": "",
    "perturbation_degree": np.nan,
    **dict.fromkeys(["n_scored", "k_requested", "k_found", "nmi", "seconds", "peak_mb"], 7),
}
COLUMNS_BY_ENTRY = {  # what the harness records for these entries, where that differs from the defaults
    "coordinates": {"kind": "control"},
    "deepst (light)": {"params": '{"budget": "light"}'},
    "deepst (light, no image)": {"params": '{"budget": "light"}', "variant": "no image"},
    "deepst (paper, no image)": {"variant": "no image"},
    "deepst (layer=GAT, light)": {"params": '{"budget": "light"}', "changed_params": "layer"},
    "deepst (layer=GAT, paper)": {"changed_params": "layer"},
    "deepst (layer=TAG, paper)": {"changed_params": "layer"},
}


@pytest.fixture(scope="session")
def make_results():
    def build_table(outcomes_by_entry, donors=None, samples=None, score_column="ari", **columns):
        """Each entry has a list with an outcome for each sample: a score, a status, or a list of them by seed."""
        rows = []
        for entry, sample_outcomes in outcomes_by_entry.items():
            for index, outcomes in enumerate(sample_outcomes):
                for seed, outcome in enumerate(outcomes if isinstance(outcomes, list) else [outcomes]):
                    row = {
                        "entry": entry,
                        "method": entry.split()[0],
                        "sample": samples[index] if samples else f"s{index}",
                        "seed": seed,
                        "donor": donors[index] if donors else "",
                        "ari": np.nan,
                    }
                    row |= {"status": outcome} if isinstance(outcome, str) else {"status": "ok", score_column: outcome}
                    rows.append(DEFAULT_COLUMNS | COLUMNS_BY_ENTRY.get(entry, {}) | row)
        columns = {"original_sample": lambda table: table["sample"]} | columns
        return pd.DataFrame(rows).assign(**columns).astype({"k_requested": "Int64"})

    return build_table


@pytest.fixture(scope="session")
def make_leaderboard(make_results):
    def build_only_leaderboard(outcomes_by_entry, **options):
        (leaderboard,) = build_leaderboards(make_results(outcomes_by_entry, **options))
        return leaderboard

    return build_only_leaderboard


@pytest.fixture(scope="session")
def format_cells():
    return lambda leaderboard, *names: get_cells(build_leaderboard_columns(leaderboard, names))


@pytest.fixture(scope="session")
def make_run_data():
    def build_run_data(results, **sample_fields):
        """Wrap a table of `make_results` as the input of a report."""
        results = results.assign(
            result_id=results.index.astype(str), configuration=results["entry"], fault="", message="", ilisi=np.nan
        )
        names = results["sample"].unique()
        record = {"simulated": False, "spots": 100, "genes": 20_000, "notes": {}, "dataset_inferred": False}
        record["domains"] = [7]
        manifest = {
            "suite": {"name": "suite", "description": ""},
            "finished": "",
            "code": {"version": "9.8.7"},
            "python": "3.14.1",
            "packages": {"NumPy": "2.5.0"},
            "hardware": {"cpu": "A CPU", "cpus": 2, "gpus": []},
            "measures": ["ari", "nmi"],
            "samples": {name: record | {"spots_key": name} | sample_fields for name in names},
            "methods": {entry: {"params": {}} for entry in results["entry"]},
        }
        outlines = {name: SampleOutline(name, (name,), tuple("abcdefg")) for name in names}
        return RunData(manifest, ("suite",), results, pd.DataFrame(columns=["result_id"]), outlines, {})

    return build_run_data
