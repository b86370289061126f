"""Seeded, class-balanced subsets."""

import random
from collections import Counter
from collections.abc import Sequence

from lipread_core.data.manifest import Clip
from lipread_core.utils.errors import LipreadError

PAPER_A_SPLIT_SIZES = {"train": 848, "val": 120, "test": 121}


def get_balanced_order(labels: Sequence[str], seed: int = 0) -> list[int]:
    """Shuffle indices so that every prefix is as balanced over the labels as possible.

    Args:
        labels: The label of each item.
        seed: The seed of the shuffle.

    Returns:
        A permutation of `range(len(labels))`.
    """
    order = list(range(len(labels)))
    random.Random(seed).shuffle(order)
    label_counts: Counter[str] = Counter()
    rank_within_label = {}
    for index in order:
        rank_within_label[index] = label_counts[labels[index]]
        label_counts[labels[index]] += 1
    return sorted(order, key=rank_within_label.__getitem__)


def sample_clips(clips: list[Clip], limit: int) -> list[Clip]:
    """Select a seeded subset that is balanced over the texts, in Paper A's split proportions.

    Args:
        clips: Clips with assigned splits.
        limit: The size of the subset.

    Returns:
        At most `limit` clips, ordered by split.

    Raises:
        LipreadError: If `limit` is below 3.
    """
    if limit < 3:
        raise LipreadError(f"`limit` is {limit}: use at least 3, one clip for each split.")
    total_size = sum(PAPER_A_SPLIT_SIZES.values())
    val_count = max(1, round(limit * PAPER_A_SPLIT_SIZES["val"] / total_size))
    test_count = max(1, round(limit * PAPER_A_SPLIT_SIZES["test"] / total_size))
    counts = {"train": limit - val_count - test_count, "val": val_count, "test": test_count}
    subset = []
    for split, count in counts.items():
        candidates = [clip for clip in clips if clip.split == split]
        order = get_balanced_order([clip.text for clip in candidates])
        subset += [candidates[index] for index in sorted(order[:count])]
    return subset
