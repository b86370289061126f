"""Paper B's small frontend: 3D convolutions with max pooling, and no ResNet."""

from typing import Literal

from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from lipread_core.data.preprocessing import View
from lipread_core.models.frontends.resnet import KernelSize, build_conv3d_block
from lipread_core.models.layers import mask_padding
from lipread_core.utils.settings import Settings


class Conv3dConfig(Settings):
    """The settings of `Conv3dFrontend`.

    Attributes:
        stem: The first kernel's size: frames, and pixels on each side. Later kernels are 3×3×3.
        channels: The output channels of each stage.
        cells: The last feature map is averaged to a grid with this many cells on each side.
    """

    kind: Literal["conv3d"] = "conv3d"
    stem: KernelSize = (5, 7)
    channels: tuple[PositiveInt, ...] = Field((64, 128), min_length=1)
    cells: PositiveInt = 1

    def build(self, view: View) -> "Conv3dFrontend":
        """Build the frontend for frames that are preprocessed by `view`."""
        return Conv3dFrontend(self, view.channel_count)


class Conv3dFrontend(nn.Module):
    """Stages of 3D convolution, BatchNorm, ReLU and max pooling, then average pooling to a grid.

    Args:
        config: The architecture.
        in_channels: 1 for grayscale frames, or 3 for color.
    """

    def __init__(self, config: Conv3dConfig, in_channels: int) -> None:
        super().__init__()
        self.grid_size = config.cells
        self.out_features = config.channels[-1] * config.cells**2
        self.stages = nn.Sequential()
        for stage_index, out_channels in enumerate(config.channels):
            kernel_size = config.stem if stage_index == 0 else (3, 3)
            stride = 2 if stage_index == 0 else 1
            stage = build_conv3d_block(in_channels, out_channels, kernel_size, stride, "relu")
            self.stages.append(stage)
            in_channels = out_channels

    def forward(self, frames: Tensor, lengths: Tensor | None) -> Tensor:
        """Encode each frame.

        Args:
            frames: Normalized frames, (B, T, C, H, W).
            lengths: The frame count of each clip, (B,), or None if there is no padding.

        Returns:
            Features, (B, T, out_features).
        """
        batch_size, frame_count = frames.shape[:2]
        x = frames
        for stage in self.stages:
            x = mask_padding(x, lengths).transpose(1, 2)  # (B, C, T, H, W)
            x = stage(x).unflatten(0, (batch_size, frame_count))  # (B, T, C', H', W')
        x = F.adaptive_avg_pool2d(x.flatten(0, 1), self.grid_size)
        return x.reshape(batch_size, frame_count, -1)
