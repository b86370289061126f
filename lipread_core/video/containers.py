"""Open a video file with PyAV, and choose the streams that a player would play."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import cast

import av
from av.container import InputContainer
from av.stream import Disposition

from lipread_core.utils.errors import LipreadError
from lipread_core.video.frame_limits import check_frame_size

PICTURE_DISPOSITIONS = Disposition.attached_pic | Disposition.timed_thumbnails
NO_TIMESTAMPS_FLAG = cast(int, av.format.Flags.no_timestamps.value)
DISCONTINUITY_FLAG = cast(int, av.format.Flags.ts_discont.value)
PROBE_PACKET_COUNT = 1000
# A stream with less than this share of the packets of another video stream holds thumbnails.
MIN_PACKET_SHARE = 0.1


@dataclass(frozen=True)
class MediaFile:
    """An open file with its selected streams. `audio` is None if it has no audio stream."""

    path: Path
    container: InputContainer
    video: av.VideoStream
    audio: av.AudioStream | None

    @property
    def has_timestamps(self) -> bool:
        """False for a raw stream without a container, such as an `.mjpeg` file."""
        return not self.container.format.flags & NO_TIMESTAMPS_FLAG

    @property
    def is_broadcast_format(self) -> bool:
        """Whether timestamps are readings of a clock that may jump, as in MPEG-TS and MPEG-PS."""
        return bool(self.container.format.flags & DISCONTINUITY_FLAG)


@contextmanager
def open_media_file(path: Path) -> Iterator[MediaFile]:
    """Open and validate a video file.

    Args:
        path: The video file.

    Yields:
        The open file.

    Raises:
        LipreadError: If the file is unreadable, has no video stream, or its frames are too large.
    """
    with _open_container(path) as container:
        video = _select_video_stream(path, container)
        check_frame_size(path.name, video.width, video.height)
        yield MediaFile(path, container, video, _select_audio_stream(container, video))


def _open_container(path: Path) -> InputContainer:
    if path.stat().st_size == 0:
        raise LipreadError(f"{path.name} is empty (0 bytes): copy or export it again.")
    options = {
        # A playlist with a video's suffix must not cause network requests.
        "protocol_whitelist": "file",
        # PyAV generates missing timestamps by default, in the wrong order if there are B-frames.
        "fflags": "-genpts",
    }
    try:
        return av.open(path.resolve(), container_options=options, metadata_errors="ignore")
    except av.FFmpegError as error:
        raise LipreadError(
            f"{path.name} cannot be read as video ({error.strerror}): "
            "it may be truncated, or not a video. Export it again."
        ) from None


def _select_video_stream(path: Path, container: InputContainer) -> av.VideoStream:
    """Return the default stream, or else the largest, among those that are not thumbnails."""
    streams = [
        stream
        for stream in container.streams.video
        if stream.codec_context and not stream.disposition & PICTURE_DISPOSITIONS
    ]
    if not streams:
        raise LipreadError(f"{path.name} has no video stream: choose a video file.")
    if len(streams) > 1:
        packet_counts = _count_leading_packets(path, [stream.index for stream in streams])
        min_count = MIN_PACKET_SHARE * max(packet_counts.values(), default=0)
        streams = [stream for stream in streams if packet_counts[stream.index] >= min_count]
    return max(streams, key=lambda stream: (_is_default(stream), stream.width * stream.height))


def _count_leading_packets(path: Path, stream_indices: list[int]) -> Counter[int]:
    packet_counts: Counter[int] = Counter()
    with _open_container(path) as container, suppress(av.FFmpegError):
        packets = islice(container.demux(stream_indices), PROBE_PACKET_COUNT)
        packet_counts.update(packet.stream.index for packet in packets if packet.size)
    return packet_counts


def _select_audio_stream(container: InputContainer, video: av.VideoStream) -> av.AudioStream | None:
    """Return the default stream, or else the first after `video`, which shares its programme."""
    streams = [stream for stream in container.streams.audio if stream.codec_context]
    return max(
        streams, key=lambda stream: (_is_default(stream), stream.index > video.index), default=None
    )


def _is_default(stream: av.stream.Stream) -> bool:
    return bool(stream.disposition & Disposition.default)
