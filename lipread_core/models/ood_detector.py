"""Out-of-distribution (OOD) detection. On an OOD clip, a model's confidence is meaningless."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

MAX_PCA_COMPONENTS = 48
# The distance threshold is 1.5 × the 98th percentile of the validation distances.
DISTANCE_THRESHOLD_FACTOR = 1.5
DISTANCE_QUANTILE = 0.98
# The motion threshold is 0.4 × the 2nd percentile of the clips' motion.
MOTION_THRESHOLD_FACTOR = 0.4
MOTION_QUANTILE = 0.02


def pool_features(features: Tensor) -> Tensor:
    """Summarize a clip by the mean and standard deviation of its features over time.

    Args:
        features: The frontend's features, (T, D).

    Returns:
        The clip's embedding on the CPU, (2×D,).
    """
    features = features.float().cpu()
    return torch.cat([features.mean(dim=0), features.std(dim=0, correction=0)])


def measure_motion(frames: Tensor) -> float:
    """Measure how much the pixels change over time.

    Args:
        frames: One clip, (T, C, H, W).

    Returns:
        The pixels' mean standard deviation over time, relative to the clip's contrast.
    """
    # Averaging over space and time removes sensor noise.
    downsampled = F.avg_pool2d(frames.float(), 4, ceil_mode=True)
    smoothed = downsampled.unfold(0, min(3, len(downsampled)), 1).mean(dim=-1)
    temporal_std = smoothed.std(dim=0, correction=0).mean()
    return float(temporal_std / (downsampled.std() + 1e-3))


@dataclass(frozen=True)
class OODDetector:
    """Probabilistic PCA (Tipping and Bishop 1999) of clip embeddings, with two thresholds.

    A run stores the attributes under their names. E is the size of an embedding.

    Attributes:
        mean: The mean training embedding, (E,).
        axes: The principal axes, (K, E).
        variances: The variance along each axis, then the residual variance, (K + 1,).
        limits: The maximum distance and the minimum motion, (2,).
    """

    mean: Tensor
    axes: Tensor
    variances: Tensor
    limits: Tensor

    @classmethod
    def fit(cls, train_embeddings: Tensor, validation_embeddings: Tensor, motions: Tensor) -> Self:
        """Fit the Gaussian and its thresholds.

        Args:
            train_embeddings: `pool_features` of training clips, (N, E).
            validation_embeddings: `pool_features` of validation clips, (M, E).
            motions: `measure_motion` of in-distribution clips, one value for each.

        Returns:
            The fitted detector.
        """
        mean = train_embeddings.mean(dim=0)
        _, singular_values, axes = torch.linalg.svd(train_embeddings - mean, full_matrices=False)
        variances = singular_values**2 / len(train_embeddings)
        component_count = min(MAX_PCA_COMPONENTS, len(singular_values) // 4)
        residual_variance = variances[component_count:].sum() / (len(mean) - component_count)
        variances = torch.cat([variances[:component_count], residual_variance[None]]) + 1e-8

        detector = cls(mean, axes[:component_count].contiguous(), variances, torch.zeros(2))
        distances = detector.compute_distance(validation_embeddings)
        detector.limits[0] = DISTANCE_THRESHOLD_FACTOR * distances.quantile(DISTANCE_QUANTILE)
        detector.limits[1] = MOTION_THRESHOLD_FACTOR * motions.quantile(MOTION_QUANTILE)
        return detector

    def compute_distance(self, embeddings: Tensor) -> Tensor:
        """Compute the squared Mahalanobis distance from the training distribution.

        Args:
            embeddings: Outputs of `pool_features`, (..., E).

        Returns:
            The distances, (...,).
        """
        centered = embeddings - self.mean
        projections = centered @ self.axes.T
        residual = centered - projections @ self.axes
        squared_residual = residual.square().sum(dim=-1, keepdim=True)
        squared_components = torch.cat([projections**2, squared_residual], dim=-1)
        return (squared_components / self.variances).sum(dim=-1)

    def get_warning(self, frames: Tensor, features: Tensor) -> str:
        """Check one clip against the two thresholds.

        Args:
            frames: The clip, (T, C, H, W).
            features: The frontend's features of the clip, (T, D).

        Returns:
            The reason why a prediction for the clip is unreliable, or "" if there is none.
        """
        max_distance, min_motion = self.limits
        if measure_motion(frames) < min_motion:
            return "The mouth hardly moves"
        if self.compute_distance(pool_features(features)) > max_distance:
            return "This is unlike the training video"
        return ""
