"""Word classification: one class for a window of frames."""

from typing import Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from lipread_core.data.batches import Batch
from lipread_core.models.heads.base import (
    MAX_ALTERNATIVES,
    DecodeResult,
    Head,
    Scorer,
    compute_log_odds,
    get_class_index,
)
from lipread_core.models.inhibition import LateralInhibition
from lipread_core.text.vocabulary import Vocabulary
from lipread_core.utils.settings import Fraction, Settings


class WordHeadConfig(Settings):
    """The settings of `WordHead`.

    Attributes:
        pooling: Whether frames are weighted equally, or by a Gaussian around the window's center.
        spread: The standard deviation of that Gaussian, in frames. Raise it if word times are
            imprecise.
        label_smoothing: The label smoothing of the cross-entropy loss.
        inhibition: Whether lateral inhibition follows the pooling.
        inhibition_k: k of Paper A's Equation 3.
    """

    kind: Literal["word"] = "word"
    pooling: Literal["mean", "centre"] = "mean"
    spread: PositiveFloat = 1.5
    label_smoothing: Fraction = 0
    inhibition: bool = False
    inhibition_k: PositiveFloat = 10

    @property
    def task(self) -> str:
        """The name of the task that this head performs."""
        return "words"

    def build(self, in_features: int, dropout: float, vocabulary: Vocabulary) -> "WordHead":
        """Build a `WordHead` with one class for each of `vocabulary.words`."""
        return WordHead(self, in_features, dropout, vocabulary.words)


class WordHead(Head):
    """Pooling over time, optional lateral inhibition, and a linear classifier (Paper A).

    Args:
        config: The architecture.
        in_features: The size of each frame's input features.
        dropout: The dropout rate before the classifier.
        words: The class names, in the order of the logits.
    """

    def __init__(
        self, config: WordHeadConfig, in_features: int, dropout: float, words: list[str]
    ) -> None:
        super().__init__()
        self.config = config
        self.class_to_index = {word: index for index, word in enumerate(words)}
        self.dropout = nn.Dropout(dropout)
        self.inhibition: nn.Module = nn.Identity()
        if config.inhibition:
            self.inhibition = LateralInhibition(in_features, config.inhibition_k)
        self.output = nn.Linear(in_features, len(words))

    def pool(self, x: Tensor) -> Tensor:
        """Average the features `x`, (N, T, D), over time to (N, D)."""
        if self.config.pooling == "mean":
            return x.mean(dim=1)
        frame_count = x.shape[1]
        center_offsets = torch.arange(frame_count, device=x.device) - (frame_count - 1) / 2
        frame_weights = torch.softmax(-((center_offsets / self.config.spread) ** 2) / 2, dim=0)
        return (x * frame_weights[:, None]).sum(dim=1)

    def forward(self, x: Tensor) -> Tensor:
        """Map the features `x`, (N, T, D), to logits, (N, class_count)."""
        x = self.inhibition(self.pool(x))
        return self.output(self.dropout(x)).float()

    def compute_loss(self, x: Tensor, batch: Batch) -> Tensor:
        """Compute the cross-entropy. See `Head.compute_loss`."""
        targets = torch.tensor([self.class_to_index[text] for text in batch.texts], device=x.device)
        return F.cross_entropy(self(x), targets, label_smoothing=self.config.label_smoothing)

    def decode(self, x: Tensor, batch: Batch) -> list[DecodeResult]:
        """Rank the classes for each window. See `Head.decode`."""
        log_probs = self(x).log_softmax(dim=1).cpu()
        return [
            self._decode_window(window_log_probs, reference)
            for window_log_probs, reference in zip(log_probs, batch.texts, strict=True)
        ]

    def _decode_window(self, log_probs: Tensor, reference: str) -> DecodeResult:  # (class_count,)
        words = list(self.class_to_index)
        sorted_log_probs, class_indices = log_probs.sort(descending=True, stable=True)
        probabilities = self.calibration.compute_probabilities(sorted_log_probs)
        top_words = [words[index] for index in class_indices[:MAX_ALTERNATIVES].tolist()]
        alternatives = list(zip(top_words, probabilities[:MAX_ALTERNATIVES].tolist(), strict=True))

        reference_index = self.class_to_index.get(reference)
        if reference_index is None:
            return DecodeResult(alternatives)
        return DecodeResult(
            alternatives,
            rank=class_indices.tolist().index(reference_index) + 1,
            loss=-float(log_probs[reference_index]),
            decisions=(sorted_log_probs[None], class_indices[:1] == reference_index),
        )

    def build_scorer(
        self, x: Tensor, batch: Batch, target: str | None, against: str | None
    ) -> Scorer:
        """Score one class. See `Head.build_scorer`."""
        if target:
            target_class = get_class_index(self.class_to_index, target)
        else:
            target_class = int(self(x)[0].argmax())
        contrast_class = get_class_index(self.class_to_index, against) if against else None
        return lambda features: compute_log_odds(self(features), target_class, contrast_class)
