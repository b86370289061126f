"""Lateral inhibition (Paper A, Section III-A)."""

import torch
from torch import Tensor, nn


class LateralInhibition(nn.Module):
    """A binary gate on each feature, computed from the other features (Equations 1 to 4).

    Args:
        feature_count: D, the size of the input and of the output.
        steepness: k of Equation 3, the steepness of the sigmoid that gives the surrogate gradient.
    """

    def __init__(self, feature_count: int, steepness: float) -> None:
        super().__init__()
        self.steepness = steepness
        self.weight = nn.Parameter(torch.randn(feature_count, feature_count) * 0.02)
        self.bias = nn.Parameter(torch.zeros(feature_count))

    def compute_gates(self, x: Tensor) -> Tensor:
        """Compute the step function of Equation 2, with the gradient of Equation 3's sigmoid.

        Args:
            x: Features, (..., D).

        Returns:
            Gates of 0 or 1, (..., D).
        """
        # A rounding error can flip a step function, so this product stays in full precision.
        with torch.autocast(x.device.type, enabled=False):
            off_diagonal_weight = self.weight - torch.diag(self.weight.diagonal())
            preactivation = x.to(off_diagonal_weight.dtype) @ off_diagonal_weight + self.bias
        soft_gates = torch.sigmoid(self.steepness * preactivation)
        hard_gates = (preactivation > 0).to(soft_gates.dtype)
        return hard_gates + (soft_gates - soft_gates.detach())

    def forward(self, x: Tensor) -> Tensor:
        """Multiply the features `x`, (..., D), by their gates (Equation 1)."""
        return x * self.compute_gates(x)
