"""Two tests of an attribution's faithfulness to the model: deletion and weight randomization."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from lipread_core.attribution.methods import AttributionInput, compute_attribution
from lipread_core.attribution.overlays import compute_heatmap, smooth_attribution

DELETION_FRACTIONS = (0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
MAX_RANDOMIZED_CORRELATION = 0.7  # Above this, two heatmaps look the same.
ATTRIBUTION_COLUMN = "this map"


def compute_deletion_scores(
    inputs: AttributionInput, attribution: np.ndarray, fractions: Sequence[float]
) -> np.ndarray:
    """Score the clip with its most attributed pixels replaced by those of `inputs.baseline`.

    Args:
        inputs: The clip and its score.
        attribution: Values (T, H, W) that rank the pixels. The highest are deleted first.
        fractions: The fractions of all pixels to delete.

    Returns:
        The score for each of `fractions`.
    """
    frames = inputs.batch.frames
    frame_count, height, width = attribution.shape
    order = torch.from_numpy(attribution.ravel()).argsort(descending=True, stable=True)
    ranks = order.argsort().view(1, frame_count, 1, height, width).to(frames.device)
    scores = []
    with inputs.model.lock, torch.no_grad():
        score_frames = inputs.build_scorer()
        for fraction in fractions:
            is_deleted = ranks < fraction * attribution.size
            scores.append(float(score_frames(torch.where(is_deleted, inputs.baseline, frames))))
    return np.array(scores)


def build_baseline_maps(inputs: AttributionInput) -> dict[str, np.ndarray]:
    """Build attributions that do not depend on the model, which a faithful one must outperform.

    Args:
        inputs: The clip.

    Returns:
        Values (T, H, W) by name: "random", "centred" and "frame difference".
    """
    frames = inputs.batch.frames[0].mean(dim=1).cpu().numpy()  # (T, H, W)
    noise = np.random.default_rng(0).random(frames.shape, np.float32)
    axes = [np.linspace(-1, 1, size) for size in frames.shape]
    t, y, x = np.meshgrid(*axes, indexing="ij")
    frame_differences = np.abs(np.diff(frames, axis=0, prepend=frames[:1]))
    return {
        "random": smooth_attribution(noise),
        "centred": -(t**2 + y**2 + x**2),
        "frame difference": smooth_attribution(frame_differences),
    }


@dataclass(frozen=True, repr=False)
class DeletionResult:
    """The result of the deletion check. Its repr compares the drops in score at 10% deleted.

    Attributes:
        curves: The scores, with a row per `deleted` fraction. The column "this map" is for the
            attribution under test, and the others are for the baseline maps.
    """

    curves: pd.DataFrame

    def __repr__(self) -> str:
        score_drops = self.curves.iloc[0] - self.curves.loc[0.1]
        attribution_drop = score_drops[ATTRIBUTION_COLUMN]
        baseline_drops = score_drops.drop(ATTRIBUTION_COLUMN)
        if attribution_drop <= baseline_drops["random"]:
            verdict = "So this map tells no more than chance: do not rely on it."
        elif attribution_drop <= baseline_drops.max():
            best_baseline = baseline_drops.idxmax()
            verdict = f"So it beats chance, but a {best_baseline} map, made blind, does as well."
        else:
            verdict = "So the map points at what the model used."
        return (
            f"Stilling the map's top tenth lowers the score by {attribution_drop:.1f}; "
            f"stilling a random tenth, by {baseline_drops['random']:.1f}. {verdict}"
        )


def run_deletion_check(inputs: AttributionInput, attribution: np.ndarray) -> DeletionResult:
    """Compute the deletion curves of an attribution and of the baseline maps.

    Args:
        inputs: The clip and its score.
        attribution: The values (T, H, W) to test. They are smoothed first.

    Returns:
        The score at each of `DELETION_FRACTIONS`, for each map.
    """
    maps = {ATTRIBUTION_COLUMN: smooth_attribution(attribution), **build_baseline_maps(inputs)}
    curves = {
        name: compute_deletion_scores(inputs, values, DELETION_FRACTIONS)
        for name, values in maps.items()
    }
    return DeletionResult(pd.DataFrame(curves, pd.Index(DELETION_FRACTIONS, name="deleted")))


@dataclass(frozen=True, repr=False)
class RandomizationResult:
    """The result of the weight randomization check.

    Attributes:
        attribution: The attribution (T, H, W) of the network with random weights.
        correlation: The Pearson correlation of its heatmap with the trained model's. It is NaN if
            either heatmap is constant.
    """

    attribution: np.ndarray
    correlation: float

    def __repr__(self) -> str:
        if np.isnan(self.correlation):
            return "One of the two maps is empty, so this check says nothing."
        if self.correlation > MAX_RANDOMIZED_CORRELATION:
            verdict = "So the map mostly shows the picture, not what the model learned."
        else:
            verdict = "So the map depends on what the model learned."
        return f"The two maps have a correlation of {self.correlation:.2f}. {verdict}"


def run_randomization_check(
    inputs: AttributionInput, attribution: np.ndarray, method: str
) -> RandomizationResult:
    """Run the model parameter randomization test of Adebayo et al. (2018), with a fixed seed.

    The frontend and the backends of a copy are reinitialized. The head keeps its weights, so that
    the score has the same definition.

    Args:
        inputs: The clip and its score.
        attribution: The trained model's attribution (T, H, W).
        method: The key of `METHODS` that computed `attribution`.

    Returns:
        The randomized network's attribution, and its correlation with `attribution`.
    """
    with inputs.model.lock:
        randomized_model = copy.deepcopy(inputs.model)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        for module in [*randomized_model.frontend.modules(), *randomized_model.backends.modules()]:
            if reset_parameters := getattr(module, "reset_parameters", None):
                reset_parameters()
    randomized_attribution = compute_attribution(replace(inputs, encoder=randomized_model), method)
    with np.errstate(invalid="ignore"):  # The correlation with a constant heatmap is NaN.
        trained_heatmap = compute_heatmap(attribution).ravel()
        randomized_heatmap = compute_heatmap(randomized_attribution).ravel()
        correlation = np.corrcoef(trained_heatmap, randomized_heatmap)[0, 1]
    return RandomizationResult(randomized_attribution, float(correlation))
