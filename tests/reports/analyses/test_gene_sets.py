import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tissuebench.datasets.errors import InputError
from tissuebench.reports.analyses.gene_sets import compute_enrichment, read_gmt


def test_enrichment_equals_fishers_one_sided_test():
    genes = np.array([f"G{index}" for index in range(50)])
    gene_sets = {
        "overlapping": {"g0", "g1", "g2", "g30", "unmeasured"},
        "disjoint": {"g40", "g41", "g42"},
        "too small": {"g0"},
    }
    (row,) = compute_enrichment(pd.DataFrame({"group": 1, "gene": genes[:6]}), genes, gene_sets).to_dict("records")
    expected_p = stats.fisher_exact([[3, 3], [1, 43]], "greater").pvalue
    assert row["set"] == "overlapping"
    assert row["genes"] == "G0 G1 G2"
    assert row["p"] == pytest.approx(expected_p)
    assert row["fdr"] == pytest.approx(2 * expected_p)


@pytest.mark.parametrize(
    "content",
    [
        "a, b\tabout\tMBP\tPLP1\nc\t\tCCK\n",
        '\ufeff"a, b"\tabout\tMbp \tPLP1\t\t\r\n\t\t\t\r\nc\tna\tCCK\t\t\t\r\n',
        "# sets\ra, b\t\tMBP,1.0\tPLP1,0.5\rc\t\tCCK",
    ],
    ids=["plain", "spreadsheet", "weighted"],
)
def test_read_gmt_accepts_common_dialects(tmp_path, content):
    (tmp_path / "sets.gmt").write_bytes(content.encode())
    assert read_gmt(tmp_path / "sets.gmt") == {"a, b": {"mbp", "plp1"}, "c": {"cck"}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,about,MBP,PLP1", "tab"),
        (b"a\tabout\tMBP, PLP1", "tab"),
        (b"a\tabout\tMBP\t2-Sep", "date"),
        (b"a\t\tMBP\na\t\tCCK", "line 2"),
        ("a\tabout\tMBP".encode("utf-16"), "UTF-8"),
        (b"\n", "no gene sets"),
    ],
)
def test_read_gmt_explains_an_invalid_file(tmp_path, content, message):
    (tmp_path / "sets.gmt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_gmt(tmp_path / "sets.gmt")
