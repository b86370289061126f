"""The interface of a task, with the behaviour that most tasks share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from lipread_core.data.examples import Example, Word
from lipread_core.metrics.collapse import describe_collapse
from lipread_core.metrics.statistics import bootstrap_ratio_interval, linearize_ratio
from lipread_core.registry import Registry
from lipread_core.tasks.segmentation import (
    CONTEXT_FRAMES,
    BlockResult,
    Span,
    TrackBlock,
    TrackDecoder,
    find_speech_segments,
    pad_segments,
)
from lipread_core.video.motion import estimate_speech_probability
from lipread_core.video.sources import FPS

if TYPE_CHECKING:
    from torch import Tensor

    from lipread_core.data.batches import Batch
    from lipread_core.data.dataset import Dataset
    from lipread_core.data.leakage import TrainingRecord
    from lipread_core.models.auxiliary import AuxiliaryLoss
    from lipread_core.models.heads.base import DecodeResult
    from lipread_core.models.model import Model, ModelConfig
    from lipread_core.text.vocabulary import Vocabulary

TASKS: Registry[Task] = Registry("task")
TaskClass = TypeVar("TaskClass", bound="type[Task]")

MAX_EXAMPLE_FRAMES = 30 * FPS  # The most that any model reads at once.
SEEN_IN_TRAINING = "Left out because the model was trained on their clips"
TOO_LONG = "Left out because they last over 30 s, with no word times to divide them by"


def register_task(task_class: TaskClass) -> TaskClass:
    """Class decorator: make a task available under its `name`, for the config key `task`."""
    TASKS.register(task_class.name, task_class())
    return task_class


class Task(ABC):
    """What a model is trained to do.

    A task owns its examples, its model and auxiliary losses, the columns of its predictions, its
    metrics and baseline, and how it segments a long video. It holds no state. In the methods,
    `predictions` is a table with a row per example, as in a run's `predictions.csv`.

    Attributes:
        name: Its key in the registry and in `run.json`.
        description: What its models do, such as "Reads sentences".
        metrics: The metrics of validation. The first is the primary one, and selects the epoch.
        higher_is_better: Whether that holds for the primary metric.
        required_labels: What a dataset needs for this task, for error messages.
        example_noun: What its examples are called in reports.
        reads_windows: Whether an example is a fixed window around one word, not a whole clip.
        labels_frames: Whether a prediction is a label per frame, not a text.
    """

    name: str
    description: str
    metrics: tuple[str, ...]
    higher_is_better = True
    required_labels = "words with times"
    example_noun = "clips"
    reads_windows = False
    labels_frames = False

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    # Examples

    @abstractmethod
    def build_examples(
        self, dataset: Dataset, split: str, max_frames: int, classes: Collection[str]
    ) -> list[Example]:
        """Return the task's view of a split.

        Args:
            dataset: A prepared dataset.
            split: "train", "val", "test" or "all".
            max_frames: Longer clips are divided, where word times allow it.
            classes: The words that the model can answer with.
        """

    def count_unusable(self, dataset: Dataset, split: str, example_count: int) -> dict[str, int]:
        """Return how much of `split` gave none of its `example_count` examples, by reason."""
        return {}

    def select_scorable_examples(
        self,
        dataset: Dataset,
        split: str,
        max_frames: int,
        classes: Collection[str],
        training_record: TrainingRecord,
    ) -> tuple[list[Example], dict[str, int]]:
        """Return the examples that a model can be scored on, and a count of the others by reason.

        Args:
            dataset: A prepared dataset.
            split: "train", "val", "test" or "all".
            max_frames: See `build_examples`.
            classes: See `build_examples`.
            training_record: The model's training clips. They are left out of "val" and "test".
        """
        examples = self.build_examples(dataset, split, max_frames, classes)
        fitting = [e for e in examples if e.targets or e.frame_count <= MAX_EXAMPLE_FRAMES]
        is_held_out = split in ("val", "test")
        trained_rows = training_record.find_rows(dataset, split) if is_held_out else set()
        unseen = [example for example in fitting if example.row not in trained_rows]
        excluded_counts = self.count_unusable(dataset, split, len(examples))
        excluded_counts[SEEN_IN_TRAINING] = len(fitting) - len(unseen)
        excluded_counts[TOO_LONG] = len(examples) - len(fitting)
        return unseen, excluded_counts

    def get_classes(self, vocabulary: Vocabulary) -> list[str]:
        """Return the words that a model with this `vocabulary` can answer with."""
        return vocabulary.transcript_words

    # Model

    def build_model(self, config: ModelConfig, vocabulary: Vocabulary) -> Model:
        """Build an untrained model on the CPU, with its auxiliary losses.

        Args:
            config: The architecture.
            vocabulary: The words and statistics of the training split.
        """
        from lipread_core.models.model import Model

        model = Model(config, vocabulary)
        model.aux_losses.update(self.build_aux_losses(model))
        return model

    def build_aux_losses(self, model: Model) -> dict[str, AuxiliaryLoss]:
        """Return the losses to add to that of the head of `model`, by name."""
        from lipread_core.models.auxiliary import FRAME_LABELS, FrameLabelLoss

        weight = model.config.frame_loss
        if not (weight and model.vocabulary.has_word_times):
            return {}
        return {FRAME_LABELS: FrameLabelLoss(model.out_features, model.vocabulary, weight)}

    def add_word_times(
        self, model: Model, result: DecodeResult, frame_features: Tensor, features: Tensor
    ) -> DecodeResult:
        """Return `result` with a time span for each word, if the head gives none itself.

        Args:
            model: The model that decoded one clip.
            result: Its output.
            frame_features: The frontend's output (T, D), without padding.
            features: The last backend's output (T, D'), without padding.
        """
        return result

    # Predictions

    def build_prediction_row(self, example: Example, result: DecodeResult) -> dict[str, Any]:
        """Return the `start` and `end` in seconds, `truth` and `predicted` of one example."""
        return {
            "start": round(example.first_frame / FPS, 4),
            "end": round((example.first_frame + example.frame_count) / FPS, 4),
            "truth": example.text,
            "predicted": result.text,
        }

    def check_predictions(self, predictions: pd.DataFrame) -> None:  # noqa: B027
        """Raise ValueError if stored `predictions` are not of this task's form."""

    def list_targets(self, predicted_text: str, classes: list[str]) -> list[str]:
        """Return the words whose attribution can be computed, given a model's `predicted_text`."""
        return classes

    def list_contrast_targets(self, classes: list[str]) -> list[str]:
        """Return the words that a target can be contrasted with, given a model's `classes`."""
        return classes

    # Metrics

    @property
    def primary_metric(self) -> str:
        """The metric that reports lead with, and that selects the epoch."""
        return self.metrics[0]

    @abstractmethod
    def count_metric(self, predictions: pd.DataFrame, metric: str) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's contribution (N,) to the numerator and the denominator of `metric`."""

    @abstractmethod
    def build_pairs(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """Return a row per word or frame: its prediction's `row`, `truth` and `predicted`."""

    def split_tokens(self, text: str) -> list[str]:
        """Return the words or frame labels in a `truth` or `predicted` cell."""
        return text.split()

    def compute_metric(self, predictions: pd.DataFrame, metric: str) -> float:
        """Return `metric` pooled over `predictions`, so that a long clip counts for more."""
        numerators, denominators = self.count_metric(predictions, metric)
        return float(numerators.sum() / max(1, denominators.sum()))

    def compute_interval(self, predictions: pd.DataFrame) -> tuple[float, float]:
        """Return the 95% interval of the primary metric on `predictions`."""
        low, high = bootstrap_ratio_interval(*self.count_metric(predictions, self.primary_metric))
        return float(low), float(high)

    def compute_extra_metrics(self, predictions: pd.DataFrame) -> dict[str, float]:
        """Return the metrics of `predictions` that reports show and validation does not."""
        return {}

    def compute_scores(self, predictions: pd.DataFrame) -> dict[str, Any]:
        """Return `clips`, every metric, and the primary metric's `baseline` and `interval`."""
        scores: dict[str, Any] = {"clips": len(predictions)}
        scores |= {metric: self.compute_metric(predictions, metric) for metric in self.metrics}
        scores |= self.compute_extra_metrics(predictions)
        baseline_predictions = predictions.assign(predicted=predictions["baseline"])
        scores["baseline"] = self.compute_metric(baseline_predictions, self.primary_metric)
        scores["interval"] = list(self.compute_interval(predictions))
        return scores

    def compute_validation_scores(self, predictions: pd.DataFrame) -> dict[str, float]:
        """Return `metrics` and the mean `loss` on `predictions`, for a run's history."""
        scores = {metric: self.compute_metric(predictions, metric) for metric in self.metrics}
        return scores | {"loss": float(predictions["loss"].mean())}

    def get_selection_key(self, scores: dict[str, float]) -> tuple[float, ...]:
        """Return a sort key of validation `scores`: the higher, the better."""
        value = scores[self.primary_metric]
        # Small validation sets tie often, so the loss breaks ties.
        return value if self.higher_is_better else -value, -scores["loss"]

    def compute_error_rates(self, predictions: pd.DataFrame) -> pd.Series:
        """Return each row's error rate under the primary metric, indexed like `predictions`."""
        numerators, denominators = self.count_metric(predictions, self.primary_metric)
        ratios = pd.Series(numerators / denominators.clip(min=1), predictions.index)
        return 1 - ratios if self.higher_is_better else ratios

    def linearize_scores(self, tables: Iterable[pd.DataFrame], metric: str) -> np.ndarray:
        """Return scores (seeds, clips) whose mean over clips is `metric` on each of `tables`."""
        return np.array([linearize_ratio(*self.count_metric(table, metric)) for table in tables])

    def compute_shuffled_score(self, predictions: pd.DataFrame) -> float:
        """Return the primary metric when each reference meets the prediction of another clip."""
        order = np.random.default_rng(0).permutation(len(predictions))
        other_texts = predictions["predicted"].to_numpy()[np.roll(order, 1)]
        shuffled = predictions.iloc[order].assign(predicted=other_texts)
        return self.compute_metric(shuffled, self.primary_metric)

    def describe_collapse(self, predictions: pd.DataFrame) -> str:
        """Return a warning if `predictions` hardly depend on the video, or else ""."""
        return describe_collapse(predictions, self.split_tokens)

    # Baseline

    @abstractmethod
    def fit_baseline(self, examples: Sequence[Example], has_boundaries: bool) -> dict[str, str]:
        """Learn the best predictions that need no video.

        Args:
            examples: The training examples.
            has_boundaries: Whether the model is told how long each word is.

        Returns:
            What `predict_baseline` needs. It is stored in `run.json`.
        """

    def predict_baseline(self, predictions: pd.DataFrame, baseline: dict[str, str]) -> list[str]:
        """Return the output of a fitted `baseline` for each row of `predictions`."""
        return [baseline["0"]] * len(predictions)

    @abstractmethod
    def describe_baseline(self, baseline: dict[str, str]) -> str:
        """Return a phrase that says what a fitted `baseline` does."""

    # Long video

    def get_max_frames(self, max_training_frames: int, window: int) -> int:
        """Return the most frames that a model reads at once. Longer video is segmented.

        Args:
            max_training_frames: The length of the model's longest whole training clip.
            window: The model's `view.window`.
        """
        return max(2 * window, min(MAX_EXAMPLE_FRAMES, round(1.5 * max_training_frames)))

    def decode_block(self, model: Model, block: TrackBlock, decode: TrackDecoder) -> BlockResult:
        """Decode the part of a long video that is in memory.

        Args:
            model: The model.
            block: The frames, and how many of them are decoded already.
            decode: Runs the model on frames.

        Returns:
            The results, timed in the block's frames, and which frames the next block needs.
        """
        results = []
        decoded_until = block.decoded_until
        first_pending_frame = block.horizon
        for segment, context in self.find_segments(model, block):
            if segment[1] > block.horizon:  # It may go on in the next block.
                first_pending_frame = min(first_pending_frame, segment[0])
                continue
            result = self.decode_segment(model, block.track, segment, context, decode)
            if result.text and not result.spans:
                result = replace(result, spans=[(Word(result.text, *segment), result.confidence)])
            results.append(result)
            decoded_until = segment[1]
        return BlockResult(results, decoded_until, first_pending_frame - CONTEXT_FRAMES)

    def find_segments(self, model: Model, block: TrackBlock) -> list[tuple[Span, Span]]:
        """Return each undecoded segment of speech in `block`, and the same with its context."""
        log_probs = self.compute_frame_log_probs(model, block.track)
        if log_probs is None:
            speech = estimate_speech_probability(block.track)
        else:
            speech = 1 - np.exp(log_probs[:, 0])
        first_frame = max(0, block.decoded_until)
        speech[:first_frame] = 0
        segments = find_speech_segments(speech * block.face_detected, block.max_frames)
        contexts = pad_segments(segments, first_frame, len(block.track), CONTEXT_FRAMES)
        return list(zip(segments, contexts, strict=True))

    def compute_frame_log_probs(self, model: Model, track: np.ndarray) -> np.ndarray | None:
        """Return log probabilities (T, classes) of the word in each frame of `track` (T, H, W).

        Class 0 is silence. The result is None if `model` has no frame head that can run here.
        """
        from lipread_core.data.batches import build_track_batch
        from lipread_core.models.auxiliary import FRAME_LABELS

        # A model that requires boundaries cannot run before they are known.
        if FRAME_LABELS not in model.aux_losses or model.requires_boundaries:
            return None
        batch: Batch = model.preprocess(build_track_batch(track, None, model.config.view))
        with model.run_inference() as network:
            features = network.encode_sequence(network.encode_frames(batch.frames), batch)
            logits = network.get_aux_loss(FRAME_LABELS).head(features)[0]
        log_probs = logits.log_softmax(dim=1).cpu().numpy()
        if model.vocabulary.has_silence:
            return log_probs
        # The head has never seen silence, so motion decides whether there is a word.
        speech = estimate_speech_probability(track).clip(1e-6, 1 - 1e-6)[:, None]
        return np.hstack([np.log(1 - speech), np.log(speech) + log_probs[:, 1:]])

    def decode_segment(
        self, model: Model, track: np.ndarray, segment: Span, context: Span, decode: TrackDecoder
    ) -> DecodeResult:
        """Decode one `segment` of `track` within its `context`, with spans in `track`'s frames."""
        result = decode(track[slice(*context)], None)
        spans = [(word.shift(context[0]), confidence) for word, confidence in result.spans]
        return replace(result, spans=spans)

    def join_spans(self, spans: list[tuple[Word, float]]) -> tuple[str, list[tuple[Word, float]]]:
        """Return the text and the final spans of a long video, from the `spans` of its blocks."""
        return " ".join(word.text for word, _ in spans), spans
