"""Frame classification: speaking or silent, or the current word (Paper B, Sections 5.1 and 5.2)."""

from itertools import groupby
from typing import Literal

import numpy as np
import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn
from torch.nn import functional as F

from lipread_core.data.batches import Batch
from lipread_core.data.examples import (
    SILENT_LABEL,
    SILENT_TEXT,
    SPEAKING_LABEL,
    Word,
    build_frame_labels,
)
from lipread_core.models.heads.base import (
    IGNORE_INDEX,
    DecodeResult,
    Head,
    Scorer,
    compute_ctc_losses,
    compute_log_odds,
    get_class_index,
)
from lipread_core.text.forced_alignment import (
    align_word_spans,
)
from lipread_core.text.vocabulary import Vocabulary
from lipread_core.utils.settings import Fraction, Settings

SILENCE_INDEX = 0


class FramesHeadConfig(Settings):
    """The settings of `FramesHead`.

    Attributes:
        labels: The classes besides silence: one for all speech, or one for each word.
        hidden: The size of a GELU layer before the classifier, or 0 for none.
        class_weights: How the loss weights silence against speech: equally, inversely to their
            frequencies, or by their frequencies.
        label_smoothing: The label smoothing of the cross-entropy loss.
    """

    kind: Literal["frames"] = "frames"
    labels: Literal["speaking", "words"] = "speaking"
    hidden: NonNegativeInt = 0
    class_weights: Literal["none", "inverse", "frequency"] = "none"
    label_smoothing: Fraction = 0

    @property
    def task(self) -> str:
        """The name of the task that this head performs."""
        return "speaking" if self.labels == "speaking" else "frame-words"

    def build(self, in_features: int, dropout: float, vocabulary: Vocabulary) -> "FramesHead":
        """Build a `FramesHead`, which does not use `dropout`."""
        return FramesHead(self, in_features, vocabulary)


class FramesHead(Head):
    """A classifier that is applied to each frame.

    Args:
        config: The architecture.
        in_features: The size of each frame's input features.
        vocabulary: The words and the speech ratio of the training transcripts.
    """

    def __init__(self, config: FramesHeadConfig, in_features: int, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.config = config
        if config.labels == "speaking":
            self.classes = [SILENT_LABEL, SPEAKING_LABEL]
        else:
            self.classes = [SILENT_LABEL, *vocabulary.transcript_words]
        self.class_to_index = {name: index for index, name in enumerate(self.classes)}

        self.hidden = nn.Sequential()
        if config.hidden:
            self.hidden = nn.Sequential(nn.Linear(in_features, config.hidden), nn.GELU())
        self.output = nn.Linear(config.hidden or in_features, len(self.classes))

        speech_ratio = vocabulary.speech_ratio
        self.silence_weight, self.speech_weight = {
            "none": (1, 1),
            "inverse": (speech_ratio, 1 - speech_ratio),
            "frequency": (1 - speech_ratio, speech_ratio),
        }[config.class_weights]

    def forward(self, x: Tensor) -> Tensor:
        """Map the features `x`, (N, T, D), to logits, (N, T, class_count)."""
        return self.output(self.hidden(x)).float()

    def _build_targets(self, x: Tensor, batch: Batch) -> Tensor:  # (N, T, D) -> (N, T)
        """Use `IGNORE_INDEX` for padding, unknown words and sequences without word times."""
        targets = np.full(x.shape[:2], IGNORE_INDEX)
        lengths = batch.get_lengths(x)
        for row, words, length in zip(targets, batch.timed_words, lengths, strict=True):
            if words:
                labels = build_frame_labels(words, length, self.config.labels == "words")
                row[:length] = [self.class_to_index.get(label, IGNORE_INDEX) for label in labels]
        return torch.from_numpy(targets).to(x.device)

    def compute_loss(self, x: Tensor, batch: Batch) -> Tensor:
        """Compute the weighted cross-entropy of the labeled frames. See `Head.compute_loss`."""
        targets = self._build_targets(x, batch).flatten()
        logits = self(x).flatten(0, 1)
        losses = F.cross_entropy(
            logits, targets, reduction="none", label_smoothing=self.config.label_smoothing
        )
        weights = torch.where(targets == SILENCE_INDEX, self.silence_weight, self.speech_weight)
        weights = weights * (targets != IGNORE_INDEX)
        return (losses * weights).sum() / weights.sum().clamp(min=1e-6)

    def decode(self, x: Tensor, batch: Batch) -> list[DecodeResult]:
        """Classify each frame, and merge equal neighbors into spans. See `Head.decode`."""
        logits = self(x).cpu()
        targets = self._build_targets(x, batch).cpu()
        return [
            self._decode_sequence(logits[index], targets[index], length)
            for index, length in enumerate(batch.get_lengths(x))
        ]

    def _decode_sequence(self, logits: Tensor, targets: Tensor, length: int) -> DecodeResult:
        """Decode padded `logits`, (T, class_count), and score them against `targets`, (T,)."""
        probabilities = self.calibration.compute_probabilities(logits[:length])
        confidences, class_indices = probabilities.max(dim=1)
        spans = self._find_spans(class_indices, confidences)
        words = [word.text for word, _ in spans]
        if self.config.labels == "speaking":
            words = words[:1]
        text = " ".join(words) or SILENT_TEXT

        silence_probabilities = self.calibration.normalize_scores(logits[:length])[:, SILENCE_INDEX]
        is_labeled = targets != IGNORE_INDEX
        sorted_logits, sorted_classes = logits[is_labeled].sort(dim=1, descending=True)
        return DecodeResult(
            [(text, float(confidences.mean()))],
            loss=float(F.cross_entropy(logits, targets)),
            spans=spans,
            timeline=(1 - silence_probabilities).tolist(),
            decisions=(sorted_logits, sorted_classes[:, 0] == targets[is_labeled]),
        )

    def _find_spans(self, class_indices: Tensor, confidences: Tensor) -> list[tuple[Word, float]]:
        """Return each run of frames of one class, except silence, with its mean confidence."""
        spans = []
        start = 0
        for class_index, frames in groupby(class_indices.tolist()):
            end = start + len(list(frames))
            if class_index != SILENCE_INDEX:
                word = Word(self.classes[class_index], start, end)
                spans.append((word, float(confidences[start:end].mean())))
            start = end
        return spans

    def locate_words(self, x: Tensor, words: list[str]) -> list[Word]:
        """Find the frames of each word by forced alignment. Silence may lie between words.

        Args:
            x: The features of one sequence without padding, (T, D).
            words: The transcript.

        Returns:
            The words with their frames, or [] if one is unknown or the sequence is too short.
        """
        labels = [self.class_to_index.get(word, SILENCE_INDEX) for word in words]
        if SILENCE_INDEX in labels:
            return []
        log_probs = self(x).log_softmax(dim=1).cpu().numpy()
        spans = align_word_spans(log_probs, labels, blank=SILENCE_INDEX)
        return [Word(word, *span) for word, span in zip(words, spans, strict=False)]

    def compute_ctc_loss(self, x: Tensor, batch: Batch) -> Tensor:
        """Compute a loss that needs no word times: CTC, with silence as its blank.

        Args:
            x: Features, (N, T, D).
            batch: The references and lengths of the N sequences.

        Returns:
            A scalar.
        """
        labels = []
        for text in batch.texts:
            labels.append(torch.tensor([self.class_to_index[word] for word in text.split()]))
        log_probs = self(x).log_softmax(dim=2)
        return compute_ctc_losses(log_probs, labels, batch, blank=SILENCE_INDEX).mean()

    def build_scorer(
        self, x: Tensor, batch: Batch, target: str | None, against: str | None
    ) -> Scorer:
        """Score the frames that are classified as `target`. See `Head.build_scorer`.

        If there is no such frame, the frame with the highest odds of `target` is scored.
        """
        class_to_index = self.class_to_index | {SILENT_TEXT: SILENCE_INDEX}
        contrast_class = get_class_index(class_to_index, against) if against else None
        logits = self(x)[0]
        predicted_classes = logits.argmax(dim=1)
        is_speech = predicted_classes != SILENCE_INDEX
        if not target and is_speech.any():
            frame_mask = is_speech
            target_classes = predicted_classes
        else:
            target_class = get_class_index(class_to_index, target or SILENT_TEXT)
            log_odds = compute_log_odds(logits, target_class)
            frame_mask = (predicted_classes == target_class) | (log_odds == log_odds.max())
            target_classes = torch.full_like(predicted_classes, target_class)

        def compute_score(features: Tensor) -> Tensor:
            frame_logits = self(features)[:, frame_mask]
            frame_targets = target_classes[frame_mask]
            return compute_log_odds(frame_logits, frame_targets, contrast_class).mean(dim=1)

        return compute_score
