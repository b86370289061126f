"""Auxiliary losses: small heads that are trained beside the main one. A task chooses them."""

from torch import Tensor, nn

from lipread_core.data.batches import Batch
from lipread_core.models.heads.frames import FramesHead, FramesHeadConfig
from lipread_core.text.vocabulary import Vocabulary

# Keys of `Model.aux_losses`.
FRAME_LABELS = "frame_labels"
WORD_TIMING = "word_timing"

FRAME_HEAD_CONFIG = FramesHeadConfig(labels="words", label_smoothing=0.1)


class AuxiliaryLoss(nn.Module):
    """A term that is added to the loss of a model's head. Its weights are stored with the model."""

    def forward(self, frame_features: Tensor, features: Tensor, batch: Batch) -> Tensor:
        """Compute the term.

        Args:
            frame_features: The frontend's output (B, T, D).
            features: The last backend's output (N, T, D').
            batch: The batch that they were computed from.

        Returns:
            The weighted loss, a scalar.
        """
        raise NotImplementedError


class FrameHeadLoss(AuxiliaryLoss):
    """An auxiliary loss whose `head` names the word in every frame.

    Args:
        in_features: The size of the features that the head reads.
        vocabulary: Its `transcript_words` are the head's classes, after silence.
        weight: The factor of the loss.
    """

    def __init__(self, in_features: int, vocabulary: Vocabulary, weight: float = 1) -> None:
        super().__init__()
        self.head: FramesHead = FRAME_HEAD_CONFIG.build(in_features, 0, vocabulary)
        self.weight = weight


class FrameLabelLoss(FrameHeadLoss):
    """Cross-entropy of the word in every frame, from the last backend. It needs word times."""

    def forward(self, frame_features: Tensor, features: Tensor, batch: Batch) -> Tensor:
        return self.weight * self.head.compute_loss(features, batch)


class WordTimingProbe(FrameHeadLoss):
    """A CTC probe on the frontend, which times the words when the data has no word times.

    After a backend, CTC may emit a word a second away from where it is said. The frontend sees
    only a few frames, so it cannot. No gradient flows from the probe into the model.
    """

    def forward(self, frame_features: Tensor, features: Tensor, batch: Batch) -> Tensor:
        return self.weight * self.head.compute_ctc_loss(frame_features.detach(), batch)
