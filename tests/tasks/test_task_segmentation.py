from itertools import pairwise, product

import numpy as np
import pytest

from lipread_core.tasks.segmentation import (
    LABEL_CHANGE_PENALTY,
    find_speech_segments,
    find_word_segments,
    pad_segments,
)


@pytest.mark.parametrize("seed", range(10))
def test_word_segments_match_brute_force(seed):
    log_probs = np.random.default_rng(seed).normal(size=(6, 3))

    def score_path(path):
        change_count = sum(label != next_label for label, next_label in pairwise(path))
        return log_probs[range(6), path].sum() - LABEL_CHANGE_PENALTY * change_count

    labels = np.zeros(6, int)
    for label, (start, stop) in find_word_segments(log_probs):
        labels[start:stop] = label
    assert tuple(labels) == max(product(range(3), repeat=6), key=score_path)


def test_speech_segments_drop_short_bursts_and_split_at_minimum_probability():
    probabilities = np.zeros(100)
    probabilities[5:8] = 1
    probabilities[40:80] = 1
    probabilities[57] = 0.6
    assert find_speech_segments(probabilities, max_frames=30) == [(40, 57), (57, 80)]


def test_padding_stops_at_limits_and_halfway_between_segments():
    assert pad_segments([(5, 20), (30, 40)], 0, 100, context_frames=10) == [(0, 25), (25, 50)]
