"""Reference answers by exhaustive enumeration."""

import itertools
from collections import defaultdict

import numpy as np


def enumerate_ctc_alignments(log_probs, blank):
    """Map each token sequence to its alignments, and each of those to its probability."""
    frame_count, token_count = log_probs.shape
    alignments = defaultdict(dict)
    for path in itertools.product(range(token_count), repeat=frame_count):
        tokens = tuple(token for token, _ in itertools.groupby(path) if token != blank)
        alignments[tokens][path] = np.exp(log_probs[range(frame_count), path].sum())
    return alignments
