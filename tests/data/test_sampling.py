from collections import Counter

import lipread_core as lr
from lipread_core.data.manifest import Clip
from lipread_core.data.sampling import sample_clips


def test_sample_clips_matches_paper_a_proportions_and_is_balanced():
    sizes = {"train": 8, "val": 2, "test": 2}
    clips = [
        Clip(f"{word_index}/{split}/{index}", "", f"word_index{word_index}", split=split)
        for word_index in range(500)
        for split in sizes
        for index in range(sizes[split])
    ]
    subset = sample_clips(clips, 1089)
    assert Counter(clip.split for clip in subset) == {"train": 848, "val": 120, "test": 121}
    assert Counter(Counter(clip.text for clip in subset if clip.split == "train").values()) == {
        2: 348,
        1: 152,
    }
    assert subset == sample_clips(clips, 1089)


def test_limit_samples_only_clips_with_listed_words(empty_home):
    dataset = lr.prepare("drawn", limit=6, words="aceasta,scoala")
    assert len(dataset.clips) == 6 and dataset.clips["text"].str.contains("aceasta|scoala").all()
