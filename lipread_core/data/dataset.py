"""A prepared dataset: a manifest, and a stored mouth track for each of its rows."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lipread_core.data import overview
from lipread_core.data.journal import TrackSummary, open_journal, summarize_track
from lipread_core.data.lookup import (
    DROPPED_FILE,
    MANIFEST_FILE,
    DatasetDescription,
    read_dataset_metadata,
)
from lipread_core.data.manifest import (
    DropCode,
    build_word_table,
    check_split,
    decode_path,
    get_clip,
    read_manifest,
)
from lipread_core.data.splits import find_split_overlaps
from lipread_core.data.track_extraction import (
    SourceOpener,
    compute_digest,
    compute_track_names,
    get_track_path,
)
from lipread_core.text.normalization import normalize_label
from lipread_core.text.vocabulary import Vocabulary, count_ngrams
from lipread_core.utils.csv_io import read_table
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.logs import logger
from lipread_core.utils.progress import Progress
from lipread_core.utils.storage import (
    PREPARE_REMEDY,
    compute_file_digest,
    locate_file,
    report_corruption,
    write_bytes,
)
from lipread_core.video.crops import DEFAULT_CROP, Crop
from lipread_core.video.encoding import encode_lossless
from lipread_core.video.mouth_tracks import extract_mouth_track
from lipread_core.video.sources import FPS, VideoSource
from lipread_core.video.track_reading import TRACK_CORRUPTION_REMEDY, read_track

if TYPE_CHECKING:
    from PIL.Image import Image

COMPRESSION_RATIO = 0.4  # The size of faces in lossless H.264, relative to their raw pixels.
MIN_LOGGED_BYTES = 10**8


class Dataset:
    """A prepared dataset, which `prepare` and `load_dataset` return.

    Args:
        directory: The directory that holds `dataset.json`.
        opener: Opens the source video of a clip.

    Attributes:
        path: Its directory on disk.
        name: The directory's name.
        metadata: The content of `dataset.json`.
        corpus: The name of the corpus reader that listed its clips.
        fingerprint: A hash of everything that training reads.
        vocabulary: The classes of the word task.
        crop: The crop of the tracks that preparation stored.
    """

    def __init__(self, directory: Path, opener: SourceOpener) -> None:
        self.path = directory
        self.name = directory.name
        self.opener = opener
        self.metadata = read_dataset_metadata(directory)
        self.corpus = self.metadata.corpus
        self.fingerprint = self.metadata.fingerprint
        self.vocabulary = self.metadata.vocabulary
        self.crop = Crop(follow_head=self.metadata.follow_head)

    @property
    def is_intact(self) -> bool:
        """Whether the manifest exists and matches its checksum."""
        path = locate_file(self.path, MANIFEST_FILE)
        return path.is_file() and compute_file_digest(path) == self.metadata.manifest

    @cached_property
    def clips(self) -> pd.DataFrame:
        """The manifest, with a row per clip."""
        # An edited manifest would invalidate the fingerprint, and every run's record of it.
        if not self.is_intact:
            raise LipreadError(
                f"{self.path / MANIFEST_FILE} has changed since {self.name!r} was prepared: change "
                "the source instead, and prepare it again with `overwrite=True`."
            )
        return read_manifest(locate_file(self.path, MANIFEST_FILE), self.corpus)

    @cached_property
    def dropped(self) -> pd.DataFrame:
        """The clips that could not be prepared, each with its reason."""
        path = locate_file(self.path, DROPPED_FILE)
        with report_corruption(path, PREPARE_REMEDY):
            table = read_table(path, PREPARE_REMEDY)
            if "code" not in table:  # Version 0.1.0 stored none.
                table["code"] = DropCode.UNKNOWN.value
            return table[["id", "reason", "code"]]

    @cached_property
    def words(self) -> pd.DataFrame:
        """The words with a known position: `row`, `word`, and `start` and `end` in seconds."""
        return build_word_table(self.clips)

    @cached_property
    def row_by_id(self) -> dict[str, int]:
        """Each clip's row, by its id."""
        return {clip_id: row for row, clip_id in enumerate(self.clips["id"].tolist())}

    @cached_property
    def _track_names(self) -> list[str]:
        return self.clips["track"].tolist()

    @cached_property
    def _cropped_flags(self) -> list[bool]:
        return self.clips["cropped"].tolist()

    @cached_property
    def _frame_counts_and_digests(self) -> list[tuple[int, str]]:
        return list(zip(self.clips["frames"].tolist(), self.clips["digest"].tolist(), strict=True))

    def get_split(self, split: str) -> pd.DataFrame:
        """Return the rows of `clips` in `split`, which is "train", "val", "test" or "all"."""
        check_split(split)
        return self.clips if split == "all" else self.clips[self.clips["split"] == split]

    def read_track(
        self,
        row: int,
        start_frame: int = 0,
        stop_frame: int | None = None,
        crop: Crop = DEFAULT_CROP,
    ) -> np.ndarray:
        """Decode a range of frames of a clip's track.

        Args:
            row: The clip's row in the manifest.
            start_frame: The index of the first frame.
            stop_frame: The index after the last frame, or None for the end of the track.
            crop: Any other than `self.crop` is extracted from the source at first use, and stored.
                A dataset of format 1 ignores its `follow_head`.

        Returns:
            uint8 (T, S, S), or (T, S, S, 3) for a colour crop.

        Raises:
            LipreadError: If the track is damaged, or if its source is needed and has changed.
        """
        extra_crop = self._get_extra_crop(row, crop)
        path = get_track_path(self.path, self._track_names[row], extra_crop)
        if extra_crop and not path.exists():
            write_bytes(path, encode_lossless(self._extract_frames(row, extra_crop)))
        frames = read_track(path, start_frame, stop_frame, crop.colour)
        # A decoder conceals damage, so verify the frames against the manifest.
        frame_count, digest = self._frame_counts_and_digests[row]
        expected_count = len(range(frame_count)[start_frame:stop_frame])
        is_damaged = len(frames) != expected_count
        if extra_crop is None and len(frames) == frame_count:
            is_damaged |= compute_digest(frames) != digest
        if is_damaged:
            raise LipreadError(f"{path} is damaged: restore it, or {TRACK_CORRUPTION_REMEDY}.")
        return frames

    def _get_extra_crop(self, row: int, crop: Crop) -> Crop | None:
        """Return the crop to extract for `row`, or None if its prepared track is that crop."""
        # Format 1 must stay usable without its sources, and mouth-only video has no head to follow.
        is_fixed = not self.crop.follow_head or self._cropped_flags[row]
        if is_fixed and crop.follow_head != self.crop.follow_head:
            crop = crop.model_copy(update={"follow_head": self.crop.follow_head})
        return None if crop == self.crop else crop

    def _extract_frames(self, row: int, crop: Crop) -> np.ndarray:
        clip = get_clip(self.clips, row)
        source = self.open_source(row)
        if crop.follow_head != self.crop.follow_head:
            source = self.opener(clip)  # Without the stored landmarks, the face is tracked again.
        return extract_mouth_track(source, clip.cropped, crop, face=clip.face).frames

    def read_summaries(self, rows: Iterable[int]) -> list[TrackSummary]:
        """Return the track summary of each of `rows`. Those that the journal lacks are computed."""
        summaries = self._summaries
        track_names = {row: self._track_names[row] for row in rows}
        missing_rows = [row for row, name in track_names.items() if name not in summaries]
        with Progress("Identifying", len(missing_rows), "clip") as progress:
            for row in missing_rows:
                name = track_names[row]
                source_path = Path(decode_path(self.clips["path"][row]))
                track, landmarks = self.read_track(row), self.read_landmarks(row)
                summaries[name] = summarize_track(name, track, landmarks, source_path)
                progress.advance()
        return [summaries[name] for name in track_names.values()]

    @cached_property
    def _summaries(self) -> dict[str, TrackSummary]:
        with open_journal(self.path) as journal:
            return journal.read_summaries()

    def check_free_space(self, rows: Iterable[int], crop: Crop) -> None:
        """Check that the tracks that `read_track` will extract fit on the disk, and log their size.

        Args:
            rows: The manifest rows that will be read.
            crop: The crop that they will be read with.

        Raises:
            LipreadError: If the estimated size exceeds the free space.
        """
        missing_rows = []
        for row in rows:
            extra_crop = self._get_extra_crop(row, crop)
            if (
                extra_crop
                and not get_track_path(self.path, self._track_names[row], extra_crop).exists()
            ):
                missing_rows.append(row)
        frame_bytes = crop.size**2 * (3 if crop.colour else 1) * COMPRESSION_RATIO
        required_bytes = self.clips["frames"][missing_rows].sum() * frame_bytes
        free_bytes = shutil.disk_usage(self.path).free
        description = (
            f"The {crop.region} tracks of {len(missing_rows):,} clips need about "
            f"{required_bytes / 1e9:.3g} GB in {self.path}"
        )
        if required_bytes > free_bytes:
            raise LipreadError(
                f"{description}, and {free_bytes / 1e9:.3g} GB are free: free some space, prepare "
                "fewer clips with `limit`, or set view.crop.region=mouth view.crop.colour=false."
            )
        if required_bytes > MIN_LOGGED_BYTES:
            logger.info(f"{description}. They are extracted at first use, and stored.")

    def read_landmarks(self, row: int) -> np.ndarray | None:
        """Return the `MouthTrack.landmarks` of the clip in `row`. A mouth-only clip has None."""
        return self._read_face(row)[0]

    def _read_face(self, row: int) -> tuple[np.ndarray | None, np.ndarray]:
        with open_journal(self.path) as journal:
            return journal.read_face(self._track_names[row])

    def open_source(self, row: int) -> VideoSource:
        """Open the source video of a clip.

        Args:
            row: The clip's row in the manifest.

        Returns:
            The video, with the landmarks that preparation detected in it.

        Raises:
            LipreadError: If the video has moved or changed since preparation.
        """
        clip = get_clip(self.clips, row)
        # A missing video raises LipreadError, and one longer than its landmarks raises IndexError.
        with suppress(LipreadError, IndexError):
            source = self.opener(clip)
            source.landmarks, face_detected = self._read_face(row)
            source.face_detected = face_detected
            has_same_name = compute_track_names([clip], self.crop)[0] == self._track_names[row]
            if has_same_name and self.metadata.format > 1:
                return source
            # Compare the pixels. Copying changes the name, which depends on the modification time,
            # and format 1 decoded some files with other times.
            frames = extract_mouth_track(source, clip.cropped, self.crop).frames
            if np.array_equal(frames[face_detected], self.read_track(row)[face_detected]):
                return source
        raise LipreadError(
            f"{clip.path} has moved or changed since {self.name!r} was prepared: "
            "prepare it again with `overwrite=True`."
        )

    def describe(self) -> DatasetDescription:
        """Return what a run records of its data."""
        return DatasetDescription(
            name=self.name,
            speakers=len(set(self.get_split("train")["speaker"]) - {""}),
            dropped=len(self.dropped),
            corpus=self.corpus,
            fingerprint=self.fingerprint,
            languages=self.metadata.languages,
            warnings=self.metadata.warnings,
        )

    def build_vocabulary(self, ngram_order: int = 0) -> Vocabulary:
        """Compute the words and the statistics of the training split, which a model is built from.

        Args:
            ngram_order: The order of the n-grams to count, or 0 for none.

        Returns:
            The vocabulary.
        """
        clips = self.get_split("train")
        texts = [text for text in clips["text"].tolist() if text]
        transcript_words = set(" ".join(set(texts)).split())
        timed_clips = clips[clips["word_times"] != ""]
        timed_words = self.words[self.words["row"].isin(timed_clips.index)]
        word_seconds = timed_words["end"] - timed_words["start"]
        speech_ratio = FPS * word_seconds.sum() / max(1, timed_clips["frames"].sum())
        vocabulary = Vocabulary(
            words=self.vocabulary,
            transcript_words=sorted(transcript_words),
            speech_ratio=round(min(max(float(speech_ratio), 0.01), 0.99), 4),
            has_word_times=not timed_clips.empty,
            ngrams=count_ngrams(texts, ngram_order) if ngram_order else {},
            has_silence=not timed_clips["partial_transcript"].all(),
        )
        if timed_words.empty:
            return vocabulary
        median_frames = max(1, round(FPS * float(word_seconds.median()), 2))
        return replace(vocabulary, median_word_frames=median_frames)

    @cached_property
    def _class_words(self) -> pd.DataFrame:
        """The rows of `words` whose word is a class."""
        return self.words[self.words["word"].isin(self.vocabulary)]

    def summary(self) -> pd.DataFrame:
        """Return the number of clips, speakers, minutes and word examples in each split."""
        return overview.summarize_splits(self.clips, self._class_words)

    @cached_property
    def classes(self) -> pd.DataFrame:
        """The occurrences of each word class in each split, the rarest in training first."""
        return overview.count_classes(self.clips, self.words, self.vocabulary)

    @cached_property
    def leaks(self) -> pd.DataFrame:
        """Speakers, recordings and identical videos that are in more than one split."""
        return find_split_overlaps(self.clips)

    def examples(self, word: str | None = None, split: str = "all") -> pd.DataFrame:
        """List the clips, or the occurrences of one word.

        Args:
            word: The word, or None for whole clips.
            split: "train", "val", "test" or "all".

        Returns:
            The columns `row`, `id`, `text`, `speaker` and `split`, and the `start` and `end`
            within the clip, in seconds.
        """
        clips = self.get_split(split)
        if word is None:
            table = clips.assign(start=0.0, end=clips["frames"] / FPS)
        else:
            occurrences = self.words[self.words["word"] == normalize_label(word)].set_index("row")
            table = clips.drop(columns=["start", "end"]).join(occurrences, how="inner")
        return table[["id", "text", "speaker", "split", "start", "end"]].reset_index(names="row")

    def build_filmstrips(self, examples: pd.DataFrame) -> list[np.ndarray]:
        """Return an image (S, 8 × S) of eight frames for each row of a table from `examples`."""
        return [
            overview.build_filmstrip(self.read_track(example.row), example.start, example.end)
            for example in examples.itertuples()
        ]

    def crops(self, word: str | None = None, split: str = "all", count: int = 6) -> "Image":
        """Render the mouth crops of the first examples.

        Args:
            word: As for `examples`.
            split: As for `examples`.
            count: The maximum number of examples.

        Returns:
            An image with a row of frames for each example.

        Raises:
            LipreadError: If there is no such example.
        """
        from PIL.Image import fromarray

        examples = self.examples(word, split)
        if examples.empty:
            raise LipreadError(f"No such clip is in {self.name!r}: `classes` lists its words.")
        return fromarray(np.vstack(self.build_filmstrips(examples.head(count))))

    def __repr__(self) -> str:
        notes = overview.describe_implausible_durations(self._class_words) + self.metadata.warnings
        lines = [
            f"Dataset {self.name!r} ({self.corpus}): {overview.describe_classes(self.vocabulary)}",
            self.summary().to_string(),
            *overview.describe_repairs(self.metadata.repairs),
            *overview.describe_dropped_clips(self.dropped, self.path / DROPPED_FILE),
            *(f"Note: {note}" for note in notes),
        ]
        return "\n".join(lines)
