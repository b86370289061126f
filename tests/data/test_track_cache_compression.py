import numpy as np

from lipread_core.data.preprocessing import View
from lipread_core.data.track_cache import CompressedTrackCache, TrackCache


def test_compression_changes_part_of_training_split_only(drawn_dataset):
    plain = TrackCache(drawn_dataset, View())
    compressed = CompressedTrackCache(drawn_dataset, View(), fraction=0.5)
    clips = drawn_dataset.clips
    errors = np.array(
        [
            np.abs(compressed(row, 0, 20) - plain(row, 0, 20).astype(int)).mean()
            for row in clips.index
        ]
    )
    is_training = (clips["split"] == "train").to_numpy()
    assert 0.3 < (errors[is_training] > 0).mean() < 0.7
    assert not errors[~is_training].any()
    assert errors.max() < 8  # It is still the same picture.
