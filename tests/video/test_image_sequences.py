import cv2
import numpy as np
import pytest

from lipread_core.utils.errors import LipreadError
from lipread_core.video.decoding import open_video_source, read_duration


def test_frame_directory_sorts_numerically_and_skips_hidden_files(tmp_path):
    for index in range(12):
        cv2.imwrite(tmp_path / f"{index}.png", np.full((16, 16), index, np.uint8))
    (tmp_path / "._3.png").write_bytes(b"not an image")

    frames = open_video_source(tmp_path).iter_frames()

    assert [frame[0, 0, 0] for frame in frames] == list(range(12))


def write_frames(directory, stems):
    """Write images whose pixel value is their index in `stems`."""
    for index, stem in enumerate(stems):
        cv2.imwrite(directory / f"{stem}.png", np.full((16, 16), index, np.uint8))


def read_values(source):
    return [int(frame[0, 0, 0]) for frame in source.iter_frames()]


@pytest.mark.parametrize(
    ("stems", "expected_values", "missing_numbers"),
    [
        ("1 2 5 6 8", [0, 1, 1, 1, 2, 3, 3, 4], "(3–4, 7)"),
        ("10 20 30 40", [0, 1, 2, 3], None),
        ("10 20 40 50", [0, 1, 1, 2, 3], "(30)"),
        ("s3_f07_cam2 s3_f08_cam2 s3_f10_cam2", [0, 1, 1, 2], "(9)"),
        ("t0_f1 t40_f2 t120_f4", [0, 1, 1, 2], "(3)"),
        ("0ms 33ms 67ms 100ms 133ms", [0, 1, 2, 3, 4], None),
        ("0_23 0_24 1_00 1_01", [0, 1, 2, 3], None),
        ("a b c", [0, 1, 2], None),
    ],
)
def test_missing_frame_numbers_keep_times(tmp_path, stems, expected_values, missing_numbers):
    write_frames(tmp_path, stems.split())
    source = open_video_source(tmp_path)

    assert read_values(source) == expected_values
    assert read_values(open_video_source(tmp_path, 2, 4)) == expected_values[2:4]
    expected_warnings = [True] if missing_numbers else []
    assert [missing_numbers in warning for warning in source.warnings] == expected_warnings
    assert open_video_source(tmp_path, 0, 2).warnings == []


def test_image_without_number_is_ignored_among_numbered_frames(tmp_path):
    write_frames(tmp_path, ["1", "2", "3", "cover"])
    source = open_video_source(tmp_path)

    assert read_values(source) == [0, 1, 2]
    assert "cover.png" in source.warnings[0]


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("channel_gains", [[1], [1, 0.5, 0.25]])
@pytest.mark.parametrize("bit_depth", [10, 12, 16])
def test_16_bit_images_share_one_scale(tmp_path, bit_depth, channel_gains, suffix):
    levels = np.outer([8, 100, 200], channel_gains)  # (frames, channels)
    for index, rgb in enumerate(levels):
        bgr = np.round(rgb[::-1] / 255 * (2**bit_depth - 1)).astype(np.uint16)
        cv2.imwrite(tmp_path / f"{index}.{suffix}", np.tile(bgr, (16, 16, 1)))

    # Each frame is opened alone, so the dark one cannot rely on a brighter one in its range.
    frames = [next(open_video_source(tmp_path, index).iter_frames()) for index in range(3)]

    assert (np.array(frames)[:, 0, 0] == levels).all()


def test_images_take_size_of_first_image(tmp_path):
    cv2.imwrite(tmp_path / "1.png", np.zeros((16, 32), np.uint8))
    cv2.imwrite(tmp_path / "2.png", np.zeros((40, 40), np.uint8))

    assert next(open_video_source(tmp_path, 1).iter_frames()).shape == (16, 32, 3)


@pytest.mark.parametrize("fps", [None, 10, 29.97, 50])
@pytest.mark.parametrize("file_name", ["", "crops.npz"])
def test_fps_selects_nearest_frames(tmp_path, file_name, fps):
    write_frames(tmp_path, range(60))
    np.savez(tmp_path / "crops.npz", data=np.arange(60)[:, None, None] * np.ones((16, 16)))
    path = tmp_path / file_name
    times = np.arange(60) / (fps or 25)
    frame_count = round(25 * 60 / (fps or 25))
    expected = [np.abs(times - index / 25).argmin() for index in range(frame_count)]

    source = open_video_source(path, fps=fps)

    assert read_values(source) == expected
    assert read_values(open_video_source(path, 10, 20, fps=fps)) == expected[10:20]
    assert read_duration(path, fps) == frame_count / 25
    assert source.assumes_fps == (fps is None)


@pytest.mark.parametrize("fps", [0, -25, float("nan"), float("inf"), "25"])
def test_invalid_fps_is_refused(tmp_path, fps):
    with pytest.raises(LipreadError, match="`fps` is"):
        open_video_source(tmp_path, fps=fps)
