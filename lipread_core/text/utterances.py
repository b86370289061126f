"""Group timed words into utterances, which are separated by pauses."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

TimedWordT = TypeVar("TimedWordT", bound=tuple[str, float, float])  # (text, start, end)


def group_utterances(
    words: Sequence[TimedWordT], min_pause: float, max_duration: float
) -> list[list[TimedWordT]]:
    """Split a sequence of words at its pauses.

    Args:
        words: (text, start, end) tuples in time order. All times share one unit.
        min_pause: The minimum duration of a pause that always ends an utterance.
        max_duration: The limit for an utterance. A longer one is split at shorter pauses,
            unless it is a single word.

    Returns:
        Non-empty lists that contain all of `words`, in order.
    """
    split_indices = [i for i in range(1, len(words)) if _get_pause_before(words, i) >= min_pause]
    utterances = []
    for start_index, stop_index in pairwise([0, *split_indices, len(words)]):
        if start_index < stop_index:
            utterances += _split_utterance(list(words[start_index:stop_index]), max_duration)
    return utterances


def _get_pause_before(words: Sequence[TimedWordT], index: int) -> float:
    return words[index][1] - words[index - 1][2]


def _split_utterance(words: list[TimedWordT], max_duration: float) -> list[list[TimedWordT]]:
    """Split `words` in two recursively, until no part exceeds `max_duration`."""
    start = words[0][1]
    end = words[-1][2]
    if end - start <= max_duration or len(words) == 1:
        return [words]

    def score_split(index: int) -> float:
        # Prefer a long pause near the middle. The offset ranks splits that have no pause.
        pause = max(0, _get_pause_before(words, index)) + max_duration / 100
        shorter_duration = min(words[index - 1][2] - start, end - words[index][1])
        return pause * shorter_duration

    split_index = max(range(1, len(words)), key=score_split)
    left_parts = _split_utterance(words[:split_index], max_duration)
    right_parts = _split_utterance(words[split_index:], max_duration)
    return left_parts + right_parts
