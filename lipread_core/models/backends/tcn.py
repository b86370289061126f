"""Temporal convolutional backends: MS-TCN (Martinez et al. 2020) and DC-TCN (Ma et al. 2021)."""

from typing import Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from lipread_core.models.layers import (
    Activation,
    SqueezeExcite,
    average_over_time,
    build_activation,
    mask_padding,
)
from lipread_core.utils.settings import Settings


class MSTCNConfig(Settings):
    """The settings of `MSTCN`.

    Attributes:
        width: The output channels of each branch.
        kernels: The kernel size of each branch, in frames.
        dilations: The dilation of each block.
        activation: The activation function.
    """

    kind: Literal["mstcn"] = "mstcn"
    width: PositiveInt = 256
    kernels: tuple[PositiveInt, ...] = Field((3, 5, 7), min_length=1)
    dilations: tuple[PositiveInt, ...] = Field((1, 2, 4, 8), min_length=1)
    activation: Activation = "relu"

    def build(self, in_features: int, dropout: float) -> "MSTCN":
        """Build the backend for `in_features` features in each frame, with this `dropout` rate."""
        return MSTCN(self, in_features, dropout)


class DCTCNConfig(Settings):
    """The settings of `DCTCN`.

    Attributes:
        width: The output channels of each branch.
        kernels: The kernel size of each branch, in frames.
        dilations: The dilation of each block in a dense group.
        activation: The activation function.
        groups: The number of dense groups.
        reduced: The output channels of the transition layer before each group.
        squeeze_excite: Whether squeeze-and-excitation weights the input of each branch.
    """

    kind: Literal["dctcn"] = "dctcn"
    width: PositiveInt = 128
    kernels: tuple[PositiveInt, ...] = Field((3, 5, 7), min_length=1)
    dilations: tuple[PositiveInt, ...] = Field((1, 2, 5), min_length=1)
    activation: Activation = "swish"
    groups: PositiveInt = 4
    reduced: PositiveInt = 512
    squeeze_excite: bool = True

    def build(self, in_features: int, dropout: float) -> "DCTCN":
        """Build the backend for `in_features` features in each frame, with this `dropout` rate."""
        return DCTCN(self, in_features, dropout)


class TemporalConv(nn.Module):
    """A centered convolution over time, BatchNorm and an activation.

    Args:
        in_features: The size of each frame's input features.
        out_features: The size of each frame's output features.
        kernel_size: The kernel size, in frames.
        dilation: The distance between the kernel's taps, in frames.
        activation: The activation function.
        bias: Whether the convolution has a bias.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        kernel_size: int,
        dilation: int,
        activation: Activation,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv1d(
            in_features, out_features, kernel_size, padding="same", dilation=dilation, bias=bias
        )
        self.norm = nn.BatchNorm1d(out_features)
        self.act = build_activation(activation, out_features)

    def forward(self, x: Tensor) -> Tensor:
        """Map (B, T, in_features) to (B, T, out_features)."""
        x = x.transpose(1, 2)  # Conv1d takes (B, C, T).
        x = self.act(self.norm(self.conv(x)))
        return x.transpose(1, 2)


class TemporalBlock(nn.Module):
    """Two layers of parallel convolutions, one for each kernel size, and a linear shortcut.

    Args:
        config: The architecture.
        in_features: The size of each frame's input features.
        dilation: The dilation of all convolutions.
        dropout: The dropout rate after each of the two layers.
    """

    def __init__(
        self, config: MSTCNConfig | DCTCNConfig, in_features: int, dilation: int, dropout: float
    ) -> None:
        super().__init__()
        self.out_features = config.width * len(config.kernels)
        self.branches1 = nn.ModuleList(
            TemporalConv(in_features, config.width, kernel_size, dilation, config.activation)
            for kernel_size in config.kernels
        )
        self.branches2 = nn.ModuleList(
            TemporalConv(self.out_features, config.width, kernel_size, dilation, config.activation)
            for kernel_size in config.kernels
        )
        self.squeeze_excite = nn.ModuleList()
        if isinstance(config, DCTCNConfig) and config.squeeze_excite:
            for _ in config.kernels:
                self.squeeze_excite.append(SqueezeExcite(in_features, "swish", bias=False))
        self.shortcut = nn.Linear(in_features, self.out_features)
        self.act = build_activation(config.activation, self.out_features)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        """Encode each sequence.

        Args:
            x: Features, (B, T, in_features).
            lengths: The frame count of each sequence, (B,), or None if there is no padding.

        Returns:
            Features, (B, T, out_features).
        """
        x = mask_padding(x, lengths)
        if self.squeeze_excite:
            inputs = [x * gate(average_over_time(x, lengths)) for gate in self.squeeze_excite]
        else:
            inputs = [x] * len(self.branches1)
        outputs = [branch(inputs[index]) for index, branch in enumerate(self.branches1)]
        y = self.dropout(torch.cat(outputs, dim=2))

        y = mask_padding(y, lengths)
        outputs = [branch(y) for branch in self.branches2]
        y = self.dropout(torch.cat(outputs, dim=2))

        y = y + self.shortcut(x)
        return self.act(y.flatten(0, 1)).view_as(y)  # PReLU takes the channels on axis 1.


class MSTCN(nn.Module):
    """The multi-scale TCN of Martinez et al. (2020): temporal blocks with growing dilation.

    Args:
        config: The architecture.
        in_features: The size of each frame's input features.
        dropout: The dropout rate in each block.
    """

    def __init__(self, config: MSTCNConfig, in_features: int, dropout: float) -> None:
        super().__init__()
        self.out_features = config.width * len(config.kernels)
        self.blocks = nn.ModuleList()
        for dilation in config.dilations:
            self.blocks.append(TemporalBlock(config, in_features, dilation, dropout))
            in_features = self.out_features

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        """Encode each sequence.

        Args:
            x: Features, (B, T, in_features).
            lengths: The frame count of each sequence, (B,), or None if there is no padding.

        Returns:
            Features, (B, T, out_features).
        """
        for block in self.blocks:
            x = block(x, lengths)
        return x


class DCTCN(nn.Module):
    """The densely connected TCN of Ma et al. (2021).

    In a group, each block receives the group's input and the outputs of all earlier blocks. A
    transition layer of kernel size 1 reduces the features before each group.

    Args:
        config: The architecture.
        in_features: The size of each frame's input features.
        dropout: The dropout rate in each block.
    """

    def __init__(self, config: DCTCNConfig, in_features: int, dropout: float) -> None:
        super().__init__()
        growth_rate = config.width * len(config.kernels)
        self.out_features = config.reduced + growth_rate * len(config.dilations)

        # The published network has PReLU in its first transition, whatever its other activations.
        self.transitions = nn.ModuleList(
            [TemporalConv(in_features, config.reduced, 1, 1, "prelu", bias=False)]
        )
        for _ in range(config.groups - 1):
            self.transitions.append(
                TemporalConv(self.out_features, config.reduced, 1, 1, config.activation, bias=False)
            )

        self.groups = nn.ModuleList()
        for _ in range(config.groups):
            blocks = nn.ModuleList(
                TemporalBlock(config, config.reduced + index * growth_rate, dilation, dropout)
                for index, dilation in enumerate(config.dilations)
            )
            self.groups.append(blocks)
        self.norm = nn.BatchNorm1d(self.out_features)

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        """Encode each sequence.

        Args:
            x: Features, (B, T, in_features).
            lengths: The frame count of each sequence, (B,), or None if there is no padding.

        Returns:
            Features, (B, T, out_features).
        """
        for transition, group in zip(self.transitions, self.groups, strict=True):
            x = transition(x)
            for block in group.children():
                x = torch.cat([x, block(x, lengths)], dim=2)
        return self.norm(x.flatten(0, 1)).view_as(x)
