import itertools

import cv2
import numpy as np
import pytest

from helpers import REFERENCE_VARIANTS, make_noise_frames, write_video
from lipread_core.utils.errors import LipreadError, NoFaceError
from lipread_core.video.crops import Crop
from lipread_core.video.decoding import open_video_source
from lipread_core.video.mouth_tracks import extract_mouth_track, pad_to_square


@pytest.fixture(scope="module")
def reference_track(shared_directory):
    return extract_mouth_track(open_video_source(shared_directory / "videos/h264.mp4"))


def blur_frames(track):
    stacked_frames = track.frames[:73].reshape(-1, 96)
    return cv2.blur(stacked_frames, (3, 3)).astype(float)


def test_pad_to_square_preserves_aspect_ratio_and_centre():
    disc = cv2.circle(np.zeros((50, 100), np.uint8), (50, 25), 20, 255, -1)

    rows, columns = np.nonzero(pad_to_square(disc) > 127)

    assert np.ptp(rows) == pytest.approx(np.ptp(columns), abs=1)
    assert (rows.mean(), columns.mean()) == pytest.approx((47.5, 47.5), abs=1)


def test_extract_mouth_track_rejects_face_region_for_cropped_video(tmp_path):
    source = open_video_source(write_video(tmp_path / "mouth.mp4", make_noise_frames(0)))

    with pytest.raises(LipreadError, match="whole faces"):
        extract_mouth_track(source, cropped=True, crop=Crop(region="face"))


@pytest.mark.parametrize("file_name", REFERENCE_VARIANTS)
def test_extract_mouth_track_is_invariant_to_video_format(
    shared_directory, reference_track, file_name
):
    expected_warnings = []
    if "two_faces" in file_name:
        expected_warnings = [
            "2 faces are in view, and the one that appears to speak was read: "
            "`face` chooses another."
        ]

    track = extract_mouth_track(open_video_source(shared_directory / "videos" / file_name))

    assert abs(len(track.frames) - 75) <= 2
    mean_error = np.abs(blur_frames(track) - blur_frames(reference_track)).mean()
    assert mean_error < 5  # A shift of three pixels gives an error above 6.
    assert track.warnings == expected_warnings


def test_extract_mouth_track_has_subpixel_jitter(reference_track):
    nose_regions = reference_track.frames[:, :20].astype(float)

    shifts = [cv2.phaseCorrelate(*pair)[0] for pair in itertools.pairwise(nose_regions)]

    assert np.abs(shifts).mean() < 0.3


@pytest.mark.parametrize(
    ("file_name", "expected_frame_count", "expected_warnings"),
    [
        ("trimmed_editlist.mp4", 62, []),
        ("trunc.mpg", 35, ["cut short"]),
        ("trunc_faststart.mp4", 40, ["ends early"]),
    ],
)
def test_extract_mouth_track_returns_readable_frames_of_truncated_file(
    shared_directory, file_name, expected_frame_count, expected_warnings
):
    track = extract_mouth_track(open_video_source(shared_directory / "videos" / file_name))

    assert len(track.frames) == expected_frame_count
    for expected_text, warning in zip(expected_warnings, track.warnings, strict=True):
        assert expected_text in warning


@pytest.mark.parametrize(
    ("file_name", "error_type", "pattern"),
    [
        ("empty.mp4", LipreadError, "is empty"),
        ("audio_only.m4a", LipreadError, "no video stream"),
        ("trunc_nomoov.mp4", LipreadError, "truncated"),
        ("no_face.mp4", NoFaceError, "No face.*`cropped=True`"),
        ("browser_recording.webm", NoFaceError, "No face.*`cropped=True`"),
        ("absent.mp4", LipreadError, "does not exist"),
    ],
)
def test_extract_mouth_track_error_names_file_and_cause(
    shared_directory, file_name, error_type, pattern
):
    with pytest.raises(error_type, match=pattern) as error:
        extract_mouth_track(open_video_source(shared_directory / "videos" / file_name))

    assert file_name in str(error.value)
