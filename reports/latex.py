"""Tables as LaTeX that fits the line width, for the packages booktabs and graphicx. Users' text is escaped."""

import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tissuebench.reports.table_formats import detect_numeric_columns, list_rows

ESCAPES = (
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}"}
    | {"–": "--", "−": "$-$", "†": r"\dag{}", "·": r"$\cdot$", "≥": r"$\geq$", "≤": r"$\leq$", "₂": "$_2$"}
    | {"×": r"$\times$", "±": r"$\pm$", "µ": r"$\mu$", "…": r"\dots{}", "λ": r"$\lambda$", "ο": "o", "ς": r"$\sigma$"}
)
PDFLATEX_CHARACTERS = "ßæÆøØœŒłŁ°—‘’“”"
PDFLATEX_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"
# Sizes at \footnotesize. A block is scaled down if the line is narrower, as that of the class `article` (345 pt) is.
CHARACTER_POINTS = 4.3
COLUMN_GAP_POINTS = 6
MAX_BLOCK_POINTS = 520
MAX_CELL_CHARACTERS = 30  # longer text wraps
MAX_BLOCK_LINES = 44


def escape_latex(text: str) -> str:
    """Return LaTeX that prints `text`. pdfLaTeX prints the code point of a character that it has no glyph for."""
    return "".join(
        "-{}" if character == "-" and text[index + 1 : index + 2] == "-" else _escape_character(character)
        for index, character in enumerate(text)
    )


def format_latex_table(cells: pd.DataFrame, note: str = "", bold_mask: np.ndarray | None = None) -> str:
    """Format a table, without a float around it.

    A table that is too wide is split into blocks of columns, each with the column that names the rows. One that is too
    long is split into blocks of rows. A page can break between blocks.

    Args:
        cells: The text, under its headings.
        note: A paragraph below the table.
        bold_mask: The cells to set in bold, (rows, columns).
    """
    rows = list_rows(cells)
    numeric_mask = detect_numeric_columns(cells)
    lengths = np.array([[len(cell) for cell in row] for row in rows])
    texts = [[_format_cell(*pair) for pair in zip(row, numeric_mask, strict=True)] for row in rows]
    for row_index, column_index in np.argwhere(bold_mask) if bold_mask is not None else ():
        texts[row_index + 1][column_index] = rf"\textbf{{{texts[row_index + 1][column_index]}}}"
    widths = np.minimum(lengths.max(axis=0), MAX_CELL_CHARACTERS) * CHARACTER_POINTS + COLUMN_GAP_POINTS
    line_counts = np.ceil(1.2 * lengths / MAX_CELL_CHARACTERS)
    wrapped_type = rf"p{{{MAX_CELL_CHARACTERS * CHARACTER_POINTS:.0f}pt}}"
    wrapped_mask = lengths.max(axis=0) > MAX_CELL_CHARACTERS
    column_types = np.where(wrapped_mask, wrapped_type, np.where(numeric_mask, "r", "l"))
    for row in texts:
        for index in np.flatnonzero(wrapped_mask):
            row[index] = rf"\raggedright {row[index]}"

    key_index = rows[0].index("Method") if "Method" in rows[0] else 0
    lines = [r"% Needs \usepackage{booktabs,graphicx}", r"\begingroup\footnotesize\setlength{\tabcolsep}{3pt}"]
    for column_indices in _split_columns(widths, key_index):
        row_heights = np.where(wrapped_mask, line_counts, 1)[1:, column_indices].max(axis=1, initial=1)
        for row_indices in _split_evenly(row_heights, MAX_BLOCK_LINES):
            block = [[texts[row][column] for column in column_indices] for row in [0, *(row_indices + 1)]]
            lines += _format_block(block, column_types[column_indices])
    if note:
        lines.append(rf"\noindent\raggedright {escape_latex(' '.join(note.split()))}\par")
    return "\n".join([*lines, r"\endgroup", ""])


def _escape_character(character: str) -> str:
    if character in ESCAPES:
        return ESCAPES[character]
    if not character.isprintable():
        return " "
    base, *accents = list(unicodedata.normalize("NFD", character))
    is_accented_letter = base.isascii() and ord(character) < 0x180 and set(accents) <= set(PDFLATEX_ACCENTS)
    if is_accented_letter or character in PDFLATEX_CHARACTERS:
        return character
    if "α" <= character <= "ω":
        return f"$\\{unicodedata.name(character).split()[-1].lower()}$"
    return rf"\ifdefined\Umathchar {character}\else{{[}}U+{ord(character):04X}{{]}}\fi{{}}"


def _format_cell(text: str, is_numeric: bool) -> str:
    escaped_text = escape_latex(text)
    return re.sub(r"(^| )-(?=\d)", r"\1$-$", escaped_text) if is_numeric else escaped_text


def _split_columns(widths: np.ndarray, key_index: int) -> list[list[int]]:
    other_indices = np.delete(np.arange(len(widths)), key_index)
    blocks = _split_evenly(widths[other_indices], MAX_BLOCK_POINTS - widths[key_index])
    return [sorted([key_index, *other_indices[block]]) for block in blocks]


def _split_evenly(sizes: np.ndarray, max_size: float) -> list[np.ndarray]:
    """Return the indices of the fewest consecutive parts of similar length whose `sizes` sum to at most `max_size`."""
    indices = np.arange(len(sizes))
    for part_count in range(max(math.ceil(sizes.sum() / max_size), 1), len(sizes)):
        parts = np.array_split(indices, part_count)
        if all(sizes[part].sum() <= max_size for part in parts):
            return parts
    return np.array_split(indices, max(len(sizes), 1))


def _format_block(rows: list[list[str]], column_types: Sequence[str] | np.ndarray) -> list[str]:
    row_end = r" \tabularnewline" if column_types[-1].startswith("p") else r" \\"  # \raggedright redefines \\
    header, *body = (" & ".join(row) + row_end for row in rows)
    return [
        rf"\setbox0=\hbox{{\begin{{tabular}}{{{''.join(column_types)}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\noindent\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\box0}\else\box0\fi\par\smallskip",
    ]
