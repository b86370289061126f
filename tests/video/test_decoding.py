import numpy as np
import pytest

from ffmpeg_helpers import (
    BEEPS,
    decode_with_ffmpeg,
    draw_indices,
    encode_frames,
    find_beeps,
    read_indices,
    run_ffmpeg,
)
from helpers import read_frames, write_video
from lipread_core.utils.errors import LipreadError
from lipread_core.video import frame_decoding
from lipread_core.video.audio import read_audio
from lipread_core.video.decoding import open_video_source, read_duration
from lipread_core.video.frame_decoding import TimedFrame

requires_ffmpeg = pytest.mark.usefixtures("ffmpeg_binary")
H264 = "-c:v libx264 -preset veryfast -pix_fmt yuv420p -g 25 -sc_threshold 0"


def create_numbered_frames(frame_count):
    """Return frames whose pixel value is their index, modulo 256."""
    return [np.full((16, 16), index % 256, np.uint8) for index in range(frame_count)]


def read_frame_numbers(source):
    return [int(frame[0, 0, 0]) for frame in source.iter_frames()]


def test_iter_frames_selects_nearest_frame_by_timestamp(tmp_path):
    timestamps_ms = [0, 10, 45, 50, 170, 200]
    path = write_video(tmp_path / "variable_rate.mkv", create_numbered_frames(6), timestamps_ms)

    expected = [
        int(np.abs(np.array(timestamps_ms) - time_ms).argmin()) for time_ms in range(0, 201, 40)
    ]
    assert read_frame_numbers(open_video_source(path)) == expected


def test_iter_frames_is_frame_exact_after_seek(tmp_path):
    path = write_video(tmp_path / "long.mp4", create_numbered_frames(500))

    source = open_video_source(path, start_frame=410, stop_frame=420)

    assert read_frame_numbers(source) == [index % 256 for index in range(410, 420)]


def read_drawn_indices(path, *frame_range, **options):
    return read_indices(open_video_source(path, *frame_range, **options).iter_frames())


def concatenate_files(path, part_paths):
    path.write_bytes(b"".join(part_path.read_bytes() for part_path in part_paths))
    return path


@pytest.mark.parametrize(
    ("file_name", "expected_indices"),
    [
        ("cover_track.mkv", range(75)),
        ("joined.mts", [*range(75), *range(75)]),
        ("late_video.mp4", [0] * 25 + [*range(75)]),
    ],
)
def test_recording_has_frames_of_original(shared_directory, file_name, expected_indices):
    path = shared_directory / "recordings" / file_name
    original = read_frames(shared_directory / "videos/h264.mp4")

    assert np.array_equal(read_frames(path), original[list(expected_indices)])
    assert read_duration(path) == pytest.approx(len(expected_indices) / 25, abs=0.01)


def test_repeated_frame_is_one_object(tmp_path):
    path = write_video(tmp_path / "slow.mkv", create_numbered_frames(2), [0, 400])

    first, second, *_ = open_video_source(path).iter_lazy_frames()

    assert first is second
    assert first.to_rgb() is second.to_rgb()


@requires_ffmpeg
@pytest.mark.parametrize("encoder", ["libxvid", "libx264"])
def test_avi_with_b_frames_has_every_frame_once(tmp_path, encoder):
    options = f"-c:v {encoder} -bf 2 -pix_fmt yuv420p"
    path = encode_frames(tmp_path / "video.avi", draw_indices(range(75)), options)

    expected_indices, _, _ = decode_with_ffmpeg(path, has_audio=False)

    assert len(expected_indices) >= 73  # The Xvid encoder loses the last frames.
    assert read_drawn_indices(path) == list(expected_indices)


@requires_ffmpeg
def test_avi_with_copied_stream_has_every_frame_once(tmp_path):
    original_path = encode_frames(tmp_path / "video.ts", draw_indices(range(75)), H264)
    run_ffmpeg("-i {} -c copy {}", original_path, tmp_path / "video.avi")

    assert read_drawn_indices(tmp_path / "video.avi") == list(range(75))


@requires_ffmpeg
@pytest.mark.parametrize("suffix", ["mts", "mp4", "mkv", "avi"])
def test_seek_decodes_from_nearest_keyframe(tmp_path, monkeypatch, suffix):
    path = encode_frames(tmp_path / f"video.{suffix}", draw_indices(range(1000)), H264)
    frame_times = []
    monkeypatch.setattr(
        frame_decoding,
        "TimedFrame",
        lambda frame, time, *rest: frame_times.append(time) or TimedFrame(frame, time, *rest),
    )

    assert read_drawn_indices(path, 910, 915) == list(range(910, 915))
    assert 15 < len(frame_times) < 25


@requires_ffmpeg
@pytest.mark.parametrize(
    ("suffix", "gap_seconds", "has_audio", "is_gap_kept"),
    [
        ("ts", 4, False, True),
        ("ts", 20, False, False),
        ("ts", 20, True, True),
        ("mkv", 20, False, True),
    ],
)
def test_forward_jump_is_kept_unless_broadcast_clock_jumps(
    tmp_path, suffix, gap_seconds, has_audio, is_gap_kept
):
    options = (
        f"{H264} -vf 'setpts=PTS+gte(N\\,100)*{gap_seconds}/TB' -fps_mode passthrough -c:a mp2"
    )
    inputs = f'-f lavfi -i "{BEEPS}:d={8 + gap_seconds}"' if has_audio else ""
    path = encode_frames(
        tmp_path / f"video.{suffix}", draw_indices(range(200)), options, 25, inputs
    )
    start = 150 + 25 * gap_seconds * is_gap_kept

    assert read_drawn_indices(path)[start:] == list(range(150, 200))
    assert read_drawn_indices(path, start) == list(range(150, 200))


@requires_ffmpeg
@pytest.mark.parametrize("suffix", ["mkv", "h264"])
def test_concatenated_files_of_other_formats_keep_every_frame(tmp_path, suffix):
    part_paths = [
        encode_frames(tmp_path / f"{start}.{suffix}", draw_indices(range(start, start + 100)), H264)
        for start in (0, 100)
    ]
    path = concatenate_files(tmp_path / f"joined.{suffix}", part_paths)

    assert read_drawn_indices(path) == list(range(200))
    assert read_drawn_indices(path, 160, 170) == list(range(160, 170))
    assert read_duration(path) == pytest.approx(8, abs=0.05)


@requires_ffmpeg
def test_join_keeps_audio_that_outlasts_video_and_changes_format(tmp_path):
    inputs = f'-f lavfi -i "{BEEPS}:d=3"'
    part_paths = [
        encode_frames(
            tmp_path / f"{index}.ts",
            draw_indices(range(50)),
            f"{H264} -c:a ac3 {layout}",
            25,
            inputs,
        )
        for index, layout in enumerate(["-ac 1 -ar 48000", "-ac 2 -ar 32000"])
    ]
    path = concatenate_files(tmp_path / "joined.ts", part_paths)
    beep_times = find_beeps(read_audio(part_paths[0]))

    assert len(beep_times) == 3
    assert find_beeps(read_audio(path)) == pytest.approx([*beep_times, *beep_times + 3], abs=0.04)
    assert read_drawn_indices(path, 85, 86) == pytest.approx([10], abs=1)


@requires_ffmpeg
@pytest.mark.parametrize("suffix", ["mkv", "mp4"])
def test_large_default_thumbnail_track_is_ignored(tmp_path, suffix):
    video_path = encode_frames(tmp_path / "video.mp4", draw_indices(range(30)), H264)
    cover_path = encode_frames(tmp_path / "cover.mp4", np.zeros((1, 96, 128), np.uint8), H264)
    path = tmp_path / f"both.{suffix}"
    options = "-map 0 -map 1 -c copy -disposition:0 default -disposition:1 0"
    run_ffmpeg(f"-i {{}} -i {{}} {options} {{}}", cover_path, video_path, path)

    assert read_drawn_indices(path) == list(range(30))


@requires_ffmpeg
def test_fps_applies_to_raw_stream(tmp_path):
    path = encode_frames(tmp_path / "video.mjpeg", draw_indices(range(50)), "-q:v 2")

    assert read_drawn_indices(path, fps=50) == list(range(0, 50, 2))
    assert read_duration(path, fps=50) == 1


def test_fps_is_refused_for_file_with_timestamps(tmp_path):
    path = write_video(tmp_path / "video.mp4", create_numbered_frames(2))

    with pytest.raises(LipreadError, match="has its own timestamps: omit `fps`"):
        open_video_source(path, fps=30)


def test_iter_audio_yields_nothing_without_audio_stream(tmp_path):
    path = write_video(tmp_path / "video.mp4", create_numbered_frames(2))

    assert list(open_video_source(path).iter_audio()) == []
