"""Greedy and beam search. Each returns (token ids, log score) hypotheses, best first."""

import math
from collections import defaultdict
from collections.abc import Callable
from heapq import nlargest

import numpy as np
import torch
from torch import Tensor

from lipread_core.text.lexicon import LexiconScorer, LexiconState

TokenIds = tuple[int, ...]
Hypothesis = tuple[TokenIds, float]


def ctc_beam_search(
    log_probs: np.ndarray,
    blank_id: int,
    beam_width: int,
    scorer: LexiconScorer | None = None,
    min_token_probability: float = 0,
) -> list[Hypothesis]:
    """Run CTC prefix beam search (Graves 2012), which sums over the alignments of each prefix.

    Only the most probable tokens of a frame extend a prefix, so the cost of the loop does not
    depend on the vocabulary size.

    Args:
        log_probs: Log probabilities of shape (T, V).
        blank_id: The id of the blank token.
        beam_width: The number of prefixes retained, and of tokens tried, per frame.
        scorer: Rejects prefixes outside a lexicon, and adds language model scores to the others.
        min_token_probability: A token with a lower probability in a frame extends no prefix.

    Returns:
        At most `beam_width` hypotheses, best first.
    """
    candidate_count = min(beam_width + 1, log_probs.shape[1])  # One candidate may be the blank.
    top_tokens = torch.from_numpy(log_probs).topk(candidate_count).indices.tolist()
    # The scorer's state for each prefix, or None if the scorer rejects that prefix.
    states: dict[TokenIds, LexiconState | None] = {(): scorer.initial_state} if scorer else {}
    # Each prefix's probabilities of ending in a blank, and in its last token. To avoid underflow,
    # they are rescaled in every frame, and `log_scale` accumulates the factors.
    beams: dict[TokenIds, list[float]] = {(): [1.0, 0.0]}
    log_scale = 0.0

    def compute_beam_score(beam: tuple[TokenIds, list[float]]) -> float:
        prefix, (ends_in_blank, ends_in_token) = beam
        state = states[prefix] if scorer else None
        language_score = state.score if state else 0
        return math.log(ends_in_blank + ends_in_token + 1e-300) + language_score

    for frame_log_probs, frame_tokens in zip(log_probs, top_tokens, strict=True):
        blank_probability = math.exp(frame_log_probs.item(blank_id))
        candidates = []
        for token in frame_tokens:
            probability = math.exp(frame_log_probs.item(token))
            if token != blank_id and probability >= min_token_probability:
                candidates.append((token, probability))

        next_beams: dict[TokenIds, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for prefix, (ends_in_blank, ends_in_token) in beams.items():
            # A blank, or a repeat of the last token, leaves the prefix unchanged.
            last_token = prefix[-1] if prefix else blank_id
            unchanged = next_beams[prefix]
            unchanged[0] += (ends_in_blank + ends_in_token) * blank_probability
            unchanged[1] += ends_in_token * math.exp(frame_log_probs.item(last_token))
            for token, probability in candidates:
                extended_prefix = (*prefix, token)
                if scorer:
                    if extended_prefix not in states and (state := states[prefix]):
                        states[extended_prefix] = scorer.advance(state, token)
                    if states[extended_prefix] is None:
                        continue
                # The same token counts twice only if a blank separates the two.
                prefix_probability = ends_in_blank + (ends_in_token if token != last_token else 0)
                next_beams[extended_prefix][1] += prefix_probability * probability

        best_beams = nlargest(beam_width, next_beams.items(), key=compute_beam_score)
        scale = sum(best_beams[0][1])
        log_scale += math.log(scale)
        beams = {
            prefix: [ends_in_blank / scale, ends_in_token / scale]
            for prefix, (ends_in_blank, ends_in_token) in best_beams
            if ends_in_blank + ends_in_token > 0
        }

    hypotheses = []
    for prefix, probabilities in beams.items():
        score = math.log(sum(probabilities)) + log_scale
        token_count = len(prefix)
        if scorer and (state := states[prefix]):
            token_count, language_score = scorer.finalize(state)
            score += language_score
        hypotheses.append((prefix[:token_count], score))
    return sorted(hypotheses, key=lambda hypothesis: -hypothesis[1])


def ctc_greedy_search(log_probs: np.ndarray, blank_id: int) -> list[Hypothesis]:
    """Take each frame's most probable token, then remove repeats and blanks.

    Args:
        log_probs: Log probabilities of shape (T, V).
        blank_id: The id of the blank token.

    Returns:
        One hypothesis, scored by the log probability of its single alignment.
    """
    alignment = log_probs.argmax(axis=1)
    is_repeat = np.diff(alignment, prepend=blank_id) == 0
    tokens = alignment[(alignment != blank_id) & ~is_repeat]
    return [(tuple(tokens.tolist()), float(log_probs.max(axis=1).sum()))]


def attention_beam_search(
    predict_next_token: Callable[[Tensor], Tensor],
    boundary_id: int,
    beam_width: int,
    max_tokens: int,
) -> list[Hypothesis]:
    """Run beam search with an autoregressive decoder.

    Args:
        predict_next_token: Maps K prefixes of shape (K, U) to log probabilities of shape (K, V).
        boundary_id: The id of the token that starts and ends a sequence.
        beam_width: The number of prefixes retained.
        max_tokens: The maximum length of a hypothesis.

    Returns:
        At most `beam_width` hypotheses without their boundary tokens, best first.
    """
    prefixes = torch.tensor([[boundary_id]])  # (K, U)
    scores = torch.zeros(1)  # (K,)
    finished: list[Hypothesis] = []
    for length in range(max_tokens + 1):
        candidate_scores = scores[:, None] + predict_next_token(prefixes).cpu()  # (K, V)
        vocab_size = candidate_scores.shape[1]
        flat_scores = candidate_scores.flatten()
        if length == max_tokens:  # Force every remaining prefix to end.
            selected_indices = torch.arange(len(prefixes)) * vocab_size + boundary_id
        else:
            selected_indices = flat_scores.topk(min(beam_width, len(flat_scores))).indices
        scores = flat_scores[selected_indices]
        prefixes = prefixes[selected_indices // vocab_size]
        tokens = selected_indices % vocab_size

        is_finished = tokens == boundary_id
        finished_tokens = map(tuple, prefixes[is_finished, 1:].tolist())
        finished += zip(finished_tokens, scores[is_finished].tolist(), strict=True)
        finished = nlargest(beam_width, finished, key=lambda hypothesis: hypothesis[1])

        prefixes = torch.cat([prefixes, tokens[:, None]], dim=1)[~is_finished]
        scores = scores[~is_finished]
        # Extending a prefix can only lower its score.
        if len(prefixes) == 0 or (len(finished) == beam_width and scores.max() < finished[-1][1]):
            break
    return finished
