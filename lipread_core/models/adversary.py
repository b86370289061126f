"""Cross-lingual adaptation (Paper A, Section III-C): a discriminator behind a gradient reversal."""

import math
from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from lipread_core.models.backends.tcn import TemporalConv
from lipread_core.utils.settings import Settings


class AdaptConfig(Settings):
    """The settings of adversarial training with support datasets in other languages.

    Attributes:
        strength: The maximum of λ. At 0, support clips only affect the BatchNorm statistics.
        domains: Whether the discriminator has one class for all support datasets, or one for each.
        clips: The number of clips from each support dataset, or 0 for as many as the target has.
        width: The hidden size of the discriminator.
        zoom: The magnification of support clips, to match a target that is cropped more tightly.
    """

    strength: NonNegativeFloat = 1
    domains: Literal["merged", "separate"] = "merged"
    clips: NonNegativeInt = 0
    width: PositiveInt = 256
    zoom: PositiveFloat = 1

    def compute_lambda(self, progress: float) -> float:
        """Compute the scale of the reversed gradient, by the schedule of Ganin et al. (2016).

        Args:
            progress: The completed fraction of training, from 0 to 1.

        Returns:
            λ. It starts at 0, because the gradient of an untrained discriminator is noise.
        """
        return self.strength * (2 / (1 + math.exp(-10 * progress)) - 1)


def reverse_gradient(x: Tensor, scale: float) -> Tensor:
    """Apply the gradient reversal layer of Ganin et al. (2016).

    Args:
        x: A tensor of any shape.
        scale: The backward pass multiplies the gradient by `-scale`.

    Returns:
        The values of `x`.
    """
    return x.detach() - scale * (x - x.detach())


class LanguageDiscriminator(nn.Module):
    """Three temporal convolutions and a linear layer that classify a clip's language.

    Args:
        in_features: The size of each frame's input features.
        hidden_size: The output channels of each convolution.
        language_count: The number of classes.
    """

    def __init__(self, in_features: int, hidden_size: int, language_count: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            TemporalConv(in_features, hidden_size, kernel_size=5, dilation=1, activation="relu"),
            TemporalConv(hidden_size, hidden_size, kernel_size=5, dilation=1, activation="relu"),
            TemporalConv(hidden_size, hidden_size, kernel_size=5, dilation=1, activation="relu"),
        )
        self.output = nn.Linear(hidden_size, language_count)

    def forward(self, x: Tensor, reversal_scale: float) -> Tensor:
        """Classify each clip.

        Args:
            x: The frontend's features, (B, T, in_features).
            reversal_scale: λ of Paper A's Equation 5.

        Returns:
            Logits, (B, language_count).
        """
        x = self.layers(reverse_gradient(x, reversal_scale))
        return self.output(x.mean(dim=1)).float()
