"""Captum's attribution methods behind one interface: a clip in, a value per input pixel out."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from captum import attr
from torch import Tensor, nn
from torch.nn import functional as F

from lipread_core.data.batches import Batch
from lipread_core.models.model import Model
from lipread_core.utils.errors import LipreadError

# This bounds memory. It holds two clips at the paper's size, or nine compact ones.
MAX_BATCH_PIXELS = 600_000


@dataclass(frozen=True)
class AttributionInput:
    """What an attribution method needs: a clip, and the score to attribute to its pixels.

    Attributes:
        model: The model whose head defines the score.
        batch: One preprocessed clip.
        target: The word whose log odds are the score. By default, the model's prediction.
        against: The word that the odds are taken against. By default, all other classes.
        layer: The layer for Grad-CAM. By default, the frontend's second stage.
        steps: The number of steps of Integrated Gradients. SmoothGrad draws half as many samples.
        encoder: A model whose frontend and backends replace those of `model`. The target and the
            head stay those of `model`.
    """

    model: Model
    batch: Batch
    target: str | None = None
    against: str | None = None
    layer: str | None = None
    steps: int = 32
    encoder: Model | None = None

    def build_scorer(self) -> Callable[[Tensor], Tensor]:
        """Return the function from variants (B, T, C, H, W) of the clip to their scores (B,)."""
        model, batch = self.model, self.batch
        encoder = self.encoder or model
        # The default target is fixed on the unmodified clip, so that no variant can change it.
        with torch.no_grad():
            features = model.encode_sequence(model.encode_frames(batch.frames), batch)
            score_features = model.head.build_scorer(features, batch, self.target, self.against)

        def score_frames(frames: Tensor) -> Tensor:
            expanded_batch = replace(batch, boundaries=batch.boundaries.expand(len(frames), -1))
            frame_features = encoder.encode_frames(frames)
            return score_features(encoder.encode_sequence(frame_features, expanded_batch))

        return score_frames

    @property
    def frames(self) -> Tensor:
        """A copy of the clip (1, T, C, H, W) that requires gradients."""
        return self.batch.frames.clone().requires_grad_()

    @property
    def baseline(self) -> Tensor:
        """The clip's mean frame, repeated (1, T, C, H, W): the same face without motion."""
        return self.batch.frames.mean(dim=1, keepdim=True).expand_as(self.batch.frames)

    @property
    def internal_batch_size(self) -> int:
        """The number of variants of the clip to score in one forward pass."""
        pixels_per_clip = self.batch.frames[0, :, 0].numel()
        return max(1, MAX_BATCH_PIXELS // pixels_per_clip)


def compute_saliency(inputs: AttributionInput) -> Tensor:
    """Plain gradient, as in Paper A: the pixels that the score is most sensitive to.

    See Simonyan et al. (2014).

    Args:
        inputs: The clip and its score.

    Returns:
        The absolute gradient (1, T, C, H, W).
    """
    return attr.Saliency(inputs.build_scorer()).attribute(inputs.frames)


def compute_smoothgrad(inputs: AttributionInput) -> Tensor:
    """SmoothGrad: the plain gradient, averaged over noisy copies of the clip.

    See Smilkov et al. (2017). The noise has a fixed seed.

    Args:
        inputs: The clip and its score.

    Returns:
        The mean absolute gradient (1, T, C, H, W).
    """
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return attr.NoiseTunnel(attr.Saliency(inputs.build_scorer())).attribute(
            inputs.frames,
            nt_samples=inputs.steps // 2,
            nt_samples_batch_size=inputs.internal_batch_size,
            stdevs=0.1 * float(inputs.batch.frames.std()),
        )


def compute_integrated_gradients(inputs: AttributionInput) -> Tensor:
    """Integrated Gradients: what each pixel adds, against a still face.

    See Sundararajan et al. (2017), Equation 1.

    Args:
        inputs: The clip and its score.

    Returns:
        Values (1, T, C, H, W) that sum to the clip's score minus that of `inputs.baseline`.
    """
    return attr.IntegratedGradients(inputs.build_scorer()).attribute(
        inputs.frames,
        inputs.baseline,
        n_steps=inputs.steps,
        internal_batch_size=inputs.internal_batch_size,
    )


def compute_grad_cam(inputs: AttributionInput) -> Tensor:
    """Grad-CAM: the coarse regions whose features raise the score.

    See Selvaraju et al. (2017), Equation 2.

    Args:
        inputs: The clip and its score.

    Returns:
        The activation maps of `inputs.layer`, upsampled to (1, T, 1, H, W).

    Raises:
        LipreadError: If the frontend has no such layer.
    """
    layers = get_grad_cam_layers(inputs.encoder or inputs.model)
    default_index = min(1, len(layers) - 1)  # The maps of later stages are too coarse.
    layer_name = inputs.layer or list(layers)[default_index]
    if layer_name not in layers:
        raise LipreadError(f"There is no layer {layer_name!r}: use one of {', '.join(layers)}.")
    grad_cam = attr.LayerGradCam(inputs.build_scorer(), layers[layer_name])
    activation_maps = grad_cam.attribute(inputs.frames, relu_attributions=True)  # (T, 1, h, w)
    return F.interpolate(activation_maps, inputs.batch.frames.shape[3:], mode="bilinear")[None]


def compute_occlusion(inputs: AttributionInput) -> Tensor:
    """Occlusion: how far the score falls when a block is held still.

    See Zeiler and Fergus (2014). The blocks do not overlap, and are filled from `inputs.baseline`.

    Args:
        inputs: The clip and its score.

    Returns:
        The drop in score for the block of each pixel, (1, T, C, H, W).
    """
    frame_count, channel_count, height, width = inputs.batch.frames.shape[1:]
    block_frames = min(frame_count, max(4, frame_count // 7))
    block_shape = block_frames, channel_count, max(1, height // 4), max(1, width // 5)
    return attr.Occlusion(inputs.build_scorer()).attribute(
        inputs.batch.frames,
        sliding_window_shapes=block_shape,
        strides=block_shape,
        baselines=inputs.baseline,
        perturbations_per_eval=inputs.internal_batch_size,
    )


# The app shows the first line of a method's docstring under its overlay.
METHODS: dict[str, Callable[[AttributionInput], Tensor]] = {
    "saliency": compute_saliency,
    "smoothgrad": compute_smoothgrad,
    "integrated-gradients": compute_integrated_gradients,
    "grad-cam": compute_grad_cam,
    "occlusion": compute_occlusion,
}


def get_grad_cam_layers(model: Model) -> dict[str, nn.Module]:
    """Return the stages of the frontend of `model`, named "stage1", "stage2" and so on."""
    stages = enumerate(model.frontend.stages, start=1)
    return {f"stage{number}": stage for number, stage in stages}


def compute_attribution(inputs: AttributionInput, method: str) -> np.ndarray:
    """Run an attribution method.

    Args:
        inputs: The clip and its score.
        method: A key of `METHODS`.

    Returns:
        The attribution (T, H, W), summed over the channels. Negative values are evidence against
        the target.

    Raises:
        LipreadError: If `method` is unknown.
    """
    if method not in METHODS:
        raise LipreadError(f"There is no method {method!r}: use one of {', '.join(METHODS)}.")
    # cuDNN does not support the backward pass of an RNN in evaluation mode.
    with inputs.model.lock, torch.backends.cudnn.flags(enabled=False):
        attribution = METHODS[method](inputs)[0]  # (T, C, H, W)
    return attribution.sum(dim=1).detach().cpu().numpy()
