"""Align references with hypotheses, token by token, and count the edits between them."""

from collections.abc import Callable, Iterable
from itertools import zip_longest

import pandas as pd

GAP = "∅"  # The counterpart of an inserted or deleted word.


def build_pair_table(
    predictions: pd.DataFrame, pair_tokens: Callable[[str, str], Iterable[tuple[str, str]]]
) -> pd.DataFrame:
    """Return a row per word or frame: its prediction's `row`, `truth` and `predicted`.

    Args:
        predictions: A table with the columns `truth` and `predicted`.
        pair_tokens: Pairs the tokens of one such `truth` with those of its `predicted`.
    """
    rows = []
    for row, truth, predicted in predictions[["truth", "predicted"]].itertuples():
        rows += [(row, *pair) for pair in pair_tokens(truth, predicted)]
    return pd.DataFrame(rows, columns=["row", "truth", "predicted"])


def count_edits(reference: str, hypothesis: str, by_character: bool = False) -> tuple[int, int]:
    """Count the numerator and the denominator of an error rate.

    Args:
        reference: The true transcript.
        hypothesis: The predicted transcript.
        by_character: Count characters instead of words.

    Returns:
        The edit distance, and the length of `reference`.
    """
    import jiwer

    process = jiwer.process_characters if by_character else jiwer.process_words
    output = process(reference, hypothesis)
    missed_count = output.substitutions + output.deletions
    return missed_count + output.insertions, missed_count + output.hits


def align_words(reference: str, hypothesis: str) -> list[tuple[str, str]]:
    """Align two transcripts with the minimum number of word edits.

    Args:
        reference: The true transcript.
        hypothesis: The predicted transcript.

    Returns:
        (reference word, hypothesis word) pairs. `GAP` marks an insertion or a deletion.
    """
    import jiwer

    reference_words = reference.split()
    hypothesis_words = hypothesis.split()
    pairs: list[tuple[str, str]] = []
    for chunk in jiwer.process_words(reference, hypothesis).alignments[0]:
        reference_chunk = reference_words[chunk.ref_start_idx : chunk.ref_end_idx]
        hypothesis_chunk = hypothesis_words[chunk.hyp_start_idx : chunk.hyp_end_idx]
        pairs.extend(zip_longest(reference_chunk, hypothesis_chunk, fillvalue=GAP))
    return pairs
