"""Sentence transcription (Paper B, Section 4.4)."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median_low
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lipread_core.data.examples import Example, Word, add_unknown_context, group_words_by_row
from lipread_core.metrics.alignment import align_words, build_pair_table, count_edits
from lipread_core.tasks.base import Task, register_task
from lipread_core.text.utterances import group_utterances

if TYPE_CHECKING:
    from torch import Tensor

    from lipread_core.data.dataset import Dataset
    from lipread_core.models.auxiliary import AuxiliaryLoss
    from lipread_core.models.heads.base import DecodeResult
    from lipread_core.models.model import Model


@register_task
class SentenceTask(Task):
    """An example is a clip, or a part of a long one between pauses. See `Task` for the methods."""

    name = "sentences"
    description = "Reads sentences"
    metrics = ("wer", "cer")
    higher_is_better = False
    required_labels = "transcripts"

    def build_examples(
        self, dataset: Dataset, split: str, max_frames: int, classes: Collection[str]
    ) -> list[Example]:
        clips = dataset.get_split(split)
        clips = clips.loc[clips["text"] != "", ["frames", "text", "partial_transcript"]]
        words_by_row = group_words_by_row(dataset, split)
        examples = []
        for row, frame_count, text, is_partial in clips.itertuples():
            words = words_by_row[row]
            timed_words = add_unknown_context(words, is_partial)
            starts = _find_piece_starts(words, max_frames)
            for start, stop in pairwise([*starts, frame_count]):
                if len(starts) > 1:
                    inside = [w for w in words if start <= min(w.centre, frame_count - 1) < stop]
                    text = " ".join(word.text for word in inside)
                if text:
                    shifted_words = tuple(word.shift(-start) for word in timed_words)
                    examples.append(Example(row, stop - start, (), shifted_words, text, start))
        return examples

    def build_aux_losses(self, model: Model) -> dict[str, AuxiliaryLoss]:
        from lipread_core.models.auxiliary import WORD_TIMING, WordTimingProbe

        if model.config.frame_loss and not model.vocabulary.has_word_times:
            return {WORD_TIMING: WordTimingProbe(model.frontend.out_features, model.vocabulary)}
        return super().build_aux_losses(model)

    def add_word_times(
        self, model: Model, result: DecodeResult, frame_features: Tensor, features: Tensor
    ) -> DecodeResult:
        from lipread_core.models.auxiliary import FRAME_LABELS, WORD_TIMING

        for name, inputs in (FRAME_LABELS, features), (WORD_TIMING, frame_features):
            if name in model.aux_losses:
                words = model.get_aux_loss(name).head.locate_words(inputs, result.text.split())
                spans = list(zip(words, result.word_confidences, strict=False))
                return replace(result, spans=spans)
        return result

    def list_targets(self, predicted_text: str, classes: list[str]) -> list[str]:
        return list(dict.fromkeys(predicted_text.split()))

    def count_metric(self, predictions: pd.DataFrame, metric: str) -> tuple[np.ndarray, np.ndarray]:
        pairs = zip(predictions["truth"], predictions["predicted"], strict=True)
        counts = [count_edits(*pair, by_character=metric == "cer") for pair in pairs]
        edit_counts, reference_lengths = np.array(counts, float).T
        return edit_counts, reference_lengths

    def build_pairs(self, predictions: pd.DataFrame) -> pd.DataFrame:
        return build_pair_table(predictions, align_words)

    def fit_baseline(self, examples: Sequence[Example], has_boundaries: bool) -> dict[str, str]:
        """Return a sentence of median length, with the most frequent word at each position."""
        counts_by_position: dict[int, Counter[str]] = defaultdict(Counter)
        for example in examples:
            for position, word in enumerate(example.text.split()):
                counts_by_position[position][word] += 1
        length = median_low(len(example.text.split()) for example in examples)
        words = [counts_by_position[position].most_common(1)[0][0] for position in range(length)]
        return {"0": " ".join(words)}

    def describe_baseline(self, baseline: dict[str, str]) -> str:
        return "the most frequent word at each position"


def _find_piece_starts(words: list[Word], max_frames: int) -> list[int]:
    """Return the first frame of each piece of a clip. Pieces meet in the middle of a pause."""
    groups = group_utterances(words, math.inf, max_frames)
    pauses = {int((before[-1].end + after[0].start) / 2) for before, after in pairwise(groups)}
    return sorted({0, *pauses})
