"""The papers' claims as sentences, for the page and for `tissuebench list claims`."""

import math
import textwrap

from tissuebench.reports.columns import HEADINGS
from tissuebench.reports.statistics.claims import Claim, ClaimData, load_claims
from tissuebench.reports.table_formats import join_names

LINE_WIDTH = 110


def format_claim_test(claim: Claim, rival_entry: str = "") -> str:
    """Say what must be true for `claim` to hold, against `rival_entry` or by default against all its rivals."""
    if claim.data is None:
        return ""
    score = f"On {claim.data.title}, the {HEADINGS[claim.metric].noun} of {claim.method}"
    lower_bound = claim.lower_bound
    upper_bound = claim.upper_bound
    if rival_entry or claim.rivals:
        rivals = [rival_entry] if rival_entry else claim.rivals
        reference = f"that of {'each of ' if len(rivals) > 1 else ''}{join_names(rivals)}"
    elif claim.swept_parameter:
        reference = f"its score with any other value of '{claim.swept_parameter}'"
    elif math.isfinite(upper_bound):
        return f"{score} is at most {upper_bound:g}."
    else:
        return f"{score} is at least {lower_bound:g}."
    if math.isfinite(upper_bound):
        return f"{score} is within {upper_bound:g} of {reference}."
    if lower_bound < 0:
        return f"{score} is at most {-lower_bound:g} below {reference}."
    return f"{score} is higher than {reference}."


def format_claim_list() -> str:
    """Return every claim with its test, what it needs and the command that measures it."""
    lines = []
    for paper, claims in load_claims().items():
        lines += [paper, ""]
        for claim in claims:
            details = {"Untestable": claim.untestable_reason}
            if claim.data:
                details = {"Test": format_claim_test(claim), "Needs": _format_requirements(claim, claim.data)}
            lines.append(f"  {claim.statement}.")
            for label, text in details.items():
                prefix = f"    {label}: ".ljust(11)
                wrapper = textwrap.TextWrapper(LINE_WIDTH, prefix, " " * len(prefix), break_on_hyphens=False)
                lines.append(wrapper.fill(text))
            if claim.data:
                lines.append(f"    Run:   tissuebench run {claim.run_arguments}")
            lines.append("")
    return "\n".join(lines).rstrip()


def _format_requirements(claim: Claim, data: ClaimData) -> str:
    requirements = [f"At least {data.min_gene_count:,} features", "2 seeds", f"--budget {claim.budget}"]
    if data.split:
        requirements.append(f"a {data.split} split that reveals {data.revealed:.0%} of the labels")
    if data.chooses_k:
        requirements.append("a K that the method chooses")
    if data.label_kind != "domains":
        requirements.append(f"labels that are {data.label_kind}")
    return f"{join_names(requirements)}."
