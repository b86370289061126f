"""CTC forced alignment: find the frames of each token of a known transcript."""

import itertools

import numpy as np


def count_required_ctc_frames(tokens: list[int]) -> int:
    """Count the frames of the shortest CTC alignment.

    Args:
        tokens: The token ids of a transcript.

    Returns:
        One frame per token, plus one for the blank between each pair of equal neighbours.
    """
    repeat_count = sum(previous == token for previous, token in itertools.pairwise(tokens))
    return len(tokens) + repeat_count


def align_ctc(log_probs: np.ndarray, tokens: list[int], blank: int) -> np.ndarray:
    """Find the most probable CTC alignment with the Viterbi algorithm.

    Args:
        log_probs: Shape (T, V), where T is at least `count_required_ctc_frames(tokens)`.
        tokens: The token ids of the transcript.
        blank: The id of the blank token.

    Returns:
        An array of shape (T,) with each frame's index into `tokens`, or -1 for a blank.
    """
    # Odd states emit the tokens, and even states emit the blanks around them.
    state_count = 2 * len(tokens) + 1
    state_tokens = np.full(state_count, blank)
    state_tokens[1::2] = tokens
    can_skip_blank = np.zeros(state_count, bool)
    can_skip_blank[2:] = state_tokens[2:] != state_tokens[:-2]

    scores = np.full(state_count, -np.inf)
    scores[0] = 0
    backpointers = []
    for frame_log_probs in log_probs:
        # Row k has the score of entering each state from k states earlier.
        padded_scores = np.r_[-np.inf, -np.inf, scores]
        skip_scores = np.where(can_skip_blank, padded_scores[:-2], -np.inf)
        transition_scores = np.stack([scores, padded_scores[1:-1], skip_scores])
        backpointers.append(transition_scores.argmax(axis=0))
        scores = transition_scores.max(axis=0) + frame_log_probs[state_tokens]

    # An alignment ends in the final blank or in the last token.
    state = state_count - 1
    if tokens and scores[-2] > scores[-1]:
        state -= 1
    alignment = []
    for offsets in reversed(backpointers):
        alignment.append(state // 2 if state % 2 else -1)
        state -= offsets[state]
    return np.array(alignment[::-1])


def align_word_spans(
    log_probs: np.ndarray, tokens: list[int], blank: int, word_indices: list[int] | None = None
) -> list[tuple[int, int]]:
    """Find the frames of each word of a transcript with `align_ctc`.

    Args:
        log_probs: Shape (T, V).
        tokens: The token ids of the transcript.
        blank: The id of the blank token.
        word_indices: The word that each token belongs to, or -1 for a separator. By default,
            each token is a word.

    Returns:
        Each word's first frame and the frame after its last. Empty if the tokens do not fit.
    """
    if not tokens or count_required_ctc_frames(tokens) > len(log_probs):
        return []
    word_indices = word_indices or list(range(len(tokens)))
    # Blank frames are -1 in the alignment, and so select the appended -1.
    frame_word_indices = np.array([*word_indices, -1])[align_ctc(log_probs, tokens, blank)]
    spans = []
    for word_index in range(max(word_indices) + 1):
        frames = np.flatnonzero(frame_word_indices == word_index)
        spans.append((int(frames[0]), int(frames[-1]) + 1))
    return spans
