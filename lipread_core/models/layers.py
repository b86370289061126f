"""Small layers and masking functions that frontends, backends and heads share."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Activation = Literal["relu", "prelu", "swish"]
SQUEEZE_REDUCTION_RATIO = 16


def build_activation(name: Activation, channel_count: int) -> nn.Module:
    """Build an activation layer.

    Args:
        name: The activation function.
        channel_count: The size of the input's axis 1. PReLU learns one slope for each channel.

    Returns:
        The layer.
    """
    if name == "prelu":
        return nn.PReLU(channel_count)
    return nn.ReLU() if name == "relu" else nn.SiLU()


def build_frame_mask(x: Tensor, lengths: Tensor) -> Tensor:
    """Mark the frames that are not padding.

    Args:
        x: Padded sequences, (B, T, ...).
        lengths: The frame count of each sequence, (B,).

    Returns:
        A boolean mask, (B, T), that is False for padding.
    """
    frame_indices = torch.arange(x.shape[1], device=x.device)
    return frame_indices < lengths.to(x.device)[:, None]


def mask_padding(x: Tensor, lengths: Tensor | None) -> Tensor:
    """Set the padded frames to zero.

    Args:
        x: Padded sequences, (B, T, ...).
        lengths: The frame count of each sequence, (B,), or None if there is no padding.

    Returns:
        A tensor of the shape of `x`.
    """
    if lengths is None:
        return x
    broadcast_shape = x.shape[:2] + (1,) * (x.dim() - 2)
    return x * build_frame_mask(x, lengths).view(broadcast_shape)


def average_over_time(x: Tensor, lengths: Tensor | None) -> Tensor:
    """Average each sequence over its frames, ignoring padding.

    Args:
        x: Padded sequences, (B, T, ...).
        lengths: The frame count of each sequence, (B,), or None if there is no padding.

    Returns:
        The means, (B, 1, ...).
    """
    if lengths is None:
        return x.mean(dim=1, keepdim=True)
    broadcast_shape = (-1,) + (1,) * (x.dim() - 1)
    frame_counts = lengths.to(x.device).view(broadcast_shape)
    return mask_padding(x, lengths).sum(dim=1, keepdim=True) / frame_counts


def compute_running_mean(x: Tensor, window_frames: int, lengths: Tensor | None) -> Tensor:
    """Average, for each frame, the `window_frames` nearest frames that are not padding.

    Args:
        x: Padded sequences, (B, T, ...).
        window_frames: The length of the window. At a sequence's ends, the window shifts inwards.
        lengths: The frame count of each sequence, (B,), or None if there is no padding.

    Returns:
        The means, (B, T, ...), or (B, 1, ...) if one window covers all T frames.
    """
    batch_size, frame_count = x.shape[:2]
    if frame_count <= window_frames:
        return average_over_time(x, lengths)
    if lengths is None:
        lengths = torch.full([batch_size], frame_count)
    sequence_ends = lengths.to(x.device)[:, None, None]
    frame_indices = torch.arange(frame_count, device=x.device)
    centered_starts = frame_indices[:, None] - window_frames // 2
    window_starts = centered_starts.minimum(sequence_ends - window_frames).clamp(min=0)
    window_ends = sequence_ends.minimum(window_starts + window_frames)
    is_in_window = (frame_indices >= window_starts) & (frame_indices < window_ends)  # (B, T, T)
    # Lip motion is smaller than the rounding error of bf16.
    with torch.autocast(x.device.type, enabled=False):
        weights = is_in_window.to(x.dtype)
        weights = weights / weights.sum(dim=2, keepdim=True)
        return (weights @ x.flatten(2)).view_as(x)


class TimeToBatch(nn.Module):
    """Merge the time axis of a 3D convolution's output into the batch axis, for 2D layers."""

    def forward(self, x: Tensor) -> Tensor:
        """Reshape (B, C, T, H, W) to (B×T, C, H, W)."""
        return x.transpose(1, 2).flatten(0, 1)


class SqueezeExcite(nn.Sequential):
    """Channel weights from channel means (Hu et al. 2018, Equation 3): (..., C) -> (..., C).

    Args:
        channel_count: C.
        activation: The activation after the bottleneck.
        bias: Whether the two linear layers have a bias.
    """

    def __init__(
        self, channel_count: int, activation: Activation = "relu", bias: bool = True
    ) -> None:
        bottleneck_size = max(1, channel_count // SQUEEZE_REDUCTION_RATIO)
        super().__init__(
            nn.Linear(channel_count, bottleneck_size, bias),
            build_activation(activation, bottleneck_size),
            nn.Linear(bottleneck_size, channel_count, bias),
            nn.Sigmoid(),
        )


class DropBlock(nn.Module):
    """Dropout of square regions of a feature map (Ghiasi et al. 2018, Algorithm 1).

    Args:
        drop_rate: The approximate fraction of units to drop.
        block_size: The side of a square, in pixels.
    """

    def __init__(self, drop_rate: float, block_size: int) -> None:
        super().__init__()
        self.drop_rate = drop_rate
        self.block_size = block_size

    def forward(self, x: Tensor) -> Tensor:
        """In training, zero the same squares in all channels of `x`, (N, C, H, W), and rescale."""
        if not self.training or not self.drop_rate:
            return x
        image_count, _, height, width = x.shape
        # A block must be smaller than the map, or it would zero all of ResNet's last 3×3 stage.
        block_size = max(1, min(self.block_size, height - 1, width - 1))
        corner_rows = height - block_size + 1
        corner_columns = width - block_size + 1
        # Equation 1: the probability that a position is the corner of a block.
        gamma = self.drop_rate * height * width / (block_size**2 * corner_rows * corner_columns)
        noise = torch.rand(image_count, 1, corner_rows, corner_columns, device=x.device)
        corners = F.pad((noise < gamma).float(), [block_size - 1] * 4)
        keep_mask = 1 - F.max_pool2d(corners, block_size, stride=1)
        return x * (keep_mask / keep_mask.mean().clamp(min=1e-3)).to(x.dtype)
