"""Divide a long track into segments of speech, or into single words."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lipread_core.data.examples import Word

if TYPE_CHECKING:
    from lipread_core.models.heads.base import DecodeResult

Span = tuple[int, int]  # The index of the first frame, and the index after the last frame.

MIN_PAUSE_FRAMES = 12  # A silence of this length ends a segment.
MIN_SPEECH_FRAMES = 5  # A segment with fewer frames of speech is discarded.
LABEL_CHANGE_PENALTY = 1.0  # In log probability.
CONTEXT_FRAMES = 20  # Read on each side of a segment, as training clips have some silence.

# Decodes a track (T, H, W), either whole or in the window around a word.
TrackDecoder = Callable[[np.ndarray, Word | None], "DecodeResult"]


@dataclass(frozen=True)
class TrackBlock:
    """The part of a long video that is in memory. Frame indices count from its first frame.

    Attributes:
        track: Mouth frames (T, H, W) at the model's scale.
        face_detected: Whether each frame (T,) shows a face.
        decoded_until: The frames before this one are decoded already. It may be negative.
        horizon: The frames from this one on must wait for the next block.
        max_frames: The most frames that the model reads at once.
    """

    track: np.ndarray
    face_detected: np.ndarray
    decoded_until: int
    horizon: int
    max_frames: int


class BlockResult(NamedTuple):
    """The result of decoding a `TrackBlock`.

    Attributes:
        results: One for each decoded segment.
        decoded_until: The frames before this one are decoded.
        keep_from: The first frame that the next block must still hold.
    """

    results: list["DecodeResult"]
    decoded_until: int
    keep_from: int


def find_speech_segments(speech_probabilities: np.ndarray, max_frames: int) -> list[Span]:
    """Find the segments of speech between pauses.

    Args:
        speech_probabilities: Each frame's probability (T,) of speech.
        max_frames: A longer segment is split where speech is least probable.

    Returns:
        The segments, in order.
    """
    speech_indices = np.flatnonzero(speech_probabilities > 0.5)
    pause_positions = np.flatnonzero(np.diff(speech_indices) > MIN_PAUSE_FRAMES) + 1
    segments = []
    for indices in np.split(speech_indices, pause_positions):
        if len(indices) >= MIN_SPEECH_FRAMES:
            start, stop = int(indices[0]), int(indices[-1]) + 1
            segments += _split_segment(speech_probabilities, start, stop, max_frames)
    return segments


def _split_segment(probabilities: np.ndarray, start: int, stop: int, max_frames: int) -> list[Span]:
    """Split at the minimum of `probabilities` in the central half, until every part fits."""
    if stop - start <= max_frames:
        return [(start, stop)]
    margin = (stop - start) // 4 + 1
    candidates = probabilities[start + margin : stop - margin + 1]
    split_frame = start + margin + int(candidates.argmin())
    left_parts = _split_segment(probabilities, start, split_frame, max_frames)
    right_parts = _split_segment(probabilities, split_frame, stop, max_frames)
    return left_parts + right_parts


def pad_segments(
    segments: list[Span], min_start: int, max_stop: int, context_frames: int
) -> list[Span]:
    """Add context on each side of each segment, as training clips begin and end with silence.

    Args:
        segments: The segments, in order.
        min_start: The lower limit of the first segment.
        max_stop: The upper limit of the last segment.
        context_frames: The padding on each side. It ends halfway to a neighbouring segment.

    Returns:
        The padded segments, which do not overlap.
    """
    midpoints = [(stop + next_start) // 2 for (_, stop), (next_start, _) in pairwise(segments)]
    limits = [min_start, *midpoints, max_stop]
    padded_segments = []
    for index, (start, stop) in enumerate(segments):
        padded_start = max(start - context_frames, limits[index])
        padded_stop = min(stop + context_frames, limits[index + 1])
        padded_segments.append((padded_start, padded_stop))
    return padded_segments


def find_word_segments(log_probs: np.ndarray) -> list[tuple[int, Span]]:
    """Find the words in the output of a frame classifier.

    Args:
        log_probs: Log probabilities (T, classes), where class 0 is silence.

    Returns:
        The class and the frames of each word, in order.
    """
    segments = []
    start = 0
    for label, group in groupby(_decode_viterbi(log_probs)):
        stop = start + len(list(group))
        if label != 0:
            segments.append((label, (start, stop)))
        start = stop
    return segments


def _decode_viterbi(log_probs: np.ndarray) -> list[int]:  # (T, classes) -> (T,)
    """Return the most probable labels. A penalty on each change suppresses brief errors."""
    labels = np.arange(log_probs.shape[1])
    scores = np.zeros(len(labels))  # The score of the best path that ends in each label.
    backpointers = []
    for frame_log_probs in log_probs:
        change_score = scores.max() - LABEL_CHANGE_PENALTY
        backpointers.append(np.where(scores >= change_score, labels, scores.argmax()))
        scores = np.maximum(scores, change_score) + frame_log_probs
    label = int(scores.argmax())
    reversed_path = []
    for previous_labels in reversed(backpointers):
        reversed_path.append(label)
        label = int(previous_labels[label])
    return reversed_path[::-1]
