from itertools import chain, pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from lipread_core.data.examples import Word
from lipread_core.text.utterances import group_utterances


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.tuples(st.floats(0, 2), st.floats(0, 1)), max_size=40))
def test_utterances_preserve_word_order_and_respect_limits(pauses_and_durations):
    times = np.cumsum(pauses_and_durations).reshape(-1, 2).tolist()
    words = [Word("w", start, end) for start, end in times]
    utterances = group_utterances(words, min_pause=1.5, max_duration=4)
    assert list(chain(*utterances)) == words
    for utterance in utterances:
        assert utterance[-1].end - utterance[0].start <= 4
        assert all(next_word.start - word.end < 1.5 for word, next_word in pairwise(utterance))
