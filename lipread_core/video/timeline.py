"""The time that a player shows, which a file's frames, audio and duration share."""

from collections.abc import Iterator
from contextlib import suppress

import av

from lipread_core.video.containers import MediaFile
from lipread_core.video.frame_limits import check_duration
from lipread_core.video.packet_index import PacketIndex, read_packet_index

MIN_SEEK_SECONDS = 2  # An earlier time is reached by reading from the beginning.
# These formats have no index of their own, and a search by timestamp fails if timestamps restart.
MPEG_FORMATS = {"mpegts", "mpeg"}
# As in broadcast formats, timestamps can restart, and the declared duration is unreliable.
STREAMING_FORMATS = {"matroska,webm", "flv", "asf"}


class Timeline:
    """Read and seek the packets of an open `file`, in seconds from the start of playback.

    Attributes:
        origin: The timestamp of time 0, in seconds: where the audio or the video starts.
        index: The result of scanning the file, or None if its format has no discontinuities.
        duration: The duration in seconds, or None if only decoding can determine it.

    Raises:
        LipreadError: If the duration exceeds the limit.
    """

    def __init__(self, file: MediaFile) -> None:
        self.file = file
        self.index: PacketIndex | None = None
        is_streamed = file.is_broadcast_format or file.container.format.name in STREAMING_FORMATS
        if is_streamed and file.has_timestamps:
            self.index = read_packet_index(file.path)
        self.origin = self._find_origin()
        self.duration = self._find_duration()
        self._min_position = 0
        check_duration(file.path.name, self.duration or 0)

    def iter_packets(self, stream: av.stream.Stream) -> Iterator[av.Packet]:
        """Yield the packets of `stream` from the current position, with continuous timestamps."""
        position = 0
        for packet in self.file.container.demux(stream):
            position = packet.pos or position
            if position < self._min_position:
                continue
            if self.index and (offset := self.index.get_offset(stream.type, position)):
                offset_ticks = round(offset / packet.time_base)
                if packet.pts is not None:
                    packet.pts += offset_ticks
                if packet.dts is not None:
                    packet.dts += offset_ticks
            yield packet

    def convert_timestamp(self, timestamp: int, stream: av.stream.Stream) -> float:
        """Return the time in seconds of a `timestamp` of `stream` from `iter_packets`."""
        return timestamp * float(stream.time_base or 0) - self.origin

    def get_declared_video_end(self) -> float:
        """Return the time at which the video ends according to the file's header, or else 0."""
        video = self.file.video
        if self.index or not self.file.has_timestamps or not video.duration:
            return 0.0
        return self.convert_timestamp((video.start_time or 0) + video.duration, video)

    def iter_seek_attempts(self, time: float) -> Iterator[None]:
        """Seek to `time`, and further back at each later iteration.

        A demuxer may seek past the requested time, and decoding may need earlier packets. The
        caller stops once it reads data from before `time`. If the attempts end first, it must
        read the file from the beginning.
        """
        margin = 0
        while self.file.has_timestamps and time - margin >= MIN_SEEK_SECONDS:
            with suppress(av.FFmpegError):
                self._seek(time - margin + self.origin)
                yield
            margin = 2 * margin + 1

    def _seek(self, timestamp: float) -> None:
        container, video = self.file.container, self.file.video
        if self.index and container.format.name in MPEG_FORMATS:
            # The demuxer mistimes the first packets after a seek, so start a keyframe earlier.
            self._min_position, previous_position = self.index.find_keyframe_positions(timestamp)
            container.seek(previous_position, unsupported_byte_offset=True)
            return
        if self.index and self.index.segments["video"]:
            # The container's own index covers only the first segment.
            timestamp = min(timestamp, self.index.segments["video"][0].end)
        container.seek(int(timestamp / (video.time_base or 1)), stream=video)

    def _find_origin(self) -> float:
        file = self.file
        if file.is_broadcast_format:  # Its other programmes have unrelated clocks.
            start_times = [
                float(stream.start_time * stream.time_base)
                for stream in (file.video, file.audio)
                if stream and stream.start_time is not None and stream.time_base
            ]
        else:
            start_times = [(file.container.start_time or 0) / av.time_base]
        if self.index and self.index.keyframes:  # Opening a file may not reach any video packet.
            start_times.append(self.index.keyframes[0][0])
        return min(start_times, default=0.0)

    def _find_duration(self) -> float | None:
        if self.index and self.index.segments["video"]:
            segments = self.index.segments["video"] + self.index.segments["audio"]
            return max(segment.end + segment.offset for segment in segments) - self.origin
        if self.file.container.duration and self.file.has_timestamps:
            return self.file.container.duration / av.time_base
        return None
