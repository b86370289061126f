"""The attribution methods, against their definitions and the drawn corpus's ground truth."""

import numpy as np
import pytest
import torch

import lipread_core as lr
from lipread_core.attribution.lip_mask import compute_lip_mask
from lipread_core.attribution.methods import METHODS
from lipread_core.utils.errors import LipreadError


@pytest.fixture(scope="module")
def run():
    return lr.load_run("drawn-words")


@pytest.fixture(scope="module")
def explanation(run):
    return run.explain(run.clip(run.predictions.iloc[0]))


def test_saliency_equals_absolute_gradient(run, explanation):
    frames = explanation.inputs.frames
    scorer = explanation.inputs.build_scorer()
    (gradient,) = torch.autograd.grad(scorer(frames), frames)
    attribution = run.explain(explanation.sample, method="saliency").attribution
    assert np.allclose(attribution, gradient.abs()[0, :, 0].cpu(), atol=1e-4)


def test_integrated_gradients_sums_to_score_difference(explanation):
    inputs = explanation.inputs
    scorer = inputs.build_scorer()
    score_difference = float(scorer(inputs.batch.frames) - scorer(inputs.baseline))
    assert abs(score_difference) > 1
    assert explanation.attribution.sum() == pytest.approx(score_difference, rel=0.05)


def test_default_method_peaks_on_lips_during_word(run):
    on_lips_count = in_word_count = 0
    rows = run.evaluate().predictions.sample(20, random_state=0)
    for _, row in rows.iterrows():
        explanation = run.explain(run.clip(row))
        attribution = explanation.smoothed_attribution
        peak_index = np.unravel_index(attribution.argmax(), explanation.heatmap.shape)
        on_lips_count += compute_lip_mask(explanation.sample, explanation.view)[peak_index]
        in_word_count += explanation.importance["word"][peak_index[0]] > 0
    assert on_lips_count >= 18
    assert in_word_count >= 15
    _, area_fraction = explanation.compute_lip_fractions()
    assert area_fraction < 0.5


@pytest.mark.parametrize("method", METHODS)
def test_attribution_depends_on_target_and_has_no_side_effects(run, explanation, method):
    initial_weights = {key: tensor.clone() for key, tensor in run.model.state_dict().items()}
    initial_rng_state = torch.get_rng_state()
    first_heatmap, second_heatmap = (
        run.explain(explanation.sample, method=method, target=target, steps=4).heatmap
        for target in ("scoala", "problema")
    )
    assert np.corrcoef(first_heatmap.ravel(), second_heatmap.ravel())[0, 1] < 0.97
    for key, tensor in run.model.state_dict().items():
        assert torch.equal(initial_weights[key], tensor)
    assert not any(module.training or module._forward_hooks for module in run.model.modules())
    assert torch.equal(initial_rng_state, torch.get_rng_state())
    assert METHODS[method].__doc__


def test_swapping_target_and_contrast_negates_attribution(run, explanation):
    original = run.explain(explanation.sample, target="romana", against="romania", steps=4)
    swapped = run.explain(explanation.sample, target="romania", against="romana", steps=4)
    assert np.abs(original.attribution).max() > 0
    assert np.allclose(original.attribution, -swapped.attribution, atol=1e-5)


def test_every_method_supports_every_task(task_runs):
    for run in task_runs.values():
        sample = run.clip(run.predictions.iloc[-1])
        target = run.list_targets(run.predict(sample))[0]
        for method in METHODS:
            explanation = run.explain(sample, method=method, target=target, steps=2)
            frame_count = len(sample.get_input_indices(explanation.view))
            assert explanation.attribution.shape == (frame_count, 16, 24)
            assert np.isfinite(explanation.attribution).all()
        assert run.explain(sample, method="saliency").attribution.max() > 0
        with pytest.raises(LipreadError):
            run.explain(sample, target="xyzzyxyzzy")
