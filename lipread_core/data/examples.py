"""The examples of a dataset: words in their windows, or whole clips."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from lipread_core.data.dataset import Dataset
from lipread_core.video.sources import FPS

SILENT_LABEL = "-"  # The label of a frame without speech. No word can be "-".
SPEAKING_LABEL = "speaking"
UNKNOWN_LABEL = "?"  # The label of a frame that no transcript covers. The losses ignore it.
SILENT_TEXT = "silent"  # The predicted text of a clip without speech.
MAX_SHARED_FRAMES = 80  # The maximum length of a merged example.
UNKNOWN_CONTEXT_FRAMES = 1e6  # Beyond any window, including one that overruns the clip.


class Word(NamedTuple):
    """A word and its position in a track.

    Attributes:
        text: The normalized word.
        start: Its start, in fractional frames.
        end: Its end, in fractional frames. It equals `start` if only the centre is known.
    """

    text: str
    start: float
    end: float

    @property
    def centre(self) -> float:
        """The midpoint, in fractional frames."""
        return (self.start + self.end) / 2

    def get_window_start(self, window_frames: int) -> int:
        """Locate a window that is centred on the word.

        Args:
            window_frames: The length of the window.

        Returns:
            The index of its first frame, which is negative if it starts before the clip.
        """
        return math.floor(round(self.centre - window_frames / 2, 2) + 0.5)

    def shift(self, offset_frames: float) -> "Word":
        """Return a copy with `offset_frames` added to `start` and `end`."""
        return Word(self.text, self.start + offset_frames, self.end + offset_frames)

    def change_speed(self, speed: float) -> "Word":
        """Return a copy timed for a track that plays `speed` times as fast."""
        return Word(self.text, self.start / speed, self.end / speed)

    @classmethod
    def from_seconds(cls, text: str, start: float, end: float) -> "Word":
        """Create a word from its `text`, and its `start` and `end` in seconds."""
        return cls(text, start * FPS, end * FPS)


@dataclass(frozen=True, slots=True)
class Example:
    """A clip, or a part of a long clip, with its labels.

    Attributes:
        row: The clip's row in the manifest.
        frame_count: The length of the track, or of this part of it.
        targets: The words to classify, each in a separate window. Empty if the clip is read whole.
        timed_words: Every word of the clip whose times are known.
        text: The transcript of a clip that is read whole.
        first_frame: The index in the track at which this part starts.
    """

    row: int
    frame_count: int
    targets: tuple[Word, ...]
    timed_words: tuple[Word, ...] = ()
    text: str = ""
    first_frame: int = 0

    @property
    def label(self) -> str:
        """The first target word, or the transcript if there are no targets."""
        return self.targets[0].text if self.targets else self.text

    @property
    def span_frames(self) -> float:
        """The distance from the first target to the last, or the length of a whole clip."""
        if not self.targets:
            return self.frame_count
        return self.targets[-1].centre - self.targets[0].centre


def build_frame_labels(words: Iterable[Word], frame_count: int, names_words: bool) -> list[str]:
    """Label each frame by the word that covers the frame's midpoint.

    Args:
        words: The words, timed from the first frame.
        frame_count: The number of frames.
        names_words: Whether to label speech with its word instead of `SPEAKING_LABEL`.

    Returns:
        `frame_count` labels, with `SILENT_LABEL` outside the words.
    """
    labels = [SILENT_LABEL] * frame_count
    for word in words:
        start_frame = _count_frames_before(word.start, frame_count)
        stop_frame = _count_frames_before(word.end, frame_count)
        label = word.text if names_words else SPEAKING_LABEL
        labels[start_frame:stop_frame] = [label] * (stop_frame - start_frame)
    return labels


def _count_frames_before(time: float, frame_count: int) -> int:
    """Count the frames, of `frame_count`, whose midpoint precedes `time` (in frames)."""
    count = math.ceil(round(time, 2) - 0.5)
    return min(max(0, count), frame_count)


def group_words_by_row(dataset: Dataset, split: str) -> dict[int, list[Word]]:
    """Collect the words whose position in their clip is known.

    Args:
        dataset: A prepared dataset.
        split: "train", "val", "test" or "all".

    Returns:
        The words of each manifest row, in order. Any other row maps to an empty list.
    """
    words = dataset.words[dataset.words["row"].isin(dataset.get_split(split).index)]
    columns = [words[name].tolist() for name in ("row", "word", "start", "end")]
    words_by_row = defaultdict(list)
    for row, text, start, end in zip(*columns, strict=True):
        words_by_row[row].append(Word.from_seconds(text, start, end))
    return words_by_row


def add_unknown_context(words: list[Word], partial_transcript: bool) -> tuple[Word, ...]:
    """Select the words that have a duration, and mark untranscribed speech around them.

    Args:
        words: The words of one clip, in order.
        partial_transcript: Whether the clip contains speech that `words` does not list.

    Returns:
        The timed words. For a partial transcript, an `UNKNOWN_LABEL` word is added at each end.
    """
    timed_words = tuple(word for word in words if word.end > word.start)
    if not (timed_words and partial_transcript):
        return timed_words
    before = Word(UNKNOWN_LABEL, -UNKNOWN_CONTEXT_FRAMES, timed_words[0].start)
    after = Word(UNKNOWN_LABEL, timed_words[-1].end, UNKNOWN_CONTEXT_FRAMES)
    return before, *timed_words, after


def merge_overlapping_examples(examples: list[Example], window_frames: int) -> list[Example]:
    """Merge examples whose windows overlap, so that the frontend encodes each frame once.

    Args:
        examples: Examples with one target each, ordered by clip and then by time.
        window_frames: The length of a window.

    Returns:
        Examples with one or more targets. A merged one covers at most `MAX_SHARED_FRAMES`.
    """
    merged: list[Example] = []
    for example in examples:
        if merged and _can_merge(merged[-1], example, window_frames):
            merged[-1] = replace(merged[-1], targets=merged[-1].targets + example.targets)
        else:
            merged.append(example)
    return merged


def _can_merge(previous: Example, example: Example, window_frames: int) -> bool:
    if previous.row != example.row:
        return False
    centre = example.targets[0].centre
    windows_overlap = centre - previous.targets[-1].centre < window_frames
    merged_frames = centre - previous.targets[0].centre + window_frames
    return windows_overlap and merged_frames <= MAX_SHARED_FRAMES
