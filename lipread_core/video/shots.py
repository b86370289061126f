"""Detect the sudden change of the whole picture that a cut between shots causes."""

import statistics
from collections import deque

import cv2
import numpy as np

THUMBNAIL_PIXELS = 24
MIN_CUT_DIFFERENCE = 10  # The mean absolute difference between thumbnails, in grey levels.
# A pan or a moving body changes every frame by a similar amount, and a cut changes only one.
MIN_CUT_RATIO = 3
HISTORY_FRAMES = 5


class CutDetector:
    """Receives the frames of a video in order, and says which of them may start a new shot."""

    def __init__(self) -> None:
        self._thumbnail: np.ndarray | None = None
        self._differences: deque[float] = deque(maxlen=HISTORY_FRAMES)

    def detect_cut(self, luma: np.ndarray) -> bool:
        """Return whether the next frame, `luma` (H, W), differs suddenly from the last."""
        previous_thumbnail = self._thumbnail
        self._thumbnail = _build_thumbnail(luma)
        if previous_thumbnail is None:
            return False
        difference = float(np.abs(self._thumbnail - previous_thumbnail).mean())
        recent_difference = statistics.median(self._differences or [0])
        self._differences.append(difference)
        return difference > max(MIN_CUT_DIFFERENCE, MIN_CUT_RATIO * recent_difference)


def _build_thumbnail(luma: np.ndarray) -> np.ndarray:  # (H, W) -> (24, 24)
    # Sampling 16 pixels for each output pixel takes the same time at any resolution.
    sample_size = 4 * THUMBNAIL_PIXELS
    samples = cv2.resize(luma, (sample_size, sample_size), interpolation=cv2.INTER_NEAREST)
    thumbnail = cv2.resize(samples, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    return thumbnail - thumbnail.mean()  # A change of exposure is no cut.
