import numpy as np
import pytest
import torch

from lipread_core.data.augmentation import AugmentConfig
from lipread_core.data.batches import build_epoch_batches, collate_examples
from lipread_core.data.examples import Example, Word, build_frame_labels, merge_overlapping_examples
from lipread_core.data.preprocessing import View

VIEW = View(scaled=4, size=(4, 4))
WORDS = Word("a", 2, 7), Word("b", 20, 25), Word("c", 40, 48)
EXAMPLES = [Example(0, 50, (word,), WORDS) for word in WORDS]


def read_frames(row, start_frame, stop_frame):
    """Return frames whose pixels all equal the frame's index."""
    indices = np.arange(start_frame, stop_frame, dtype=np.uint8)
    return indices[:, None, None] * np.ones((4, 4), np.uint8)


def get_window_frame_indices(batch):
    indices = batch.frames[:, :, 0, 0, 0]
    return indices if batch.window_indices is None else indices.flatten()[batch.window_indices]


def test_window_is_centred_on_word_and_repeats_edge_frame():
    batch = collate_examples(EXAMPLES[:2], read_frames, VIEW)
    expected = [[0] * 10 + list(range(19)), list(range(8, 37))]
    assert get_window_frame_indices(batch).tolist() == expected
    assert batch.boundaries[1].tolist() == [0] * 12 + [1] * 5 + [0] * 12


def test_merged_examples_give_same_windows_with_fewer_frames():
    separate = collate_examples(EXAMPLES, read_frames, VIEW)
    merged = collate_examples(merge_overlapping_examples(EXAMPLES, 29), read_frames, VIEW)
    assert torch.equal(get_window_frame_indices(separate), get_window_frame_indices(merged))
    assert torch.equal(separate.boundaries, merged.boundaries)
    assert merged.frames.numel() < separate.frames.numel()


@pytest.mark.parametrize("seed", range(5))
def test_labels_stay_aligned_under_speed_augmentation(seed):
    examples = merge_overlapping_examples(EXAMPLES, 29)
    batch = collate_examples(examples, read_frames, VIEW, AugmentConfig(speed=0.4), [seed])
    windows = get_window_frame_indices(batch)
    for window, mask, timed_words, word in zip(
        windows, batch.boundaries, batch.timed_words, WORDS, strict=True
    ):
        labels = np.array(build_frame_labels(timed_words, 29, names_words=True))
        for word_frames in window[mask == 1], window[labels == word.text]:
            assert word.start <= word_frames.min() <= word.start + 2
            assert word.end - 3 <= word_frames.max() < word.end


@pytest.mark.parametrize(("rule", "start", "stop"), [("mpc001", 8, 20), ("vipl", 9, 19)])
def test_boundary_mask_matches_published_rule(rule, start, stop):
    mask = View(marks=rule).build_boundary_mask(Word("", 9.5, 19.5))
    assert np.flatnonzero(mask).tolist() == list(range(start, stop))


def test_epoch_contains_every_example_once():
    batches = build_epoch_batches(EXAMPLES * 11, 8, [0])
    assert sorted(np.concatenate(batches)) == list(range(33))
    assert {len(batch) for batch in batches} == {6, 7}
