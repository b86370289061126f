"""Track the faces of a video shot by shot, and keep the one that speaks in each shot."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from lipread_core.utils.errors import LipreadError, NoFaceError
from lipread_core.video.face_detection import Face, FaceFit, get_face_detector
from lipread_core.video.head_tracking import HeadTrack, HeadTracker
from lipread_core.video.shots import CutDetector
from lipread_core.video.sources import FPS, Frame, VideoSource, build_too_short_error
from lipread_core.video.speaker_selection import (
    compute_audio_envelope,
    compute_lip_speed,
    select_speaker,
)

FACE_CHOICES = ("speaking", "largest", "left", "right")
MAX_FACES = 9  # Each face adds its own cost. Beyond this number, the smallest are ignored.
# The frames between fits of the mesh, by `follow_head`. Without it, landmarks need more fits.
FIT_STRIDES = {True: 12, False: 4}

# A search of the whole frame costs as much as 5 to 30 fits. These are the frames between searches.
SEARCH_STRIDE = 4
BACKOFF_SEARCH_STRIDE = 16  # When no face has been in view for `BACKOFF_AFTER_FRAMES`.
MISSING_FACE_SEARCH_STRIDE = FPS  # When one of several faces was lost that recently.
NEW_FACE_SEARCH_STRIDE = 10 * FPS
BACKOFF_AFTER_FRAMES = 80


@dataclass(frozen=True)
class FaceTrack:
    """The chosen face in every frame of a video.

    Attributes:
        landmarks: Shape (T, 7, 2): the outer eye corners, the mouth corners, the upper lip, the
            lower lip, and the mouth's resting centre. The eyes and that centre move rigidly with
            the head. Without `follow_head`, there is no centre, and the shape is (T, 6, 2).
        face_detected: Shape (T,). Where it is False, the landmarks are those of a nearby frame.
        lip_speed: Shape (T,), from `compute_lip_speed`.
        face_count: The largest number of faces in one shot.
        shot_count: The number of shots that show a face.
    """

    landmarks: np.ndarray
    face_detected: np.ndarray
    lip_speed: np.ndarray
    face_count: int
    shot_count: int


@dataclass
class Person:
    """The tracks of one face within a shot. A new one starts when a lost face is found again."""

    tracks: list[HeadTrack] = field(default_factory=list)
    tracker: HeadTracker | None = None  # None while the face is lost.
    last_face: Face | None = None

    @property
    def eye_corners(self) -> np.ndarray:
        """The mean position (2, 2) of the outer eye corners."""
        return np.concatenate([track.landmarks[:, :2] for track in self.tracks]).mean(axis=0)

    def collect_lip_velocities(self, frames: range) -> np.ndarray:
        """Return the lip velocities (T, 5) in `frames`, which are 0 where the face is lost."""
        velocities = np.zeros((len(frames), self.tracks[0].lip_velocities.shape[1]), np.complex64)
        for track in self.tracks:
            offset = track.start_frame - frames.start
            velocities[offset : offset + len(track.landmarks)] = track.lip_velocities
        return velocities


class ShotTracker:
    """Follows every face of one shot.

    Args:
        start_frame: The index of the shot's first frame.
        follow_head: See `Crop`.

    Attributes:
        people: The faces that were found so far.
    """

    def __init__(self, start_frame: int, follow_head: bool) -> None:
        self.start_frame = start_frame
        self.follow_head = follow_head
        self.people: list[Person] = []
        self._detector = get_face_detector()
        self._last_loss_frame = start_frame
        self._next_search_frame = start_frame

    def advance(self, frame: Frame, may_be_cut: bool) -> bool:
        """Follow the faces into the next frame.

        Args:
            frame: The frame.
            may_be_cut: Whether the whole picture changed, which a jolt of the camera also causes.

        Returns:
            Whether the shot continues. It ends when every face is lost at once.
        """
        trackers = [(person, person.tracker) for person in self.people if person.tracker]
        if not trackers:
            return not may_be_cut
        for person, tracker in trackers:
            if not tracker.advance(frame.to_luma(), may_be_cut):
                self._stop_tracking(person)
        if may_be_cut:  # A part of the picture may show new faces.
            self._next_search_frame = self.start_frame
        return any(person.tracker for person in self.people)

    def update_faces(self, frame_index: int, frame: Frame) -> None:
        """Fit the mesh to the faces in `frame`, and search it for others, if either is due."""
        fit_stride = FIT_STRIDES[self.follow_head]
        for person in self.people:
            tracker = person.tracker
            if tracker and frame_index - tracker.last_fit_frame >= fit_stride:
                estimate = tracker.face if self.follow_head else tracker.fitted_face
                if fit := self._fit_face(frame, estimate):
                    tracker.add_fit(fit)
                else:  # The face left at some time since the last fit.
                    self._stop_tracking(person, frame_index - fit_stride // 2)
        if frame_index >= self._next_search_frame:
            self._search_faces(frame_index, frame)
            self._next_search_frame = frame_index + self._get_search_stride(frame_index)

    def finish(self) -> list[Person]:
        """End the shot, and return its people, the largest face first."""
        for person in self.people:
            self._stop_tracking(person)
        return sorted(self.people, key=lambda person: -np.hypot(*np.subtract(*person.eye_corners)))

    def _fit_face(self, frame: Frame, estimate: Face) -> FaceFit | None:
        fit = self._detector.fit_mesh(frame.to_rgb(), estimate)
        return fit if fit and fit.is_mouth_inside(frame.to_rgb().shape) else None

    def _stop_tracking(self, person: Person, stop_frame: int | None = None) -> None:
        if person.tracker:
            person.tracks.append(person.tracker.build_track(self.follow_head, stop_frame))
            person.last_face = person.tracker.face
            self._last_loss_frame = person.tracker.last_fit_frame
            self._next_search_frame = self.start_frame  # That is, at once.
            person.tracker = None

    def _search_faces(self, frame_index: int, frame: Frame) -> None:
        tracked_faces = [person.tracker.face for person in self.people if person.tracker]
        faces = self._detector.detect_faces(frame.to_rgb(), tracked_faces)
        for face in faces[: MAX_FACES - len(tracked_faces)]:
            if fit := self._fit_face(frame, face):
                is_alone = len(faces) == 1 and len(self.people) == 1
                person = self._identify_person(fit.face, is_alone)
                person.tracker = HeadTracker(frame_index, frame.to_luma(), fit)

    def _identify_person(self, face: Face, is_alone: bool) -> Person:
        """Return the lost person who was last at `face` or is the only one, or else a new one."""
        for person in self.people:
            lost_face = None if person.tracker else person.last_face
            if lost_face and (is_alone or face.overlaps(lost_face)):
                return person
        self.people.append(Person())
        return self.people[-1]

    def _get_search_stride(self, frame_index: int) -> int:
        visible_count = sum(person.tracker is not None for person in self.people)
        is_recent = frame_index - self._last_loss_frame < BACKOFF_AFTER_FRAMES
        if visible_count == 0:
            return SEARCH_STRIDE if is_recent else BACKOFF_SEARCH_STRIDE
        if visible_count < len(self.people) and is_recent:
            return MISSING_FACE_SEARCH_STRIDE
        return NEW_FACE_SEARCH_STRIDE


def parse_face_choice(face: str | int | None) -> str:
    """Validate the parameter `face`.

    Args:
        face: One of `FACE_CHOICES`, or a position from the left that starts at 1.

    Returns:
        The choice as text, or "" for the default, which is the speaking face.
    """
    choice = "" if face is None else str(face).strip().lower()
    if choice and choice not in FACE_CHOICES and not re.fullmatch("[1-9]", choice):
        raise LipreadError(
            f"`face` is {face!r}: use {', '.join(FACE_CHOICES)}, or the face's position from the "
            f"left, from 1 to {MAX_FACES}."
        )
    return "" if choice == "speaking" else choice


def track_face(
    source: VideoSource,
    frames: Iterable[Frame],
    follow_head: bool = True,
    face: str = "",
    focus: range | None = None,
) -> FaceTrack:
    """Track one face in each shot of a video.

    Args:
        source: The video, for its name and its audio.
        frames: Its frames.
        follow_head: See `Crop`.
        face: Which face to keep, from `parse_face_choice`.
        focus: The frames whose speaker is needed. By default, each shot is judged as a whole.

    Returns:
        The track, with one entry per frame.

    Raises:
        NoFaceError: If no frame contains a face.
        LipreadError: If there are no frames, or no shot has a face at the position `face`.
    """
    shots = list(_track_shots(frames, follow_head))
    frame_count = shots[-1][0].stop
    if frame_count == 0:
        raise build_too_short_error(source)
    face_count = max(len(people) for _, people in shots)
    if face_count == 0:
        raise NoFaceError(
            f"No face found in {source.name}. If it shows only a mouth, "
            "declare that with `cropped=True`."
        )

    @cache  # Only a shot with several faces needs the audio.
    def get_envelope() -> np.ndarray:
        return compute_audio_envelope(source.iter_audio(), frame_count)

    chosen = [_choose_person(people, shot, face, focus, get_envelope) for shot, people in shots]
    tracks = [track for person in chosen if person for track in person.tracks]
    if not tracks:
        raise LipreadError(
            f"`face` is {face}, but the most faces in one shot of {source.name} is {face_count}: "
            "choose a lower position."
        )
    shot_count = sum(person is not None for person in chosen)
    return FaceTrack(*_join_tracks(tracks, frame_count), face_count, shot_count)


def _track_shots(
    frames: Iterable[Frame], follow_head: bool
) -> Iterator[tuple[range, list[Person]]]:
    """Yield each shot's frame indices and people."""
    cut_detector = CutDetector()
    shot = ShotTracker(0, follow_head)
    frame_count = 0
    for frame_index, frame in enumerate(frames):
        if not shot.advance(frame, cut_detector.detect_cut(frame.to_luma())):
            yield range(shot.start_frame, frame_index), shot.finish()
            shot = ShotTracker(frame_index, follow_head)
        shot.update_faces(frame_index, frame)
        frame_count += 1
    yield range(shot.start_frame, frame_count), shot.finish()


def _choose_person(
    people: list[Person],
    shot: range,
    face: str,
    focus: range | None,
    get_envelope: Callable[[], np.ndarray],
) -> Person | None:
    """Return the one of `people`, largest first, that `face` names, or None if there is none."""
    if not people:
        return None
    left_to_right = sorted(people, key=lambda person: person.eye_corners[:, 0].mean())
    if face.isdecimal():
        return left_to_right[int(face) - 1] if int(face) <= len(people) else None
    if face in ("left", "right"):
        return left_to_right[0 if face == "left" else -1]
    if face == "largest" or len(people) == 1:
        return people[0]
    indices = [index for index in focus or () if index in shot] or list(shot)
    offsets = np.subtract(indices, shot.start)
    lip_velocities = [person.collect_lip_velocities(shot)[offsets] for person in people]
    return people[select_speaker(lip_velocities, get_envelope()[indices])]


def _join_tracks(
    tracks: list[HeadTrack], frame_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the `landmarks`, `face_detected` and `lip_speed` of a `FaceTrack`."""
    landmarks = np.zeros((frame_count, *tracks[0].landmarks.shape[1:]), np.float32)
    face_detected = np.zeros(frame_count, bool)
    lip_speed = np.zeros(frame_count, np.float32)
    for track in tracks:
        frames = slice(track.start_frame, track.start_frame + len(track.landmarks))
        landmarks[frames] = track.landmarks
        face_detected[frames] = True
        lip_speed[frames] = compute_lip_speed(track.lip_velocities)
    # A gap repeats the frame before it, or at the start of the video the frame after it.
    first_index = face_detected.argmax()
    indices = np.maximum.accumulate(np.where(face_detected, np.arange(frame_count), first_index))
    return landmarks[indices], face_detected, lip_speed
