"""Significance tests, and interval coverage in simulated populations with a known mean."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lipread_core.metrics import statistics
from lipread_core.metrics.run_lengths import encode_run_lengths
from lipread_core.tasks import get_task

TRIAL_COUNT = 3000  # The standard error of a measured coverage is 0.4 points.
CLIP_COUNT = 115
TASK = get_task("speaking")


def simulate_counts(rng, seed_count, seed_sd, max_length, shared_seed_sd=0.0):
    """Yield each trial's hits (2, seeds, clips) and lengths. The models' means are 0.55 and 0.5."""
    for _ in range(TRIAL_COUNT):
        lengths = rng.integers(1, max_length + 1, CLIP_COUNT)
        rates = (
            np.array([0.55, 0.5])[:, None, None]
            + rng.uniform(-0.2, 0.2, CLIP_COUNT)
            + rng.uniform(-0.05, 0.05, (2, 1, CLIP_COUNT))
            + rng.normal(0, seed_sd, (2, seed_count, 1))
            + rng.normal(0, shared_seed_sd, (seed_count, 1))
        )
        yield rng.binomial(lengths, rates.clip(0, 1)), lengths


def measure_coverage(trials):
    """Return the coverage for the first model's mean and for the difference between the models."""
    covered = []
    for hits, lengths in trials:
        first, second = (
            TASK.linearize_scores([(seed_hits, lengths) for seed_hits in model_hits], "accuracy")
            for model_hits in hits
        )
        mean = statistics.estimate_mean(first)
        difference = statistics.estimate_mean(first, second)
        assert (difference.p < 0.05) == (difference.low > 0 or difference.high < 0)
        covered.append([mean.low <= 0.55 <= mean.high, difference.low <= 0.05 <= difference.high])
    return np.mean(covered, axis=0)


@pytest.fixture
def precomputed_counts(monkeypatch):
    """Accept (hits, lengths) as a prediction table: parsing labels would take minutes."""
    monkeypatch.setattr(type(TASK), "count_metric", lambda self, counts, metric: counts)


@pytest.mark.parametrize("max_length", [1, 20], ids=["equal_lengths", "unequal_lengths"])
@pytest.mark.parametrize("seed_sd", [0, 0.05])
@pytest.mark.parametrize("seed_count", [3, 5])
def test_interval_coverage_is_nominal(precomputed_counts, seed_count, seed_sd, max_length):
    trials = simulate_counts(np.random.default_rng(0), seed_count, seed_sd, max_length)
    assert measure_coverage(trials) == pytest.approx([0.95, 0.95], abs=0.02)


def test_interval_coverage_is_nominal_with_seed_effect_shared_by_models(precomputed_counts):
    trials = simulate_counts(np.random.default_rng(0), 3, 0, 1, shared_seed_sd=0.06)
    assert measure_coverage(trials) == pytest.approx([0.95, 0.95], abs=0.02)


def test_interval_has_zero_width_when_every_frame_is_correct():
    labels = [encode_run_lengths(["speaking"] * length) for length in (5, 20, 75, 200)]
    table = pd.DataFrame({"truth": labels, "predicted": labels})
    scores = TASK.linearize_scores([table] * 3, "accuracy")
    estimate = statistics.estimate_mean(scores)
    assert (estimate.low, estimate.high) == pytest.approx((1, 1))


@pytest.mark.parametrize("accuracy", [0.2, 0.5, 0.9])
def test_wilson_coverage_is_nominal(accuracy):
    hits = np.arange(CLIP_COUNT + 1)
    low, high = statistics.compute_wilson_interval(hits, CLIP_COUNT)
    probabilities = stats.binom.pmf(hits, CLIP_COUNT, accuracy)
    assert 0.93 <= probabilities[(low <= accuracy) & (accuracy <= high)].sum() <= 0.97


def test_ratio_interval_matches_sampling_distribution_with_unequal_lengths():
    rng = np.random.default_rng(0)
    lengths = rng.integers(2, 30, (TRIAL_COUNT, CLIP_COUNT))
    errors = rng.binomial(lengths, rng.beta(1.5, 3.5, lengths.shape))
    rates = errors.sum(axis=1) / lengths.sum(axis=1)
    # One bootstrap per trial is too slow, so apply 30 trials' widths to every trial's estimate.
    intervals = [
        statistics.bootstrap_ratio_interval(errors[index], lengths[index]) for index in range(30)
    ]
    half_widths = np.diff(intervals) / 2  # (30, 1)
    assert 0.93 <= (np.abs(rates - 0.3) <= half_widths).mean() <= 0.97


def test_estimate_mean_with_one_seed_matches_paired_t_test():
    first, second = np.random.default_rng(0).random((2, 1, 40))
    estimate = statistics.estimate_mean(first, second)
    expected = stats.ttest_rel(first[0], second[0])
    assert estimate.p == pytest.approx(expected.pvalue)
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected.confidence_interval()))


def test_holm_correction_matches_manual_calculation():
    assert statistics.apply_holm_correction([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_mcnemar_p_value_matches_manual_calculation():
    first_correct = pd.Series([True] * 7)
    second_correct = pd.Series([False] * 5 + [True] * 2)
    assert statistics.compute_mcnemar_p_value(first_correct, second_correct) == 2 / 2**5
