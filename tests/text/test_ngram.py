import math

import pytest

from lipread_core.text.ngram import NGramModel
from lipread_core.text.vocabulary import SENTENCE_BOUNDARY, count_ngrams

TEXTS = ["a ab", "ab b a", "a b", "a ab"]


def test_bigram_probability_matches_witten_bell_formula():
    model = NGramModel(count_ngrams(TEXTS, 3), 2)
    # There are 13 tokens of 4 types, and 3 are "ab". "a" precedes 4 tokens of 3 types, 2 of "ab".
    unigram_probability = (3 + 4 / 5) / (13 + 4)
    expected = (2 + 3 * unigram_probability) / (4 + 3)
    assert math.exp(model.compute_log_probability(("a",), "ab")) == pytest.approx(expected)


@pytest.mark.parametrize(
    "history", [(SENTENCE_BOUNDARY, SENTENCE_BOUNDARY), ("a", "ab"), ("b", "b"), ("new", "new")]
)
def test_next_word_probabilities_sum_to_one(history):
    model = NGramModel(count_ngrams(TEXTS, 3), 3)
    words = ["a", "ab", "b", SENTENCE_BOUNDARY, "new"]
    probabilities = [math.exp(model.compute_log_probability(history, word)) for word in words]
    assert sum(probabilities) == pytest.approx(1)
