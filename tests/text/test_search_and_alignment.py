import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from brute_force import enumerate_ctc_alignments
from lipread_core.text.beam_search import attention_beam_search, ctc_beam_search
from lipread_core.text.forced_alignment import (
    align_ctc,
    align_word_spans,
    count_required_ctc_frames,
)

deterministic = settings(derandomize=True, deadline=None, max_examples=30)


def make_random_log_probs(seed, *shape):
    logits = np.random.default_rng(seed).normal(0, 2, shape)
    return torch.from_numpy(logits).log_softmax(-1).numpy()


@deterministic
@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(2, 4), st.integers(0, 1))
def test_ctc_search_and_alignment_equal_brute_force(seed, frame_count, token_count, blank):
    log_probs = make_random_log_probs(seed, frame_count, token_count)
    alignments = enumerate_ctc_alignments(log_probs, blank)
    hypotheses = ctc_beam_search(log_probs, blank, beam_width=1000)

    expected = {tokens: sum(paths.values()) for tokens, paths in alignments.items()}
    assert {tokens: np.exp(score) for tokens, score in hypotheses} == pytest.approx(expected)
    scores = [score for _, score in hypotheses]
    assert scores == sorted(scores, reverse=True)

    for tokens, _ in hypotheses[:3]:
        token_indices = align_ctc(log_probs, list(tokens), blank)
        path = tuple(blank if index < 0 else tokens[index] for index in token_indices)
        assert path == max(alignments[tokens], key=alignments[tokens].get)

    fitting_sequences = set()
    for length in range(frame_count + 1):
        for tokens in itertools.product(range(token_count), repeat=length):
            if blank not in tokens and count_required_ctc_frames(list(tokens)) <= frame_count:
                fitting_sequences.add(tokens)
    assert fitting_sequences == set(alignments)


def test_word_spans_group_tokens_and_skip_separators():
    log_probs = np.log(np.eye(4)[[0, 1, 0, 2, 3, 0, 2, 2, 0]] + 1e-3)
    assert align_word_spans(log_probs, [1, 2, 3, 2], 0, [0, 0, -1, 1]) == [(1, 4), (6, 8)]
    assert align_word_spans(log_probs[:3], [1, 2, 3, 2], 0) == []


@deterministic
@given(st.integers(0, 10**6))
def test_attention_search_equals_brute_force(seed):
    # Indexed by position, previous token and next token. Token 0 is the boundary.
    log_probs = torch.from_numpy(make_random_log_probs(seed, 5, 3, 3)).float()

    def score_sequence(tokens):
        transitions = enumerate(itertools.pairwise([0, *tokens, 0]))
        return sum(log_probs[position, *pair].item() for position, pair in transitions)

    def predict_next_token(prefixes):
        return log_probs[prefixes.shape[1] - 1, prefixes[:, -1]]

    sequences = [tokens for size in range(4) for tokens in itertools.product([1, 2], repeat=size)]
    hypotheses = attention_beam_search(predict_next_token, 0, beam_width=50, max_tokens=3)
    expected = sorted(sequences, key=score_sequence, reverse=True)
    assert [tokens for tokens, _ in hypotheses] == expected
    assert hypotheses[0][1] == pytest.approx(score_sequence(expected[0]), abs=1e-5)
