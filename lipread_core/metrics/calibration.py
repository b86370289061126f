"""Confidence calibration. It rescales a head's probabilities and changes no prediction."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

# The grid that `Calibration.fit` searches.
TEMPERATURES = torch.logspace(-1, 1.5, 51, dtype=torch.float64)
SCALES = 1 - torch.linspace(0, 0.99, 45, dtype=torch.float64) ** 2


@dataclass(frozen=True)
class Calibration:
    """Temperature scaling (Guo et al., 2017, Equation 9), followed by a constant factor.

    Attributes:
        temperature: The divisor of the log scores before the softmax.
        scale: The total probability of the candidates. The remainder, 1 - `scale`, is the
            probability that none of them is correct.
    """

    temperature: float = 1
    scale: float = 1

    def normalize_scores(self, scores: Tensor) -> Tensor:
        """Apply the softmax at `temperature`.

        Args:
            scores: The log scores (..., K) of K candidates.

        Returns:
            Probabilities (..., K) that sum to 1.
        """
        return (scores / self.temperature).softmax(dim=-1)

    def compute_probabilities(self, scores: Tensor) -> Tensor:
        """Compute the calibrated probability that each candidate is correct.

        Args:
            scores: The log scores (..., K) of K candidates.

        Returns:
            Probabilities (..., K) that sum to `scale`.
        """
        return self.scale * self.normalize_scores(scores)

    @classmethod
    def fit(cls, confidence_grid: Tensor, is_correct: Tensor) -> Self:
        """Find the maximum a posteriori temperature and scale by grid search.

        Args:
            confidence_grid: The output (temperatures, M) of `compute_confidence_grid`.
            is_correct: Whether each of the M decisions is correct, (M,) bool.

        Returns:
            The calibration, rounded to four decimals.
        """
        losses = []
        for scale in SCALES:
            confidences = scale * confidence_grid
            likelihoods = torch.where(is_correct, confidences, 1 - confidences)
            log_likelihood = likelihoods.clamp(min=1e-9).log().sum(dim=1)  # (temperatures,)
            # A weak prior with its mode at (1, 1) regularizes the fit on small samples.
            losses.append(-log_likelihood + TEMPERATURES.log() ** 2 - scale.log())
        best_index = int(torch.stack(losses).argmin())
        scale_index, temperature_index = divmod(best_index, len(TEMPERATURES))
        return cls(
            temperature=round(float(TEMPERATURES[temperature_index]), 4),
            scale=round(float(SCALES[scale_index]), 4),
        )


def compute_confidence_grid(scores: Tensor) -> Tensor:
    """Compute the confidence of each decision at each of `TEMPERATURES`.

    Args:
        scores: The log scores (M, K) of M decisions, with the predicted candidate in column 0.

    Returns:
        The probability of the predicted candidate, (temperatures, M).
    """
    scores = scores.double()
    confidences = []
    for temperature in TEMPERATURES.tolist():
        probabilities = (scores / temperature).softmax(dim=1)
        # A view of the column would keep the whole (M, K) tensor in memory.
        confidences.append(probabilities[:, 0].clone())
    return torch.stack(confidences)
