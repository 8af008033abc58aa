"""Read access to a finished run."""

from pathlib import Path

import numpy as np
import pandas as pd

from tissuebench.datasets.errors import InputError
from tissuebench.harness.storage.migration import add_missing_columns
from tissuebench.harness.storage.npz import read_arrays, read_costs, select_arrays
from tissuebench.harness.storage.store import Store, hash_run, wrap_store_errors
from tissuebench.reports.schema import Manifest, ResultRecord


class Run:
    """A finished run.

    Args:
        store: The store that holds it.
        key: Its key there.
        content: Its manifest and records, for a run that is still in progress and is not stored yet.

    Attributes:
        output_directory: The directory that holds the store.
        manifest: The content of `manifest.json`.
        results: A row for each result, as in `results.csv`.
        records: The stored record of each result, by `result_id`.

    Raises:
        InputError: If the run's record is missing or damaged. The methods raise it too, for the files that they read.
    """

    def __init__(self, store: Store, key: str, content: tuple[Manifest, list[ResultRecord]] | None = None) -> None:
        self.store = store
        self.key = key
        self.output_directory = store.output_directory
        self.manifest, self._stored_records = content or store.read_run(key)
        with wrap_store_errors(store.get_run_path(key)):
            self.records = {record["row"]["result_id"]: record for record in self._stored_records}
            dtypes = dict.fromkeys([*self.manifest["measures"], "revealed", "perturbation_degree"], "float64")
            dtypes |= dict.fromkeys(["k_requested", "k_found"], "Int64")
            rows = [add_missing_columns(record["row"]) for record in self.records.values()]
            self.results = pd.DataFrame(rows).astype(dtypes)

    @property
    def is_intact(self) -> bool:
        """Whether the stored record still matches the hash that names it."""
        return hash_run(self.manifest, self._stored_records) == self.key

    @property
    def ok(self) -> bool:
        """Whether every result has the status "ok" or "skipped"."""
        return bool(self.results["status"].isin(["ok", "skipped"]).all())

    @property
    def sections(self) -> pd.DataFrame:
        """The scores of joint fits in each of their sections, as in `sections.csv`."""
        columns = ["result_id", "entry", "seed", "clustering"]
        rows = [
            {column: dict(record["row"])[column] for column in columns} | section_scores
            for record in self.records.values()
            for section_scores in record["sections"]
        ]
        return pd.DataFrame(rows, columns=None if rows else [*columns, "section"])

    def read_spots(self, sample_name: str) -> pd.DataFrame:
        """Return a row for each spot of a sample: `section`, `spot`, `x`, `y`, and `z` and `label` if it has them."""
        return self.store.read_spot_table(self.manifest["samples"][sample_name]["spots_key"])

    def read_roles(self, result_id: str) -> pd.Series | None:
        """Return each spot's role, "revealed", "scored" or "unused", or None off the semi-supervised track."""
        key = self.records[result_id]["roles"]
        return self.store.read_spot_table(key)["role"] if key else None

    def read_domains(self, result_id: str) -> np.ndarray:
        """Return the domains of a result with the status "ok", (spots,), numbered from 0 by decreasing size."""
        return self._read_step(self.records[result_id]["assigned"])["domains"]

    def fitted(self, result_id: str) -> dict[str, np.ndarray]:
        """Read the arrays of a result's fit.

        Args:
            result_id: The `result_id` of a row with the status "ok".

        Returns:
            "embedding", (spots, dimensions), if the method has one; "loss/NAME", (epochs,), for each training curve;
            and "output/NAME", (spots,), for each further output.
        """
        return self._read_step(self.records[result_id]["fitted"])

    def read_fit_arrays(self, result_id: str, name_prefix: str) -> dict[str, np.ndarray]:
        """Read only those arrays of `fitted` whose names start with `name_prefix`, under the rest of their names."""
        return select_arrays(self._read_step(self.records[result_id]["fitted"], name_prefix), name_prefix)

    def read_log(self, result_id: str) -> str:
        """Return what a result's features, fit and clustering printed. For a failure, that follows its traceback."""
        record = self.records[result_id]
        if record["row"]["status"] != "ok":
            return record["traceback"] or ""
        path = self.store.get_step_path_by_key(record["assigned"])
        with wrap_store_errors(path):
            return "".join(cost.get("output", "") for cost in read_costs(path).values())

    def _read_step(self, key: str, name_prefix: str = "") -> dict[str, np.ndarray]:
        path = self.store.get_step_path_by_key(key)
        with wrap_store_errors(path):
            return read_arrays(path, name_prefix)


def open_run(output_directory: Path | str) -> Run:
    """Open the latest run of an output directory.

    Args:
        output_directory: The directory that was passed as `out` or `--out`.

    Raises:
        InputError: If it holds no finished run, or the store is damaged or of a later format.
    """
    store = Store(Path(output_directory).expanduser())
    if key := store.read_latest_key():
        return Run(store, key)
    raise InputError(f"{output_directory} holds no finished run. Give the directory that was passed to --out.")
