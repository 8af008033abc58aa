"""Select and name the entries of a method by their parameters and their K."""

import json

import pandas as pd


def find_default_entries(
    results: pd.DataFrame, method: str, varied_parameter: str = "", requires_image: bool = True
) -> list[str]:
    """Find the entries that ran a method with its default parameters, under any budget.

    Args:
        results: Rows of `results.csv`.
        method: The method's name.
        varied_parameter: If given, find the entries that differ from the defaults in exactly this parameter.
        requires_image: Whether to exclude an entry that ran without its optional image.

    Returns:
        The entries in the order of `results`, except that those with the light budget come last.
    """
    rows = results[(results["method"] == method) & (results["changed_params"] == varied_parameter)]
    if "tuning" in rows:
        rows = rows[rows["tuning"] != "tuned"]
    if requires_image:
        rows = rows[rows["variant"] == ""]
    rows = rows.drop_duplicates("entry")
    light_mask = has_light_budget(rows)
    return [*rows.loc[~light_mask, "entry"], *rows.loc[light_mask, "entry"]]


def has_light_budget(results: pd.DataFrame) -> pd.Series:
    """Return whether the method of each row has a parameter `budget` with the value "light".

    The column `budget` cannot tell: for a method without that parameter, it holds the suite's budget.
    """
    return results["params"].map(lambda parameters: json.loads(parameters).get("budget") == "light").astype(bool)


def remove_variants(results: pd.DataFrame) -> list[str]:
    """Return each row's `entry` without its `variant`, which is the name of one configuration on every sample."""
    return [
        entry.replace(f", {variant})", ")").replace(f" ({variant})", "") if variant else entry
        for entry, variant in zip(results["entry"], results["variant"], strict=True)
    ]


def show_swept_values(results: pd.DataFrame) -> pd.DataFrame:
    """Return `results`, in which each `entry` of a sweep names all swept parameters, also at their default values."""
    if "tuning" not in results:
        return results
    sweeps = results[results["tuning"] == "sweep"]
    new_names = {}
    for method, rows in results[results["method"].isin(sweeps["method"])].groupby("method"):
        rows = rows.drop_duplicates("entry")
        changed_names = set(" ".join(rows["changed_params"]).split())
        for row in rows.itertuples():
            unnamed_parameters = changed_names - set(row.changed_params.split())
            values = [f"{name}={value}" for name, value in json.loads(row.params).items() if name in unnamed_parameters]
            if values:
                suffix = row.entry.removeprefix(method)
                closing = f", {suffix.removeprefix(' (')}" if suffix.startswith(" (") else f"){suffix}"
                new_names[row.entry] = f"{method} ({', '.join(values)}{closing}"
    return results.assign(entry=results["entry"].map(lambda entry: new_names.get(entry, entry)))


def get_k_rules(results: pd.DataFrame) -> pd.Series:
    """Return how each row's K was chosen: "shared" by all methods, by each "method", or "" if it was requested."""
    rules = results["k_requested"].isna().map({True: "method", False: ""})
    return rules.mask(results["k_rule"] == "shared", "shared") if "k_rule" in results else rules


def infer_target_k(results: pd.DataFrame) -> pd.Series:
    """Return the K that each row was to find, or NA if its method chose. A shared K is its sample's most frequent."""
    shared_rows = results[(get_k_rules(results) == "shared") & results["k_found"].notna()]
    shared_k = shared_rows.groupby("sample")["k_found"].transform(lambda counts: counts.mode().iloc[0])
    return results["k_requested"].astype("Int64").fillna(shared_k.astype("Int64"))
