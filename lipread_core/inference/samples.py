"""Load one input of a model, a word or a whole clip, from a video or from a dataset."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from lipread_core.checkpoints.run_directory import RunDirectory
from lipread_core.checkpoints.training_data import find_dataset_with_videos
from lipread_core.corpora.datasets import find_dataset
from lipread_core.corpora.drawn import DrawnVideo
from lipread_core.corpora.sources import get_access_instructions
from lipread_core.data.batches import Batch, build_track_batch
from lipread_core.data.dataset import Dataset
from lipread_core.data.examples import Word
from lipread_core.data.preprocessing import View
from lipread_core.models.model import ModelConfig
from lipread_core.tasks import get_task
from lipread_core.utils.errors import LipreadError, NoFaceError, VideoTooLongError
from lipread_core.video.crops import Crop
from lipread_core.video.decoding import open_video_source
from lipread_core.video.motion import find_word_centre
from lipread_core.video.mouth_tracks import extract_mouth_track, is_face_visible
from lipread_core.video.sources import FPS, VideoSource

WORD_CONTEXT_FRAMES = 5 * FPS  # Tracked on each side of a word. The rest of the video is skipped.


@dataclass(frozen=True)
class VideoOptions:
    """What the user says about a video. See `Run.predict`.

    Attributes:
        cropped: Whether it shows only a mouth.
        fps: The frame rate of a directory of frames or an `.npz` file.
        face: Which of several faces to read, from `parse_face_choice`.
    """

    cropped: bool = False
    fps: float | None = None
    face: str = ""


DEFAULT_VIDEO_OPTIONS = VideoOptions()


@dataclass(frozen=True)
class Sample:
    """A mouth track that a model reads at once, with its origin.

    Attributes:
        name: The name of the video or the clip.
        track: uint8 frames (T, S, S) or (T, S, S, 3).
        word: The word to read, timed in the track's frames, or None to read the whole track.
        open_source: Opens the track's source video, with its landmarks.
        landmarks: As in `FaceTrack`, in source pixels. None for mouth-only video.
        first_frame: The index in the video of the track's first frame.
        warnings: The problems found while loading.
        skipped_frames: The number of frames of the source and of `landmarks` before the track.
        unedited_indices: After `what_if`, each frame's index (T,) in the unedited track, which is
            the one that `landmarks` describes.
        edit_transform: After `what_if`, the map (3, 3) from unedited to edited pixel coordinates.
    """

    name: str
    track: np.ndarray
    word: Word | None
    open_source: Callable[[], VideoSource]
    landmarks: np.ndarray | None
    first_frame: int = 0
    warnings: list[str] = field(default_factory=list)
    skipped_frames: int = 0
    unedited_indices: np.ndarray | None = None
    edit_transform: np.ndarray = field(default_factory=lambda: np.eye(3))

    def build_batch(self, view: View) -> Batch:
        """Return a batch of this sample for a model with `view`, not yet preprocessed."""
        return build_track_batch(self.track, self.word, view)

    def compute_transforms(self, crop: Crop) -> np.ndarray | None:
        """Compute each frame's affine map from the source into the unedited track.

        Args:
            crop: The crop that the track was extracted with.

        Returns:
            Matrices (T, 2, 3), or None for mouth-only video.
        """
        if self.landmarks is None:
            return None
        frame_shape: tuple[int, ...] = ()
        if crop.region == "lrw-box":  # Only this crop depends on the size of the source.
            frame = next(self.open_source().iter_frames())
            assert frame is not None
            frame_shape = frame.shape
        return crop.compute_transforms(self.landmarks, frame_shape)

    def get_input_indices(self, view: View) -> np.ndarray:
        """Return the index (T,) in `track` of each frame that a model with `view` reads."""
        if self.word is None:
            return np.arange(len(self.track))
        indices = self.word.get_window_start(view.window) + np.arange(view.window)
        return indices.clip(0, len(self.track) - 1)

    def get_source_indices(self, view: View) -> np.ndarray:  # (T,)
        """Map the model's input frames to the source video.

        Args:
            view: The model's view.

        Returns:
            For each frame that the model reads, its index in the source and in `landmarks`.
        """
        indices = self.get_input_indices(view)
        if self.unedited_indices is not None:
            indices = self.unedited_indices[indices]
        return self.skipped_frames + indices


def get_frame_range(start: float | None, end: float | None) -> tuple[int, int | None]:
    """Validate a time range, and convert it to frames.

    Args:
        start: The start in seconds, or None for the start of the video.
        end: The end in seconds, or None for the end of the video.

    Returns:
        The index of the first frame, and the index after the last frame or None.

    Raises:
        LipreadError: If a time is negative or not finite, or if `end` precedes `start`.
    """
    start = start or 0
    is_valid = 0 <= start < math.inf and (end is None or start <= end < math.inf)
    if not is_valid:
        raise LipreadError("`start` and `end` are seconds, with 0 ≤ start ≤ end.")
    return round(start * FPS), None if end is None else round(end * FPS)


def load_video_sample(
    path: Path,
    config: ModelConfig,
    start: float | None,
    end: float | None,
    options: VideoOptions,
    max_frames: int,
) -> Sample:
    """Extract a sample from a video on disk.

    Args:
        path: Any path that `open_video_source` accepts.
        config: The model's configuration.
        start: Where to start, in seconds. For a word model, `start` and `end` mark the word.
        end: Where to end, in seconds.
        options: What the user says about the video.
        max_frames: The most frames that the model reads at once.

    Returns:
        The sample.

    Raises:
        VideoTooLongError: If the range exceeds `max_frames`, or a marked word exceeds two windows.
        NoFaceError: If no face is detected in the range.
        LipreadError: If the times are invalid, or the video is unreadable.
    """
    first_frame, stop_frame = get_frame_range(start, end)
    reads_windows = get_task(config.task_name).reads_windows
    if reads_windows and (start is None) != (end is None):
        raise LipreadError("Give both `start` and `end`, in seconds, to mark the word.")
    if reads_windows and start is not None and end is not None:
        if (end - start) * FPS > 2 * config.view.window:
            raise _build_too_long_error(path, reads_windows, max_frames)
        first_frame = max(0, int(start * FPS) - WORD_CONTEXT_FRAMES)
        stop_frame = int(end * FPS) + WORD_CONTEXT_FRAMES
        source = open_video_source(path, first_frame, stop_frame, fps=options.fps)
        return build_sample(source, config, start, end, options, first_frame)

    # Decoding is much faster than face tracking, so reject a long video before tracking it.
    max_stop_frame = first_frame + max_frames
    may_be_too_long = stop_frame is None or stop_frame > max_stop_frame
    if may_be_too_long and _has_frame(path, max_stop_frame, options.fps):
        raise _build_too_long_error(path, reads_windows, max_frames)
    source = open_video_source(path, first_frame, stop_frame, fps=options.fps)
    return build_sample(source, config, options=options, first_frame=first_frame)


def _has_frame(path: Path, frame_index: int, fps: float | None) -> bool:
    source = open_video_source(path, frame_index, frame_index + 1, fps=fps)
    return next(source.iter_frames(), None) is not None


def _build_too_long_error(path: Path, reads_windows: bool, max_frames: int) -> VideoTooLongError:
    if reads_windows:
        return VideoTooLongError(
            f"{path.name} is longer than one word, and an attribution map covers one word: "
            "mark it with `start` and `end`, in seconds."
        )
    return VideoTooLongError(
        f"{path.name} is longer than {max_frames / FPS:.1f} s, the most that this model reads "
        "at once: choose a segment with `start` and `end`."
    )


def build_sample(
    source: VideoSource,
    config: ModelConfig,
    start: float = math.nan,
    end: float = math.nan,
    options: VideoOptions = DEFAULT_VIDEO_OPTIONS,
    first_frame: int = 0,
    reference: str = "",
) -> Sample:
    """Extract a sample from all frames of a video source.

    Args:
        source: The video. Its `landmarks` are set to those of the track.
        config: The model's configuration.
        start: For a word model, the word's start in seconds from the start of the whole video.
            With NaN, the word's centre is estimated from the motion.
        end: The word's end, like `start`.
        options: What the user says about the video.
        first_frame: The index in the whole video of the first frame of `source`.
        reference: The true word, if it is known.

    Returns:
        The sample.

    Raises:
        NoFaceError: If no face is detected in the video, or during the word.
        LipreadError: If the video ends before the word.
    """
    focus = None
    if not math.isnan(start):  # Somebody else may speak in the context around the word.
        marked_word = Word.from_seconds("", start, end).shift(-first_frame)
        window_start = marked_word.get_window_start(config.view.window)
        focus = range(window_start, window_start + config.view.window)
    crop = config.view.crop
    track = extract_mouth_track(source, options.cropped, crop, first_frame, options.face, focus)
    source.landmarks = track.landmarks
    source.face_detected = track.face_detected
    warnings = track.warnings + describe_assumptions(source)
    word = None
    if get_task(config.task_name).reads_windows:
        frame_count = len(track.frames)
        if math.isnan(start):
            start = end = round(find_word_centre(track.frames) / FPS, 3)
            if frame_count > config.view.window + 1:
                warnings.append(
                    f"No times were given: one word was read, with its middle at {end:.1f} s."
                )
        offset_seconds = first_frame / FPS
        word = Word.from_seconds(reference, start - offset_seconds, end - offset_seconds)
        if word.centre > frame_count:
            raise LipreadError(
                f"{source.name} ends at {offset_seconds + frame_count / FPS:.2f} s, before the "
                "word: check `start` and `end`."
            )
        if not is_face_visible(track.face_detected, word.start / FPS, word.end / FPS):
            raise NoFaceError(f"No face found in {source.name} while the word is said.")
    return Sample(
        name=source.name,
        track=track.frames,
        word=word,
        open_source=lambda: source,
        landmarks=track.landmarks,
        first_frame=first_frame,
        warnings=warnings,
    )


def describe_assumptions(source: VideoSource) -> list[str]:
    """Return a warning if the frame rate of `source` was assumed."""
    if not source.assumes_fps:
        return []
    return [f"{source.name} has no timestamps, so {FPS} fps was assumed: `fps` sets another rate."]


def load_dataset_sample(
    dataset: Dataset, row: int, config: ModelConfig, start: float, end: float, reference: str
) -> Sample:
    """Load a sample from a stored track.

    Args:
        dataset: A prepared dataset.
        row: The clip's row in the manifest.
        config: The model's configuration.
        start: The start of the word, or of the part of the clip, in seconds within the clip.
        end: Its end, like `start`.
        reference: The true word, for a word model.

    Returns:
        The sample.
    """
    if get_task(config.task_name).reads_windows:
        word = Word.from_seconds(reference, start, end)
        first_frame, stop_frame = 0, None
    else:
        word = None
        first_frame, stop_frame = round(start * FPS), round(end * FPS)
    warning = dataset.clips["warning"][row]
    return Sample(
        name=dataset.clips["id"][row],
        track=dataset.read_track(row, first_frame, stop_frame, config.view.crop),
        word=word,
        open_source=lambda: dataset.open_source(row),
        landmarks=dataset.read_landmarks(row),
        first_frame=first_frame,
        warnings=[warning] if warning else [],
        skipped_frames=first_frame,
    )


def load_prediction_sample(
    run: RunDirectory, config: ModelConfig, row: pd.Series, data: str | Dataset | None
) -> Sample:
    """Load the clip behind a prediction.

    Args:
        run: The run that made the prediction.
        config: Its model's configuration.
        row: A row of its predictions.
        data: The dataset that holds the clip, or None for the run's own.

    Returns:
        The sample.

    Raises:
        LipreadError: If the clip's video is not available.
    """
    clip_id, start, end, reference = row[["clip", "start", "end", "truth"]]
    dataset = find_dataset(data) if data else find_dataset_with_videos(run)
    if dataset and clip_id in dataset.row_by_id:
        manifest_row = dataset.row_by_id[clip_id]
        return load_dataset_sample(dataset, manifest_row, config, start, end, reference)
    description = run.metadata.dataset
    if description and description.is_drawn:  # One clip is quicker to draw than the corpus.
        return build_sample(DrawnVideo(clip_id).render(), config, start, end, reference=reference)
    instructions = get_access_instructions(description.corpus if description else "folder")
    raise LipreadError(f"The video of {clip_id} is not prepared here. {instructions}")
