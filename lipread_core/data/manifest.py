"""The manifest: one row per clip, with its video segment, transcript and split."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from enum import StrEnum
from pathlib import Path
from typing import Self
from urllib.parse import unquote_to_bytes

import numpy as np
import pandas as pd

from lipread_core.text.normalization import normalize_label
from lipread_core.utils.csv_io import read_table
from lipread_core.utils.errors import LipreadError, NoFaceError, VideoTooLongError
from lipread_core.utils.names import decode_file_name

SPLITS = ("train", "val", "test")
# Maps the names that corpora give their splits to `SPLITS`.
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training", "trainval"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}


@dataclass(frozen=True, slots=True)
class Clip:
    """A row of a manifest. Code that receives clips needs no knowledge of a corpus's layout.

    Attributes:
        id: A name that is unique in the dataset.
        path: The video file, or a directory of frames.
        text: Normalized words, separated by spaces. Empty for an unlabelled clip.
        language: A language code such as "ro", or "".
        speaker: The speaker's name, or "".
        split: One of `SPLITS`, or "" if the split is still to be assigned.
        start: The clip's start in the file, in seconds.
        end: The clip's end in the file, in seconds. 0 means the end of the file.
        word_times: One span per word, in seconds from `start`: "0.95-1.18 1.18-1.36".
        cropped: Whether the video shows only the mouth.
        recording: The longer recording that `path` was cut from, if the corpus names it.
        partial_transcript: Whether speech before and after the timed words is untranscribed.
        fps: The frame rate of a directory of frames or an `.npz` file. 0 means 25.
        face: Which of several faces to crop, from `parse_face_choice`.
        labelled_from_audio: Whether `text` is what can be heard, as in subtitles. Then it may be
            the speech of somebody who is not in view.
    """

    id: str
    path: str
    text: str = ""
    language: str = ""
    speaker: str = ""
    split: str = "train"
    start: float = 0.0
    end: float = 0.0
    word_times: str = ""
    cropped: bool = False
    recording: str = ""
    partial_transcript: bool = False
    fps: float = 0.0
    face: str = ""
    labelled_from_audio: bool = False


class DropCode(StrEnum):
    """Why a clip is not in a dataset."""

    BAD_LAYOUT = "bad_layout"  # A duplicate, a wrong name, or a file in the wrong directory.
    BAD_ROW = "bad_row"  # An invalid row of a table.
    BAD_TRANSCRIPT = "bad_transcript"  # Missing, unparsable, or without words.
    MISSING_VIDEO = "missing_video"
    UNREADABLE_VIDEO = "unreadable_video"
    UNREADABLE_AUDIO = "unreadable_audio"  # Transcription needs an audio stream.
    NOT_A_CLIP = "not_a_clip"  # Too few frames, an unknown suffix, or this package's own output.
    TOO_LONG = "too_long"
    BLANK = "blank"
    FROZEN = "frozen"
    NO_FACE = "no_face"
    NOT_SPEAKING = "not_speaking"  # The words are those of a voice-over.
    WORD_PAST_END = "word_past_end"
    HELD_OUT = "held_out"  # It would leak into a held-out split.
    UNKNOWN = "unknown"  # Version 0.1.0 stored no codes.


class ClipError(LipreadError):
    """An error that drops one clip, raised where the kind of cause is known.

    Attributes:
        code: The kind of cause.
    """

    def __init__(self, message: str, code: DropCode) -> None:
        super().__init__(message)
        self.code = code


def get_drop_code(error: LipreadError, default: DropCode) -> DropCode:
    """Classify an error that drops a clip.

    Args:
        error: The error.
        default: The code of an error whose class implies none.

    Returns:
        The code to store with the dropped clip.
    """
    if isinstance(error, ClipError):
        return error.code
    if isinstance(error, NoFaceError):
        return DropCode.NO_FACE
    if isinstance(error, VideoTooLongError):
        return DropCode.TOO_LONG
    return default


@dataclass(frozen=True, slots=True)
class DroppedClip:
    """A clip that cannot be used.

    Attributes:
        id: The clip's id, or the file and line that describe it.
        reason: A message for the user.
        code: The kind of reason, for programs.
    """

    id: str
    reason: str
    code: DropCode

    @classmethod
    def from_error(cls, clip_id: str, error: LipreadError, default_code: DropCode) -> Self:
        """Record the error that made a clip unusable.

        Args:
            clip_id: The clip's id.
            error: The error, whose message becomes the reason.
            default_code: The code to use if the class of `error` implies none.

        Returns:
            The dropped clip.
        """
        return cls(clip_id, decode_file_name(str(error)), get_drop_code(error, default_code))


ManifestRow = Clip | DroppedClip
CLIP_COLUMNS = [column.name for column in fields(Clip)]
NUMERIC_COLUMNS = {
    "start": float,
    "end": float,
    "fps": float,
    "middle": float,
    "frames": int,
    "height": int,
    "width": int,
}


def check_split(split: str) -> None:
    """Raise `LipreadError` unless `split` is "train", "val", "test" or "all"."""
    if split not in (*SPLITS, "all"):
        raise LipreadError(f"There is no split {split!r}: use train, val, test or all.")


def format_timed_words(words: Iterable[tuple[str, float, float]]) -> tuple[str, str]:
    """Convert timed words to the manifest's format.

    Args:
        words: (word, start, end), in seconds. Words that normalize to "" are omitted.

    Returns:
        The `text` and the `word_times` of a clip.
    """
    texts, spans = [], []
    for word, start, end in words:
        if text := normalize_label(word):
            texts.append(text)
            spans.append(f"{start:.3f}-{end:.3f}")
    return " ".join(texts), " ".join(spans)


def parse_word_times(word_times: str) -> list[tuple[float, float]]:
    """Parse a clip's `word_times`.

    Args:
        word_times: Spans such as "0.95-1.18 1.18-1.36".

    Returns:
        Each word's (start, end), in seconds.
    """
    pairs = (span.split("-") for span in word_times.split())
    return [(float(start), float(end)) for start, end in pairs]


def build_clip_table(clips: Sequence[Clip]) -> pd.DataFrame:
    """Convert clips to a table.

    Args:
        clips: The clips.

    Returns:
        One row per clip, with `CLIP_COLUMNS`. Paths are encoded by `encode_path`.
    """
    columns = {name: [getattr(clip, name) for clip in clips] for name in CLIP_COLUMNS}
    columns["path"] = [encode_path(clip.path) for clip in clips]
    return pd.DataFrame(columns)


def build_word_table(clips: pd.DataFrame) -> pd.DataFrame:
    """List every word whose position in its clip is known.

    A clip of one word needs no word times: `start` and `end` are then both its `middle`.

    Args:
        clips: A manifest.

    Returns:
        One row per word: the manifest's `row`, the `word`, and `start` and `end` in seconds.
    """
    is_timed = clips["word_times"] != ""
    is_single_word = ~clips["text"].str.contains(" ") & (clips["text"] != "")
    located_clips = clips[is_timed | is_single_word]
    words = located_clips["text"].str.split(" ").explode()
    word_times = located_clips["word_times"].replace("", "nan-nan").tolist()
    time_strings = " ".join(word_times).replace("-", " ").split()
    times = np.array(time_strings, dtype=float).reshape(-1, 2)
    if "middle" in clips:  # The column exists once the tracks are extracted.
        middles = clips["middle"][words.index].to_numpy()
        times = np.where(np.isnan(times), middles[:, None], times)
    return pd.DataFrame(
        {"row": words.index, "word": words.to_numpy(), "start": times[:, 0], "end": times[:, 1]}
    )


def encode_path(path: str) -> str:
    """Return `path` for a UTF-8 table: as it is, or as a URI if its bytes are not UTF-8."""
    return path if path == decode_file_name(path) else Path(path).as_uri()


def decode_path(cell: str) -> str:
    """Invert `encode_path`."""
    is_uri = cell.startswith("file://")
    return os.fsdecode(unquote_to_bytes(cell.removeprefix("file://"))) if is_uri else cell


def get_clip(clips: pd.DataFrame, row: int) -> Clip:
    """Convert one row of a manifest to a `Clip`.

    Args:
        clips: A manifest.
        row: The row's index label.

    Returns:
        The clip, with its path decoded.
    """
    values = clips.loc[row, CLIP_COLUMNS].to_dict()
    return Clip(**values | {"path": decode_path(values["path"])})


def read_manifest(path: Path, corpus: str) -> pd.DataFrame:
    """Read a dataset's manifest.

    Args:
        path: The CSV file.
        corpus: The dataset's corpus, which determines the columns that older files lack.

    Returns:
        One row per clip, with typed columns.
    """
    clips = read_table(path)
    if "fps" not in clips:  # Format 1 lacks these columns.
        clips = clips.assign(recording="", partial_transcript=str(corpus in ("lrw", "glips")))
        clips = clips.assign(fps="0", face="", labelled_from_audio="False")
    flag_names = "cropped", "partial_transcript", "labelled_from_audio"
    flags = {name: clips[name] == "True" for name in flag_names}
    return clips.astype(NUMERIC_COLUMNS).assign(**flags)
