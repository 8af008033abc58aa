"""`make speed`: the time and memory of every step at three sizes, as ratios within one run, into build/speed."""

import argparse
import math
import os
import re
import warnings
from pathlib import Path

os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"))  # as in a trial

import pandas as pd
import seaborn as sns
from inputs import SHAPES, simulate_input
from time_commands import iter_command_cases
from time_harness import create_directory, iter_reader_cases, iter_report_cases
from time_methods import iter_clustering_cases, iter_joint_cases, iter_method_cases
from time_metrics import iter_metric_cases
from time_peers import iter_peer_cases
from time_study import SLICE_SETTINGS, iter_study_cases

GROUPS = {
    "method": iter_method_cases,
    "joint": iter_joint_cases,
    "clustering": iter_clustering_cases,
    "metric": iter_metric_cases,
    "reader": iter_reader_cases,
    "report": iter_report_cases,
}
MAX_GROWTH = 12  # for ten times the spots
NOISE_FLOORS = {"seconds": 0.05, "peak_mb": 20}  # below these, a ratio is noise
ROW_FORMAT = "{group:<11}{name:<24}{shape:<12}{spots:>10,} spots {seconds:>9.2f} s {peak_mb:>6.0f} MB "


def iter_timings(sample, shape, groups, pattern):
    for group, cases in groups.items():
        for name, measure_case in cases(sample):
            if re.search(pattern, f"{group}/{name}"):
                row = {"group": group, "name": name, "shape": shape, "spots": sample.tissue.n_spots}
                row |= {"seconds": math.nan, "peak_mb": math.nan, "projected": False, "error": ""}
                try:
                    row |= measure_case()
                except Exception as error:
                    row["error"] = repr(error)
                print(ROW_FORMAT.format_map(row), "projected" if row["projected"] else row["error"], flush=True)
                yield row


def compute_growth(table):
    """For each case, the largest ratio between consecutive sizes, scaled to ten times the spots."""
    cases = table.assign(**{name: table[name].clip(floor) for name, floor in NOISE_FLOORS.items()}).groupby(
        ["group", "name"]
    )
    steps = cases[["spots", *NOISE_FLOORS]].pct_change() + 1
    ratios = steps[list(NOISE_FLOORS)].div(steps["spots"] / 10, axis=0)
    return ratios.groupby([table["group"], table["name"]]).max().round(1).sort_values("seconds", ascending=False)


def draw_scaling_curves(table, path):
    long_table = table.assign(case=table["group"] + "/" + table["name"]).melt(
        ["case", "spots"], list(NOISE_FLOORS), "measure"
    )
    grid = sns.relplot(
        long_table, x="spots", y="value", col="case", col_wrap=10, hue="measure", kind="line", height=1.9
    )
    grid.set(xscale="log", yscale="log", ylim=(0.01, None), ylabel=None).set_titles("{col_name}", size=8)
    grid.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser("make speed ARGS=", description=__doc__)
    parser.add_argument("--spots", type=int, nargs="+", default=[1000, 10_000, 100_000])
    parser.add_argument("--shapes", nargs="*", choices=SHAPES, default=list(SHAPES), help="further inputs for methods")
    parser.add_argument("--only", default="", metavar="REGEX", help="of GROUP/NAME, such as 'method/stagate|peer/'")
    parser.add_argument("--out", type=Path, default=Path("build/speed"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ["TISSUEBENCH_CACHE"] = str(create_directory())  # a feature from an earlier run would not be timed

    rows = [
        row
        for spots in sorted(options.spots)
        for row in iter_timings(simulate_input(spots), "usual", GROUPS, options.only)
    ]
    for shape in options.shapes:
        rows += iter_timings(SHAPES[shape](), shape, {"method": iter_method_cases}, options.only)
    rows += iter_timings(
        simulate_input(3000, genes=3000, depth=0.2, image=False),
        "slide",
        {"peer": iter_peer_cases, "command": iter_command_cases},
        options.only,
    )
    rows += iter_timings(simulate_input(**SLICE_SETTINGS), "slide", {"study": iter_study_cases}, options.only)
    if not rows:
        parser.error(f"nothing matches {options.only!r}")
    table = pd.DataFrame(rows)
    options.out.mkdir(parents=True, exist_ok=True)
    table.to_csv(options.out / "speed.csv", index=False)

    if (default_shape_rows := table[table["shape"] == "usual"])["spots"].nunique() > 1:
        draw_scaling_curves(default_shape_rows, options.out / "scaling.png")
        ratios = compute_growth(default_shape_rows)
        print(f"\nGrowth for ten times the spots. The limit is {MAX_GROWTH}.\n{ratios.to_string()}")
    for name, pair in table[table["group"] == "peer"].groupby(lambda row: table["name"][row].partition(":")[0]):
        if len(pair) == 2:
            print(f"{name} is {pair['seconds'].iloc[1] / pair['seconds'].iloc[0]:.1f} times as fast as its package")
    print(f"Wrote {options.out}")
    return int(table["error"].any())


raise SystemExit(main())
