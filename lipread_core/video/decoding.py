"""Decode any video to upright RGB frames with square pixels, resampled by timestamp to 25 fps."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from lipread_core.utils.errors import LipreadError
from lipread_core.video.audio import iter_audio_chunks
from lipread_core.video.containers import open_media_file
from lipread_core.video.conversion import DecodedFrame, FrameConverter
from lipread_core.video.frame_decoding import FrameDecoder, TimedFrame
from lipread_core.video.frame_limits import check_duration
from lipread_core.video.image_sequences import CROPS_SUFFIX, CropFile, FrameDirectory, check_fps
from lipread_core.video.sources import FPS, Frame, VideoSource
from lipread_core.video.timeline import MIN_SEEK_SECONDS, Timeline

VIDEO_SUFFIXES = {".mp4", ".mpg", ".mpeg", ".mov", ".avi", ".mkv", ".webm", ".m4v", ".gif", ".wmv"}
VIDEO_SUFFIXES |= {".mts", ".m2ts", ".m2t", ".ts", ".3gp", ".3g2", ".ogv", ".ogm", ".flv", ".f4v"}
VIDEO_SUFFIXES |= {".mxf", ".mod", ".tod", ".vob", ".dv", ".asf", ".qt", ".divx", ".rm", ".rmvb"}
VIDEO_SUFFIXES |= {".m1v", ".m2v", ".mpe", ".mpv", ".y4m", ".nut", ".mjpg", ".mjpeg", ".apng"}
DURATION_TOLERANCE_SECONDS = 0.2
# Datasets store these warnings, and `is_read_warning` recognizes them by their text.
DAMAGED_WARNING = "The file is damaged or cut short: only its readable part was used."
ENDS_EARLY_WARNING = "The file ends early"


def is_read_warning(warning: str) -> bool:
    """Return whether `warning` reports that part of a file could not be decoded."""
    return DAMAGED_WARNING in warning or ENDS_EARLY_WARNING in warning


def open_video_source(
    path: Path,
    start_frame: int = 0,
    stop_frame: int | None = None,
    thread_count: int = 1,
    fps: float | None = None,
) -> VideoSource:
    """Open a range of frames of a video.

    Args:
        path: A video file, a directory of numbered images, or an `.npz` file of mouth crops.
        start_frame: The index of the first frame, at 25 fps from the time that a player shows as 0.
        stop_frame: The index after the last frame, or None for the end of the video.
        thread_count: The number of decoder threads, or 0 for all cores.
        fps: The frame rate of a source without timestamps: a directory, an `.npz` file or a raw
            stream such as `.mjpeg`. None assumes 25.

    Returns:
        The source. A video file is not decoded until it is iterated.

    Raises:
        LipreadError: If `path` does not exist or contains no images or crops, or if `fps` is
            invalid or is given for a file with timestamps.
    """
    if not path.exists():
        raise LipreadError(f"{path} does not exist: check the path.")
    check_fps(fps)
    if path.is_dir():
        return FrameDirectory(path, start_frame, stop_frame, fps)
    if path.suffix.lower() == CROPS_SUFFIX:
        return CropFile(path, start_frame, stop_frame, fps)
    return VideoFile(path, start_frame, stop_frame, thread_count, fps)


def read_duration(path: Path, fps: float | None = None) -> float:
    """Read the duration of a video.

    It ends where the audio or the video ends, whichever is later. A raw stream is decoded in full.

    Args:
        path: Any path that `open_video_source` accepts.
        fps: As in `open_video_source`.

    Returns:
        The duration in seconds.
    """
    source = open_video_source(path, fps=fps)
    if isinstance(source, VideoFile):
        with open_media_file(path) as file:
            if duration := Timeline(file).duration:
                return duration
    frame_count = sum(1 for _ in source.iter_lazy_frames())
    return frame_count / FPS


class VideoFile(VideoSource):
    """A file that PyAV decodes. See `open_video_source` for the arguments."""

    def __init__(
        self,
        path: Path,
        start_frame: int = 0,
        stop_frame: int | None = None,
        thread_count: int = 1,
        fps: float | None = None,
    ) -> None:
        self.path = path
        self.name = path.name
        self.thread_count = thread_count
        self.fps = fps
        self.start_frame = start_frame
        self.stop_frame = math.inf if stop_frame is None else stop_frame
        self.warnings = []
        if fps is not None:
            with open_media_file(path) as file:
                if file.has_timestamps:
                    raise LipreadError(
                        f"`fps` is {fps:g}, but {self.name} has its own timestamps: omit `fps`, "
                        "which is for directories of frames and .npz files."
                    )

    def iter_lazy_frames(self) -> Iterator[Frame]:
        self.warnings = []
        with ExitStack() as stack:
            decoder = self._open_decoder(stack)
            frames = decoder.iter_frames()
            first_frame = next(frames, None)
            if first_frame is None:
                raise LipreadError(f"{self.name} has no readable frame: export it again.")
            converter = FrameConverter(self.name, first_frame)
            frames = chain([first_frame], frames)
            if self.start_frame / FPS >= MIN_SEEK_SECONDS:
                if later_frames := decoder.seek_frames(self.start_frame / FPS):
                    frames = later_frames
                else:  # Only a newly opened file is certain to be at its beginning.
                    decoder = self._open_decoder(stack)
                    frames = decoder.iter_frames()
            yield from self._resample_frames(decoder, frames, converter)

    def iter_audio(self) -> Iterator[np.ndarray]:
        with suppress(LipreadError):
            yield from iter_audio_chunks(self.path, self.start_frame / FPS, self.stop_frame / FPS)

    def _open_decoder(self, stack: ExitStack) -> FrameDecoder:
        file = stack.enter_context(open_media_file(self.path))
        return FrameDecoder(Timeline(file), self.thread_count, self.fps)

    def _resample_frames(
        self, decoder: FrameDecoder, frames: Iterator[TimedFrame], converter: FrameConverter
    ) -> Iterator[Frame]:
        """Yield, for each output frame at 25 fps, the source frame that is nearest in time."""
        output_index = self.start_frame
        end = 0.0
        for frame, next_frame in pairwise(chain(frames, [None])):  # None marks the end.
            assert frame is not None
            if decoder.is_damaged:
                self.warnings = [DAMAGED_WARNING]
            end = frame.time + frame.duration
            # `frame` is the nearest frame until `switch_time`.
            switch_time = (frame.time + next_frame.time) / 2 if next_frame else end - 0.5 / FPS
            check_duration(self.name, next_frame.time if next_frame else end)
            lazy_frame = DecodedFrame(frame, converter)
            while output_index < self.stop_frame and output_index / FPS < switch_time + 1e-6:
                yield lazy_frame
                output_index += 1
            if output_index >= self.stop_frame:
                return

        declared_end = decoder.timeline.get_declared_video_end() - (decoder.output_delay or 0)
        if declared_end > end + DURATION_TOLERANCE_SECONDS:
            detail = f"{end:.1f} s of {declared_end:.1f} s were read."
            self.warnings = [f"{ENDS_EARLY_WARNING}: {detail}"]
