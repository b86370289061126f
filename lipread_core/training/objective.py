"""The training loss of one batch: the model's loss, with mixup and the language discriminator."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lipread_core.checkpoints.config import Config
from lipread_core.data.batches import Batch
from lipread_core.models.adversary import LanguageDiscriminator
from lipread_core.models.model import Model


class Objective(nn.Module):
    """The model together with the modules that only training needs (Paper A, Equation 5).

    Args:
        model: The model to train.
        config: The training configuration.
        support_count: The number of support datasets.

    Attributes:
        language_count: The number of the discriminator's classes. Class 0 is the target language.
        discriminator: The language discriminator, or None if there are no support datasets.
    """

    def __init__(self, model: Model, config: Config, support_count: int) -> None:
        super().__init__()
        self.model = model
        self.config = config
        support_class_count = support_count if config.adapt.domains == "separate" else 1
        self.language_count = 1 + support_class_count
        self.discriminator = None
        if support_count:
            self.discriminator = LanguageDiscriminator(
                model.frontend.out_features, config.adapt.width, self.language_count
            )

    def forward(
        self, batch: Batch, support: tuple[Tensor, Tensor] | None, progress: float
    ) -> dict[str, Tensor]:
        """Compute the losses.

        Args:
            batch: A preprocessed batch, with frames (B, T, C, H, W).
            support: Preprocessed support frames of the same shape, and the dataset index (B,) of
                each clip. None without adaptation.
            progress: The completed fraction of training, which schedules the reversal's λ.

        Returns:
            The scalars to sum: "loss", and with `support` also "language_loss".
        """
        frames, lengths = batch.frames, batch.lengths
        batch_size = len(frames)
        mixup_weight = 1.0
        if alpha := self.config.augment.mixup:
            mixup_weight = float(torch.distributions.Beta(alpha, alpha).sample())
            frames = _apply_mixup(frames, mixup_weight)
            if lengths is not None:
                lengths = torch.maximum(lengths, lengths.roll(1))
        if support:
            support_frames, dataset_indices = support
            # Support clips are mixed too, or the discriminator would only have to detect mixup.
            frames = torch.cat([frames, _apply_mixup(support_frames, mixup_weight)])
            if lengths is not None:
                lengths = lengths.repeat(2)

        # All languages share one pass, so that BatchNorm cannot normalize them separately.
        features = self.model.encode_frames(frames, lengths)
        loss = mixup_weight * self.model.compute_loss(features[:batch_size], batch)
        if mixup_weight < 1:
            # Clip i is also mixed into row i + 1, with the complementary weight.
            next_features = features[:batch_size].roll(-1, 0)
            loss = loss + (1 - mixup_weight) * self.model.compute_loss(next_features, batch)
        if not (support and self.discriminator):
            return {"loss": loss}

        targets = self._build_language_targets(dataset_indices, mixup_weight).to(features.device)
        # The gradient reversal supplies the minus sign of Equation 5, so the two losses are added.
        logits = self.discriminator(features, self.config.adapt.compute_lambda(progress))
        return {"loss": loss, "language_loss": F.cross_entropy(logits, targets)}

    def _build_language_targets(self, dataset_indices: Tensor, mixup_weight: float) -> Tensor:
        """Return class probabilities (2B, languages): B target clips, then B support clips."""
        # With merged domains, the clamp maps every support dataset to class 1.
        support_labels = (1 + dataset_indices.long()).clamp(max=self.language_count - 1)
        support_targets = F.one_hot(support_labels, self.language_count).float()
        batch_targets = F.one_hot(torch.zeros_like(support_labels), self.language_count).float()
        return torch.cat([batch_targets, _apply_mixup(support_targets, mixup_weight)])


def _apply_mixup(x: Tensor, weight: float) -> Tensor:
    """Return `weight * x[i] + (1 - weight) * x[i - 1]` for each row i (Zhang et al., 2018)."""
    return x if weight == 1 else torch.lerp(x.roll(1, 0), x, weight)
