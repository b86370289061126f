"""Prepare a dataset from manifest rows: extract its tracks, assign splits and write its files."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from lipread_core.data.dataset import Dataset
from lipread_core.data.journal import TrackRecord, TrackSummary
from lipread_core.data.lookup import (
    DATASET_FORMAT,
    DATASET_METADATA_FILE,
    DROPPED_FILE,
    MANIFEST_FILE,
    SPLIT_HISTORY_FILE,
)
from lipread_core.data.manifest import (
    Clip,
    DroppedClip,
    ManifestRow,
    build_clip_table,
)
from lipread_core.data.selection import (
    Selection,
    choose_vocabulary,
    describe_missing_classes,
    select_clips,
)
from lipread_core.data.splits import (
    SplitAssignment,
    assign_splits,
    describe_split_overlaps,
)
from lipread_core.data.track_extraction import (
    SourceOpener,
    compute_track_names,
    extract_tracks,
    find_missing_tracks,
    open_clip,
)
from lipread_core.data.track_validation import count_repairs, validate_track
from lipread_core.utils.csv_io import read_table, write_table
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.locks import acquire_write_lock, has_readers
from lipread_core.utils.storage import (
    PREPARE_REMEDY,
    compute_file_digest,
    finish_transaction,
    open_transaction,
    remove_temporary_files,
    report_corruption,
    resolve_named_directory,
    write_json,
)
from lipread_core.video.crops import DEFAULT_CROP
from lipread_core.video.face_models import download_face_models

COMPARED_COLUMNS = ["id", "text", "language", "speaker", "split", "word_times", "track"]
DEFAULT_SELECTION = Selection()


def prepare_dataset(
    name: str,
    corpus: str,
    rows: Sequence[ManifestRow],
    selection: Selection = DEFAULT_SELECTION,
    opener: SourceOpener = open_clip,
    overwrite: bool = False,
    notes: Sequence[str] = (),
) -> Dataset:
    """Extract the mouth track of every clip, and write the dataset.

    Repeating the call resumes an interrupted preparation, or returns the finished dataset.

    Args:
        name: The dataset's name.
        corpus: The corpus that the rows come from.
        rows: The clips, and those that the corpus's reader dropped.
        selection: The word classes, the limit and the split options.
        opener: Opens a clip's video.
        overwrite: Replace a different dataset of this name. Unchanged tracks are reused.
        notes: Warnings to store in the dataset's metadata.

    Returns:
        The prepared dataset.

    Raises:
        LipreadError: If no clip is usable, or a different dataset has this name.
    """
    directory = resolve_named_directory("datasets", name)
    clips = [row for row in rows if isinstance(row, Clip)]
    dropped = [row for row in rows if isinstance(row, DroppedClip)]
    _check_not_empty(clips, dropped)
    conflict_error = LipreadError(
        f"The dataset {name!r} was made from other videos, labels or options: "
        "choose another `name`, or pass `overwrite=True` (unchanged clips are kept)."
    )
    with acquire_write_lock(directory):
        remove_temporary_files(directory)
        finish_transaction(directory)
        must_match = (directory / DATASET_METADATA_FILE).exists() and not overwrite
        existing_dataset = Dataset(directory, opener) if must_match else None
        history = read_split_history(directory)
        clips = select_clips(clips, selection, history)
        crop = existing_dataset.crop if existing_dataset else DEFAULT_CROP
        track_names = compute_track_names(clips, crop)
        if existing_dataset:
            unrecorded_tracks = find_missing_tracks(directory, track_names)
            if unrecorded_tracks - set(existing_dataset.clips["track"]):
                raise conflict_error
        if opener is open_clip and not all(clip.cropped for clip in clips):
            download_face_models()  # A failure to download them must not drop the clips.
        clips_by_track = dict(zip(track_names, clips, strict=True))
        records, summaries = extract_tracks(
            directory, clips_by_track, opener, crop, retry_failed=not must_match
        )

        usable_clips = []
        usable_records = []
        for clip, track_name in zip(clips, track_names, strict=True):
            record = records[track_name]
            if record.error:
                dropped.append(DroppedClip(clip.id, record.error, record.error_code))
            elif dropped_clip := validate_track(clip, record, summaries[track_name]):
                dropped.append(dropped_clip)
            else:
                usable_clips.append(clip)
                usable_records.append(record)
        _check_not_empty(usable_clips, dropped)
        # Splits are assigned last, so that a dropped clip cannot leave a word or a split empty.
        digests = [record.digest for record in usable_records]
        usable_clips = assign_splits(usable_clips, selection.splits, history, digests)
        manifest = _build_manifest(usable_clips, usable_records, summaries)
        vocabulary = choose_vocabulary(manifest, selection)

        if existing_dataset is None:
            metadata = _build_metadata(corpus, manifest, vocabulary, selection, notes)
            metadata |= {"follow_head": crop.follow_head, "repairs": count_repairs(usable_records)}
            _write_dataset(directory, metadata, manifest, dropped, history)
        elif not _is_same_dataset(existing_dataset, corpus, manifest, vocabulary):
            raise conflict_error
        _remove_unused_tracks(directory, set(manifest["track"]))
    return Dataset(directory, opener)


def _check_not_empty(clips: Sequence[Clip], dropped: list[DroppedClip]) -> None:
    if clips:
        return
    message = "No clip could be prepared."
    if dropped:
        message += f" The first of {len(dropped)}, {dropped[0].id}: {dropped[0].reason}"
    raise LipreadError(message)


def _build_manifest(
    clips: list[Clip], records: list[TrackRecord], summaries: dict[str, TrackSummary]
) -> pd.DataFrame:
    manifest = build_clip_table(clips)
    manifest["frames"] = [len(record.face_detected) for record in records]
    for column in "track", "digest", "height", "width", "warning":
        manifest[column] = [getattr(record, column) for record in records]
    manifest["middle"] = [summaries[record.track].word_centre for record in records]
    return manifest


def _get_untimed_middles(manifest: pd.DataFrame) -> list[float]:
    """Return the window centres that come from the video instead of from word times."""
    is_untimed_word = (manifest["word_times"] == "") & ~manifest["text"].str.contains(" ")
    return manifest.loc[is_untimed_word & (manifest["text"] != ""), "middle"].tolist()


def _build_metadata(
    corpus: str,
    manifest: pd.DataFrame,
    vocabulary: list[str],
    selection: Selection,
    notes: Sequence[str],
) -> dict[str, object]:
    # The fingerprint covers all that training reads. Optional parts are added only if present.
    content: tuple[object, ...] = (
        manifest[["id", "text", "split", "word_times", "digest"]].to_numpy().tolist(),
        vocabulary,
    )
    if middles := _get_untimed_middles(manifest):
        content += (middles,)
    if manifest["partial_transcript"].any():
        content += (manifest["partial_transcript"].tolist(),)
    return {
        "format": DATASET_FORMAT,
        "corpus": corpus,
        "clips": len(manifest),
        "limit": selection.limit,
        "languages": sorted(set(manifest["language"]) - {""}),
        "fingerprint": hashlib.sha256(repr(content).encode()).hexdigest()[:16],
        "warnings": [
            *notes,
            *describe_missing_classes(manifest, vocabulary, selection),
            *describe_split_overlaps(manifest),
        ],
        "vocabulary": vocabulary,
    }


def _is_same_dataset(
    existing_dataset: Dataset, corpus: str, manifest: pd.DataFrame, vocabulary: list[str]
) -> bool:
    if (existing_dataset.corpus, existing_dataset.vocabulary) != (corpus, vocabulary):
        return False
    clips = existing_dataset.clips
    has_same_rows = clips[COMPARED_COLUMNS].equals(manifest[COMPARED_COLUMNS])
    return has_same_rows and _get_untimed_middles(clips) == _get_untimed_middles(manifest)


def read_split_history(directory: Path) -> list[SplitAssignment]:
    """Return the split of every clip that the dataset in `directory` has held, oldest first."""
    columns = list(SplitAssignment._fields)
    path = directory / SPLIT_HISTORY_FILE
    if path.exists():
        with report_corruption(path, f"delete it and {PREPARE_REMEDY}"):
            return [SplitAssignment(*row) for row in read_table(path)[columns].to_numpy()]
    # Version 0.1.0 kept no history. A damaged manifest must not prevent its own replacement.
    with suppress(LipreadError, KeyError):
        return [
            SplitAssignment(*row)
            for row in read_table(directory / MANIFEST_FILE)[columns].to_numpy()
        ]
    return []


def _write_dataset(
    directory: Path,
    metadata: dict[str, object],
    manifest: pd.DataFrame,
    dropped: list[DroppedClip],
    history: list[SplitAssignment],
) -> None:
    dropped_rows = [(clip.id, clip.reason, clip.code.value) for clip in dropped]
    dropped_table = pd.DataFrame(dropped_rows, columns=["id", "reason", "code"])
    columns = list(SplitAssignment._fields)
    assignments = pd.concat([pd.DataFrame(history, columns=columns), manifest[columns]])
    assignments = assignments.drop_duplicates(["id", "digest"], keep="last")
    with open_transaction(directory) as staging_directory:
        write_table(staging_directory / MANIFEST_FILE, manifest)
        write_table(staging_directory / DROPPED_FILE, dropped_table)
        write_table(staging_directory / SPLIT_HISTORY_FILE, assignments)
        checksum = compute_file_digest(staging_directory / MANIFEST_FILE)
        write_json(staging_directory / DATASET_METADATA_FILE, metadata | {"manifest": checksum})


def _remove_unused_tracks(directory: Path, used_tracks: set[str]) -> None:
    """Delete unused tracks, unless a process is reading the dataset's previous version."""
    unused_paths = [path for path in directory.glob("tracks*/*/*") if path.stem not in used_tracks]
    if unused_paths and not has_readers(directory):
        for path in unused_paths:
            path.unlink()
