"""Word classification: one class for a fixed window of frames (Paper A; Paper B, Section 4.3)."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lipread_core.data.examples import Example, Word, add_unknown_context, group_words_by_row
from lipread_core.metrics.alignment import GAP
from lipread_core.metrics.confusion import compute_class_metrics
from lipread_core.metrics.statistics import compute_wilson_interval
from lipread_core.tasks.base import Task, register_task
from lipread_core.tasks.segmentation import Span, TrackBlock, TrackDecoder, find_word_segments
from lipread_core.utils.errors import LipreadError
from lipread_core.video.mouth_tracks import is_face_visible
from lipread_core.video.sources import FPS

if TYPE_CHECKING:
    from lipread_core.data.dataset import Dataset
    from lipread_core.models.heads.base import DecodeResult
    from lipread_core.models.model import Model
    from lipread_core.text.vocabulary import Vocabulary

OUT_OF_VOCABULARY = "Words outside the model's vocabulary, not scored"


@register_task
class WordTask(Task):
    """An example is one occurrence of a word of the vocabulary. See `Task` for the methods."""

    name = "words"
    description = "Reads single words"
    metrics = ("accuracy", "top5")
    example_noun = "words"
    reads_windows = True

    def build_examples(
        self, dataset: Dataset, split: str, max_frames: int, classes: Collection[str]
    ) -> list[Example]:
        frame_counts = dataset.clips["frames"].tolist()
        partial_flags = dataset.clips["partial_transcript"].tolist()
        class_set = set(classes)
        examples = []
        for row, words in group_words_by_row(dataset, split).items():
            timed_words = add_unknown_context(words, partial_flags[row])
            for word in words:
                if word.text in class_set:
                    examples.append(Example(row, frame_counts[row], (word,), timed_words))
        return examples

    def count_unusable(self, dataset: Dataset, split: str, example_count: int) -> dict[str, int]:
        word_count = int(dataset.words["row"].isin(dataset.get_split(split).index).sum())
        return {OUT_OF_VOCABULARY: word_count - example_count}

    def get_classes(self, vocabulary: Vocabulary) -> list[str]:
        return vocabulary.words

    def build_prediction_row(self, example: Example, result: DecodeResult) -> dict[str, Any]:
        word = example.targets[0]
        return {
            "start": round(word.start / FPS, 4),
            "end": round(word.end / FPS, 4),
            "truth": word.text,
            "predicted": result.text,
        }

    def count_metric(self, predictions: pd.DataFrame, metric: str) -> tuple[np.ndarray, np.ndarray]:
        if metric == "accuracy":
            is_correct = predictions["truth"] == predictions["predicted"]
        else:
            is_correct = predictions["rank"].between(1, 5)
        return is_correct.to_numpy(float), np.ones(len(predictions))

    def build_pairs(self, predictions: pd.DataFrame) -> pd.DataFrame:
        return predictions[["truth", "predicted"]].replace("", GAP).reset_index(names="row")

    def compute_interval(self, predictions: pd.DataFrame) -> tuple[float, float]:
        is_correct, _ = self.count_metric(predictions, self.primary_metric)
        low, high = compute_wilson_interval(is_correct.sum(), len(predictions))
        return float(low), float(high)

    def compute_extra_metrics(self, predictions: pd.DataFrame) -> dict[str, float]:
        """Return precision, recall and F1, averaged over the classes by their clip counts."""
        classes = compute_class_metrics(self.build_pairs(predictions))
        names = "precision", "recall", "f1"
        return {name: float(classes[name] @ classes["clips"] / len(predictions)) for name in names}

    def fit_baseline(self, examples: Sequence[Example], has_boundaries: bool) -> dict[str, str]:
        """Return the most frequent word of each length in frames, or of all under the key "0"."""
        counts_by_length: dict[int, Counter[str]] = defaultdict(Counter)
        for example in examples:
            for word in example.targets:
                length = round(word.end - word.start) if has_boundaries else 0
                counts_by_length[length][word.text] += 1
        lengths = sorted(counts_by_length)
        return {str(length): counts_by_length[length].most_common(1)[0][0] for length in lengths}

    def predict_baseline(self, predictions: pd.DataFrame, baseline: dict[str, str]) -> list[str]:
        lengths = (predictions["end"] - predictions["start"]).to_numpy() * FPS
        known_lengths = [int(length) for length in baseline]
        nearest_indices = np.abs(lengths[:, None] - known_lengths).argmin(axis=1)
        words = list(baseline.values())
        return [words[index] for index in nearest_indices]

    def describe_baseline(self, baseline: dict[str, str]) -> str:
        if len(baseline) > 1:
            return "a guess from the word's length alone"
        return "always the same word"

    def find_segments(self, model: Model, block: TrackBlock) -> list[tuple[Span, Span]]:
        log_probs = self.compute_frame_log_probs(model, block.track)
        if log_probs is None:
            return self._find_words_between_pauses(model, block)
        labels = ["", *model.vocabulary.transcript_words]  # The frame head's classes.
        classes = set(model.vocabulary.words)
        segments = []
        for label_index, (start, stop) in find_word_segments(log_probs):
            is_new = (start + stop) / 2 >= block.decoded_until
            has_face = is_face_visible(block.face_detected, start / FPS, stop / FPS)
            if labels[label_index] in classes and is_new and has_face:
                segments.append((start, stop))
        return [(segment, segment) for segment in segments]

    def _find_words_between_pauses(
        self, model: Model, block: TrackBlock
    ) -> list[tuple[Span, Span]]:
        segments = super().find_segments(model, replace(block, max_frames=len(block.track)))
        if any(stop - start > 2 * model.config.view.window for (start, stop), _ in segments):
            raise LipreadError(
                "This model cannot locate words, so it finds only words with pauses between them: "
                "mark one word with `start` and `end`, in seconds."
            )
        return segments

    def decode_segment(
        self, model: Model, track: np.ndarray, segment: Span, context: Span, decode: TrackDecoder
    ) -> DecodeResult:
        centre = sum(segment) / 2
        boundaries = segment if model.vocabulary.has_word_times else (centre, centre)
        return decode(track, Word("", *boundaries))
