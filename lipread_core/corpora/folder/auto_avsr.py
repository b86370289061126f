"""auto_avsr's prepared crops: lists under `labels/`, with videos and texts in parallel trees."""

import csv
from collections.abc import Iterator
from pathlib import Path

from lipread_core.corpora.files import read_lines
from lipread_core.data.manifest import SPLIT_NAMES, Clip, DropCode, DroppedClip, ManifestRow
from lipread_core.text.normalization import normalize_text
from lipread_core.utils.errors import LipreadError


def find_label_files(root: Path) -> list[Path]:
    """Return auto_avsr's label lists below `root`, if there are any."""
    return sorted(root.glob("labels/[!.]*_transcript_lengths_seg*.csv"))


def read_auto_avsr(root: Path, label_files: list[Path]) -> Iterator[ManifestRow]:
    """Read mouth crops that auto_avsr prepared.

    Args:
        root: The directory that contains `labels`.
        label_files: The lists from `find_label_files`. Their names give the splits.

    Yields:
        One row per listed video.
    """
    listed_paths = set()  # A merged list repeats the rows of its parts.
    for file in label_files:
        split_name = file.name.split("_transcript")[0].split("_")[-1]
        split = SPLIT_NAMES.get(split_name.lower(), "")
        for line_number, cells in enumerate(csv.reader(read_lines(file)), start=1):
            video_path = "/".join(cells[:2])
            if not cells or video_path in listed_paths:
                continue
            listed_paths.add(video_path)
            transcript = (root / video_path.replace("_video_seg", "_text_seg")).with_suffix(".txt")
            try:
                if len(cells) < 2 or not transcript.is_file():
                    raise LipreadError(f"There is no {transcript}.")
                text = normalize_text(" ".join(read_lines(transcript)))
                clip_id = video_path.removesuffix(".mp4")
                yield Clip(clip_id, str(root / video_path), text, split=split, cropped=True)
            except LipreadError as error:
                location = f"{file.name}, line {line_number}"
                yield DroppedClip.from_error(location, error, DropCode.BAD_TRANSCRIPT)
