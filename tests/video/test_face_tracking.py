"""Head motion, cuts and several faces, composed from real video so that the answer is known."""

import cv2
import numpy as np
import pytest

from helpers import read_frames
from lipread_core.utils.errors import LipreadError
from lipread_core.video.audio import read_audio
from lipread_core.video.crops import Crop
from lipread_core.video.face_tracking import parse_face_choice, track_face
from lipread_core.video.geometry import transform_points
from lipread_core.video.mouth_tracks import extract_mouth_track
from lipread_core.video.sources import FPS, ArrayFrame, VideoSource

FRAME_WIDTH = 360
MAX_DRIFT_PIXELS = 1.5  # How far a still point of the face may move within the crop.


class ArraySource(VideoSource):
    def __init__(self, frames, audio=None):
        self.name = "composed"
        self.warnings = []
        self.frames = frames
        self.audio = audio

    def iter_lazy_frames(self):
        return (ArrayFrame(np.ascontiguousarray(frame)) for frame in self.frames)

    def iter_audio(self):
        return iter([] if self.audio is None else np.array_split(self.audio, 7))


def track_frames(frames, audio=None, face=""):
    source = ArraySource(frames, audio)
    return track_face(source, source.iter_lazy_frames(), face=face)


def get_columns(track):
    """Return which of the videos that stand side by side each frame's mouth is in."""
    return (track.landmarks[:, 6, 0] // FRAME_WIDTH).astype(int).tolist()


def transform_frames(frames, transforms):
    return [
        cv2.warpAffine(frame, matrix, frame.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
        for frame, matrix in zip(frames, transforms, strict=True)
    ]


def shrink_frames(frames):
    return np.stack(transform_frames(frames, [np.eye(2, 3) * 0.8] * len(frames)))


@pytest.fixture(scope="module")
def speakers(shared_directory):
    """The frames and the audio of two GRID speakers."""
    directory = shared_directory / "corpora"
    paths = directory / "grid/s1/bbaf2n.mp4", min(directory.glob("grid-others/s4/*.mp4"))
    return [(read_frames(path), read_audio(path)) for path in paths]


@pytest.fixture(scope="module")
def frames(speakers):
    return speakers[0][0]


@pytest.mark.parametrize(
    ("x_pixels", "y_pixels", "degrees", "zoom", "frequency"),
    [(0, 4, 0, 0, 2), (0, 10, 0, 0, 3), (10, 10, 0, 0, 3), (0, 0, 5, 0, 2), (0, 0, 0, 0.06, 2)],
)
def test_mouth_stays_still_under_head_motion(frames, x_pixels, y_pixels, degrees, zoom, frequency):
    transforms = []
    for wave in np.sin(2 * np.pi * frequency * np.arange(len(frames)) / FPS):
        matrix = cv2.getRotationMatrix2D((160, 280), degrees * wave, 1 + zoom * wave)
        matrix[:, 2] += x_pixels * wave, y_pixels * wave
        transforms.append(matrix)
    still_landmarks = track_frames(frames).landmarks
    track = track_frames(transform_frames(frames, transforms))

    crop_transforms = Crop().compute_transforms(track.landmarks, ())
    positions = [
        transform_points(to_crop, transform_points(motion, mouth))
        for to_crop, motion, mouth in zip(
            crop_transforms, transforms, still_landmarks[:, 6], strict=True
        )
    ]
    assert track.shot_count == 1
    assert np.hypot(*(positions - np.mean(positions, axis=0)).T).max() < MAX_DRIFT_PIXELS


def test_jaw_motion_does_not_move_crop(frames):
    # One still frame, in which everything below the upper lip drops by up to 8 pixels.
    y, x = np.mgrid[: frames.shape[1], : frames.shape[2]].astype(np.float32)
    is_jaw = np.clip((y - 217) / 12, 0, 1)
    drops = np.pad(8 * np.abs(np.sin(np.arange(35) / 2)), 20).astype(np.float32)
    composed = [cv2.remap(frames[0], x, y - drop * is_jaw, cv2.INTER_LINEAR) for drop in drops]
    landmarks = track_frames(composed).landmarks
    assert np.corrcoef(landmarks[:, 5, 1], drops)[0, 1] > 0.9  # The lower lip follows the jaw.
    transforms = Crop().compute_transforms(landmarks, ())
    positions = np.array([transform_points(matrix, landmarks[0, 6]) for matrix in transforms])
    assert np.hypot(*(positions - positions.mean(axis=0)).T).max() < MAX_DRIFT_PIXELS
    assert np.abs(np.diff(positions, axis=0)).max() < 0.1  # Nothing at the rate of syllables.


@pytest.mark.parametrize("cut_frame", [1, 21, 38, 73])
@pytest.mark.parametrize("shift", [25, 120])
def test_crop_is_right_on_both_sides_of_cut(frames, cut_frame, shift):
    shifted = np.roll(frames, shift, axis=2)
    track = track_frames([*frames[:cut_frame], *shifted[cut_frame:]])
    expected = track_frames(frames).landmarks[:, 6]
    expected[cut_frame:, 0] += shift
    assert track.face_detected.all()
    assert np.abs(track.landmarks[:, 6] - expected).max() < 3


def test_cut_to_other_person_in_same_position_starts_shot(speakers):
    (first, _), (second, _) = speakers
    offset = track_frames(first).landmarks[30, 6] - track_frames(second).landmarks[30, 6]
    aligned = transform_frames(second, [np.column_stack([np.eye(2), offset])] * len(second))
    assert track_frames([*first[:30], *aligned[30:]]).shot_count == 2


def test_moving_background_is_no_cut(frames):
    stripes = np.repeat(np.random.default_rng(0).integers(0, 256, 200, np.uint8), 30)
    composed = np.pad(frames, [(0, 0), (0, 0), (0, FRAME_WIDTH), (0, 0)])
    for index in range(20, len(frames)):
        composed[index, :, FRAME_WIDTH:] = stripes[20 * index :][:FRAME_WIDTH, None]
    assert track_frames(composed).shot_count == 1


def test_face_is_found_again_after_two_person_shot(speakers):
    (first, _), (second, _) = speakers
    black = np.zeros_like(first)
    two_people = np.concatenate([first, second, black], axis=2)
    one_person = np.concatenate([black, black, first], axis=2)
    track = track_frames([*two_people[:30], *one_person[30:]])
    assert track.face_detected.all()
    assert get_columns(track)[30:] == [2] * 45


def test_frames_without_face_repeat_nearby_crop(frames):
    composed = frames.copy()
    composed[:9] = composed[40:50] = 128
    track = extract_mouth_track(ArraySource(composed))
    assert np.flatnonzero(~track.face_detected).tolist() == [*range(9), *range(40, 50)]
    assert (track.frames[:9] == track.frames[9]).all()
    assert (track.frames[40:50] == track.frames[39]).all()
    assert track.warnings == ["No face was found at 0.0–0.4 s, 1.6–2.0 s."]


@pytest.mark.parametrize("speaker_index", [0, 1])
def test_audio_selects_between_two_moving_mouths(speakers, speaker_index):
    composed = np.concatenate([frames for frames, _ in speakers], axis=2)
    track = track_frames(composed, audio=speakers[speaker_index][1])
    assert get_columns(track) == [speaker_index] * 75


@pytest.mark.parametrize("audio_kind", ["none", "silent", "speech"])
def test_moving_mouth_is_selected_over_larger_listener(speakers, audio_kind):
    (frames, speech), (other_frames, _) = speakers
    listener = other_frames[np.abs(np.arange(75) % 8 - 4) - 5]  # The silence after the sentence.
    audio = {"none": None, "silent": np.zeros_like(speech), "speech": speech}[audio_kind]
    track = track_frames(np.concatenate([listener, shrink_frames(frames)], axis=2), audio)
    assert get_columns(track) == [1] * 75


def test_speaker_is_selected_for_each_shot(frames):
    listener = np.repeat(frames[:1], 75, axis=0)
    first_shot = np.concatenate([frames, listener], axis=2)
    second_shot = np.concatenate([shrink_frames(listener), shrink_frames(frames)], axis=2)
    assert get_columns(track_frames([*first_shot, *second_shot])) == [0] * 75 + [1] * 75


@pytest.mark.parametrize(
    ("face", "expected_column"),
    [(None, 1), ("Speaking", 1), ("largest", 2), ("left", 0), ("right", 2), (1, 0), ("2", 1)],
)
def test_face_overrides_selection(frames, face, expected_column):
    speech = frames[20:45]
    listener = np.repeat(frames[:1], len(speech), axis=0)
    composed = np.concatenate([shrink_frames(listener), shrink_frames(speech), listener], axis=2)
    track = track_frames(composed, face=parse_face_choice(face))
    assert get_columns(track) == [expected_column] * len(speech)


def test_invalid_face_is_refused(frames):
    with pytest.raises(LipreadError, match=r"`face` is 2, but the most faces .* is 1"):
        track_frames(frames[:5], face="2")
    for face in "middle", 0, -1:
        with pytest.raises(LipreadError, match="use speaking, largest"):
            parse_face_choice(face)
