import pandas as pd

from tissuebench.reports.statistics.leaderboard import build_leaderboards
from tissuebench.reports.statistics.sweeps import iter_label_curves


def test_label_curve_joins_the_revealed_fractions(make_results):
    columns = {"track": "semi-supervised", "split": "blocks", "uses_labels": True}
    tables = [make_results({"a": [fraction / 2]}, revealed=fraction, **columns) for fraction in (0.2, 0.8)]
    ((title, points),) = iter_label_curves(list(build_leaderboards(pd.concat(tables, ignore_index=True))))
    assert title == "d · semi-supervised · blocks split"
    assert list(points["ari"]) == [0.1, 0.4]
