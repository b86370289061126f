"""Decode the audio of a video file, on the same timeline as its frames."""

import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import chain, dropwhile, groupby
from pathlib import Path

import av
import numpy as np

from lipread_core.utils.errors import LipreadError
from lipread_core.video.containers import open_media_file
from lipread_core.video.timeline import MIN_SEEK_SECONDS, Timeline

SAMPLE_RATE = 16_000
# Timestamps jitter. A larger difference from the sample count, half a frame, is corrected.
MAX_DRIFT_SECONDS = 0.02
# After a seek, a decoder's first samples are wrong, and so are the timestamps of an Ogg page.
PREROLL_SECONDS = 1.5


def read_audio(path: Path, start: float = 0, end: float = 0) -> np.ndarray:
    """Decode a segment of a video's audio into memory.

    Args:
        path: The video file.
        start: The start of the segment, in seconds as a player shows them.
        end: The end of the segment, in seconds, or 0 for the end of the file.

    Returns:
        Mono samples at `SAMPLE_RATE`, as float32 (num_samples,).

    Raises:
        LipreadError: If `path` has no audio stream, or none of the segment can be decoded.
    """
    if not path.is_file():
        raise LipreadError(f"{path.name} is not a video file, so it has no audio to transcribe.")
    chunks = iter_audio_chunks(path, start, end or math.inf)
    return np.concatenate([np.zeros(0, np.float32), *chunks])


def iter_audio_chunks(path: Path, start: float, end: float) -> Iterator[np.ndarray]:
    """Decode a segment of a video's audio in bounded memory.

    Args:
        path: The video file.
        start: The start of the segment, in seconds as a player shows them.
        end: The end of the segment, in seconds. It may be infinite.

    Yields:
        Mono float32 chunks at `SAMPLE_RATE`. Silence precedes late audio and fills gaps.

    Raises:
        LipreadError: In the same cases as `read_audio`.
    """
    sample_count = round((end - start) * SAMPLE_RATE) if math.isfinite(end) else sys.maxsize
    position = 0  # The number of samples that were yielded.
    for time, samples in _resample_frames(_decode_frames(path, start - PREROLL_SECONDS)):
        chunk_position = round((time - start) * SAMPLE_RATE)
        silence_end = min(chunk_position, sample_count)
        while position < silence_end:
            silence = np.zeros(min(silence_end - position, SAMPLE_RATE), np.float32)
            position += len(silence)
            yield silence
        if position >= sample_count:
            return
        samples = samples[position - chunk_position : sample_count - chunk_position]
        position += len(samples)
        if len(samples):
            yield samples


def _resample_frames(
    timed_frames: Iterator[tuple[float, av.AudioFrame]],
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield mono chunks at `SAMPLE_RATE`, each with its time in seconds."""
    # A broadcast can change its format, such as from stereo to 5.1, and a resampler cannot.
    for _, group in groupby(timed_frames, key=lambda item: _get_audio_format(item[1])):
        resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
        input_time = output_time = 0.0
        for time, frame in chain(group, [(math.nan, None)]):  # None flushes the resampler.
            if frame is not None:
                if not input_time or abs(time - input_time) > MAX_DRIFT_SECONDS:
                    # A whole number of samples, so that consecutive chunks round alike.
                    output_time += round((time - input_time) * SAMPLE_RATE) / SAMPLE_RATE
                    input_time = time
                input_time += frame.samples / frame.sample_rate
                frame.pts = None
            for resampled_frame in resampler.resample(frame):
                yield output_time, resampled_frame.to_ndarray()[0]
                output_time += resampled_frame.samples / SAMPLE_RATE


def _get_audio_format(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate


def _decode_frames(path: Path, start: float) -> Iterator[tuple[float, av.AudioFrame]]:
    """Yield the decodable frames from about `start` on, each with its time in seconds."""
    with ExitStack() as stack:
        timeline = Timeline(stack.enter_context(open_media_file(path)))
        if timeline.file.audio is None:
            raise LipreadError(f"{path.name} has no audio to transcribe.")
        packets = _seek_packets(timeline, start)
        if packets is None:
            if start >= MIN_SEEK_SECONDS:  # The failed attempts have moved the read position.
                timeline = Timeline(stack.enter_context(open_media_file(path)))
            packets = _iter_timed_packets(timeline)
        stream = timeline.file.audio
        assert stream is not None
        has_error = has_frames = False
        time = 0.0
        for packet_end, packet in packets:
            if packet_end < start:
                continue
            try:
                frames = stream.decode(packet)
            except av.FFmpegError:  # A dropout or a join damages a packet, which leaves a gap.
                has_error = True
                continue
            for frame in frames:
                has_frames = True
                if frame.pts is not None:
                    time = timeline.convert_timestamp(frame.pts, stream)
                yield time, frame
                time += frame.samples / frame.sample_rate
    if has_error and not has_frames:
        raise LipreadError(f"The audio of {path.name} is damaged: export it again.")


def _seek_packets(timeline: Timeline, start: float) -> Iterator[tuple[float, av.Packet]] | None:
    """Return the packets from one before `start` on, or None if no seek finds such a packet."""
    for _ in timeline.iter_seek_attempts(start):
        packets = dropwhile(lambda item: math.isnan(item[0]), _iter_timed_packets(timeline))
        first_item = next(packets, None)
        if first_item and first_item[0] <= start:
            return chain([first_item], packets)
    return None


def _iter_timed_packets(timeline: Timeline) -> Iterator[tuple[float, av.Packet]]:
    """Yield the readable audio packets, each with its end in seconds, or NaN if it is unknown."""
    stream = timeline.file.audio
    assert stream is not None
    with suppress(av.FFmpegError):
        for packet in timeline.iter_packets(stream):
            if packet.pts is None:
                yield math.nan, packet
            else:
                yield (
                    timeline.convert_timestamp(packet.pts + (packet.duration or 0), stream),
                    packet,
                )
