"""The harness's own time, through the command line."""

import subprocess
import sys
from functools import partial
from pathlib import Path

from measuring import time_call
from time_harness import create_directory, write_h5ad

TRIAL_COUNT = 200
TRIVIAL_PLUGIN = """
import numpy as np
from tissuebench.methods.interface import Method

class Trivial(Method):
    name, clustering = "trivial", None
    def fit(self, task): self.domains = np.random.randint(task.k, size=task.tissue.n_spots)
    def embed(self): return None
    def predict(self): return self.domains
"""


def time_command(expected_status, *arguments):
    def run_command():
        process = subprocess.run(
            [Path(sys.executable).with_name("tissuebench"), *arguments], capture_output=True, text=True
        )
        assert process.returncode == expected_status, process.stderr

    return {"seconds": time_call(run_command)}


def iter_command_cases(sample):
    directory = create_directory()
    (directory / "trivial.py").write_text(TRIVIAL_PLUGIN)
    run_arguments = [
        "run",
        "--data",
        write_h5ad(sample, directory),
        "--plugin",
        directory / "trivial.py",
        "--methods=trivial",
    ]
    run_arguments += [f"--seeds={TRIAL_COUNT}", "--out", directory / "out"]
    yield "--help", partial(time_command, 0, "--help")
    yield "list", partial(time_command, 0, "list", "methods")
    yield "a mistyped name", partial(time_command, 2, "run", "quick", "--methods=depst")
    yield f"{TRIAL_COUNT} trivial trials", partial(time_command, 0, *run_arguments)
    yield f"{TRIAL_COUNT} trials, run again", partial(time_command, 0, *run_arguments)
