"""Scan a file's packets for timestamp discontinuities and keyframes, without decoding them.

A camcorder's or a broadcast's clock can restart or jump, and joining files has the same effect.
As in ffmpeg, the part after a discontinuity is shifted so that it continues the part before it.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import av

from lipread_core.video.containers import open_media_file

# ffmpeg's thresholds. A smaller forward jump is a dropout, during which time continues.
MAX_FORWARD_JUMP_SECONDS = 10
MAX_BACKWARD_JUMP_SECONDS = 0.1


@dataclass
class Segment:
    """Consecutive packets of one stream with continuous timestamps.

    Attributes:
        first_position: The byte position of the first packet.
        last_position: The byte position of the last packet.
        start: The earliest timestamp, in seconds.
        end: The latest timestamp plus its packet's duration, in seconds.
        offset: The seconds to add to each timestamp, so that it continues the previous segment.
        keyframes: The timestamp and the byte position of each keyframe of a video stream.
    """

    first_position: int
    last_position: int
    start: float
    end: float
    offset: float = 0.0
    keyframes: list[tuple[float, int]] = field(default_factory=list)


@dataclass(frozen=True)
class PacketIndex:
    """The result of a scan.

    Attributes:
        segments: The segments in file order, for "video" and for "audio".
        keyframes: The shifted timestamp and the byte position of each keyframe, in time order.
    """

    segments: dict[str, list[Segment]]
    keyframes: list[tuple[float, int]]

    def get_offset(self, stream_type: str, position: int) -> float:
        """Return the seconds to add to the timestamps of the packet at byte `position`."""
        segments = self.segments[stream_type]
        return segments[_find_segment(segments, position)].offset if segments else 0.0

    def find_keyframe_positions(self, timestamp: float) -> tuple[int, int]:
        """Return the byte positions of the last keyframe up to `timestamp`, and of one before it.

        A position is 0 if there is no such keyframe.
        """
        count = bisect_right(self.keyframes, timestamp, key=lambda keyframe: keyframe[0])
        positions = (self.keyframes[index][1] for index in reversed(range(count)))
        last_position = next(positions, 0)
        return last_position, next((other for other in positions if other < last_position), 0)


def read_packet_index(path: Path) -> PacketIndex:
    """Return the index of the file at `path`, which each process scans only once."""
    status = path.stat()
    return _scan_file(path.resolve(), (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=16)  # Every clip of a long recording opens the same file.
def _scan_file(path: Path, file_version: tuple[int, ...]) -> PacketIndex:
    """Build the index. `file_version` serves only as part of the cache key."""
    with open_media_file(path) as file:
        streams = [stream for stream in (file.video, file.audio) if stream]
        scanners = {
            stream.index: _StreamScanner(stream, file.is_broadcast_format) for stream in streams
        }
        with suppress(av.FFmpegError):  # Decoding reports the damage.
            for packet in file.container.demux(*streams):
                scanners[packet.stream.index].add_packet(packet)
        video_segments = scanners[file.video.index].segments
        audio_segments = scanners[file.audio.index].segments if file.audio else []
    if video_segments:
        _assign_offsets(video_segments, audio_segments)
    keyframes = [
        (timestamp + segment.offset, position)
        for segment in video_segments
        for timestamp, position in segment.keyframes
    ]
    return PacketIndex({"video": video_segments, "audio": audio_segments}, sorted(keyframes))


class _StreamScanner:
    """Split the packets of `stream` into segments at timestamp discontinuities."""

    def __init__(self, stream: av.stream.Stream, is_broadcast_format: bool) -> None:
        self.segments: list[Segment] = []
        self.time_base = float(stream.time_base or 0)
        self.is_video = stream.type == "video"
        self.is_broadcast_format = is_broadcast_format
        self.position = 0
        self.decode_time = 0.0
        self.first_decode_time = 0.0
        self.latest_start = 0.0
        self.lacks_pts = False

    def add_packet(self, packet: av.Packet) -> None:
        # Only the first of the packets that share a unit of the container has a position.
        self.position = packet.pos or self.position
        duration = (packet.duration or 0) * self.time_base
        pts = None if packet.pts is None else packet.pts * self.time_base
        dts = None if packet.dts is None else packet.dts * self.time_base
        if pts is not None:
            start = pts
        elif dts is not None:
            start = dts
        elif self.segments and duration:
            start = dts = self.decode_time + duration
        else:
            return
        end = start + duration
        # The demuxer may extrapolate `dts` across a restart, so `pts` counts too.
        decode_time = start if dts is None else min(start, dts)
        if not self.segments or self._is_discontinuity(packet, start, decode_time):
            self.segments.append(Segment(self.position, self.position, start, end))
            self.first_decode_time = self.decode_time = decode_time
            self.latest_start = start
            self.lacks_pts = False
        segment = self.segments[-1]
        self.latest_start = max(self.latest_start, start)
        self.lacks_pts |= pts is None
        if self.lacks_pts:  # MPEG-PS omits many. Presentation lags decoding by a constant delay.
            end = max(end, decode_time + duration + segment.start - self.first_decode_time)
        if dts is not None:
            self.decode_time = decode_time
        segment.last_position = self.position
        segment.start = min(segment.start, start)
        segment.end = max(segment.end, end)
        if self.is_video and packet.is_keyframe:
            segment.keyframes.append((start, self.position))

    def _is_discontinuity(self, packet: av.Packet, start: float, decode_time: float) -> bool:
        end = self.segments[-1].end
        if self.is_broadcast_format:
            is_restart = decode_time < self.decode_time - MAX_BACKWARD_JUMP_SECONDS
            return is_restart or start > end + MAX_FORWARD_JUMP_SECONDS
        # Other formats may have no reliable `dts`, but B-frames never move a keyframe back. A
        # player shows their forward jumps as a still image.
        return packet.is_keyframe and start < self.latest_start - MAX_BACKWARD_JUMP_SECONDS


def _find_segment(segments: list[Segment], position: int) -> int:
    """Return the index of the segment that contains byte `position`."""
    return max(0, bisect_right(segments, position, key=lambda segment: segment.first_position) - 1)


def _assign_offsets(video_segments: list[Segment], audio_segments: list[Segment]) -> None:
    """Shift each video segment, and the audio that is interleaved with it, by the same offset."""
    interleaved_audio = defaultdict(list)
    for audio in audio_segments:
        middle_position = (audio.first_position + audio.last_position) // 2
        interleaved_audio[_find_segment(video_segments, middle_position)].append(audio)

    audio_end = -math.inf
    for index, video in enumerate(video_segments):
        previous = video_segments[index - 1]
        if index and any(_is_dropout(previous, video, audio) for audio in audio_segments):
            video.offset = previous.offset
        elif index:
            video.offset = previous.end + previous.offset - video.start
            # Audio that is longer than its video delays the next segment, or speech would be lost.
            audio_start = min((audio.start for audio in interleaved_audio[index]), default=math.inf)
            if audio_start + video.offset < audio_end - MAX_BACKWARD_JUMP_SECONDS:
                video.offset = audio_end - audio_start
        for audio in interleaved_audio[index]:
            audio.offset = video.offset
            audio_end = audio.end + audio.offset


def _is_dropout(before: Segment, after: Segment, audio: Segment) -> bool:
    """Return whether `audio` continues through the gap between two video segments."""
    middle_time = (before.end + after.start) / 2
    return (
        before.end < after.start
        and audio.start < middle_time < audio.end
        and audio.first_position < after.first_position
        and audio.last_position > before.last_position
    )
