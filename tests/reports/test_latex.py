import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from tissuebench.reports.columns import SCORE_HEADINGS, get_cells
from tissuebench.reports.html.claims_page import build_claim_columns
from tissuebench.reports.latex import format_latex_table
from tissuebench.reports.paper.methods_text import MethodsText
from tissuebench.reports.statistics.claims import ClaimEvaluation, load_claims
from tissuebench.reports.statistics.leaderboard import build_leaderboards

MARKUP_TEXT = "<b>*a*|[x](y) `z` &amp; $\\input{f}$ 5% #1_2 ~^ é ð β 脳 }"
DOCUMENT = r"""\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}
%s\sloppy\input{methods}\bibliographystyle{plain}\bibliography{references}\end{document}"""


@pytest.fixture(scope="module")
def latex_log(make_results, make_run_data, format_cells, tmp_path_factory):
    """The log of an article with a leaderboard, a table that is too wide and too long, the claims and the methods."""
    if not (shutil.which("pdflatex") and shutil.which("bibtex")):
        pytest.skip("pdflatex and bibtex are not installed")
    scores = np.linspace(-0.1, 0.6, 6)
    run = make_run_data(
        make_results({MARKUP_TEXT: scores, "banksy": scores / 2, "seurat (components=10, light)": scores / 3}),
        notes={"citation": MARKUP_TEXT},
    )
    (leaderboard,) = build_leaderboards(run.results)
    wide_cells = pd.DataFrame(
        {"Method": "a" * 28} | {item.text: "0.123" for item in SCORE_HEADINGS.values()}, range(70)
    )
    claims = [ClaimEvaluation(claim, "undecided", "A reason. " * 9) for claim in load_claims()["DeepST"]]
    tables = [format_cells(leaderboard), wide_cells, get_cells(build_claim_columns(claims))]
    body = "".join(format_latex_table(cells, MARKUP_TEXT, np.eye(*cells.shape, dtype=bool)) for cells in tables)
    text = MethodsText(run, [leaderboard], [])
    directory = tmp_path_factory.mktemp("latex")
    (directory / "paper.tex").write_text(DOCUMENT % body)
    (directory / "methods.tex").write_text(text.format_latex())
    (directory / "references.bib").write_text(text.bibliography.format_bibtex())
    pdflatex = ["pdflatex", "-draftmode", "-halt-on-error", "-interaction=batchmode"]
    for command in (pdflatex, ["bibtex"], pdflatex, pdflatex):
        subprocess.run([*command, "paper"], cwd=directory, check=True, capture_output=True, timeout=120)
    return (directory / "paper.log").read_text("latin-1")


def test_tables_fit_the_page(latex_log):
    assert re.findall("Overfull.*", latex_log) == []


def test_citations_resolve(latex_log):
    assert "paper.bbl" in latex_log
    assert "undefined" not in latex_log


def test_cells_are_escaped():
    text = format_latex_table(pd.DataFrame({"Method": [MARKUP_TEXT[:29]], "ARI": ["0.5"]}))
    row = text.partition("\\midrule\n")[2].splitlines()[0]
    assert "\\input" not in row
    assert re.findall(r"(?<!\\)[&$%#_]", row) == ["&"]


def test_note_is_typeset():
    assert "\\raggedright 5\\% of -{}-seeds\\par" in format_latex_table(
        pd.DataFrame({"ARI": ["0.5"]}), "5%\nof --seeds"
    )


def test_wide_table_repeats_the_method_and_keeps_every_column():
    cells = pd.DataFrame({"Method": ["banksy"]} | {f"Column number {index}": "0.5" for index in range(20)})
    text = format_latex_table(cells)
    assert text.count("banksy") == text.count("\\toprule") > 1
    assert text.count("0.5") == 20
