"""Evaluate the papers' claims, which `claims.yaml` declares, against the results of a run."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from tissuebench.datasets.source import StrictModel
from tissuebench.reports.inputs import RunData
from tissuebench.reports.statistics.entries import find_default_entries, get_k_rules, has_light_budget
from tissuebench.reports.statistics.uncertainty import Estimate, PairedScores

DOES_NOT_HOLD = "does not hold"
UNDECIDED = "undecided"
HOLDS = "holds"
NOT_COMPARABLE = "not comparable"
VERDICT_ORDER = (DOES_NOT_HOLD, UNDECIDED, HOLDS)  # least favourable first
VERDICT_TEXT = {DOES_NOT_HOLD: "disagrees", UNDECIDED: "leaves it open", HOLDS: "agrees"}  # after "This run"
AUTO_K = 0  # stands for a missing `k_requested`


class ClaimData(StrictModel):
    """The data and the protocol of a paper's experiment.

    Attributes:
        title: A phrase for the data.
        slides: The names of the samples or sections, without their data set.
        min_gene_count: The number of features below which a sample is a subset of the paper's.
        label_kind: "domains" or "cell types".
        joint: Whether the slides are fitted jointly.
        chooses_k: Whether the methods choose K.
        split: The kind of label split, or "" for none.
        revealed: The fraction of labels that the split reveals.
    """

    title: str
    slides: tuple[str, ...]
    min_gene_count: int
    label_kind: str = "domains"
    joint: bool = False
    chooses_k: bool = False
    split: str = ""
    revealed: float | None = None


class Claim(StrictModel):
    """A claim that a method's score, minus that of each rival if there are any, lies in a range.

    Attributes:
        statement: The claim in words.
        method: The method's name.
        metric: The column of the score.
        data: The experiment, or None if the claim cannot be tested.
        budget: The budget that a verdict needs.
        rivals: The names of the methods that it is compared with.
        swept_parameter: If set, the rivals are the method itself with other values of this parameter.
        section: The one section of a joint fit that is scored.
        published_value: The paper's score or difference.
        lower_bound: The lower end of the range.
        upper_bound: The upper end of the range.
        run_arguments: The arguments of `tissuebench run` that measure it.
        untestable_reason: Why it has no `data`.
    """

    statement: str
    method: str
    metric: str = ""
    data: ClaimData | None = None
    budget: str = "paper"
    rivals: tuple[str, ...] = ()
    swept_parameter: str = ""
    section: str = ""
    published_value: float | None = None
    lower_bound: float = -np.inf
    upper_bound: float = np.inf
    run_arguments: str = ""
    untestable_reason: str = ""


@dataclass(frozen=True)
class ClaimEvaluation:
    """The outcome of testing a claim.

    Attributes:
        claim: The claim.
        verdict: One of `VERDICT_ORDER`, or `NOT_COMPARABLE`.
        reason: Sentences that explain the verdict.
        estimate: The run's score or difference, if it was measured.
        rival: The entry that `estimate` is relative to, which is the least favourable one for the claim.
    """

    claim: Claim
    verdict: str
    reason: str
    estimate: Estimate | None = None
    rival: str = ""


@cache
def load_claims() -> dict[str, list[Claim]]:
    """Return the claims of `claims.yaml`, by paper."""
    content = yaml.safe_load((Path(__file__).parent / "claims.yaml").read_bytes())
    return {
        paper: [Claim(**fields) for fields in claims] for paper, claims in content.items() if not paper.startswith(".")
    }


def evaluate_claims(run: RunData) -> dict[str, list[ClaimEvaluation]]:
    """Evaluate all claims of each paper whose suite `run` is, or of which it measured a claim. The key is the paper."""
    evaluations_by_paper = {}
    for paper, claims in load_claims().items():
        is_paper_suite = any(f"{paper.lower()}-" in name and "-paper" in name for name in run.suite_names)
        if is_paper_suite or run.results["method"].isin([claim.method for claim in claims]).any():
            evaluations = [evaluate_claim(claim, run) for claim in claims]
            if is_paper_suite or any(evaluation.estimate for evaluation in evaluations):
                evaluations_by_paper[paper] = evaluations
    return evaluations_by_paper


def evaluate_claim(claim: Claim, run: RunData) -> ClaimEvaluation:
    """Test `claim` against `run`.

    Returns:
        The evaluation. If the run deviates from the paper's protocol, the verdict is `NOT_COMPARABLE`, and the reason
        says whether the estimate agrees with the claim.
    """
    if claim.data is None:
        return ClaimEvaluation(claim, NOT_COMPARABLE, claim.untestable_reason)
    trials = _select_trials(claim, claim.data, run)
    method_entries = find_default_entries(trials, claim.method)[:1]
    rival_entries = [entry for rival in claim.rivals for entry in find_default_entries(trials, rival)[:1]]
    if claim.swept_parameter:
        rival_entries += find_default_entries(trials, claim.method, claim.swept_parameter)
    entries = method_entries + rival_entries
    trials = trials[trials["entry"].isin(entries)]
    scored_trials = trials[trials[claim.metric].notna()]
    scored_trials = scored_trials[scored_trials.groupby("sample")["entry"].transform("nunique") == len(entries)]
    lacks_rivals = bool(claim.rivals or claim.swept_parameter) and not rival_entries
    if not method_entries or scored_trials.empty or lacks_rivals:
        return ClaimEvaluation(claim, NOT_COMPARABLE, f"To measure it: tissuebench run {claim.run_arguments}")

    # A claim is about the paper's own slices, so a single score varies only with the seed.
    scores = PairedScores.from_trials(scored_trials.assign(donor=""), claim.metric)
    if not (rival_entries and scores.is_testable):
        scores = PairedScores.from_seeds(scored_trials, claim.metric)
    if rival_entries:
        estimates = {rival: scores.estimate_difference(method_entries[0], rival) for rival in rival_entries}
    else:
        estimates = {"": scores.estimate_mean(method_entries[0])}
    rival = min(estimates, key=lambda entry: _measure_support(claim, estimates[entry]))
    estimate = estimates[rival]
    verdict = _classify_interval(claim, estimate)
    reason = f"The interval is {scores.scope}."
    if scores.unit == "seeds":
        reason = f"The interval is over {scores.unit_count} seeds, so it is about a rerun and not about other tissue."
    if np.isnan(estimate.low):
        reason = "One seed gives no interval."
    if deviations := list(_iter_protocol_deviations(claim, claim.data, run, trials, scored_trials)):
        reason = f"This run {VERDICT_TEXT[verdict]}. It has {', '.join(deviations)}. {reason}"
        verdict = NOT_COMPARABLE
    return ClaimEvaluation(claim, verdict, reason, estimate, rival)


def _classify_interval(claim: Claim, estimate: Estimate) -> str:
    if estimate.high < claim.lower_bound or estimate.low > claim.upper_bound:
        return DOES_NOT_HOLD
    if claim.lower_bound < estimate.low and estimate.high < claim.upper_bound:
        return HOLDS
    return UNDECIDED


def _measure_support(claim: Claim, estimate: Estimate) -> tuple[int, float]:
    """Return a sort key: the verdict's index in `VERDICT_ORDER`, and how far the mean lies inside the range."""
    margin = min(estimate.mean - claim.lower_bound, claim.upper_bound - estimate.mean)
    return VERDICT_ORDER.index(_classify_interval(claim, estimate)), margin


def _select_trials(claim: Claim, data: ClaimData, run: RunData) -> pd.DataFrame:
    """Return the native results on the claim's slides, at the annotated K, on the split closest to the paper's."""
    trials = run.results[run.results["method"].isin([claim.method, *claim.rivals])]
    trials = trials.query("clustering == 'native' and status != 'skipped'")
    trials = trials[trials["label_kind"] == data.label_kind]
    if claim.metric not in trials:
        trials = trials.assign(**{claim.metric: np.nan})
    trials = trials.assign(k_rule=get_k_rules(trials))
    expected_k = trials["sample"].map(_find_expected_k(data, run, trials))
    trials = trials[trials["k_requested"].fillna(AUTO_K).astype(int) == expected_k]
    if claim.section and len(trials):
        section_scores = run.sections[run.sections["section"].map(_get_slide_name) == claim.section]
        score_by_result = section_scores.set_index("result_id")[claim.metric]
        trials = trials.assign(**{claim.metric: trials["result_id"].map(score_by_result).astype(float)})

    def measure_similarity(split_trials: pd.DataFrame) -> tuple[int, bool, bool, bool]:
        first_row = split_trials.iloc[0]
        method_count = split_trials["method"].nunique()
        is_own_k = first_row["k_rule"] != "shared"
        return method_count, is_own_k, first_row["split"] == data.split, first_row["revealed"] == data.revealed

    splits = (split_trials for _, split_trials in trials.groupby(["split", "revealed", "k_rule"], dropna=False))
    return max(splits, key=measure_similarity, default=trials)


def _find_expected_k(data: ClaimData, run: RunData, trials: pd.DataFrame) -> dict[str, int]:
    """Return the K of each sample that is the paper's data. Of several versions, that with the most genes is used."""
    records = run.manifest["samples"]
    sample_by_slides = {}
    for name in sorted(trials["sample"].unique(), key=lambda name: records[name]["genes"]):
        outline = run.samples[name]
        is_joint = (trials.loc[trials["sample"] == name, "track"] == "integration").any()
        if is_joint != data.joint or records[name]["simulated"]:
            continue
        slides = frozenset(map(_get_slide_name, outline.section_names if is_joint else [outline.original_name]))
        if slides == set(data.slides) if is_joint else slides <= set(data.slides):
            sample_by_slides[slides] = name
    if data.chooses_k:
        return dict.fromkeys(sample_by_slides.values(), AUTO_K)
    class_counts = {name: len(run.samples[name].class_names) for name in sample_by_slides.values()}
    return {name: class_count for name, class_count in class_counts.items() if class_count}


def _iter_protocol_deviations(
    claim: Claim, data: ClaimData, run: RunData, trials: pd.DataFrame, scored_trials: pd.DataFrame
) -> Iterator[str]:
    sample_names = scored_trials["sample"].unique()
    first_row = scored_trials.iloc[0]
    if not data.joint and len(sample_names) < len(data.slides):
        yield f"{len(sample_names)} of the {len(data.slides)} slices"
    gene_count = min(run.manifest["samples"][name]["genes"] for name in sample_names)
    if gene_count < data.min_gene_count:
        yield f"a subset of {gene_count:,} features"
    if claim.budget == "paper" and has_light_budget(scored_trials).any():
        yield "the light budget"
    if first_row["split"] != data.split or (data.split and first_row["revealed"] != data.revealed):
        yield "another split of the labels"
    if first_row["k_rule"] == "shared":
        yield "one K for all methods"
    if missing_rivals := [rival for rival in claim.rivals if not find_default_entries(scored_trials, rival)]:
        yield f"no {' or '.join(missing_rivals)}"
    if (trials["status"] != "ok").any():
        yield "trials that failed or were not run"


def _get_slide_name(name: str) -> str:
    """Return the last component of a name such as "dlpfc/151673"."""
    return name.rpartition("/")[2]
