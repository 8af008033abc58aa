import base64
import json

import numpy as np
import pandas as pd

from tissuebench.reports.html.assets import AssetWriter
from tissuebench.reports.html.sample_page import SamplePage
from tissuebench.reports.html.viewer import write_viewer
from tissuebench.reports.inputs import ResultArrays, SampleData

ROW = {"result_id": "r", "entry": "e", "split": "", "seed": 0, "n_scored": 0, "k_requested": 400, "k_found": 400}


def decode_integers(text):
    byte_count, content = text.split(":")
    return np.frombuffer(base64.b64decode(content), f"<u{byte_count}")


def test_viewer_subsamples_a_large_sample_and_says_so(tmp_path, monkeypatch):
    """Each spot's domain is its x, so a subsample that mixed up the spots would break their correlation."""
    monkeypatch.setattr("tissuebench.reports.html.viewer.MAX_VIEWER_SPOTS", 150)
    domains = np.random.default_rng(0).permutation(400)
    spots = pd.DataFrame({"x": domains, "y": domains % 7, "section": pd.Categorical(["s"] * 400)})
    sample = SampleData("s", spots, {"r": ResultArrays(domains, None, {}, {})}, b"", "", {}, "")
    row = pd.Series(ROW)

    viewer = write_viewer(SamplePage(sample, AssetWriter(tmp_path), row), [row], tmp_path, "s.js")

    data = json.loads((tmp_path / "s.js").read_text().partition("=")[2].strip(" ;\n"))
    x = decode_integers(data["x"])
    assert len(x) == 150
    assert np.corrcoef(x, decode_integers(data["layers"][0]["indices"]))[0, 1] > 0.9999
    assert "150 of the 400 spots" in viewer.note
