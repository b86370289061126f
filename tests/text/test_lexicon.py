"""CTC beam search with a lexicon, an n-gram model and attention rescoring."""

import math
from collections import defaultdict
from itertools import groupby, pairwise, product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lipread_core.data.batches import Batch
from lipread_core.models.heads.text import TextHeadConfig
from lipread_core.text.beam_search import ctc_beam_search
from lipread_core.text.lexicon import LexiconScorer
from lipread_core.text.ngram import NGramModel
from lipread_core.text.tokenizers import VocabularyTokenizer
from lipread_core.text.vocabulary import SENTENCE_BOUNDARY, Vocabulary, count_ngrams

TEXTS = ["a ab", "ab b a", "a b", "a ab"]
WORDS = ["a", "ab", "b"]


def compute_ctc_probabilities(log_probs):
    """Return the probability of each token sequence, summed over all alignments. Blank is 0."""
    probabilities = defaultdict(float)
    for path in product(range(log_probs.shape[1]), repeat=len(log_probs)):
        token_ids = tuple(token for token, _ in groupby(path) if token != 0)
        probabilities[token_ids] += np.exp(log_probs[range(len(path)), path].sum())
    return probabilities


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 10**6), st.booleans())
def test_lexicon_search_matches_brute_force(seed, by_word):
    tokenizer = VocabularyTokenizer(WORDS, by_word)
    language_model = NGramModel(count_ngrams(TEXTS, 2), 2)
    logits = np.random.default_rng(seed).normal(0, 2, (5, tokenizer.vocab_size))
    log_probs = torch.from_numpy(logits).log_softmax(-1).numpy()
    expected = {}
    for token_ids, probability in compute_ctc_probabilities(log_probs).items():
        words = tokenizer.decode(list(token_ids)).split()
        if set(words) <= set(WORDS) and tokenizer.encode(" ".join(words)) == list(token_ids):
            bigrams = pairwise([SENTENCE_BOUNDARY, *words, SENTENCE_BOUNDARY])
            language_score = sum(
                language_model.compute_log_probability((previous,), word)
                for previous, word in bigrams
            )
            expected[token_ids] = math.log(probability) + 0.7 * language_score + 0.2 * len(words)

    scorer = LexiconScorer(tokenizer, WORDS, True, language_model, 0.7, 0.2)
    hypotheses = ctc_beam_search(log_probs, 0, 5000, scorer)
    assert hypotheses[0][0] == max(expected, key=expected.get)
    assert dict(hypotheses[::-1]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("use_lexicon", "language_weight", "expected"),
    [(True, 0, "bin"), (False, 0, "pin"), (False, 2, "bin")],
)
def test_lexicon_or_language_model_corrects_misspelling(use_lexicon, language_weight, expected):
    words = ["bin", "pan"]
    tokenizer = VocabularyTokenizer(words, by_word=False)
    frames = [{"p": 0.6, "b": 0.4}, {"i": 0.95, "a": 0.05}, {"n": 1}]
    probabilities = []
    for frame in frames:
        probabilities.append([frame.get(token, 1e-9) for token in tokenizer.id_to_token])
    language_model = NGramModel(count_ngrams(words, 1), 1)
    scorer = LexiconScorer(tokenizer, words, use_lexicon, language_model, language_weight, 0)
    token_ids, _ = ctc_beam_search(np.log(probabilities), 0, 8, scorer)[0]
    assert tokenizer.decode(token_ids) == expected


@torch.no_grad()
def test_rescoring_interpolates_ctc_and_attention_scores():
    torch.manual_seed(0)
    decoder = {"kind": "transformer", "width": 16, "layers": 2, "heads": 2}
    config = TextHeadConfig(tokens="words", decoder=decoder, ctc=0.5, rescore=0.25, beam=500)
    head = config.build(6, 0, Vocabulary([], WORDS)).eval()
    x = torch.randn(1, 3, 6)
    scores = {}
    for token_ids, probability in compute_ctc_probabilities(head(x)[0].numpy()).items():
        log_probs = head.decoder(torch.tensor([[0, *token_ids]]), x, None)[0].log_softmax(1)
        attention_score = log_probs[range(len(token_ids) + 1), [*token_ids, 0]].sum().item()
        log_score = 0.75 * math.log(probability) + 0.25 * attention_score
        scores[head.tokenizer.decode(token_ids)] = math.exp(log_score)
    top_texts = sorted(scores, key=scores.get, reverse=True)[:5]
    expected = {text: scores[text] / sum(scores.values()) for text in top_texts}

    (result,) = head.decode(x, Batch(None, [""], [], None))
    assert dict(result.alternatives) == pytest.approx(expected, rel=1e-3)
