"""Seeded random videos decode as in ffmpeg, and a seek equals a slice of a full decode.

Set LIPREAD_DECODING_SEEDS to a larger number for a wider search.
"""

import os
import random
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest

from ffmpeg_helpers import (
    BEEPS,
    decode_with_ffmpeg,
    draw_indices,
    encode_frames,
    find_beeps,
    read_decoder_delay,
    read_indices,
)
from lipread_core.video.audio import read_audio
from lipread_core.video.decoding import open_video_source, read_duration

pytestmark = pytest.mark.usefixtures("ffmpeg_binary")

X264 = "libx264 -preset veryfast -sc_threshold 0"
VIDEO_ENCODERS = {
    "h264": X264,
    "h264-open-gop": f"{X264} -x264-params open-gop=1:b-adapt=0",
    "h264-intra-refresh": f"{X264} -intra-refresh 1",
    "h264-interlaced": f"{X264} -flags +ildct+ilme",
    "hevc": "libx265 -preset ultrafast -x265-params pools=none:frame-threads=1:log-level=none",
    "mpeg2": "mpeg2video -q:v 2 -sc_threshold 1000000000",
    "mpeg4": "mpeg4 -q:v 2 -sc_threshold 1000000000",
    "xvid": "libxvid -q:v 2",
    "vp8": "libvpx -deadline realtime",
    "vp9": "libvpx-vp9 -deadline realtime -cpu-used 8",
    "mjpeg": "mjpeg -q:v 2 -pix_fmt yuvj420p",
    "wmv": "wmv2 -q:v 2",
    "theora": "libtheora -q:v 8",
}
H264 = [name for name in VIDEO_ENCODERS if name.startswith("h264")]
B_FRAME_CODECS = [*H264, "hevc", "mpeg2", "mpeg4", "xvid"]
# The video codecs and the audio encoders for each suffix.
CONTAINERS = {
    "ts": ([*H264, "hevc", "mpeg2"], ["aac", "mp2"]),
    "mts": (H264, ["ac3"]),
    "mpg": (["mpeg2"], ["mp2"]),
    "vob": (["mpeg2"], ["ac3"]),
    "mp4": ([*H264, "hevc", "mpeg4", "vp9"], ["aac"]),
    "mov": ([*H264, "hevc", "mjpeg"], ["aac", "pcm_s16le"]),
    "mkv": ([*H264, "hevc", "mpeg2", "mpeg4", "vp9"], ["aac", "flac", "ac3"]),
    "webm": (["vp8", "vp9"], ["libopus", "libvorbis"]),
    "avi": ([*H264, "xvid", "mpeg4", "mpeg2", "mjpeg"], ["pcm_s16le", "libmp3lame"]),
    "flv": (H264, ["aac"]),
    "wmv": (["wmv"], ["wmav2"]),
    "ogv": (["theora"], ["libvorbis"]),
}
JOINABLE_SUFFIXES = ["ts", "mts", "mpg", "vob"]
# Options that omit the index, as a live recording does.
LIVE_OPTIONS = {"mp4": "-movflags frag_keyframe+empty_moov", "mkv": "-live 1", "webm": "-live 1"}


@dataclass
class Case:
    suffix: str
    codec: str
    audio_encoder: str | None
    fps: Fraction
    keyframe_interval: int
    b_frame_count: int
    audio_delay: float  # Negative if the video starts later.
    timestamp_offsets: list[int]  # One for each concatenated part.
    is_live: bool
    part_seconds: int


def sample_case(seed):
    rng = random.Random(seed)
    suffix = list(CONTAINERS)[seed % len(CONTAINERS)]
    codecs, audio_encoders = CONTAINERS[suffix]
    codec = rng.choice(codecs)
    rates = ["25", "25", "30000/1001", "24", "50", "60"] + ([] if codec == "mpeg2" else ["10"])
    part_count = rng.choice([1, 2, 3]) if suffix in JOINABLE_SUFFIXES else 1
    offsets = [0] if suffix in ("avi", "wmv", "ogv") else [0, 0, 100, 5000]
    return Case(
        suffix=suffix,
        codec=codec,
        audio_encoder=rng.choice([None, *audio_encoders, *audio_encoders]),
        fps=Fraction(rng.choice(rates)),
        keyframe_interval=rng.choice([5, 12, 30, 100, 250]),
        b_frame_count=rng.choice([0, 2, 3]) if codec in B_FRAME_CODECS else 0,
        audio_delay=rng.choice([0, 0, 0.6, -1]),
        timestamp_offsets=[rng.choice(offsets) for _ in range(part_count)],
        is_live=rng.random() < 0.3,
        part_seconds=rng.randint(8, 14) // part_count + 1,
    )


def write_parts(case, directory):
    frame_count = round(case.part_seconds * case.fps)
    options = f"-pix_fmt yuv420p -c:v {VIDEO_ENCODERS[case.codec]} -fps_mode passthrough"
    options += f" -g {case.keyframe_interval} -bf {case.b_frame_count}"
    if case.is_live:
        options += f" {LIVE_OPTIONS.get(case.suffix, '')}"
    inputs = ""
    if case.audio_encoder:
        inputs = (
            f'-itsoffset {max(0, case.audio_delay)} -f lavfi -i "{BEEPS}:d={case.part_seconds}"'
        )
        options += f" -c:a {case.audio_encoder} -vf setpts=PTS+{max(0, -case.audio_delay)}/TB"
    paths = []
    for index, offset in enumerate(case.timestamp_offsets):
        frames = draw_indices(range(index * frame_count, (index + 1) * frame_count))
        path = directory / f"part{index}.{case.suffix}"
        encode_frames(path, frames, f"{options} -output_ts_offset {offset}", case.fps, inputs)
        paths.append(path)
    return paths


def decode_parts_with_ffmpeg(case, paths):
    """Return the time of each drawn index, the times of the beeps, and the end of the audio.

    Each part is decoded alone, because ffmpeg 5 sometimes corrects a timestamp restart twice.
    """
    time_by_index, beep_times, audio_end = {}, [], 0
    for path in paths:
        indices, times, audio = decode_with_ffmpeg(path, case.audio_encoder)
        if case.suffix == "avi" and (delay := read_decoder_delay(path)):
            # ffmpeg shows every frame late by the delay of the B-frames, and of Xvid's encoder.
            is_video_late = case.audio_encoder and case.audio_delay < 0
            times -= float(delay / case.fps) if is_video_late else times[0]
        offset = max(time_by_index.values()) + 1 / case.fps - times[0] if time_by_index else 0
        time_by_index.update(zip(indices, times + offset, strict=True))
        if case.audio_encoder:
            beep_times.extend(find_beeps(audio) + offset)
            audio_end = len(audio) / 16_000 + offset
    return time_by_index, beep_times, audio_end


@pytest.mark.parametrize("seed", range(int(os.environ.get("LIPREAD_DECODING_SEEDS", "16"))))
def test_decoding_agrees_with_ffmpeg_and_seek_equals_slice(tmp_path, seed):
    case = sample_case(seed)
    print(case)
    part_paths = write_parts(case, tmp_path)
    path = tmp_path / f"video.{case.suffix}"
    path.write_bytes(b"".join(part_path.read_bytes() for part_path in part_paths))
    time_by_index, beep_times, audio_end = decode_parts_with_ffmpeg(case, part_paths)

    source = open_video_source(path)
    frames = list(source.iter_frames())
    assert source.warnings == []

    rng = random.Random(seed)
    for start in [*rng.sample(range(len(frames)), 5), len(frames) - 1, len(frames) + 30]:
        source = open_video_source(path, start, start + 20, thread_count=rng.choice([0, 1]))
        segment = list(source.iter_frames())
        assert read_indices(segment) == read_indices(frames[start : start + 20]), start
        assert np.array_equal(segment, frames[start : start + 20]), start
        assert source.warnings == []

    # Each frame is the one that ffmpeg times nearest to it.
    times = np.array(list(time_by_index.values()))
    output_times = np.arange(len(frames)) / 25
    errors = np.abs([time_by_index[index] for index in read_indices(frames)] - output_times)
    smallest_errors = np.abs(times - output_times[:, None]).min(axis=1)
    # Versions of ffmpeg differ on whether Opus's 7 ms of padding precede time 0.
    tolerance = 0.001 + 0.007 * (case.audio_encoder == "libopus")
    assert (errors - smallest_errors).max() < 2 * tolerance
    video_end = times[-1] + 1 / case.fps
    assert len(frames) / 25 == pytest.approx(video_end, abs=0.02 + tolerance)

    if case.audio_encoder:
        audio = read_audio(path)
        assert find_beeps(audio) == pytest.approx(beep_times, abs=0.04)
        for start in rng.sample(range(len(frames)), 3):
            chunks = open_video_source(path, start, start + 50).iter_audio()
            segment = np.concatenate([np.zeros(0), *chunks])
            expected_beeps = find_beeps(audio[640 * start : 640 * (start + 50)])
            assert find_beeps(segment) == pytest.approx(expected_beeps, abs=0.02), start
    if not (case.suffix == "avi" and case.audio_delay > 0):  # Its header overstates late audio.
        assert read_duration(path) == pytest.approx(max(video_end, audio_end), abs=0.1)
