"""Confidence intervals and significance tests."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd

Z_95 = NormalDist().inv_cdf(0.975)  # The critical value of a two-sided 95% interval.
BOOTSTRAP_RESAMPLE_COUNT = 1000
# Lower bound on the variance with several seeds, as a fraction of the clip-only variance. It
# prevents a near-zero interval when the seeds' means agree by chance. At 0.5 and above, three seeds
# without a seed effect give 97% coverage or more (tests/metrics/test_statistics.py).
MIN_CLIP_VARIANCE_FRACTION = 0.4


def compute_wilson_interval(
    success_count: np.ndarray | float, trial_count: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the 95% Wilson score interval of a proportion, elementwise.

    Args:
        success_count: The numerator of the proportion.
        trial_count: Its denominator.

    Returns:
        The lower and the upper bound. Both are NaN where `trial_count` is 0.
    """
    trial_count = np.where(np.asarray(trial_count) > 0, trial_count, np.nan)
    adjusted_count = trial_count + Z_95**2
    centre = (success_count + Z_95**2 / 2) / adjusted_count
    variance = success_count * (trial_count - success_count) / trial_count
    half_width = Z_95 * np.sqrt(variance + Z_95**2 / 4) / adjusted_count
    return (centre - half_width).clip(0, 1), (centre + half_width).clip(0, 1)


def bootstrap_ratio_interval(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    """Compute the 95% percentile bootstrap interval of a pooled ratio, with a fixed seed.

    Whole clips are resampled, because the errors within a clip are correlated. Simulated coverage
    is 93-95% with 99 clips, and 89-93% with 30.

    Args:
        numerators: Each clip's count, such as correct frames or word errors. Shape (clips,).
        denominators: Each clip's length, in the same unit. Shape (clips,).

    Returns:
        The lower and the upper bound. Shape (2,).
    """
    rng = np.random.default_rng(0)
    clip_count = len(numerators)
    ratios = []
    for _ in range(BOOTSTRAP_RESAMPLE_COUNT):
        indices = rng.integers(clip_count, size=clip_count)
        ratios.append(numerators[indices].sum() / max(1, denominators[indices].sum()))
    return np.quantile(ratios, [0.025, 0.975])


def linearize_ratio(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    """Convert a pooled ratio to per-clip values by the delta method.

    Args:
        numerators: Each clip's count, such as correct frames or word errors. Shape (clips,).
        denominators: Each clip's length, in the same unit. Shape (clips,).

    Returns:
        Values of shape (clips,) whose mean and standard error are those of the pooled ratio.
        Clips with equal rates get equal values, whatever their lengths.
    """
    total = max(1, denominators.sum())
    ratio = numerators.sum() / total
    return ratio + (numerators - ratio * denominators) * len(denominators) / total


def compute_mcnemar_p_value(first_correct: pd.Series, second_correct: pd.Series) -> float:
    """Run McNemar's exact test on two classifiers.

    Args:
        first_correct: Whether the first is correct on each clip. Shape (clips,), bool.
        second_correct: The same for the second, on the same clips.

    Returns:
        The two-sided p-value of the null hypothesis that their accuracies are equal.
    """
    from scipy.stats import binomtest  # It is slow to import.

    first_only_count = int((first_correct & ~second_correct).sum())
    second_only_count = int((second_correct & ~first_correct).sum())
    discordant_count = first_only_count + second_only_count
    if discordant_count == 0:
        return 1
    return binomtest(first_only_count, discordant_count).pvalue


@dataclass(frozen=True)
class Estimate:
    """A point estimate with its uncertainty.

    Attributes:
        value: The point estimate.
        low: The lower bound of its 95% interval.
        high: The upper bound.
        p: The two-sided p-value against a true value of 0.
    """

    value: float
    low: float
    high: float
    p: float

    def format_points(self) -> str:
        """Return the value and its interval in percentage points: "+2.4 (+1.6 to +3.2)"."""
        return f"{100 * self.value:+.1f} ({100 * self.low:+.1f} to {100 * self.high:+.1f})"


def estimate_mean(first: np.ndarray, second: np.ndarray | None = None) -> Estimate:
    """Estimate a mean score, or the mean difference of two models' scores on the same clips.

    Seeds and clips are crossed random effects. Differences are paired by seed as well as by clip,
    because rows with one seed share an initialization or a whole run. With one seed, this is the
    paired t-test. Simulated coverage is 93-97% with three or more seeds, and can be 91% with two.

    Args:
        first: Scores of shape (seeds, clips).
        second: Scores to subtract, with the same seeds and clips in the same order.

    Returns:
        The mean, its 95% interval and its two-sided p-value against 0.
    """
    from scipy.special import stdtr, stdtrit  # The CDF of Student's t, and its inverse.

    scores = np.asarray(first, float)
    if second is not None:
        scores = scores - np.asarray(second, float)
    mean = float(scores.mean())
    variance_estimates = _estimate_variances(scores)
    if not variance_estimates:  # All scores are equal.
        p_value = 1.0 if mean == 0 or scores.size == 1 else 0.0
        return Estimate(mean, mean, mean, p_value)
    variances, degrees_of_freedom = np.array(variance_estimates).T
    standard_errors = np.sqrt(variances)
    # The more conservative of the estimate and its lower bound applies.
    half_width = float((stdtrit(degrees_of_freedom, 0.975) * standard_errors).max())
    p_value = float(2 * stdtr(degrees_of_freedom, -abs(mean) / standard_errors).max())
    return Estimate(mean, mean - half_width, mean + half_width, p_value)


def _estimate_variances(scores: np.ndarray) -> list[tuple[float, float]]:  # (seeds, clips)
    """Return (variance of the mean, degrees of freedom) for the estimate and its lower bound.

    Zero variances are omitted.
    """
    seed_count, clip_count = scores.shape
    seed_means, clip_means = scores.mean(axis=1), scores.mean(axis=0)
    if min(seed_count, clip_count) == 1:
        variance = scores.var(ddof=1) / scores.size if scores.size > 1 else 0
        return [(variance, scores.size - 1)] if variance else []

    seed_dof, clip_dof = seed_count - 1, clip_count - 1
    seed_variance = seed_means.var(ddof=1) / seed_count
    clip_variance = clip_means.var(ddof=1) / clip_count
    residuals = scores - seed_means[:, None] - clip_means + scores.mean()
    interaction_variance = (residuals**2).sum() / (seed_dof * clip_dof) / scores.size
    # `seed_variance` and `clip_variance` both include the interaction, so subtract it once.
    variance = seed_variance + max(0, clip_variance - interaction_variance)

    estimates = []
    if variance:
        # Satterthwaite's formula squares these weights, which undercovers with three seeds.
        seed_weight = seed_variance / variance
        effective_dof = 1 / (seed_weight / seed_dof + (1 - seed_weight) / clip_dof)
        estimates.append((variance, effective_dof))
    if clip_variance:
        estimates.append((MIN_CLIP_VARIANCE_FRACTION * clip_variance, clip_dof))
    return estimates


def apply_holm_correction(p_values: list[float]) -> np.ndarray:
    """Adjust p-values for multiple comparisons by Holm's step-down method.

    Args:
        p_values: The p-value of each test in the family.

    Returns:
        The adjusted p-values, in the same order.
    """
    ranks = np.argsort(np.argsort(p_values))
    remaining_counts = np.arange(len(p_values), 0, -1)
    adjusted = np.maximum.accumulate(np.sort(p_values) * remaining_counts).clip(max=1)
    return adjusted[ranks]
