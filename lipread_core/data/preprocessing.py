"""The preprocessing parameters of a model. They are saved with its weights."""

from typing import Literal

import cv2
import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from lipread_core.data.examples import Word
from lipread_core.utils.settings import Fraction, Settings
from lipread_core.video.crops import TRACK_SIZE, Crop


class View(Settings):
    """The part of a track that a model receives, and its normalization.

    Attributes:
        crop: The region of the face that the track covers.
        scaled: The side that the track is resized to, in pixels.
        size: The (height, width) of the centre crop of the resized track.
        window: The number of frames around a word.
        longest: A clip with more frames than this is divided, where word times allow it.
        mean: The pixel mean for normalization, on a scale of 0 to 1.
        std: The pixel standard deviation for normalization.
        standardise: Whether to use each clip's mean and standard deviation instead.
        remove_still: The fraction of the running mean frame to subtract. This removes static
            appearance and preserves motion.
        marks: The rule of the boundary mask. See `build_boundary_mask`.
    """

    crop: Crop = Crop()
    scaled: PositiveInt = TRACK_SIZE
    size: tuple[PositiveInt, PositiveInt] = (88, 88)
    window: int = Field(29, ge=3, le=250)
    longest: PositiveInt = 250
    mean: float = 0.421
    std: PositiveFloat = 0.165
    standardise: bool = False
    remove_still: Fraction = 0
    marks: Literal["overlap", "mpc001", "vipl"] = "overlap"

    @model_validator(mode="after")
    def _check_size(self) -> "View":
        if max(self.size) > self.scaled:
            raise ValueError(f"size {self.size} is larger than scaled ({self.scaled})")
        return self

    def scale_frames(self, track: np.ndarray) -> np.ndarray:
        """Resize a track.

        Args:
            track: Frames (T, S, S) or (T, S, S, 3).

        Returns:
            The frames with S equal to `scaled`. If they have that size, this is `track` itself.
        """
        if track.shape[1] == self.scaled:
            return track
        size = self.scaled, self.scaled
        return np.stack([cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in track])

    @property
    def channel_count(self) -> int:
        """3 for RGB, or 1 for greyscale."""
        return 3 if self.crop.colour else 1

    @property
    def crop_origin(self) -> tuple[int, int]:
        """The (top, left) pixel of the centre crop."""
        height, width = self.size
        return (self.scaled - height) // 2, (self.scaled - width) // 2

    def build_boundary_mask(self, word: Word) -> np.ndarray:
        """Mark the frames of a window that belong to its word.

        The "overlap" rule gives each frame the fraction of it that the word covers. "mpc001" and
        "vipl" centre a binary mask, because an imported model needs the rule it was trained with.

        Args:
            word: The word, timed from the window's first frame.

        Returns:
            Values (window,) in [0, 1].
        """
        half_duration = round((word.end - word.start) / 2, 3)
        start, end = word.start, word.end
        if self.marks == "mpc001":
            start = self.window // 2 - 1 - int(half_duration)
            end = self.window // 2 + 1 + int(half_duration)
        elif self.marks == "vipl":
            start = int(self.window / 2 - half_duration)
            end = int(self.window / 2 + half_duration)
        frame_indices = np.arange(self.window)
        overlaps = np.minimum(frame_indices + 1, end) - np.maximum(frame_indices, start)
        return overlaps.clip(0, 1)
