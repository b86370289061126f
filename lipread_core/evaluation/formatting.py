"""Tables and transcripts as Markdown and LaTeX, with user-supplied text escaped."""

import re

import pandas as pd

from lipread_core.metrics.alignment import GAP, align_words

LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
    "λ": r"$\lambda$",
    "–": "--",
}
LATEX_TRANSLATION = str.maketrans(LATEX_ESCAPES)
# A colon before a non-space character can start one of Streamlit's directives or an emoji code.
MARKDOWN_SPECIAL_PATTERN = re.compile(r"[\\`*_\[\]<>|$~#]|:(?=\S)")


def escape_markdown(text: str) -> str:
    """Return `text` with a backslash before each character that Markdown would interpret."""
    return MARKDOWN_SPECIAL_PATTERN.sub(r"\\\g<0>", text)


def format_markdown_table(table: pd.DataFrame) -> str:
    """Format a table as Markdown.

    Args:
        table: Its header and cells are escaped, and its index is omitted.

    Returns:
        The source of a pipe table.
    """
    separator_row = ["---"] * len(table.columns)
    lines = []
    for row in [table.columns, separator_row, *table.to_numpy()]:
        cells = [escape_markdown(str(cell)) for cell in row]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def format_latex_table(table: pd.DataFrame, caption: str) -> str:
    """Format a table as LaTeX.

    Args:
        table: Its header and cells are escaped, and its index is omitted.
        caption: The caption, as plain text.

    Returns:
        A `table*` environment, which requires the booktabs and graphicx packages.
    """
    rows = []
    for row in [table.columns, *table.to_numpy()]:
        cells = [str(cell).translate(LATEX_TRANSLATION) for cell in row]
        rows.append(" & ".join(cells) + r" \\")
    header, *body = rows
    column_alignments = "l" * len(table.columns)
    lines = [
        r"\begin{table*}",
        r"\caption{" + caption.translate(LATEX_TRANSLATION) + "}",
        r"\resizebox{\linewidth}{!}{\begin{tabular}{" + column_alignments + "}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def format_word_diff(reference: str, hypothesis: str) -> str:
    """Mark the word errors of a transcript.

    Args:
        reference: The true transcript.
        hypothesis: The predicted transcript.

    Returns:
        `hypothesis` as Markdown. A wrong word is struck out, and the correct one follows in bold.
    """
    parts = []
    for reference_word, hypothesis_word in align_words(reference, hypothesis):
        if reference_word == hypothesis_word:
            parts.append(escape_markdown(hypothesis_word))
            continue
        if hypothesis_word != GAP:
            parts.append(f"~~{escape_markdown(hypothesis_word)}~~")
        if reference_word != GAP:
            parts.append(f"**{escape_markdown(reference_word)}**")
    return " ".join(parts)
