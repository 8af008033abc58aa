"""The hash of a class that a notebook defines."""

import pytest

from tissuebench.datasets.errors import InputError
from tissuebench.harness.core.hashing import compute_hash
from tissuebench.harness.core.source_hash import SourceHasher

CELL = """
import functools
import numpy as np
import tissuebench as tb

SCALE = 2
OFFSETS = np.array([1.0, 2.0])
unrelated = 1

@functools.cache
def get_factor(power=1):
    return SCALE**power

class Network:
    def forward(self, x):
        return [row * get_factor() for row in x]

class Parent(tb.Method):
    def embed(self):
        return self.x + OFFSETS

class Mine(Parent):
    name = "mine"
    clustering = "kmeans"
    width: int = 3

    @property
    def depth(self):
        return 7

    def fit(self, task):
        super().features()
        self.x = Network().forward(task.tissue.coords)
"""


def hash_cell(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return compute_hash(SourceHasher().describe_value(namespace["Mine"](), set()))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SCALE = 2", "SCALE = 3"),
        ("[1.0, 2.0]", "[1.0, 2.5]"),
        ("power=1", "power=2"),
        ("row * get", "row + get"),
        ("x + OFFSETS", "x - OFFSETS"),
        ('"kmeans"', '"mixture"'),
        ("int = 3", "int = 4"),
        ("return 7", "return 8"),
        ("tissue.coords", "tissue.grid"),
    ],
)
def test_hash_changes_with_anything_that_class_uses(old, new):
    assert hash_cell(CELL.replace(old, new)) != hash_cell(CELL)


@pytest.mark.parametrize(("old", "new"), [("unrelated = 1", "unrelated = 2"), ("SCALE = 2", "\n# moved\n\nSCALE = 2")])
def test_hash_ignores_line_numbers_and_unused_variables(old, new):
    assert hash_cell(CELL.replace(old, new)) == hash_cell(CELL)


def test_hash_follows_import_inside_function(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    source = CELL.replace("return 7", "import lab_helpers")
    hashes = set()
    for value in (1, 2):
        (tmp_path / "lab_helpers.py").write_text(f"VALUE = {value}")
        hashes.add(hash_cell(source))
    assert len(hashes) == 2


def test_unpicklable_global_is_input_error():
    with pytest.raises(InputError, match="Create that object inside `fit`"):
        hash_cell(CELL.replace("SCALE = 2", "import threading; SCALE = threading.Lock()"))
