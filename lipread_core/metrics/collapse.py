"""Detect output that does not depend on the input, like that of Paper B's sentence model."""

from collections import Counter
from collections.abc import Callable, Iterable

import pandas as pd

MIN_COLLAPSED_FRACTION = 0.9
# A token must be this much more frequent in the predictions than any is in the references.
MIN_EXCESS_FRACTION = 0.05

Tokenizer = Callable[[str], list[str]]


def describe_collapse(predictions: pd.DataFrame, tokenize: Tokenizer) -> str:
    """Check whether the predictions have collapsed to blanks, one answer or one token.

    Args:
        predictions: A table with the columns `truth` and `predicted`.
        tokenize: Splits a cell of these columns into words or frame labels.

    Returns:
        A warning with sample transcripts, or "" if there is no collapse.
    """
    collapsed_output = _find_collapsed_output(predictions, tokenize)
    if not collapsed_output:
        return ""
    rows = predictions.head(3).itertuples()
    samples = "; ".join(f"{row.truth!r} → {row.predicted[:60]!r}" for row in rows)
    return (
        f"the output has collapsed to {collapsed_output} ({samples}). "
        "Train longer, change `learning_rate`, or add an auxiliary loss such as `frame_loss=1`."
    )


def _find_collapsed_output(predictions: pd.DataFrame, tokenize: Tokenizer) -> str | None:
    """Return a phrase for what the output has collapsed to, or None."""
    references, hypotheses = predictions["truth"], predictions["predicted"]
    if (hypotheses == "").mean() >= MIN_COLLAPSED_FRACTION:
        return "blanks"
    if hypotheses.nunique() == 1 and references.nunique() > 2:
        return "one answer"

    def split_characters(text: str) -> list[str]:
        return list("".join(tokenize(text)))

    for tokenizer in tokenize, split_characters:
        reference_counts = _count_tokens(references, tokenizer)
        hypothesis_counts = _count_tokens(hypotheses, tokenizer)
        reference_fraction = _compute_top_fraction(reference_counts)
        threshold = max(MIN_COLLAPSED_FRACTION, reference_fraction + MIN_EXCESS_FRACTION)
        if _compute_top_fraction(hypothesis_counts) >= threshold:
            token, _ = hypothesis_counts.most_common(1)[0]
            return f"the token {token!r}"
    return None


def _count_tokens(texts: Iterable[str], tokenize: Tokenizer) -> Counter[str]:
    return Counter(token for text in texts for token in tokenize(text))


def _compute_top_fraction(counts: Counter[str]) -> float:
    """Return the relative frequency of the most frequent token."""
    return max(counts.values(), default=0) / max(1, counts.total())
