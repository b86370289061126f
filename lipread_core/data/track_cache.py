"""A dataset's tracks at a model's scale, cached in memory if they fit and streamed otherwise."""

from collections.abc import Hashable, Iterable
from functools import lru_cache

import numpy as np
import torch

from lipread_core.data.batches import prefetch_map
from lipread_core.data.dataset import Dataset
from lipread_core.data.preprocessing import View
from lipread_core.utils.progress import Progress
from lipread_core.video.encoding import add_compression_artifacts

MAX_CACHE_BYTES = 1_500_000_000
MAX_LOADER_THREADS = 8
CRF_RANGE = (26, 38)  # From the quality of a video call to well below it.


@lru_cache(maxsize=4)
def _get_shared_cache(*key: Hashable) -> dict[int, np.ndarray]:
    """Return the tracks by row for `key`. They outlive a run, so a sweep decodes them once."""
    return {}


class TrackCache:
    """A `FrameReader` for a dataset.

    Args:
        dataset: A prepared dataset.
        view: The model's view, which sets the crop and the scale.
        transform_key: Identifies the transform of a subclass that overrides `read`.

    Attributes:
        fits_in_memory: Whether all resized tracks take at most `MAX_CACHE_BYTES`.
    """

    def __init__(self, dataset: Dataset, view: View, transform_key: Hashable = None) -> None:
        self.dataset = dataset
        self.view = view
        frame_bytes = view.scaled**2 * view.channel_count
        self.fits_in_memory = dataset.clips["frames"].sum() * frame_bytes <= MAX_CACHE_BYTES
        self._cache = _get_shared_cache(dataset.fingerprint, view.crop, view.scaled, transform_key)

    def count_loader_threads(self, device: torch.device) -> int:
        """Return how many threads should load batches for a model on `device`."""
        # On a CPU with the tracks in memory, a loader would only take time from the model.
        has_idle_cores = device.type != "cpu" or not self.fits_in_memory
        return min(MAX_LOADER_THREADS, torch.get_num_threads()) if has_idle_cores else 0

    def __call__(self, row: int, start_frame: int, stop_frame: int) -> np.ndarray:
        """Return a range of frames of a track, resized to `view.scaled`.

        Args:
            row: The clip's row in the manifest.
            start_frame: The index of the first frame.
            stop_frame: The index after the last frame.

        Returns:
            uint8 (T, S, S) or (T, S, S, 3). It may be a view of the cache, so do not modify it.
        """
        if not self.fits_in_memory:
            return self.view.scale_frames(self.read(row, start_frame, stop_frame))
        return self._load_track(row)[start_frame:stop_frame]

    def _load_track(self, row: int) -> np.ndarray:
        if row not in self._cache:
            self._cache[row] = self.view.scale_frames(self.read(row))
        return self._cache[row]

    def read(self, row: int, start_frame: int = 0, stop_frame: int | None = None) -> np.ndarray:
        """Decode frames without resizing or caching them. See `Dataset.read_track`."""
        return self.dataset.read_track(row, start_frame, stop_frame, self.view.crop)

    def preload(self, rows: Iterable[int]) -> None:
        """Cache the tracks of `rows` using all cores, instead of on one while the model waits."""
        missing_rows = sorted(set(rows) - set(self._cache)) if self.fits_in_memory else []
        with Progress("Loading", len(missing_rows), "clip") as progress:
            for _ in prefetch_map(self._load_track, missing_rows, torch.get_num_threads()):
                progress.advance()


class CompressedTrackCache(TrackCache):
    """A `TrackCache` in which a fixed part of the training split is heavily compressed.

    Compression is too slow to repeat for every batch, so a clip has the same artifacts each epoch.

    Args:
        dataset: A prepared dataset.
        view: The model's view.
        fraction: The probability that a training clip is compressed.
    """

    def __init__(self, dataset: Dataset, view: View, fraction: float) -> None:
        super().__init__(dataset, view, transform_key=("compression", fraction))
        rng = np.random.default_rng(0)
        clip_count = len(dataset.clips)
        is_training = (dataset.clips["split"] == "train").to_numpy()
        self._is_compressed = is_training & (rng.random(clip_count) < fraction)
        self._crfs = rng.integers(*CRF_RANGE, clip_count, endpoint=True)

    def read(self, row: int, start_frame: int = 0, stop_frame: int | None = None) -> np.ndarray:
        """Decode frames as `TrackCache.read` does, and compress them if `row` was chosen."""
        frames = super().read(row, start_frame, stop_frame)
        if not self._is_compressed[row]:
            return frames
        return add_compression_artifacts(frames, self._crfs[row])
