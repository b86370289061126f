"""Unlabelled clips of other languages, for adaptation. Nothing here reads a text or a word time."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from lipread_core.data.batches import stack_clips
from lipread_core.data.dataset import Dataset
from lipread_core.data.leakage import TrainingRecord
from lipread_core.data.preprocessing import View
from lipread_core.data.sampling import get_balanced_order
from lipread_core.data.track_cache import TrackCache
from lipread_core.utils.errors import LipreadError
from lipread_core.video.crops import TRACK_SIZE
from lipread_core.video.motion import compute_motion_curve
from lipread_core.video.mouth_tracks import pad_to_square

SEARCH_LENGTH_FACTOR = 4  # A segment is selected from a range this many times its length.


class MatchedTrackCache(TrackCache):
    """Support tracks with the aspect ratio and the resolution of the target dataset.

    Without this matching, the language discriminator could identify the camera instead.

    Args:
        dataset: The support dataset.
        view: The model's view.
        target: The labelled dataset.
        zoom: The factor by which to enlarge the support mouths.

    Attributes:
        crop_size: The (width, height) of the centre crop of a support frame.
        resolution: The (width, height) that the crop is reduced to, before it is made square.
    """

    def __init__(self, dataset: Dataset, view: View, target: Dataset, zoom: float) -> None:
        target_clips = target.get_split("train")
        if target_clips.empty:
            target_clips = target.clips
        height, width = target_clips[["height", "width"]].median()
        max_side = max(height, width)
        self.crop_size = (
            round(width / max_side * TRACK_SIZE / zoom),
            round(height / max_side * TRACK_SIZE / zoom),
        )
        scale = min(1, TRACK_SIZE / max_side)
        self.resolution = round(width * scale), round(height * scale)
        super().__init__(dataset, view, transform_key=(self.crop_size, self.resolution))

    def read(self, row: int, start_frame: int = 0, stop_frame: int | None = None) -> np.ndarray:
        """Decode frames as `TrackCache.read` does, and match them to the target."""
        frames = super().read(row, start_frame, stop_frame)
        if self.view.crop.region == "face":  # Whole faces have the same framing in every dataset.
            return frames
        return np.stack([self._match_frame(frame) for frame in frames])

    def _match_frame(self, frame: np.ndarray) -> np.ndarray:
        centre = (TRACK_SIZE - 1) / 2
        patch = cv2.getRectSubPix(frame, self.crop_size, (centre, centre))
        return pad_to_square(cv2.resize(patch, self.resolution, interpolation=cv2.INTER_AREA))


class SupportSegment(NamedTuple):
    """A position in a support clip.

    Attributes:
        source_index: The index of the clip's dataset in `SupportSampler.sources`.
        row: The clip's row in that dataset's manifest.
        frame_count: The length of the clip.
        position: The relative position in the clip, in [0, 1).
    """

    source_index: int
    row: int
    frame_count: int
    position: float


class SupportSampler:
    """Samples batches from a seeded subset of each support dataset, balanced over its speakers.

    Args:
        sources: The tracks of each support dataset.
        target: The labelled dataset. Clips of its validation and test splits are never sampled.
        segment_count: The number of segments to select from each support dataset.
        seed: The seed of the subset.

    Attributes:
        segments: The subset.

    Raises:
        LipreadError: If a support dataset has no usable training clip.
    """

    def __init__(
        self, sources: list[MatchedTrackCache], target: Dataset, segment_count: int, seed: int
    ) -> None:
        self.sources = sources
        self.segments: list[SupportSegment] = []
        held_out = TrainingRecord().add_dataset(target, "val").add_dataset(target, "test")
        rng = np.random.default_rng(seed)
        for source_index, tracks in enumerate(sources):
            clips = tracks.dataset.get_split("train")
            clips = clips.drop(list(held_out.find_rows(tracks.dataset, "train")))
            if clips.empty:
                raise LipreadError(
                    f"{tracks.dataset.name!r} has no training clips to use for adaptation: "
                    "choose another `support` dataset."
                )
            order = get_balanced_order(clips["speaker"].tolist(), seed)
            indices = np.resize(order, segment_count)  # Repeats the clips if there are too few.
            for row, frame_count in clips["frames"].iloc[indices].items():
                self.segments.append(SupportSegment(source_index, row, frame_count, rng.random()))

    def sample_batch(self, batch_size: int, length: int, seed: list[int]) -> tuple[Tensor, Tensor]:
        """Sample and read segments of the subset.

        Args:
            batch_size: The number of segments, B.
            length: The number of frames in each, T.
            seed: The seed of the sample.

        Returns:
            The frames, uint8 (B, T, C, H, W), and each segment's index (B,) in `sources`.
        """
        segment_count = len(self.segments)
        rng = np.random.default_rng(seed)
        indices = rng.choice(segment_count, batch_size, replace=batch_size > segment_count)
        segments = [self.segments[index] for index in indices]
        clips = [self._read_segment(segment, length) for segment in segments]
        source_indices = torch.tensor([segment.source_index for segment in segments])
        return stack_clips(clips), source_indices

    def _read_segment(self, segment: SupportSegment, length: int) -> np.ndarray:
        """Read the `length` frames with the most motion near `segment`. Silence has no language."""
        search_frames = SEARCH_LENGTH_FACTOR * length
        search_start = round(segment.position * max(0, segment.frame_count - search_frames))
        search_stop = min(segment.frame_count, search_start + search_frames)
        track = self.sources[segment.source_index](segment.row, search_start, search_stop)
        max_start = len(track) - length
        if max_start <= 0:  # Centre a short track, and repeat its edge frames.
            return track[(np.arange(length) + max_start // 2).clip(0, len(track) - 1)]
        window_motion = np.convolve(compute_motion_curve(track)[1:], np.ones(length - 1), "valid")
        # The offset varies the frames of a clip that is selected more than once.
        offset = round((segment.position - 0.5) * length / 2)
        start_frame = min(max(0, int(window_motion.argmax()) + offset), max_start)
        return track[start_frame : start_frame + length]
