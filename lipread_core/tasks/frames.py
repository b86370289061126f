"""A label on every frame: speaking or silent, or the word being said (Paper B, 5.1 and 5.2)."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lipread_core.data.examples import (
    SILENT_LABEL,
    SILENT_TEXT,
    SPEAKING_LABEL,
    Example,
    Word,
    build_frame_labels,
    group_words_by_row,
)
from lipread_core.metrics.alignment import build_pair_table
from lipread_core.metrics.confusion import compute_class_metrics
from lipread_core.metrics.run_lengths import decode_run_lengths, encode_run_lengths
from lipread_core.tasks.base import MAX_EXAMPLE_FRAMES, Task, register_task
from lipread_core.tasks.segmentation import CONTEXT_FRAMES, BlockResult, TrackBlock, TrackDecoder
from lipread_core.video.mouth_tracks import is_face_visible
from lipread_core.video.sources import FPS

if TYPE_CHECKING:
    from lipread_core.data.dataset import Dataset
    from lipread_core.models.heads.base import DecodeResult
    from lipread_core.models.model import Model

PARTIAL_TRANSCRIPT = "Left out because only one word of the clip has its time"


class FrameTask(Task):
    """An example is a clip, or an equal part of a long one. See `Task` for the methods.

    `truth` and `predicted` hold run-length encoded labels, such as "-*23 speaking*30 -*22".

    Attributes:
        names_words: Whether a frame of speech is labelled with its word, or only as speaking.
    """

    labels_frames = True
    required_labels = "clips in which every word is timed"
    names_words: bool

    def build_examples(
        self, dataset: Dataset, split: str, max_frames: int, classes: Collection[str]
    ) -> list[Example]:
        clips = dataset.get_split(split)
        clips = clips[(clips["word_times"] != "") & ~clips["partial_transcript"]]
        words_by_row = group_words_by_row(dataset, split)
        examples = []
        for row, frame_count, text in clips[["frames", "text"]].itertuples():
            timed_words = [word for word in words_by_row[row] if word.end > word.start]
            piece_count = math.ceil(frame_count / max_frames)
            edges = [frame_count * index // piece_count for index in range(piece_count + 1)]
            for start, stop in pairwise(edges):
                shifted_words = tuple(word.shift(-start) for word in timed_words)
                examples.append(Example(row, stop - start, (), shifted_words, text, start))
        return examples

    def count_unusable(self, dataset: Dataset, split: str, example_count: int) -> dict[str, int]:
        return {PARTIAL_TRANSCRIPT: int(dataset.get_split(split)["partial_transcript"].sum())}

    def _label_frames(self, words: Iterable[Word], frame_count: int) -> list[str]:
        return build_frame_labels(words, frame_count, self.names_words)

    def build_prediction_row(self, example: Example, result: DecodeResult) -> dict[str, Any]:
        true_labels = self._label_frames(example.timed_words, example.frame_count)
        predicted_words = [word for word, _ in result.spans]
        predicted_labels = self._label_frames(predicted_words, example.frame_count)
        return super().build_prediction_row(example, result) | {
            "truth": encode_run_lengths(true_labels),
            "predicted": encode_run_lengths(predicted_labels),
        }

    def check_predictions(self, predictions: pd.DataFrame) -> None:
        cells = predictions[["truth", "predicted", "baseline"]]
        frame_counts = cells.map(lambda cell: len(decode_run_lengths(cell)))
        if (frame_counts.nunique(axis=1) > 1).any():
            raise ValueError("truth, predicted and baseline have different frame counts")

    def count_metric(self, predictions: pd.DataFrame, metric: str) -> tuple[np.ndarray, np.ndarray]:
        counts = []
        for truth, predicted in zip(predictions["truth"], predictions["predicted"], strict=True):
            pairs = list(zip(decode_run_lengths(truth), decode_run_lengths(predicted), strict=True))
            if metric == "word_accuracy":  # Paper B's Equation 3 counts the frames with a word.
                pairs = [pair for pair in pairs if pair[0] != SILENT_LABEL]
            counts.append((sum(expected == actual for expected, actual in pairs), len(pairs)))
        correct_counts, frame_counts = np.array(counts, float).T
        return correct_counts, frame_counts

    def build_pairs(self, predictions: pd.DataFrame) -> pd.DataFrame:
        def pair_frames(truth: str, predicted: str) -> Iterable[tuple[str, str]]:
            return zip(decode_run_lengths(truth), decode_run_lengths(predicted), strict=True)

        pairs = build_pair_table(predictions, pair_frames)
        return pairs.replace(SILENT_LABEL, f"({SILENT_TEXT})")

    def split_tokens(self, text: str) -> list[str]:
        return decode_run_lengths(text)

    def fit_baseline(self, examples: Sequence[Example], has_boundaries: bool) -> dict[str, str]:
        """Return the most frequent frame label."""
        counts: Counter[str] = Counter()
        for example in examples:
            counts.update(self._label_frames(example.timed_words, example.frame_count))
        return {"0": counts.most_common(1)[0][0]}

    def predict_baseline(self, predictions: pd.DataFrame, baseline: dict[str, str]) -> list[str]:
        frame_counts = (predictions["end"] - predictions["start"]) * FPS
        return [f"{baseline['0']}*{round(count)}" for count in frame_counts]

    def describe_baseline(self, baseline: dict[str, str]) -> str:
        return "the most frequent label on every frame"

    def get_max_frames(self, max_training_frames: int, window: int) -> int:
        return MAX_EXAMPLE_FRAMES

    def decode_block(self, model: Model, block: TrackBlock, decode: TrackDecoder) -> BlockResult:
        """Label the whole block, and keep the frames between the decoded part and the horizon."""
        start, stop = block.decoded_until, block.horizon
        result = decode(block.track, None)
        spans = []
        for word, confidence in result.spans:
            word = Word(word.text, max(word.start, start), min(word.end, stop))
            if word.end <= word.start:
                continue
            if is_face_visible(block.face_detected, word.start / FPS, word.end / FPS):
                spans.append((word, confidence))
        timeline = (block.face_detected * result.timeline)[start:stop].tolist()
        result = replace(result, spans=spans, timeline=timeline)
        return BlockResult([result], stop, stop - 2 * CONTEXT_FRAMES)

    def join_spans(self, spans: list[tuple[Word, float]]) -> tuple[str, list[tuple[Word, float]]]:
        """Merge a span that runs on from one block into the next."""
        joined: list[tuple[Word, float]] = []
        for word, confidence in spans:
            previous = joined[-1][0] if joined else None
            if previous and (previous.text, previous.end) == (word.text, word.start):
                joined.pop()
                word = word._replace(start=previous.start)
            joined.append((word, confidence))
        return super().join_spans(joined)


@register_task
class SpeakingTask(FrameTask):
    """Each frame is speaking or silent."""

    name = "speaking"
    description = "Detects speaking"
    metrics = ("accuracy",)
    names_words = False

    def list_targets(self, predicted_text: str, classes: list[str]) -> list[str]:
        return self.list_contrast_targets(classes)

    def list_contrast_targets(self, classes: list[str]) -> list[str]:
        return [SPEAKING_LABEL, SILENT_TEXT]

    def compute_extra_metrics(self, predictions: pd.DataFrame) -> dict[str, float]:
        classes = compute_class_metrics(self.build_pairs(predictions)).query("clips > 0")
        return {"balanced_accuracy": float(classes["recall"].mean())}

    def join_spans(self, spans: list[tuple[Word, float]]) -> tuple[str, list[tuple[Word, float]]]:
        _, joined = super().join_spans(spans)
        return SPEAKING_LABEL if joined else SILENT_TEXT, joined


@register_task
class FrameWordTask(FrameTask):
    """Each frame is silent, or belongs to a word."""

    name = "frame-words"
    description = "Names the word in each frame"
    metrics = ("word_accuracy", "accuracy")
    names_words = True
