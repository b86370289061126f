"""The splits of clips whose layout names none."""

from collections import Counter

from folder_samples import deterministic
from hypothesis import given
from hypothesis import strategies as st

from lipread_core.data.manifest import SPLITS, Clip
from lipread_core.data.splits import SplitOptions, assign_splits

# A recording's index, a speaker's index, and a word.
CLIP_FIELDS = st.tuples(st.integers(0, 12), st.integers(0, 7), st.sampled_from("abc"))


@deterministic
@given(st.lists(CLIP_FIELDS, min_size=1))
def test_splits_are_recording_disjoint_and_order_independent(rows):
    clips = [
        Clip(str(index), f"{recording}.mp4", word, speaker=f"p{speaker}", split="")
        for index, (recording, speaker, word) in enumerate(rows)
    ]
    assigned_clips = assign_splits(clips, SplitOptions())
    path_split_pairs = {(clip.path, clip.split) for clip in assigned_clips}
    assert len(path_split_pairs) == len({clip.path for clip in assigned_clips})
    assert assign_splits(clips[::-1], SplitOptions())[::-1] == assigned_clips
    assert any(clip.split == "train" for clip in assigned_clips)


def test_splits_are_stratified_by_word():
    take_counts = {"a": 200, "b": 20, "c": 3, "d": 1}
    clips = [
        Clip(f"{word}{index}", f"{word}{index}", word, split="")
        for word, take_count in take_counts.items()
        for index in range(take_count)
    ]
    counts = Counter((clip.text, clip.split) for clip in assign_splits(clips, SplitOptions()))
    expected = {"a": [140, 30, 30], "b": [14, 3, 3], "c": [1, 1, 1], "d": [1, 0, 0]}
    for word, expected_counts in expected.items():
        assert [counts[word, split] for split in SPLITS] == expected_counts
