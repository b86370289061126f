"""Extract the mouth track that a model reads. Preparation, prediction and the app share this."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, repeat

import cv2
import numpy as np

from lipread_core.utils.errors import LipreadError
from lipread_core.video.crops import DEFAULT_CROP, TRACK_SIZE, Crop
from lipread_core.video.face_tracking import FaceTrack, track_face
from lipread_core.video.geometry import warp_patch
from lipread_core.video.image_sequences import CropFile
from lipread_core.video.images import fit_image
from lipread_core.video.sources import FPS, Frame, VideoSource, build_too_short_error

MAX_LISTED_GAPS = 5
# A video with at most this many pixels in all its frames is decoded once instead of twice.
MAX_CACHED_PIXELS = 16_000_000


@dataclass(frozen=True)
class MouthTrack:
    """The cropped frames of a video.

    Attributes:
        frames: A uint8 array of shape (T, S, S) in greyscale, or (T, S, S, 3) in RGB.
        face_detected: Shape (T,). False where there is no face, and a nearby frame is repeated.
        source_size: The height and width that the crop covers, in source pixels.
        landmarks: As in `FaceTrack`, in source pixels. None for mouth-only video.
        warnings: The problems found while decoding and tracking.
        face_track: The tracker's result, or None if the face was not tracked.
    """

    frames: np.ndarray
    face_detected: np.ndarray
    source_size: tuple[int, int]
    landmarks: np.ndarray | None = None
    warnings: list[str] = field(default_factory=list)
    face_track: FaceTrack | None = None


@dataclass(frozen=True)
class MouthStream:
    """A mouth track whose frames are cropped lazily, so that memory use stays bounded.

    Attributes:
        frames: An iterator of uint8 arrays of shape (S, S) or (S, S, 3).
        face_detected: As in `MouthTrack`, but None for mouth-only video.
        landmarks: As in `MouthTrack`.
        warnings: The problems found while tracking. Decoding problems are in the source's
            `warnings` after `frames` is exhausted.
        source_sizes: Empty until the first frame is cropped. Then its one item is
            `MouthTrack.source_size`.
        face_track: As in `MouthTrack`.
    """

    frames: Iterator[np.ndarray]
    face_detected: np.ndarray | None
    landmarks: np.ndarray | None
    warnings: list[str]
    source_sizes: list[tuple[int, int]]
    face_track: FaceTrack | None = None


def is_face_visible(face_detected: np.ndarray, start: float, end: float) -> bool:
    """Check that a segment of a track shows a face.

    Args:
        face_detected: A boolean array of shape (T,).
        start: The start of the segment, in seconds.
        end: The end of the segment, in seconds.

    Returns:
        Whether a face was detected in at least half of the segment's frames.
    """
    start_frame = min(int(start * FPS), len(face_detected) - 1)
    stop_frame = max(start_frame + 1, round(end * FPS))
    return bool(face_detected[start_frame:stop_frame].mean() >= 0.5)


def stream_mouth_track(
    source: VideoSource,
    cropped: bool,
    crop: Crop,
    start_frame: int,
    face: str = "",
    focus: range | None = None,
) -> MouthStream:
    """Track the face in one pass, and return an iterator that crops the frames in a second pass.

    Args:
        source: The video.
        cropped: Whether the video shows only a mouth. Its frames are then resized, not tracked.
        crop: The region to extract.
        start_frame: The index of the source's first frame in its file, for the times in warnings.
        face: Which of several faces to crop, from `parse_face_choice`.
        focus: See `track_face`.

    Returns:
        The stream.

    Raises:
        NoFaceError: If `cropped` is False and no face is detected.
        LipreadError: If the video is unreadable, or `crop` needs a face and it shows only a mouth.
    """
    source_sizes: list[tuple[int, int]] = []
    if cropped or isinstance(source, CropFile):
        if crop.region == "face":
            raise LipreadError(
                f"{source.name} shows only a mouth, and this model reads whole faces: "
                "use a model trained with view.crop.region=mouth."
            )
        frames = _iter_resized_frames(source, crop, source_sizes)
        return MouthStream(
            frames, face_detected=None, landmarks=None, warnings=[], source_sizes=source_sizes
        )

    face_track = None
    warnings = []
    if source.landmarks is None:
        iter_frames = _cache_short_video(source)
        face_track = track_face(source, iter_frames(), crop.follow_head, face, focus)
        landmarks = face_track.landmarks
        face_detected = face_track.face_detected
        warnings = _describe_face_track(face_track, face, start_frame)
    else:
        iter_frames = source.iter_lazy_frames
        landmarks = source.landmarks.astype(np.float32)  # The type that datasets store.
        face_detected = np.ones(len(landmarks), bool)
        if source.face_detected is not None:
            face_detected = source.face_detected
    frames = _iter_warped_frames(iter_frames(), crop, landmarks, face_detected, source_sizes)
    return MouthStream(frames, face_detected, landmarks, warnings, source_sizes, face_track)


def _cache_short_video(source: VideoSource) -> Callable[[], Iterator[Frame]]:
    """Return a function that iterates over the frames, from memory if they fit."""
    frames = []
    for frame in source.iter_lazy_frames():
        frames.append(frame)
        if len(frames) * frames[0].to_luma().size > MAX_CACHED_PIXELS:
            return source.iter_lazy_frames
    return frames.__iter__


def _describe_face_track(track: FaceTrack, face: str, start_frame: int) -> list[str]:
    warnings = []
    if track.face_count > 1 and not face:
        warnings.append(
            f"{track.face_count} faces are in view, and the one that appears to speak was read: "
            "`face` chooses another."
        )
    if not track.face_detected.all():
        warnings.append(f"No face was found at {_format_gaps(track.face_detected, start_frame)}.")
    return warnings


def extract_mouth_track(
    source: VideoSource,
    cropped: bool = False,
    crop: Crop = DEFAULT_CROP,
    start_frame: int = 0,
    face: str = "",
    focus: range | None = None,
) -> MouthTrack:
    """Crop every frame of a video into memory.

    Args:
        source: The video.
        cropped: Whether the video shows only a mouth.
        crop: The region to extract.
        start_frame: The index of the source's first frame in its file, for the times in warnings.
        face: Which of several faces to crop, from `parse_face_choice`.
        focus: See `track_face`.

    Returns:
        The track.

    Raises:
        LipreadError: In the same cases as `stream_mouth_track`.
    """
    stream = stream_mouth_track(source, cropped, crop, start_frame, face, focus)
    frames = np.stack(list(stream.frames))
    face_detected = stream.face_detected
    if face_detected is None:
        face_detected = np.ones(len(frames), bool)
    warnings = source.warnings + stream.warnings
    source_size = stream.source_sizes[0]
    return MouthTrack(
        frames, face_detected, source_size, stream.landmarks, warnings, stream.face_track
    )


def pad_to_square(frame: np.ndarray) -> np.ndarray:
    """Resize a frame with its aspect ratio preserved, and pad it by replicating the border.

    Args:
        frame: An image of shape (H, W) or (H, W, 3).

    Returns:
        An image of shape (96, 96) or (96, 96, 3).
    """
    return fit_image(frame, (TRACK_SIZE, TRACK_SIZE), cv2.BORDER_REPLICATE)


def _iter_warped_frames(
    frames: Iterator[Frame],
    crop: Crop,
    landmarks: np.ndarray,
    face_detected: np.ndarray,
    source_sizes: list[tuple[int, int]],
) -> Iterator[np.ndarray]:
    """Yield the crops of a video of a face, and fill in `source_sizes`.

    A frame without a face repeats the last one with a face, so that it shows no false motion. At
    the start of the video, it repeats the first.
    """
    patch = None
    for index, frame in enumerate(frames):
        if index == 0:  # The transforms depend on the frame shape.
            transforms = crop.compute_transforms(landmarks, frame.to_rgb().shape)
            mean_scale = np.hypot(*transforms[:, 0, :2].mean(axis=0))
            source_size = round(crop.size / mean_scale)
            source_sizes.append((source_size, source_size))
        if face_detected[index]:
            is_first_face = patch is None
            patch = _convert_colour(warp_patch(frame.to_rgb(), transforms[index], crop.size), crop)
            if is_first_face:
                yield from repeat(patch, index)
        if patch is not None:
            yield patch


def _iter_resized_frames(
    source: VideoSource, crop: Crop, source_sizes: list[tuple[int, int]]
) -> Iterator[np.ndarray]:
    """Yield the square frames of a mouth-only video, and fill in `source_sizes`."""
    for frame in source.iter_frames():
        assert frame is not None
        source_sizes[:] = [(frame.shape[0], frame.shape[1])]
        yield pad_to_square(_convert_colour(frame, crop))
    if not source_sizes:
        raise build_too_short_error(source)


def _convert_colour(frame: np.ndarray, crop: Crop) -> np.ndarray:
    return frame if crop.colour else cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)


def _format_gaps(face_detected: np.ndarray, start_frame: int) -> str:
    """List the time ranges without a face, such as '0.0–0.4 s, 6.0–7.9 s'."""
    gaps = []
    for is_detected, group in groupby(face_detected):
        stop_frame = start_frame + len(list(group))
        if not is_detected:
            gaps.append(f"{start_frame / FPS:.1f}–{stop_frame / FPS:.1f} s")
        start_frame = stop_frame
    text = ", ".join(gaps[:MAX_LISTED_GAPS])
    if len(gaps) > MAX_LISTED_GAPS:
        text += f" and {len(gaps) - MAX_LISTED_GAPS} more times"
    return text
