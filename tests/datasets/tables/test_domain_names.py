"""Tables of names for domains."""

import pandas as pd
import pytest

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.tables.domain_names import read_name_table


@pytest.mark.parametrize(
    "text",
    [
        "domain,name\n0,Cortex\n1,\n2,Layer 2/3\n",
        "\ufeffMy names;;\r\nName;Domain;Notes\r\nCortex ;Domain 0;x\r\nNA;1,0;\r\n;;\r\nLayer 2/3;2: old;\r\n",
    ],
)
def test_saved_variants_give_the_same_names(tmp_path, text):
    (tmp_path / "names.csv").write_text(text, "utf-8")
    rows = read_name_table(tmp_path / "names.csv")
    assert [(row.domain, row.name) for row in rows] == [(0, "Cortex"), (1, ""), (2, "Layer 2/3")]


def test_workbook_is_read(tmp_path):
    pd.DataFrame({"sample": ["A"], "domain": [3], "name": ["Cortex"]}).to_excel(tmp_path / "names.xlsx", index=False)
    assert read_name_table(tmp_path / "names.xlsx") == [(2, "A", 3, "Cortex")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,Cortex\n", "needs a header"),
        ("domain,name\n", "no domains"),
        ("domain,name\n1.5,A\n", "line 2: '1.5'"),
        ("domain,name\n1,A\0B\n", "control character"),
    ],
)
def test_invalid_table_is_an_input_error(tmp_path, text, message):
    (tmp_path / "names.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_name_table(tmp_path / "names.csv")
