"""The transfer of a step's call to another node."""

import shutil

from tissuebench.harness.core.atomic_write import write_file
from tissuebench.harness.execution.serialization import deserialize_call, serialize_call


def test_directory_argument_is_transferred_with_its_files(tmp_path):
    write_file(tmp_path / "model/nested/period.txt", "2")
    pickled_call, files = serialize_call({"model": tmp_path / "model"}, transfer_files=True)
    for name, path in files.items():
        write_file(tmp_path / "node" / name, path.read_bytes())
    shutil.rmtree(tmp_path / "model")
    assert (deserialize_call(pickled_call, tmp_path / "node")["model"] / "nested/period.txt").read_text() == "2"
