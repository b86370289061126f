"""Paper B's eleven-layer speaking network (Section 4.2), and the layer removal of its Table 1."""

import math
from collections import OrderedDict
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from lipread_core.data.preprocessing import View
from lipread_core.models.layers import TimeToBatch, mask_padding
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.settings import Settings

# Each layer's channels, as a multiple of the first layer's.
CHANNEL_MULTIPLIERS = (1, 2, 2, 4, 4, 4, 8, 8, 8, 8, 8)
# Layers are numbered from 1, as in the paper.
STRIDED_LAYERS = {1, 2, 4, 7, 10}
RESIDUAL_LAYERS = {3, 5, 6, 8, 9}
REMOVABLE_LAYERS = {6, 9, 10}


class SpeakingNetConfig(Settings):
    """The settings of `SpeakingNet`.

    Attributes:
        width: The output channels of the first layer.
        surgery: With "avg" or "max", layers 6, 9 and 10 are skipped, and that pooling replaces
            layer 10 (Table 1).
        pool: The size of that pooling in time, height and width.
    """

    kind: Literal["speaking-net"] = "speaking-net"
    width: PositiveInt = 64
    surgery: Literal["none", "avg", "max"] = "none"
    pool: tuple[PositiveInt, PositiveInt, PositiveInt] = (2, 2, 2)

    def build(self, view: View) -> "SpeakingNet":
        """Build the frontend for frames that are preprocessed by `view`."""
        return SpeakingNet(self, view)


class SpeakingNet(nn.Module):
    """One 5×5×5 convolution and ten 1×3×3 convolutions, each with BatchNorm and ReLU.

    Args:
        config: The architecture.
        view: The preprocessing, which gives the channel count and the size of the frames.

    Raises:
        LipreadError: If the frames are too small for the five strided layers.
    """

    def __init__(self, config: SpeakingNetConfig, view: View) -> None:
        super().__init__()
        self.config = config
        self.stages = nn.Sequential()
        in_channels = view.channel_count
        for layer_number, multiplier in enumerate(CHANNEL_MULTIPLIERS, start=1):
            out_channels = config.width * multiplier
            self.stages.append(_build_stage(layer_number, in_channels, out_channels))
            in_channels = out_channels

        # The last layer has no padding, so it removes one pixel on each side.
        total_stride = 2 ** len(STRIDED_LAYERS)
        self.output_size = [math.ceil(side / total_stride) - 2 for side in view.size]
        if min(self.output_size) < 1:
            raise LipreadError(
                f"view.size={view.size} is too small for the speaking network: use at least 65 "
                "pixels on each side."
            )
        self.out_features = out_channels * math.prod(self.output_size)

    def forward(self, frames: Tensor, lengths: Tensor | None) -> Tensor:
        """Encode each frame.

        Args:
            frames: Normalized frames, (B, T, C, H, W).
            lengths: The frame count of each clip, (B,), or None if there is no padding.

        Returns:
            Features, (B, T, out_features).
        """
        batch_size, frame_count = frames.shape[:2]
        removed_layers = set() if self.config.surgery == "none" else REMOVABLE_LAYERS
        x = mask_padding(frames, lengths).transpose(1, 2)  # (B, C, T, H, W)
        for layer_number, stage in enumerate(self.stages, start=1):  # Each gives (B×T, C, H, W).
            if layer_number in removed_layers:
                if layer_number in STRIDED_LAYERS:
                    clips = x.unflatten(0, (batch_size, frame_count))
                    x = self._pool_clips(clips, lengths).flatten(0, 1)
            elif layer_number in RESIDUAL_LAYERS:
                x = F.relu(stage(x) + x)
            else:
                x = F.relu(stage(x))

        # Pooling only over time leaves a larger feature map than the head expects: crop its center.
        height, width = self.output_size
        top = (x.shape[2] - height) // 2
        left = (x.shape[3] - width) // 2
        x = x[:, :, top : top + height, left : left + width]
        return x.reshape(batch_size, frame_count, -1)

    def _pool_clips(self, clips: Tensor, lengths: Tensor | None) -> Tensor:
        """Pool (B, T, C, H, W) to (B, T, C, H', W').

        Pooled frames are repeated, so that every row of Table 1 is scored on the same frames.
        """
        pool = F.avg_pool3d if self.config.surgery == "avg" else F.max_pool3d
        pool_frames = self.config.pool[0]
        frame_count = clips.shape[1]
        padded_count = math.ceil(frame_count / pool_frames) * pool_frames
        pooled_clips = []
        for index, clip in enumerate(clips):
            length = frame_count if lengths is None else int(lengths[index])
            x = clip[:length].transpose(0, 1)  # (C, length, H, W)
            x = F.pad(x, (0, 0, 0, 0, 0, padded_count - length), mode="replicate")
            x = x.to(torch.promote_types(x.dtype, torch.float32))  # 3D pooling has no bf16 kernel.
            x = pool(x, self.config.pool, ceil_mode=True)
            x = x.repeat_interleave(pool_frames, dim=1)
            pooled_clips.append(x.transpose(0, 1)[:frame_count])
        return torch.stack(pooled_clips)


def _build_stage(layer_number: int, in_channels: int, out_channels: int) -> nn.Sequential:
    """Build one convolution with its BatchNorm."""
    stride = 2 if layer_number in STRIDED_LAYERS else 1
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    if layer_number == 1:
        layers["conv"] = nn.Conv3d(
            in_channels, out_channels, 5, (1, stride, stride), padding=2, bias=False
        )
        layers["time_to_batch"] = TimeToBatch()
    else:  # A 1×3×3 convolution is a 2D convolution of each frame.
        padding = 0 if layer_number == len(CHANNEL_MULTIPLIERS) else 1
        layers["conv"] = nn.Conv2d(in_channels, out_channels, 3, stride, padding, bias=False)
    layers["norm"] = nn.BatchNorm2d(out_channels)
    return nn.Sequential(layers)
