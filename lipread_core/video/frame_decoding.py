"""Decode the video stream of a file into frames with their times, at the file's own rate."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, dropwhile

import av
from av.video.frame import PictureType

from lipread_core.video.sources import FPS
from lipread_core.video.timeline import MPEG_FORMATS, Timeline

# These formats store one timestamp for each packet in decoding order, and no presentation times.
DECODING_ORDER_FORMATS = {"avi", "asf"}
MAX_ENCODER_DELAY_FRAMES = 5  # Xvid writes a few empty packets after the first frame.


@dataclass(frozen=True)
class TimedFrame:
    """A decoded frame.

    Attributes:
        frame: The pixels, as they are stored.
        time: The time at which a player shows it, in seconds.
        duration: Its declared duration in seconds.
        pixel_aspect_ratio: The width of a pixel divided by its height.
    """

    frame: av.VideoFrame
    time: float
    duration: float
    pixel_aspect_ratio: float


class FrameDecoder:
    """Decode the video of a `timeline`, and record damage instead of raising.

    Args:
        timeline: The open file's timeline.
        thread_count: The number of decoder threads, or 0 for all cores.
        fps: The frame rate of a raw stream without timestamps. None uses the decoder's rate.

    Attributes:
        is_damaged: Whether a packet or a frame was corrupt.
        output_delay: The seconds that are subtracted from timestamps in decoding order, if any.
    """

    def __init__(self, timeline: Timeline, thread_count: int, fps: float | None) -> None:
        self.timeline = timeline
        self.fps = fps
        self.is_damaged = False
        self.stream = timeline.file.video
        self.codec = self.stream.codec_context
        self.codec.thread_count = thread_count
        self.codec.thread_type = "SLICE" if thread_count else "AUTO"
        self._first_codec_ratio: float | None = None
        self._has_decoding_times = timeline.file.container.format.name in DECODING_ORDER_FORMATS
        self.output_delay: float | None = None
        self._keyframe_times: list[float] = []  # Of the first two keyframes since the last seek.

    def iter_frames(self) -> Iterator[TimedFrame]:
        """Yield every frame of a file that has not been read yet."""
        return self._iter_timed_frames(self._decode_packets(self._iter_packets()))

    def seek_frames(self, time: float) -> Iterator[TimedFrame] | None:
        """Seek, after `iter_frames` has yielded the file's first frame.

        Args:
            time: The time in seconds.

        Returns:
            The frames from one at or before `time` on, or None if no seek finds such a frame.
        """
        for _ in self.timeline.iter_seek_attempts(time):
            packets = dropwhile(lambda packet: not packet.is_keyframe, self._iter_packets())
            frames = self._iter_timed_frames(self._decode_packets(packets), is_after_seek=True)
            first_frame = self._find_intact_frame(frames, time)
            self.is_damaged = False  # References to skipped frames are not damage.
            if first_frame:
                return chain([first_frame], frames)
        return None

    def _find_intact_frame(self, frames: Iterator[TimedFrame], time: float) -> TimedFrame | None:
        """Skip the `frames` that depend on data from before a seek. Give up after `time`."""
        for timed_frame in frames:
            if timed_frame.time > time:
                break
            # In an open GOP, B-frames before the I-frame refer to the previous GOP. With intra
            # refresh there are no I-frames, and the image is complete at the second keyframe.
            is_refreshed = (
                len(self._keyframe_times) > 1 and timed_frame.time >= self._keyframe_times[1]
            )
            is_intra = timed_frame.frame.pict_type == PictureType.I
            if (is_intra or is_refreshed) and not math.isnan(timed_frame.time):
                return timed_frame
        return None

    def _iter_packets(self) -> Iterator[av.Packet]:
        try:
            yield from self.timeline.iter_packets(self.stream)
        except av.FFmpegError:
            self.is_damaged = True

    def _decode_packets(self, packets: Iterator[av.Packet]) -> Iterator[av.VideoFrame]:
        self._keyframe_times.clear()
        # An empty packet repeats a frame, but would stop the decoder. None flushes the decoder.
        for packet in chain((packet for packet in packets if packet.size), [None]):
            if packet is not None:
                self._record_keyframe_time(packet)
            try:
                frames = self.codec.decode(packet)
            except av.FFmpegError:
                self.is_damaged = True
                continue
            for frame in frames:
                self.is_damaged |= frame.is_corrupt
                yield frame

    def _record_keyframe_time(self, packet: av.Packet) -> None:
        timestamp = packet.dts if packet.pts is None else packet.pts
        if packet.is_keyframe and timestamp is not None and len(self._keyframe_times) < 2:
            self._keyframe_times.append(self.timeline.convert_timestamp(timestamp, self.stream))

    def _iter_timed_frames(
        self, frames: Iterator[av.VideoFrame], is_after_seek: bool = False
    ) -> Iterator[TimedFrame]:
        # A frame without a timestamp follows the previous one. After a seek, that time is unknown.
        time = math.nan if is_after_seek else 0.0
        pixel_aspect_ratio = None
        for frame in frames:
            duration = self._get_duration(frame)
            if (frame_time := self._get_time(frame, duration)) is not None:
                time = frame_time
            # The decoder is ahead of its output, but the ratio changes only at a keyframe.
            if frame.key_frame or pixel_aspect_ratio is None:
                pixel_aspect_ratio = self._get_pixel_aspect_ratio()
            yield TimedFrame(frame, time, duration, pixel_aspect_ratio)
            time += duration

    def _get_duration(self, frame: av.VideoFrame) -> float:
        if self.fps:
            return 1 / self.fps
        if self._has_decoding_times:  # The declared duration excludes empty packets.
            return 1 / float(self.stream.guessed_rate or FPS)
        return frame.duration * float(self.stream.time_base or 0) or 1 / FPS

    def _get_time(self, frame: av.VideoFrame, duration: float) -> float | None:
        timestamp = frame.dts if self._has_decoding_times else frame.best_effort_timestamp
        if timestamp is None or not self.timeline.file.has_timestamps:
            return None
        time = self.timeline.convert_timestamp(timestamp, self.stream)
        if not (self._has_decoding_times and self.codec.reorder_depth):
            return time
        # `dts` is that of the packet that released the frame, which B-frames make a later one.
        if self.output_delay is None:
            self.output_delay = self.codec.reorder_depth * duration
            first_delay = time - min(self._keyframe_times, default=time)
            # A longer delay means that the video starts after the audio.
            if first_delay < self.output_delay + MAX_ENCODER_DELAY_FRAMES * duration:
                self.output_delay = first_delay
        return time - self.output_delay

    def _get_pixel_aspect_ratio(self) -> float:
        """Return the container's ratio, which overrides the codec's until the latter changes."""
        codec_ratio = float(self.codec.sample_aspect_ratio or 1)
        self._first_codec_ratio = self._first_codec_ratio or codec_ratio
        # MPEG-TS and MPEG-PS store no ratio, and report that of an arbitrary frame.
        is_codec_only = self.timeline.file.container.format.name in MPEG_FORMATS
        if is_codec_only or codec_ratio != self._first_codec_ratio:
            return codec_ratio
        return float(self.stream.sample_aspect_ratio or 1)
