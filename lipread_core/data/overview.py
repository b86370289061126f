"""The tables, notes and filmstrips that describe a dataset to its user."""

from pathlib import Path

import numpy as np
import pandas as pd

from lipread_core.data.manifest import SPLITS
from lipread_core.video.sources import FPS

MAX_LISTED_CLASSES = 8
MAX_LISTED_DROPPED_CLIPS = 20
MAX_PLAUSIBLE_WORD_SECONDS = 1.2
FILMSTRIP_FRAMES = 8
TIMED_CONTEXT_FRAMES = 3  # Shown on each side of a word.
UNTIMED_CONTEXT_FRAMES = 10  # Shown on each side of a word of which only the centre is known.


def summarize_splits(clips: pd.DataFrame, class_words: pd.DataFrame) -> pd.DataFrame:
    """Measure the size of each split.

    Args:
        clips: The manifest.
        class_words: The rows of `Dataset.words` whose word is a class.

    Returns:
        A row per split, with its `clips`, `speakers`, `minutes` and `words`.
    """
    rows = {}
    for split in SPLITS:
        split_clips = clips[clips["split"] == split]
        rows[split] = {
            "clips": len(split_clips),
            "speakers": len(set(split_clips["speaker"]) - {""}),
            "minutes": round(split_clips["frames"].sum() / FPS / 60, 1),
            "words": int(class_words["row"].isin(split_clips.index).sum()),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def count_classes(clips: pd.DataFrame, words: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    """Count the occurrences of each class.

    Args:
        clips: The manifest.
        words: `Dataset.words`.
        classes: The words to count.

    Returns:
        A row per class and a column per split, in ascending order of the training count.
    """
    splits = clips["split"][words["row"]].to_numpy()
    counts = words.groupby(["word", splits]).size().unstack(fill_value=0)
    counts = counts.reindex(index=classes, columns=list(SPLITS), fill_value=0)
    return counts.sort_values("train", kind="stable").rename_axis(index="word", columns=None)


def describe_classes(classes: list[str]) -> str:
    """Return the number of `classes` and the first few, such as "2 word classes (no, yes)"."""
    if not classes:
        return "no word classes"
    names = ", ".join(classes[:MAX_LISTED_CLASSES])
    if len(classes) > MAX_LISTED_CLASSES:
        names += ", …"
    return f"{len(classes)} word classes ({names})"


def describe_repairs(repairs: dict[str, int]) -> list[str]:
    """Return a line for each fault in `repairs`, which is as in `DatasetMetadata`."""
    lines = []
    for fault, clip_count in repairs.items():
        noun = "clip" if clip_count == 1 else "clips"
        lines.append(f"Repaired {clip_count} {noun} with {fault}.")
    return lines


def describe_dropped_clips(dropped: pd.DataFrame, path: Path) -> list[str]:
    """Explain why clips were dropped.

    Args:
        dropped: `Dataset.dropped`.
        path: The file that lists all of them.

    Returns:
        A line for each of the first clips, and one that counts the remainder.
    """
    listed_clips = dropped.head(MAX_LISTED_DROPPED_CLIPS)
    lines = [f"Dropped {clip.id}: {clip.reason}" for clip in listed_clips.itertuples()]
    if remaining_count := len(dropped) - len(listed_clips):
        lines.append(f"{remaining_count} more were dropped: see {path}")
    return lines


def describe_implausible_durations(words: pd.DataFrame) -> list[str]:
    """Check the word times.

    Args:
        words: Rows of `Dataset.words`. Those without a duration are ignored.

    Returns:
        One warning if any word is implausibly short or long, and otherwise an empty list.
    """
    durations = (words["end"] - words["start"]).round(3)
    is_too_short = durations.between(0, 1 / FPS, inclusive="right")
    is_too_long = durations > MAX_PLAUSIBLE_WORD_SECONDS
    word_count = (is_too_short | is_too_long).sum()
    if not word_count:
        return []
    return [
        f"{word_count} words last a frame or less, or over {MAX_PLAUSIBLE_WORD_SECONDS} s: "
        "check their times."
    ]


def build_filmstrip(track: np.ndarray, start: float, end: float) -> np.ndarray:
    """Concatenate evenly spaced frames of a segment and its context horizontally.

    Args:
        track: Frames (T, S, S).
        start: The start of the segment, in seconds.
        end: The end of the segment, in seconds.

    Returns:
        An image (S, FILMSTRIP_FRAMES × S).
    """
    context_frames = TIMED_CONTEXT_FRAMES if end > start else UNTIMED_CONTEXT_FRAMES
    times = np.linspace(start * FPS - context_frames, end * FPS + context_frames, FILMSTRIP_FRAMES)
    frame_indices = times.round().clip(0, len(track) - 1).astype(int)
    return np.hstack(list(track[frame_indices]))
