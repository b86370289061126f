"""What a model is told about the language. It comes from the training split alone."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

SENTENCE_BOUNDARY = "."  # Precedes and follows a sentence. No normalized word can be ".".


@dataclass(frozen=True)
class Vocabulary:
    """The words and statistics of a training split.

    Attributes:
        words: The classes of the word task.
        transcript_words: Every word of the transcripts.
        speech_ratio: The share of frames that hold speech.
        has_word_times: Whether any word's times are known.
        ngrams: N-gram counts, if the model's search uses them.
        median_word_frames: The median word's length. The default is typical of English news.
        has_silence: Whether any frame is known to be silent.
    """

    words: list[str]
    transcript_words: list[str]
    speech_ratio: float = 0.5
    has_word_times: bool = True
    ngrams: Mapping[str, int] = field(default_factory=dict)
    median_word_frames: float = 10
    has_silence: bool = True


def count_ngrams(texts: Iterable[str], order: int) -> dict[str, int]:
    """Count the word n-grams of sentences.

    Args:
        texts: Normalized sentences. Each is padded with `SENTENCE_BOUNDARY`.
        order: The number of words in an n-gram.

    Returns:
        The count of each n-gram, whose words are joined by spaces, in sorted order.
    """
    counts: Counter[str] = Counter()
    for text in texts:
        words = [*[SENTENCE_BOUNDARY] * (order - 1), *text.split(), SENTENCE_BOUNDARY]
        starts = range(len(words) - order + 1)
        counts.update(" ".join(words[start : start + order]) for start in starts)
    return dict(sorted(counts.items()))
