"""The interface of a head, and the functions that heads share."""

import difflib
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lipread_core.data.batches import Batch
from lipread_core.data.examples import Word
from lipread_core.metrics.calibration import Calibration
from lipread_core.utils.errors import LipreadError

IGNORE_INDEX = -100  # torch's losses skip this target.
MAX_ALTERNATIVES = 5
Scorer = Callable[[Tensor], Tensor]  # Features (N, T, D) -> the scores (N,) to attribute.


@dataclass(frozen=True)
class DecodeResult:
    """A head's prediction for one sequence.

    Attributes:
        alternatives: Texts and their probabilities, the most probable first.
        rank: The rank of the reference text, from 1, or 0 if it is not among the candidates.
        loss: The negative log probability of the reference, per token or per frame.
        spans: The predicted words with their times, and the confidence of each.
        timeline: Each frame's probability of speech.
        word_confidences: The confidence of each word of a transcript.
        ood_warning: Why the prediction is unreliable regardless of its confidence, or "".
        decisions: For calibration, the K log scores of each of M decisions in descending order,
            (M, K), and whether each decision was correct, (M,).
    """

    alternatives: list[tuple[str, float]]
    rank: int = 0
    loss: float = math.nan
    spans: list[tuple[Word, float]] = field(default_factory=list)
    timeline: list[float] = field(default_factory=list)
    word_confidences: list[float] = field(default_factory=list)
    ood_warning: str = ""
    decisions: tuple[Tensor, Tensor] | None = field(default=None, compare=False)

    @property
    def text(self) -> str:
        """The most probable text."""
        return self.alternatives[0][0]

    @property
    def confidence(self) -> float:
        """The probability of `text`."""
        return self.alternatives[0][1]


class Head(nn.Module):
    """The output layers of a model, with their loss and decoding.

    Attributes:
        calibration: Converts the head's scores to probabilities.
    """

    calibration = Calibration()

    def compute_loss(self, x: Tensor, batch: Batch) -> Tensor:
        """Compute the training loss.

        Args:
            x: The last backend's features, (N, T, D).
            batch: The references and lengths of the N sequences.

        Returns:
            A scalar.
        """
        raise NotImplementedError

    def decode(self, x: Tensor, batch: Batch) -> list[DecodeResult]:
        """Predict each sequence's text.

        Args:
            x: The last backend's features, (N, T, D).
            batch: The lengths of the N sequences, and their references, which are only scored.

        Returns:
            One result for each sequence.
        """
        raise NotImplementedError

    def build_scorer(
        self, x: Tensor, batch: Batch, target: str | None, against: str | None
    ) -> Scorer:
        """Build the function whose output an attribution method explains.

        Args:
            x: The features of one sequence, (1, T, D).
            batch: The batch of that sequence.
            target: The word to explain, or None for the prediction.
            against: The word to contrast it with, or None for all other outputs.

        Returns:
            A function from features, (N, T, D), to the log odds of `target`, (N,).

        Raises:
            LipreadError: If the head cannot output `target` or `against`.
        """
        raise NotImplementedError

    def count_required_frames(self, text: str) -> int:
        """Return the minimum number of frames in which this head can output `text`."""
        return 0


def compute_log_odds(
    logits: Tensor, target_class: Tensor | int, contrast_class: int | None = None
) -> Tensor:
    """Compute the log odds of a class. Unlike a probability, they do not saturate.

    Args:
        logits: Scores of K classes, (..., K).
        target_class: One class index, or a tensor of them that broadcasts to (...,).
        contrast_class: The class to compare with, or None for all other classes together.

    Returns:
        The log odds, (...,).
    """
    target_indices = torch.as_tensor(target_class, device=logits.device)
    target_indices = target_indices.expand(logits.shape[:-1])[..., None]
    if contrast_class is None:
        contrast_logits = logits.scatter(-1, target_indices, -math.inf).logsumexp(-1)
    else:
        contrast_logits = logits[..., contrast_class]
    return logits.gather(-1, target_indices)[..., 0] - contrast_logits


def compute_ctc_losses(log_probs: Tensor, labels: list[Tensor], batch: Batch, blank: int) -> Tensor:
    """Compute the CTC loss (Graves et al. 2006) of each sequence.

    Args:
        log_probs: The log probabilities of K tokens, (N, T, K).
        labels: The token ids of each reference.
        batch: Gives the frame count of each sequence.
        blank: The id of the blank token.

    Returns:
        The losses per token, (N,).
    """
    label_lengths = torch.tensor([len(label) for label in labels])
    losses = F.ctc_loss(
        log_probs.transpose(0, 1),
        torch.cat(labels).to(log_probs.device),
        torch.tensor(batch.get_lengths(log_probs)),
        label_lengths,
        blank=blank,
        reduction="none",
        zero_infinity=True,  # Speed augmentation can make a clip too short for its label.
    )
    return losses / label_lengths.clamp(min=1).to(losses.device)


def get_class_index(class_to_index: dict[str, int], word: str) -> int:
    """Look up a word that the user named.

    Args:
        class_to_index: The index of each class name.
        word: The class name.

    Returns:
        The class index.

    Raises:
        LipreadError: If `word` is not a class. The message lists the most similar ones.
    """
    if word not in class_to_index:
        suggestions = ", ".join(difflib.get_close_matches(word, class_to_index, 5, cutoff=0))
        raise LipreadError(
            f"The model does not know {word!r}: its nearest words are {suggestions}."
        )
    return class_to_index[word]
