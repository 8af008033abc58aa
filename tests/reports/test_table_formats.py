import pandas as pd
from markdown_it import MarkdownIt

from tissuebench.reports.table_formats import format_markdown_table

MARKUP_TEXT = "<b>*a*|[x](y) `z` &amp; $\\input{f}$ 5% #1_2"


def test_markdown_cells_parse_as_their_literal_text():
    markdown = format_markdown_table(pd.DataFrame({"Method": [MARKUP_TEXT.replace(" ", "\n")], "ARI": ["0.5"]}))
    cells = [token.children for token in MarkdownIt().enable("table").parse(markdown) if token.type == "inline"]
    actual = [[(token.type, token.content) for token in cell] for cell in cells[2:]]
    assert actual == [[("text", MARKUP_TEXT)], [("text", "0.5")]]
