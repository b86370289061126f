"""LRS2 and LRS3: English sentences, as `SUBSET/PROGRAMME/00001.mp4` and `00001.txt`."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from lipread_core.corpora.files import find_files, read_lines
from lipread_core.data.manifest import (
    Clip,
    DropCode,
    DroppedClip,
    ManifestRow,
    format_timed_words,
    parse_word_times,
)
from lipread_core.text.normalization import normalize_text
from lipread_core.utils.errors import LipreadError

NOISE_PATTERN = re.compile(r"\{[^}]*\}")  # Annotations such as {LG} for laughter.
TIMED_WORD_PATTERN = re.compile(r"(\S+)\s+(\d+\.?\d*)\s+(\d+\.?\d*)\s+\S+")
SPEAKING_CLIP_SECONDS = 5.0  # Paper B's 125 frames.


def read_lrs2(root: Path, pretrain: bool = False) -> Iterator[ManifestRow]:
    """Read LRS2 with its published split lists.

    Args:
        root: `mvlrs_v1`, or its parent directory.
        pretrain: Add the pretrain list to the training split.

    Yields:
        One row per listed clip.
    """
    if (root / "mvlrs_v1").is_dir():
        root = root / "mvlrs_v1"
    for split in "train", "val", "test":
        for name in _read_split_list(root, split):
            yield _read_clip(root, f"main/{name}", split)
    if pretrain:
        for name in _read_split_list(root, "pretrain"):
            yield _read_clip(root, f"pretrain/{name}", "train")


def read_lrs2_speaking(root: Path) -> Iterator[ManifestRow]:
    """Read LRS2 by Paper B's protocol: the train list split 90/10, and 10% of pretrain as test.

    Speaking labels need word times. If the train list has none, the rest of pretrain replaces it.
    All clips of a programme have the same split.

    Args:
        root: `mvlrs_v1`, or its parent directory.

    Yields:
        The dropped clips, then the protocol's clips, truncated to `SPEAKING_CLIP_SECONDS`.
    """
    timed_clips = []
    for row in read_lrs2(root, pretrain=True):
        if isinstance(row, DroppedClip):
            yield row
        elif row.split == "train" and row.word_times:
            timed_clips.append(row)
    main_has_times = any(clip.id.startswith("main/") for clip in timed_clips)
    training_prefix = "main/" if main_has_times else "pretrain/"
    for clip in timed_clips:
        split = _get_speaking_split(clip.id, training_prefix)
        spans = zip(clip.text.split(), parse_word_times(clip.word_times), strict=True)
        words = [
            (word, start, min(end, SPEAKING_CLIP_SECONDS))
            for word, (start, end) in spans
            if start < SPEAKING_CLIP_SECONDS
        ]
        if split and words:
            text, word_times = format_timed_words(words)
            yield replace(
                clip, split=split, end=SPEAKING_CLIP_SECONDS, text=text, word_times=word_times
            )


def read_lrs3(root: Path, pretrain: bool = False) -> Iterator[ManifestRow]:
    """Read LRS3. It has no validation split, so 10% of trainval's talks become one.

    Args:
        root: The directory that contains `trainval` and `test`.
        pretrain: Add `pretrain` to the training split, without the validation talks.

    Yields:
        One row per text file.
    """
    subsets = ["pretrain", "trainval", "test"] if pretrain else ["trainval", "test"]
    for subset in subsets:
        if not (root / subset).is_dir():
            continue
        for text_file in find_files(root / subset, {".txt"}):
            clip_id = text_file.relative_to(root).with_suffix("").as_posix()
            if subset == "test":
                yield _read_clip(root, clip_id, "test")
            elif not _is_held_out(clip_id, "val"):
                yield _read_clip(root, clip_id, "train")
            elif subset == "trainval":
                yield _read_clip(root, clip_id, "val")
            else:
                yield DroppedClip(
                    clip_id, "Its talk is held out for validation.", DropCode.HELD_OUT
                )


def _get_speaking_split(clip_id: str, training_prefix: str) -> str:
    """Return the clip's split in Paper B's protocol, or "" if the protocol does not use it."""
    if _is_held_out(clip_id, "test"):
        return "test" if clip_id.startswith("pretrain/") else ""
    if not clip_id.startswith(training_prefix):
        return ""
    return "val" if _is_held_out(clip_id, "val") else "train"


def _get_programme(clip_id: str) -> str:
    return clip_id.split("/")[1]


def _is_held_out(clip_id: str, split: str) -> bool:
    """Select 10% of the programmes for `split` by hash, the same on any subset of the corpus."""
    return zlib.crc32(f"{split} {_get_programme(clip_id)}".encode()) % 10 == 0


def _read_split_list(root: Path, split: str) -> list[str]:
    for file in root / f"{split}.txt", root.parent / f"{split}.txt":
        if file.is_file():
            return [line.split()[0] for line in read_lines(file) if line.strip()]
    raise LipreadError(f"{split}.txt is a separate download: put it in or beside {root}.")


def _read_clip(root: Path, clip_id: str, split: str) -> ManifestRow:
    video = root / f"{clip_id}.mp4"
    text_file = root / f"{clip_id}.txt"
    if not video.is_file():
        return DroppedClip(clip_id, "Its video is missing.", DropCode.MISSING_VIDEO)
    if not text_file.is_file():
        return DroppedClip(clip_id, "Its text file is missing.", DropCode.BAD_TRANSCRIPT)
    try:
        text, word_times = _read_transcript(text_file)
    except LipreadError as error:
        return DroppedClip.from_error(clip_id, error, DropCode.BAD_TRANSCRIPT)
    programme = _get_programme(clip_id)
    return Clip(
        clip_id, str(video), text, "en", split=split, word_times=word_times, recording=programme
    )


def _read_transcript(text_file: Path) -> tuple[str, str]:
    """Return `text` and `word_times` from the word table, or else from the "Text:" line."""
    lines = [line.strip() for line in read_lines(text_file)]
    words = []
    is_in_word_table = False
    for line in lines:
        if line.split()[:2] in (["WORD", "START"], ["FRAME", "X"]):  # The header of a table.
            is_in_word_table = line.startswith("WORD")
        elif is_in_word_table and not NOISE_PATTERN.match(line):
            match = TIMED_WORD_PATTERN.fullmatch(line)
            if match:
                words.append((match[1], float(match[2]), float(match[3])))
    if words:
        text, word_times = format_timed_words(words)
    else:
        text_line = next((line for line in lines if line.startswith("Text:")), "")
        text = normalize_text(NOISE_PATTERN.sub(" ", text_line.removeprefix("Text:")))
        word_times = ""
    if not text:
        raise LipreadError(f"{text_file.name} has no words after 'Text:'.")
    return text, word_times
