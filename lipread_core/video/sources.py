"""The interface that every kind of video has: frames at 25 fps, and any audio."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import cv2
import numpy as np

from lipread_core.utils.errors import LipreadError

FPS = 25


class Frame(ABC):
    """An upright image with square pixels. It is converted only when its pixels are requested."""

    @abstractmethod
    def to_rgb(self) -> np.ndarray:
        """Return the image as uint8 (H, W, 3)."""

    def to_luma(self) -> np.ndarray:
        """Return the brightness as uint8 (H, W), in the cheapest way.

        The grey levels are consistent within a video, but not between formats. They serve
        tracking, and never a model. The array may be a view, so do not modify it.
        """
        return cv2.cvtColor(self.to_rgb(), cv2.COLOR_RGB2GRAY)


class ArrayFrame(Frame):
    """A frame whose RGB `image` (H, W, 3) is in memory."""

    def __init__(self, image: np.ndarray) -> None:
        self.image = image

    def to_rgb(self) -> np.ndarray:
        return self.image


class VideoSource(ABC):
    """A sequence of frames of one size, at 25 fps. It can be iterated repeatedly.

    Attributes:
        name: The name used in messages.
        warnings: The problems found during the last iteration.
        landmarks: The landmarks of `FaceTrack`, or None if the face must be tracked.
        face_detected: With `landmarks`, which frames (T,) show the face. None means all.
        assumes_fps: Whether the source has no timestamps, and 25 fps was assumed.
    """

    name: str
    warnings: list[str]
    landmarks: np.ndarray | None = None
    face_detected: np.ndarray | None = None
    assumes_fps: bool = False

    @abstractmethod
    def iter_lazy_frames(self) -> Iterator[Frame]:
        """Yield the frames. Each stays valid after later ones are read."""

    def iter_frames(self) -> Iterator[np.ndarray]:
        """Yield the frames as RGB arrays (H, W, 3)."""
        return (frame.to_rgb() for frame in self.iter_lazy_frames())

    def iter_audio(self) -> Iterator[np.ndarray]:
        """Yield the audio from the first frame on, as mono float32 chunks at 16 kHz.

        A source without readable audio yields nothing. The audio may end before the frames do.
        """
        return iter(())


def build_too_short_error(source: VideoSource) -> LipreadError:
    """Return the error for a `source` that has no frame in the requested range."""
    return LipreadError(f"{source.name} ends before the requested time: check the times.")
