"""Errors broken down by viseme, class, speaker and confidence.

In this module, `pairs` is a table with a row per word or frame and the columns `truth` and
`predicted`, as `Task.build_pairs` returns it.
"""

from collections import Counter, defaultdict
from itertools import chain

import numpy as np
import pandas as pd

from lipread_core.metrics.confusion import (
    compute_class_metrics,
    compute_confusion_matrix,
    list_classes,
)
from lipread_core.metrics.statistics import compute_wilson_interval
from lipread_core.tasks.base import Task
from lipread_core.text.visemes import VISEME_LANGUAGES, spell_visemes
from lipread_core.utils.errors import LipreadError

CLASS_ORDERS = ("name", "error", "similarity")
CONFIDENCE_BIN_COUNT = 10


def group_by_viseme(pairs: pd.DataFrame, language: str) -> pd.DataFrame:
    """Merge homophenes, the words that have the same sequence of visemes.

    Args:
        pairs: The true and predicted labels.
        language: One of `VISEME_LANGUAGES`. Its spelling rules give the visemes.

    Returns:
        A copy of `pairs` in which each group of homophenes is one class, such as "b / p".

    Raises:
        LipreadError: If `language` has no viseme table.
    """
    if language not in VISEME_LANGUAGES:
        raise LipreadError(
            f"There are no visemes for {language!r}: use {', '.join(VISEME_LANGUAGES)}."
        )
    words_by_key = defaultdict(list)
    for word in list_classes(pairs):
        words_by_key[_get_viseme_key(word, language)].append(word)
    group_names = {}
    for words in words_by_key.values():
        group_names.update(dict.fromkeys(words, " / ".join(words)))
    return pairs.assign(
        truth=pairs["truth"].map(group_names), predicted=pairs["predicted"].map(group_names)
    )


def _get_viseme_key(word: str, language: str) -> tuple[str, ...]:
    """Return a key that is equal for homophenes."""
    is_alphabetic = all(character.isalpha() or character in "'-" for character in word)
    if is_alphabetic and (visemes := spell_visemes(word, language)):
        return tuple(visemes)
    # Digits, other scripts and markers such as "(silent)" have no visemes, so each is unique.
    return word, ""


def count_viseme_errors(pairs: pd.DataFrame, language: str) -> tuple[int, int]:
    """Count the errors that lip shapes alone cannot resolve.

    Args:
        pairs: The true and predicted labels.
        language: As for `group_by_viseme`.

    Returns:
        The number of errors between homophenes, and the number of all errors.
    """
    error_count = len(_select_errors(pairs))
    remaining_count = len(_select_errors(group_by_viseme(pairs, language)))
    return error_count - remaining_count, error_count


def _select_errors(pairs: pd.DataFrame) -> pd.DataFrame:
    return pairs.loc[pairs["truth"] != pairs["predicted"], ["truth", "predicted"]]


def order_classes(pairs: pd.DataFrame, order: str, max_classes: int | None = None) -> list[str]:
    """Select and sort the classes for the axes of a confusion matrix.

    Args:
        pairs: The true and predicted labels.
        order: "name" sorts alphabetically, "error" by descending error rate, and "similarity"
            by hierarchical clustering, so that classes that are confused are adjacent.
        max_classes: If there are more classes, only the most confused ones are returned.

    Returns:
        The class names.
    """
    classes = list_classes(pairs)
    if max_classes and len(classes) > max_classes:
        classes = sorted(_rank_by_confusion(pairs, classes)[:max_classes])
    if order == "error":
        selected_classes = set(classes)
        return [name for name in compute_class_metrics(pairs).index if name in selected_classes]
    if order == "similarity" and len(classes) > 2:
        return _sort_by_similarity(pairs, classes)
    return classes


def _rank_by_confusion(pairs: pd.DataFrame, classes: list[str]) -> list[str]:
    """Return `classes` with the members of the most confused pairs first."""
    # Pairs are ranked, not classes, so that a class is shown with the one it is confused with.
    pair_counts = Counter(tuple(sorted(pair)) for pair in _select_errors(pairs).to_numpy())
    ranked_pairs = sorted(pair_counts, key=lambda pair: (-pair_counts[pair], pair))
    return list(dict.fromkeys(chain(*ranked_pairs, classes)))


def _sort_by_similarity(pairs: pd.DataFrame, classes: list[str]) -> list[str]:
    """Return `classes` in the leaf order of an average-linkage clustering of their confusions."""
    from scipy.cluster import hierarchy

    is_selected = pairs["truth"].isin(classes) & pairs["predicted"].isin(classes)
    matrix = compute_confusion_matrix(pairs[is_selected])
    counts = matrix.reindex(index=classes, columns=classes, fill_value=0).to_numpy()
    pair_counts = (counts + counts.T)[np.triu_indices(len(classes), 1)]
    distances = 1 / (1 + pair_counts)
    leaf_indices = hierarchy.leaves_list(hierarchy.linkage(distances, "average"))
    return [classes[index] for index in leaf_indices]


def score_speakers(predictions: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Compute the primary metric for each speaker.

    Args:
        predictions: A row per example, with its `speaker`.
        task: The task of the predictions.

    Returns:
        A row per `speaker`: the number of `clips`, the `score`, and the `low` and `high` bound of
        its 95% interval.
    """
    rows = []
    for speaker, speaker_predictions in predictions.groupby("speaker"):
        score = task.compute_metric(speaker_predictions, task.primary_metric)
        low, high = task.compute_interval(speaker_predictions)
        rows.append((speaker or "unknown", len(speaker_predictions), score, low, high))
    return pd.DataFrame(rows, columns=["speaker", "clips", "score", "low", "high"])


def compute_reliability(
    confidences: pd.Series, accuracies: pd.Series
) -> tuple[pd.DataFrame, float]:
    """Compute a reliability diagram and the expected calibration error (Guo et al., 2017, Eq. 3).

    Args:
        confidences: The confidence of each prediction, in [0, 1].
        accuracies: 1 for a correct prediction and 0 for a wrong one, or the fraction of its frames
            that are correct.

    Returns:
        The diagram and the error. The diagram has a row per non-empty bin of width 0.1: its mean
        `confidence` and `accuracy`, its number of `clips`, and the `low` and `high` bound of the
        accuracy's 95% interval.
    """
    bin_indices = (confidences * CONFIDENCE_BIN_COUNT).clip(upper=CONFIDENCE_BIN_COUNT - 1) // 1
    groups = pd.DataFrame({"confidence": confidences, "accuracy": accuracies}).groupby(bin_indices)
    bins = groups.mean().assign(clips=groups.size()).reset_index(drop=True)
    correct_counts = (bins["accuracy"] * bins["clips"]).to_numpy()
    bins["low"], bins["high"] = compute_wilson_interval(correct_counts, bins["clips"].to_numpy())
    bin_errors = (bins["accuracy"] - bins["confidence"]).abs()
    return bins, float(bin_errors @ bins["clips"] / len(accuracies))
