"""LRW: 500 English words, as `lipread_mp4/ABOUT/train/ABOUT_00001.mp4`."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from lipread_core.corpora.files import find_files
from lipread_core.data.manifest import (
    SPLIT_NAMES,
    Clip,
    DropCode,
    DroppedClip,
    ManifestRow,
    format_timed_words,
)

CLIP_SECONDS = 1.16  # Every clip has this duration, with the word at its centre.
DURATION_PATTERN = re.compile(
    rb"^(?:\xef\xbb\xbf)?\s*Duration[^:\n]*:\s*(\d+(?:\.\d+)?)(?:\s|$)", re.M | re.I
)


def read_lrw(root: Path) -> Iterator[ManifestRow]:
    """Return one row per video of the LRW corpus below `root`."""
    return read_word_directories(root, "en")


def read_word_directories(
    root: Path,
    language: str,
    repair_name: Callable[[str], str] = str,
    get_recording: Callable[[Path], str] = lambda _: "",
) -> Iterator[ManifestRow]:
    """Read a corpus in LRW's layout.

    Args:
        root: A directory above the word directories.
        language: The corpus's language code.
        repair_name: Corrects a file or directory name.
        get_recording: Maps a video to the recording that it was cut from, or "".

    Yields:
        One row per video.
    """
    for video in find_files(root, {".mp4"}):
        word = repair_name(video.parent.parent.name)
        # The id includes the split, because the numbering restarts in each one.
        clip_id = f"{word}/{video.parent.name}/{repair_name(video.stem)}"
        split = SPLIT_NAMES.get(video.parent.name.lower())
        if split is None:
            reason = "It is not in a train, val or test directory."
            yield DroppedClip(clip_id, reason, DropCode.BAD_LAYOUT)
            continue
        text_file = video.with_suffix(".txt")
        word_seconds = _read_word_duration(text_file)
        if word_seconds is None:
            reason = f"{text_file.name} is missing, or has no line like 'Duration: 0.40'."
            yield DroppedClip(clip_id, reason, DropCode.BAD_TRANSCRIPT)
            continue
        centre = CLIP_SECONDS / 2
        half_duration = min(word_seconds, CLIP_SECONDS) / 2
        timed_word = (word, centre - half_duration, centre + half_duration)
        text, word_times = format_timed_words([timed_word])
        yield Clip(
            clip_id,
            str(video),
            text,
            language,
            split=split,
            word_times=word_times,
            recording=get_recording(video),
            partial_transcript=True,
        )


def _read_word_duration(text_file: Path) -> float | None:
    if not text_file.exists():
        return None
    # The file is read as bytes: this field is ASCII, whatever the encoding of the others.
    match = DURATION_PATTERN.search(text_file.read_bytes())
    return float(match[1]) if match else None
