"""Paper A's frontend (Section III-B): a 3D convolution, then ResNet-18 on each frame."""

from collections import OrderedDict
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveInt
from torch import Tensor, nn

from lipread_core.data.preprocessing import View
from lipread_core.models.layers import (
    Activation,
    DropBlock,
    SqueezeExcite,
    TimeToBatch,
    build_activation,
    mask_padding,
)
from lipread_core.utils.settings import Settings


def _validate_odd_sizes(kernel_size: tuple[int, int]) -> tuple[int, int]:
    if any(size % 2 == 0 for size in kernel_size):
        raise ValueError(f"both kernel sizes must be odd, but they are {kernel_size}")
    return kernel_size


# The extent of a 3D kernel: its frame count, and its side in pixels.
KernelSize = Annotated[tuple[PositiveInt, PositiveInt], AfterValidator(_validate_odd_sizes)]


class ResNetConfig(Settings):
    """The settings of `ResNet`.

    Attributes:
        stem: The 3D convolution's kernel size: frames, and pixels on each side.
        channels: The output channels of each stage.
        blocks: The number of residual blocks in each stage.
        activation: The activation function.
        squeeze_excite: Whether each block ends with squeeze-and-excitation.
        dropblock: The DropBlock rate after each of the last two stages.
        dropblock_size: The side of a dropped square, in pixels.
        final_norm: Whether BatchNorm follows the global average pooling.
        pretrained: ImageNet weights to start from. They need a color ResNet-18 with a (1, 7) stem.
    """

    kind: Literal["resnet"] = "resnet"
    stem: KernelSize = (5, 7)
    channels: tuple[PositiveInt, ...] = Field((64, 128, 256, 512), min_length=1)
    blocks: PositiveInt = 2
    activation: Activation = "relu"
    squeeze_excite: bool = False
    dropblock: float = Field(0, ge=0, lt=1)
    dropblock_size: PositiveInt = 3
    final_norm: bool = True
    pretrained: str | None = None

    def build(self, view: View) -> "ResNet":
        """Build the frontend for frames that are preprocessed by `view`."""
        return ResNet(self, view.channel_count)


def build_conv3d_block(
    in_channels: int,
    out_channels: int,
    kernel_size: tuple[int, int],
    stride: int,
    activation: Activation,
) -> nn.Sequential:
    """Build a 3D convolution, followed by BatchNorm, an activation and max pooling on each frame.

    Args:
        in_channels: C.
        out_channels: C'.
        kernel_size: The kernel's frame count, and its side in pixels. Both are odd.
        stride: The convolution's stride in height and width. Pooling halves both again.
        activation: The activation function.

    Returns:
        Layers from (B, C, T, H, W) to (B×T, C', H', W').
    """
    kernel_frames, kernel_side = kernel_size
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv=nn.Conv3d(
            in_channels,
            out_channels,
            kernel_size=(kernel_frames, kernel_side, kernel_side),
            stride=(1, stride, stride),
            padding=(kernel_frames // 2, kernel_side // 2, kernel_side // 2),
            bias=False,
        ),
        time_to_batch=TimeToBatch(),
        norm=nn.BatchNorm2d(out_channels),
        act=build_activation(activation, out_channels),
        pool=nn.MaxPool2d(kernel_size=3, stride=2, padding=1),
    )
    return nn.Sequential(layers)


class ResidualBlock(nn.Module):
    """Two 3×3 convolutions and a shortcut (He et al. 2016, Equations 1 and 2).

    Args:
        in_channels: C.
        out_channels: C'. It equals C if `stride` is 1.
        stride: The stride of the first convolution and of the shortcut.
        config: Selects the activation and squeeze-and-excitation.
    """

    def __init__(
        self, in_channels: int, out_channels: int, stride: int, config: ResNetConfig
    ) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(out_channels)
        self.act1 = build_activation(config.activation, out_channels)
        self.conv2 = nn.Conv2d(out_channels, out_channels, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(out_channels)
        self.act2 = build_activation(config.activation, out_channels)
        self.global_pool = nn.AdaptiveAvgPool2d(1)
        self.squeeze_excite = SqueezeExcite(out_channels) if config.squeeze_excite else None
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(
                nn.Conv2d(in_channels, out_channels, 1, stride, bias=False),
                nn.BatchNorm2d(out_channels),
            )

    def forward(self, x: Tensor) -> Tensor:
        """Map (N, C, H, W) to (N, C', H / stride, W / stride)."""
        residual = self.act1(self.bn1(self.conv1(x)))
        residual = self.bn2(self.conv2(residual))
        if self.squeeze_excite is not None:
            channel_weights = self.squeeze_excite(self.global_pool(residual).flatten(1))
            residual = residual * channel_weights[:, :, None, None]
        return self.act2(residual + self.downsample(x))


class ResNet(nn.Module):
    """A 3D convolutional stem, residual stages on each frame, and global average pooling.

    Args:
        config: The architecture.
        in_channels: 1 for grayscale frames, or 3 for color.
    """

    def __init__(self, config: ResNetConfig, in_channels: int) -> None:
        super().__init__()
        self.stem = build_conv3d_block(
            in_channels, config.channels[0], config.stem, stride=2, activation=config.activation
        )
        self.stages = nn.Sequential()
        in_channels = config.channels[0]
        for stage_index, out_channels in enumerate(config.channels):
            stride = 1 if stage_index == 0 else 2
            stage = nn.Sequential(ResidualBlock(in_channels, out_channels, stride, config))
            for _ in range(config.blocks - 1):
                stage.append(ResidualBlock(out_channels, out_channels, 1, config))
            if stage_index >= len(config.channels) - 2:
                stage.append(DropBlock(config.dropblock, config.dropblock_size))
            self.stages.append(stage)
            in_channels = out_channels
        self.out_features = config.channels[-1]
        self.global_pool = nn.AdaptiveAvgPool2d(1)
        self.norm = nn.BatchNorm1d(self.out_features) if config.final_norm else nn.Identity()

    def forward(self, frames: Tensor, lengths: Tensor | None) -> Tensor:
        """Encode each frame.

        Args:
            frames: Normalized frames, (B, T, C, H, W).
            lengths: The frame count of each clip, (B,), or None if there is no padding.

        Returns:
            Features, (B, T, out_features).
        """
        x = mask_padding(frames, lengths).transpose(1, 2)  # (B, C, T, H, W)
        x = self.stem(x)  # (B×T, C', H / 4, W / 4)
        x = self.stages(x)
        x = self.global_pool(x).flatten(1)  # (B×T, out_features)
        return self.norm(x).unflatten(0, frames.shape[:2])
