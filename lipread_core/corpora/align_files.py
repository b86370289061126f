"""GRID-style `.align` files: one line per word, as START END WORD, with 1,000 units per frame."""

import re
from pathlib import Path

from lipread_core.corpora.files import read_lines
from lipread_core.data.manifest import format_timed_words
from lipread_core.text.normalization import normalize_text
from lipread_core.utils.errors import LipreadError

UNITS_PER_SECOND = 25_000
MIN_MEAN_WORD_SECONDS = 0.05
PAUSE_LABELS = {"sil", "sp", "spn", ""}
LINE_PATTERN = re.compile(r"(\d+)(?:\.0)?\s+(\d+)(?:\.0)?\s+(\S+)")
LINE_FORMAT = "START END WORD, in whole 1/25,000 s (1,000 to a frame)"


def read_align(path: Path) -> tuple[str, str]:
    """Return the manifest's `text` and `word_times` for the `.align` file at `path`."""
    return format_timed_words(read_align_words(path))


def read_align_words(path: Path) -> list[tuple[str, float, float]]:
    """Parse an `.align` file.

    Args:
        path: The file.

    Returns:
        (word, start, end) in seconds, in temporal order and without pauses.

    Raises:
        LipreadError: If a line is invalid, there are no words, or the time unit is implausible.
    """
    words = []
    for line_number, line in enumerate(read_lines(path), start=1):
        if not line.strip():
            continue
        location = f"{path.name}, line {line_number}"
        match = LINE_PATTERN.fullmatch(line.strip())
        if not match:
            raise LipreadError(f"{location}: {line[:40]!r} is not {LINE_FORMAT}.")
        start = int(match[1]) / UNITS_PER_SECOND
        end = int(match[2]) / UNITS_PER_SECOND
        if end < start:
            raise LipreadError(f"{location}: the word ends before it starts.")
        word = normalize_text(match[3])
        if word not in PAUSE_LABELS:
            words.append((word, start, end))
    if not words:
        raise LipreadError(f"{path.name} holds no words: each line should be {LINE_FORMAT}.")
    # Times in milliseconds, frames or seconds would otherwise parse as very fast speech.
    mean_seconds = sum(end - start for _, start, end in words) / len(words)
    if mean_seconds < MIN_MEAN_WORD_SECONDS:
        raise LipreadError(
            f"{path.name}: its words last under {MIN_MEAN_WORD_SECONDS} s. "
            f"Lines must be {LINE_FORMAT}."
        )
    return sorted(words, key=lambda word: word[1:])
