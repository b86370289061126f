"""A word n-gram language model."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping

from lipread_core.text.vocabulary import SENTENCE_BOUNDARY

History = tuple[str, ...]


class NGramModel:
    """An n-gram model with Witten-Bell interpolation (Witten and Bell 1991).

    Args:
        counts: The count of each space-separated n-gram, as in `Vocabulary.ngrams`. The n-grams
            may be longer than `order`.
        order: The n of the model: 1 for unigrams, 2 for bigrams, and so on.
    """

    def __init__(self, counts: Mapping[str, int], order: int) -> None:
        self.initial_history: History = (SENTENCE_BOUNDARY,) * (order - 1)
        word_counts_by_history: dict[History, Counter[str]] = defaultdict(Counter)
        for ngram, count in counts.items():
            *history, word = ngram.split(" ")[-order:]
            for start_index in range(order):
                word_counts_by_history[tuple(history[start_index:])][word] += count
        self.successors = {
            history: (word_counts, word_counts.total())
            for history, word_counts in word_counts_by_history.items()
        }

    def compute_log_probability(self, history: History, word: str) -> float:
        """Compute log P(word | history).

        Args:
            history: The preceding `order - 1` words.
            word: The next word. All unknown words together count as one additional word.

        Returns:
            The natural logarithm of the probability.
        """
        unigram_counts, _ = self.successors[()]
        probability = 1 / (len(unigram_counts) + 1)
        # Interpolate from the empty context up to the longest one that occurs in the counts.
        for start_index in range(len(history), -1, -1):
            context = history[start_index:]
            if context not in self.successors:
                break
            word_counts, total_count = self.successors[context]
            # A context with more distinct successors gives more weight to the shorter context.
            distinct_count = len(word_counts)
            smoothed_count = word_counts[word] + distinct_count * probability
            probability = smoothed_count / (total_count + distinct_count)
        return math.log(probability)
