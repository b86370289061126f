"""GRID: six-word English sentences, as `s1/bbaf2n.mpg` and `alignments/s1/bbaf2n.align`."""

import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from lipread_core.corpora.align_files import read_align
from lipread_core.corpora.files import find_files
from lipread_core.data.manifest import Clip, ClipError, DropCode, DroppedClip, ManifestRow
from lipread_core.utils.errors import LipreadError
from lipread_core.video.decoding import VIDEO_SUFFIXES


def read_grid(root: Path) -> Iterator[ManifestRow]:
    """Read GRID.

    Args:
        root: The directory that contains the speakers' videos and the alignments.

    Yields:
        One row per video.
    """
    files = find_files(root, {".align", *VIDEO_SUFFIXES})
    # The published archive stores 19 speakers' alignments under another speaker's directory.
    # Stems are unique, so files are paired by stem.
    alignments = {file.stem: file for file in files if file.suffix.lower() == ".align"}
    if not alignments:
        raise LipreadError(
            f"{root} holds no .align files: give the directory that contains 's1' and 'alignments'."
        )
    videos = [file for file in files if file.suffix.lower() != ".align"]
    used_stems = set()
    for video in videos:
        speaker = _get_speaker(video)
        clip_id = f"{speaker}/{video.stem}"
        try:
            if video.stem in used_stems:
                message = f"{video.name} is a second copy of this sentence."
                raise ClipError(message, DropCode.BAD_LAYOUT)
            if video.stem not in alignments:
                raise LipreadError(f"There is no {video.stem}.align.")
            text, word_times = read_align(alignments[video.stem])
            used_stems.add(video.stem)
            split = get_split(video.stem)
            yield Clip(clip_id, str(video), text, "en", speaker, split, word_times=word_times)
        except LipreadError as error:
            yield DroppedClip.from_error(clip_id, error, DropCode.BAD_TRANSCRIPT)


def get_split(stem: str) -> str:
    """Assign a split by hash, since GRID has no official one.

    Args:
        stem: A sentence's file name without its suffix.

    Returns:
        "test" or "val" for a tenth of the stems each, or "train", on any subset of the corpus.
    """
    bucket = zlib.crc32(stem.encode()) % 10
    return {0: "test", 1: "val"}.get(bucket, "train")


def _get_speaker(video: Path) -> str:
    for part in reversed(video.parts):
        if re.fullmatch(r"s\d+", part):
            return part
    return video.parent.name
