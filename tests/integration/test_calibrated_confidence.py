"""Calibrated confidence is close to accuracy."""

import pytest
import torch

import lipread_core as lr
from lipread_core.metrics.calibration import Calibration, compute_confidence_grid


def test_calibration_recovers_temperature_and_is_regularized_on_few_clips():
    torch.manual_seed(0)
    scores = (3 * torch.randn(4000, 10)).sort(descending=True).values
    is_correct = torch.multinomial((scores / 2).softmax(1), 1)[:, 0] == 0
    calibration = Calibration.fit(compute_confidence_grid(scores), is_correct)
    assert (calibration.temperature, calibration.scale) == pytest.approx((2, 1), rel=0.1)

    calibration = Calibration.fit(compute_confidence_grid(scores[:3]), torch.ones(3, dtype=bool))
    assert calibration.temperature > 0.5


@pytest.mark.parametrize("name", ["grid-words", "grid-speaking"])
def test_shipped_confidence_is_near_accuracy_on_test_split(name):
    """Calibration is fitted on validation.

    `grid-sentences` and `drawn-words` are overconfident on test, as their docs say.
    """
    evaluation = lr.evaluate(name)
    confidence = evaluation.predictions["confidence"].mean()
    assert confidence == pytest.approx(evaluation.scores["accuracy"], abs=0.04)
