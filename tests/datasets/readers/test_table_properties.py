"""Row order, column order, a column of row numbers and gzip change nothing."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from tissuebench.datasets.loading import load_sample

SPOT_COUNT = 24
GENES = ["S", "Mbp", "Gad1", "Actb"]
LAYOUTS = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 1000),
        "row_heading": st.sampled_from([None, "", "X", "Unnamed: 0", "index"]),
        "first_row_number": st.sampled_from([0, 1]),
        "suffix": st.sampled_from([".csv", ".csv.gz"]),
    }
)


def write_table(table, stem, seed, row_heading, first_row_number, suffix):
    rng = np.random.default_rng(seed)
    table = table.iloc[rng.permutation(len(table))]
    if row_heading is not None:
        table = table.assign(**{row_heading: first_row_number + np.arange(len(table))})
    table.iloc[:, rng.permutation(table.shape[1])].to_csv(f"{stem}{suffix}", index=False)


@settings(max_examples=60)
@given(LAYOUTS, LAYOUTS, LAYOUTS, st.sampled_from(["AAC{}-1", "{}"]), st.booleans())
def test_table_layout_does_not_change_sample(count_layout, position_layout, label_layout, pattern, transposed):
    rng = np.random.default_rng(0)
    spots = [pattern.format(number) for number in range(1, SPOT_COUNT + 1)]
    counts = pd.DataFrame(rng.poisson(9, (SPOT_COUNT, len(GENES))), spots, GENES)
    expected = pd.DataFrame(rng.integers(0, 500, (SPOT_COUNT, 2)) + 0.5, spots, ["x", "y"])
    expected["label"] = rng.choice(["L1", "L2", "WM"], SPOT_COUNT)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        count_table = counts.T.reset_index(names="gene") if transposed else counts.reset_index(names="cell_id")
        write_table(count_table, directory / "counts", **count_layout)
        write_table(expected[["x", "y"]].reset_index(names="cell_id"), directory / "positions", **position_layout)
        write_table(expected[["label"]].reset_index(names="cell_id"), directory / "labels", **label_layout)
        sample = load_sample(directory)

    actual_counts = pd.DataFrame(sample.tissue.x.toarray(), sample.spots, sample.tissue.genes)
    assert actual_counts.to_dict() == counts.to_dict()
    assert sample.to_spot_table().set_index("spot")[["x", "y", "label"]].to_dict() == expected.to_dict()
