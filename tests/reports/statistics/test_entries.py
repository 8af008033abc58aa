from tissuebench.reports.statistics.entries import find_default_entries


def test_default_entries_list_the_light_budget_last(make_results):
    results = make_results({"deepst (light)": [0.5], "deepst (paper)": [0.5]})
    assert find_default_entries(results, "deepst") == ["deepst (paper)", "deepst (light)"]


def test_varied_entries_differ_in_exactly_that_parameter(make_results):
    results = make_results({"m a": [0.5], "m b": [0.5], "m c": [0.5]}, changed_params=["", "layer", "layer graph"])
    assert find_default_entries(results, "m", varied_parameter="layer") == ["m b"]
