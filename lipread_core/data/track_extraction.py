"""Extract and store mouth tracks in parallel. The journal ensures that each is extracted once."""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import joblib
import numpy as np

from lipread_core.data.journal import (
    TrackRecord,
    TrackSummary,
    decode_landmarks,
    open_journal,
    summarize_track,
)
from lipread_core.data.manifest import Clip, DropCode, get_drop_code
from lipread_core.utils import limits
from lipread_core.utils.errors import LipreadError, VideoTooLongError
from lipread_core.utils.names import decode_file_name
from lipread_core.utils.progress import Progress
from lipread_core.utils.storage import write_bytes
from lipread_core.utils.workers import exit_with_parent
from lipread_core.video.crops import DEFAULT_CROP, Crop
from lipread_core.video.decoding import is_read_warning, open_video_source, read_duration
from lipread_core.video.encoding import encode_lossless
from lipread_core.video.image_sequences import list_frame_files
from lipread_core.video.mouth_tracks import extract_mouth_track
from lipread_core.video.sources import FPS, VideoSource
from lipread_core.video.track_reading import read_track

SourceOpener = Callable[[Clip], VideoSource]
MAX_SEQUENTIAL_CLIPS = 8  # Starting worker processes takes longer than extracting this many.


def open_clip(clip: Clip) -> VideoSource:
    """Open the segment of a video that a clip covers.

    Args:
        clip: The clip.

    Returns:
        The source of its frames.

    Raises:
        VideoTooLongError: If the clip is longer than `limits.MAX_CLIP_MINUTES`.
    """
    path = Path(clip.path)
    fps = clip.fps or None
    duration_seconds = (clip.end or read_duration(path, fps=fps)) - clip.start
    if duration_seconds > 60 * limits.MAX_CLIP_MINUTES:
        raise VideoTooLongError(
            f"It lasts over {limits.MAX_CLIP_MINUTES} minutes, the limit for one clip: give the "
            "times of the utterances, in subtitles or a table."
        )
    return open_video_source(path, round(clip.start * FPS), round(clip.end * FPS) or None, fps=fps)


def compute_track_names(clips: Iterable[Clip], crop: Crop = DEFAULT_CROP) -> list[str]:
    """Name each clip's track by a hash of everything that determines its pixels.

    Args:
        clips: The clips.
        crop: The crop of the dataset's stored tracks.

    Returns:
        16 hexadecimal digits for each clip.
    """

    @cache  # A table can list thousands of clips of one directory of frames.
    def hash_source(path: str) -> Any:
        source = Path(path)
        stats = []
        with suppress(OSError):  # Extraction reports a source that cannot be read.
            files = list_frame_files(source) if source.is_dir() else [source]
            stats = [file.stat() for file in files]
        sizes_and_mtimes = [(stat.st_size, stat.st_mtime_ns) for stat in stats]
        return hashlib.sha256(f"({path!r}, {sizes_and_mtimes!r}, ".encode())

    names = []
    for clip in clips:
        digest = hash_source(clip.path).copy()
        parameters = float(clip.start), float(clip.end), clip.cropped, crop.cache_key
        digest.update(repr(parameters).removeprefix("(").encode())
        if clip.fps or clip.face:
            digest.update(repr((float(clip.fps), clip.face)).encode())
        names.append(digest.hexdigest()[:16])
    return names


def get_track_path(dataset_directory: Path, track_name: str, crop: Crop | None = None) -> Path:
    """Return the path of a stored track.

    Args:
        dataset_directory: The dataset's directory.
        track_name: A name from `compute_track_names`.
        crop: A crop other than the one that was prepared. Each has a separate subdirectory.
    """
    subdirectory = "tracks" if crop is None else f"tracks-{crop.cache_key}"
    return dataset_directory / subdirectory / track_name[:2] / f"{track_name}.mp4"


def find_missing_tracks(dataset_directory: Path, track_names: Iterable[str]) -> set[str]:
    """Return those of `track_names` that the dataset's journal does not list."""
    with open_journal(dataset_directory) as journal:
        journal.create_tables()
        return set(track_names) - journal.read_records().keys()


def extract_tracks(
    dataset_directory: Path,
    clips: dict[str, Clip],
    opener: SourceOpener,
    crop: Crop,
    retry_failed: bool,
) -> tuple[dict[str, TrackRecord], dict[str, TrackSummary]]:
    """Extract the tracks that the dataset does not hold yet.

    Args:
        dataset_directory: The dataset's directory.
        clips: The clips, by track name.
        opener: Opens a clip's video.
        crop: The region to extract.
        retry_failed: Repeat failed and incomplete extractions, whose cause may be transient.

    Returns:
        The record of every clip and the summary of every stored track, by track name.
    """
    dataset_directory.mkdir(parents=True, exist_ok=True)
    with open_journal(dataset_directory) as journal:
        journal.create_tables()
        records = journal.read_records()
        summaries = journal.read_summaries()
        jobs = []
        for name, clip in clips.items():
            record = records.get(name)
            if record is None or _needs_extraction(dataset_directory, record, retry_failed):
                jobs.append(
                    joblib.delayed(_extract_track)(dataset_directory, name, clip, opener, crop)
                )
            elif not record.error and name not in summaries:
                jobs.append(
                    joblib.delayed(_summarize_stored_track)(dataset_directory, record, clip)
                )
        job_count = -1 if len(jobs) > MAX_SEQUENTIAL_CLIPS else 1  # -1 uses every core.
        finished_count = len(clips) - len(jobs)
        with (
            joblib.parallel_config("loky", initializer=_initialize_worker, initargs=(os.getpid(),)),
            Progress("Cutting mouth tracks", len(clips), "clip", finished_count) as progress,
        ):
            for record, summary in joblib.Parallel(job_count, return_as="generator")(jobs):
                journal.write_record(record, summary)
                records[record.track] = record
                if summary:
                    summaries[record.track] = summary
                progress.advance()
    return records, summaries


def compute_digest(frames: np.ndarray) -> str:
    """Return the hash of a track's pixels, `frames` (T, H, W)."""
    return hashlib.sha256(frames.tobytes()).hexdigest()[:16]


def _initialize_worker(parent_pid: int) -> None:
    cv2.setNumThreads(1)  # There is already one worker process per core.
    exit_with_parent(parent_pid)


def _needs_extraction(dataset_directory: Path, record: TrackRecord, retry_failed: bool) -> bool:
    if record.error:
        return retry_failed
    if retry_failed and is_read_warning(record.warning):
        return True
    return not get_track_path(dataset_directory, record.track).exists()


def _extract_track(
    dataset_directory: Path, track_name: str, clip: Clip, opener: SourceOpener, crop: Crop
) -> tuple[TrackRecord, TrackSummary | None]:
    """Extract and store one track. A failure is returned in the record instead of being raised."""
    try:
        track = extract_mouth_track(opener(clip), clip.cropped, crop, face=clip.face)
    except LipreadError as error:
        code = get_drop_code(error, DropCode.UNREADABLE_VIDEO)
        return TrackRecord(track_name, decode_file_name(str(error)), error_code=code), None
    except OSError as error:
        message = f"It cannot be read ({error.strerror})."
        return TrackRecord(track_name, message, error_code=DropCode.UNREADABLE_VIDEO), None
    write_bytes(get_track_path(dataset_directory, track_name), encode_lossless(track.frames))
    height, width = track.source_size
    record = TrackRecord(
        track_name,
        digest=compute_digest(track.frames),
        height=height,
        width=width,
        face_detected=track.face_detected.tobytes(),
        landmarks=b"" if track.landmarks is None else track.landmarks.tobytes(),
        warning=" ".join(track.warnings),
    )
    if face_track := track.face_track:
        record = replace(
            record,
            lip_speed=face_track.lip_speed.tobytes(),
            face_count=face_track.face_count,
            shot_count=face_track.shot_count,
        )
    return record, summarize_track(track_name, track.frames, track.landmarks, Path(clip.path))


def _summarize_stored_track(
    dataset_directory: Path, record: TrackRecord, clip: Clip
) -> tuple[TrackRecord, TrackSummary]:
    frames = read_track(get_track_path(dataset_directory, record.track))
    landmarks = decode_landmarks(record.landmarks, record.face_detected)
    return record, summarize_track(record.track, frames, landmarks, Path(clip.path))
