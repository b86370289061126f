"""LRRo: Romanian words as mouth frames, in `Wild_LRRo_data_set/train/WORD/CLIP/0.jpg`."""

import re
from collections.abc import Iterator
from pathlib import Path

from lipread_core.corpora.files import find_files
from lipread_core.data.manifest import SPLIT_NAMES, Clip, DropCode, DroppedClip, ManifestRow
from lipread_core.text.normalization import normalize_text
from lipread_core.utils.errors import LipreadError
from lipread_core.video.image_sequences import IMAGE_SUFFIXES


def read_lrro(root: Path, subset: str) -> Iterator[ManifestRow]:
    """Read one subset of LRRo.

    Args:
        root: The unpacked corpus, or the directory of one subset.
        subset: "wild" or "lab".

    Yields:
        One row per directory of frames.
    """
    all_directories = dict.fromkeys(frame.parent for frame in find_files(root, IMAGE_SUFFIXES))
    directories = [directory for directory in all_directories if _is_in_subset(directory, subset)]
    if not directories:
        raise LipreadError(
            f"{root} holds no frames of {subset.title()} LRRo: give the unpacked directory, "
            "or run `lipread download lrro`."
        )
    for directory in directories:
        word = directory.parent.name
        split_name = directory.parent.parent.name.lower()
        clip_id = f"{split_name}/{word}/{directory.name}"
        if split := SPLIT_NAMES.get(split_name):
            yield Clip(
                clip_id, str(directory), normalize_text(word), "ro", split=split, cropped=True
            )
        else:
            reason = "It is not in a train, val or test directory."
            yield DroppedClip(clip_id, reason, DropCode.BAD_LAYOUT)


def _is_in_subset(directory: Path, subset: str) -> bool:
    subset_names = re.findall(r"(wild|lab)[ _]lrro", str(directory).lower())
    # A path that names no subset was renamed, and is assumed to hold the requested one.
    return not subset_names or subset_names[-1] == subset
