import pytest

from tissuebench.harness.cli import main
from tissuebench.reports.claim_text import format_claim_test
from tissuebench.reports.statistics.claims import load_claims

CLAIMS = {claim.statement: claim for claims in load_claims().values() for claim in claims}


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("DeepST scores 0.515", "the ARI of deepst is at least 0.465."),
        ("Augmentation helps", "the ARI of deepst is higher than that of deepst-noaug."),
        ("GCN is among the leading graph layers", "is at most 0.05 below its score with any other value of 'layer'."),
        ("The graph's construction matters little", "is within 0.05 of its score with any other value of 'graph'."),
        ("The carcinoma's Davies–Bouldin index is 1.754", "the Davies–Bouldin index of deepst is at most 1.804."),
    ],
)
def test_claim_test_is_a_sentence(statement, expected):
    assert format_claim_test(CLAIMS[statement]).endswith(expected)


def test_list_shows_each_claim_with_its_command_or_why_it_has_none(capsys):
    assert main(["list", "claims"]) == 0
    paragraphs = {
        text.split("\n")[0].strip(" ."): " ".join(text.split()) for text in capsys.readouterr().out.split("\n\n")
    }
    for statement, claim in CLAIMS.items():
        assert (claim.untestable_reason or f"tissuebench run {claim.run_arguments}") in paragraphs[statement]
