"""Segment a recording into manifest rows."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path

from lipread_core.data.manifest import Clip, ClipError, DropCode, format_timed_words, get_drop_code
from lipread_core.text.utterances import group_utterances
from lipread_core.utils.errors import LipreadError
from lipread_core.video.decoding import read_duration
from lipread_core.video.sources import FPS

TimedText = tuple[str, float, float]  # A word or phrase, with its start and end in seconds.

MAX_UNSEGMENTED_SECONDS = 15.0  # A recording up to this duration stays one clip.
MAX_SEGMENT_SECONDS = 8.0
MIN_PAUSE_SECONDS = 1.2
MARGIN_SECONDS = 0.6  # Half of a word's input window.


def segment_recording(
    clip: Clip, entries: list[TimedText], source_name: str, are_phrases: bool = False
) -> Iterator[Clip]:
    """Segment a recording by its transcript.

    Args:
        clip: The whole recording.
        entries: The transcript, timed from the start of the file.
        source_name: The transcript's name, for error messages.
        are_phrases: Make one clip per entry, as for subtitles. Otherwise the entries are words,
            which are grouped between pauses.

    Yields:
        The labelled clips, in temporal order.

    Raises:
        LipreadError: If there are no words, or an entry's times are invalid.
    """
    entries = sorted((entry for entry in entries if entry[0]), key=lambda entry: entry[1:])
    for text, start, end in entries:
        if not 0 <= start <= end < math.inf:
            raise LipreadError(
                f"{source_name}: {text.strip()!r} is timed from {start:g} to {end:g} s."
            )
    if not entries:
        raise LipreadError(f"{source_name} holds no words.")
    clip = replace(clip, labelled_from_audio=True)
    if are_phrases:
        yield from _segment_phrases(clip, entries)
    elif not clip.start and _read_end_time(clip) <= MAX_UNSEGMENTED_SECONDS:
        text, word_times = format_timed_words(entries)
        yield replace(clip, text=text, word_times=word_times)
    else:
        yield from _segment_words(clip, entries)


def build_phrase_clip(clip: Clip, text: str, start: float, end: float) -> Clip:
    """Build the clip of one phrase, without word times.

    Args:
        clip: The whole recording.
        text: The phrase.
        start: Its start in the file, in seconds.
        end: Its end in the file, in seconds.

    Returns:
        The clip, with `start` appended to its id.
    """
    return replace(clip, id=f"{clip.id}@{start:.2f}", text=text, start=start, end=end)


def build_clip_around_words(
    clip: Clip, words: list[TimedText], min_start: float = 0, max_end: float = math.inf
) -> Clip:
    """Build a clip that contains some words, with a margin on each side for their windows.

    Args:
        clip: The whole recording.
        words: The words in temporal order, timed from the start of the file.
        min_start: The earliest start of the margin, in seconds.
        max_end: The latest end of the margin, in seconds.

    Returns:
        The clip, which starts on a frame boundary.
    """
    first_start = words[0][1]
    last_end = words[-1][2]
    margin_start = max(min_start, first_start - MARGIN_SECONDS)
    margin_end = min(max_end, last_end + MARGIN_SECONDS)
    clip_start = math.floor(min(margin_start, first_start) * FPS) / FPS
    clip_end = round(max(margin_end, *(end for _, _, end in words)), 2)
    text, word_times = format_timed_words(
        (word, start - clip_start, end - clip_start) for word, start, end in words
    )
    clip_id = f"{clip.id}@{first_start:.2f}"
    return replace(
        clip, id=clip_id, text=text, word_times=word_times, start=clip_start, end=clip_end
    )


def split_unlabelled_clip(clip: Clip) -> list[Clip]:
    """Split a long clip into equal segments, so that a tracking failure drops only one of them.

    Args:
        clip: A clip without labels.

    Returns:
        The segments, or `[clip]` if it lasts at most `MAX_UNSEGMENTED_SECONDS`.
    """
    duration = _read_end_time(clip) - clip.start
    if duration <= MAX_UNSEGMENTED_SECONDS:
        return [clip]
    count = math.ceil(duration / MAX_SEGMENT_SECONDS)
    boundaries = [round(clip.start + duration * index / count, 2) for index in range(count + 1)]
    return [build_phrase_clip(clip, "", start, end) for start, end in pairwise(boundaries)]


def _read_end_time(clip: Clip) -> float:
    try:
        return clip.end or read_duration(Path(clip.path), fps=clip.fps or None)
    except LipreadError as error:
        raise ClipError(str(error), get_drop_code(error, DropCode.UNREADABLE_VIDEO)) from None


def _segment_phrases(clip: Clip, phrases: list[TimedText]) -> Iterator[Clip]:
    """Phrases with the same start time are lines of one subtitle, and are joined."""
    unique_phrases = dict.fromkeys(phrases)
    for _, group in groupby(unique_phrases, key=lambda phrase: round(phrase[1], 2)):
        lines = list(group)
        _, start, end = lines[-1]
        yield build_phrase_clip(clip, " ".join(text for text, _, _ in lines), start, end)


def _segment_words(clip: Clip, words: list[TimedText]) -> Iterator[Clip]:
    utterances = group_utterances(words, MIN_PAUSE_SECONDS, MAX_SEGMENT_SECONDS)
    # A clip extends at most halfway to its neighbour, or it would show words that its text lacks.
    midpoints = [(before[-1][2] + after[0][1]) / 2 for before, after in pairwise(utterances)]
    limits = pairwise([0, *midpoints, math.inf])
    for utterance, (min_start, max_end) in zip(utterances, limits, strict=True):
        yield build_clip_around_words(clip, utterance, min_start, max_end)
