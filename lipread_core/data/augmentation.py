"""Cropping and random augmentation of a batch. All frames of a clip get the same transform."""

import math

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch.nn import functional as F

from lipread_core.data.preprocessing import View
from lipread_core.utils.settings import Fraction, Settings


class AugmentConfig(Settings):
    """The augmentations of training. A value of 0 or False disables one.

    A number is the limit of a uniform distribution, except for `mixup` and `hide_boundaries`.

    Attributes:
        flip: Whether to mirror each clip horizontally with probability 0.5.
        mixup: The α of the Beta distribution of mixup's weight.
        shift: The translation, as a fraction of the track's side.
        zoom: The logarithm of the scale factor.
        stretch: The logarithm of the factor that changes the ratio of width to height.
        rotate: The rotation, in degrees.
        gamma: The logarithm of the exponent of gamma correction.
        speed: The logarithm of the playback speed.
        jitter: The offset of a word from its window's centre, in frames.
        time_mask: The fraction of a window's length that is replaced by the mean frame.
        hide_boundaries: The probability that a word's boundary mask is set to zero.
        compression: The fraction of the training clips that is heavily compressed.
    """

    flip: bool = False
    mixup: NonNegativeFloat = 0
    shift: Fraction = 0
    zoom: Fraction = 0
    stretch: Fraction = 0
    rotate: float = Field(0, ge=0, le=180)
    gamma: Fraction = 0
    speed: Fraction = 0
    jitter: NonNegativeFloat = 0
    time_mask: Fraction = 0
    hide_boundaries: Fraction = 0
    compression: Fraction = 0


def preprocess_frames(frames: Tensor, view: View, augment: AugmentConfig | None = None) -> Tensor:
    """Crop frames to the model's input size, scale them to [0, 1], and augment them.

    Random values come from torch's CPU generator, whatever the device of `frames`.

    Args:
        frames: uint8 (B, T, C, S, S), where S is `view.scaled`.
        view: The model's view.
        augment: The augmentations, or None for a plain centre crop.

    Returns:
        float32 (B, T, C, H, W), where (H, W) is `view.size`.
    """
    if augment and (augment.shift or augment.zoom or augment.stretch or augment.rotate):
        clips = _apply_random_affine(frames.float(), view, augment).div_(255)
    else:
        top, left = view.crop_origin
        height, width = view.size
        clips = frames[..., top : top + height, left : left + width] / 255
    if augment is None:
        return clips
    if augment.flip:
        is_flipped = torch.rand(len(clips), 1, 1, 1, 1) < 0.5
        clips = torch.where(is_flipped.to(clips.device), clips.flip(-1), clips)
    if augment.gamma:
        exponents = _sample_uniform(len(clips), augment.gamma).exp()
        exponents = exponents.to(clips.device).view(-1, 1, 1, 1, 1)
        clips = clips.clamp_(min=1e-4).log_().mul_(exponents).exp_()  # clips ** exponents
    if augment.time_mask:
        _mask_random_frames(clips, round(augment.time_mask * view.window))
    return clips


def _sample_uniform(count: int, limit: float) -> Tensor:
    """Draw `count` values from the uniform distribution on [-limit, limit]."""
    return torch.empty(count).uniform_(-limit, limit)


def _mask_random_frames(clips: Tensor, max_frames: int) -> None:  # (B, T, C, H, W)
    """Replace up to `max_frames` consecutive frames of each clip by its mean frame, in place."""
    for clip in clips:
        frame_count = int(torch.randint(max_frames + 1, ()))
        start_frame = int(torch.randint(max(1, len(clip) - frame_count + 1), ()))
        clip[start_frame : start_frame + frame_count] = clip.mean(dim=0)


def _apply_random_affine(frames: Tensor, view: View, augment: AugmentConfig) -> Tensor:
    """Warp and crop each clip in one resampling: (B, T, C, S, S) -> (B, T, C, H, W)."""
    clip_count = len(frames)
    angle = _sample_uniform(clip_count, math.radians(augment.rotate))
    log_zoom = _sample_uniform(clip_count, augment.zoom)
    log_aspect = _sample_uniform(clip_count, augment.stretch)
    # Grid coordinates run from -1 to 1, so the track's side is 2.
    shift_x = _sample_uniform(clip_count, 2 * augment.shift)
    shift_y = _sample_uniform(clip_count, 2 * augment.shift)

    height, width = view.size
    scale_x = (log_zoom + log_aspect / 2).exp() * width / view.scaled
    scale_y = (log_zoom - log_aspect / 2).exp() * height / view.scaled
    top_row = [scale_x * angle.cos(), -scale_y * angle.sin(), shift_x]
    bottom_row = [scale_x * angle.sin(), scale_y * angle.cos(), shift_y]
    transforms = torch.stack(top_row + bottom_row, dim=1).view(clip_count, 2, 3).to(frames.device)

    grid = F.affine_grid(transforms, [clip_count, 1, height, width], align_corners=False)
    # With time folded into the channels, one grid serves all frames of a clip.
    warped = F.grid_sample(frames.flatten(1, 2), grid, padding_mode="border", align_corners=False)
    return warped.unflatten(1, frames.shape[1:3])
