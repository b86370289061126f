"""Paper B's Transformer encoder, and the parts that it shares with the Transformer decoder."""

import math
from typing import Any, Literal, Self

import torch
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn

from lipread_core.models.layers import build_frame_mask
from lipread_core.utils.settings import Settings


class TransformerConfig(Settings):
    """The sizes of a Transformer encoder or decoder.

    Attributes:
        width: The model dimension. The feed-forward layers are four times as wide.
        layers: The number of layers.
        heads: The number of attention heads.
    """

    width: PositiveInt = 512
    layers: PositiveInt = 6
    heads: PositiveInt = 8

    @model_validator(mode="after")
    def _validate_width(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError(
                f"width must be a multiple of twice the heads ({2 * self.heads}), not {self.width}"
            )
        return self

    def get_layer_options(self, dropout: float) -> dict[str, Any]:
        """Return the arguments of torch's Transformer layers, with this `dropout` rate."""
        return {
            "d_model": self.width,
            "nhead": self.heads,
            "dim_feedforward": 4 * self.width,
            "dropout": dropout,
            "batch_first": True,
            "norm_first": True,  # Pre-normalization trains without a long warm-up.
        }


class EncoderConfig(TransformerConfig):
    """The settings of `TransformerEncoder`."""

    kind: Literal["transformer"] = "transformer"

    def build(self, in_features: int, dropout: float) -> "TransformerEncoder":
        """Build the backend for `in_features` features in each frame, with this `dropout` rate."""
        return TransformerEncoder(self, in_features, dropout)


def add_positional_encoding(x: Tensor) -> Tensor:
    """Add the sinusoidal positional encoding of Vaswani et al. (2017, Section 3.5).

    Args:
        x: Embeddings, (B, T, D), with an even D.

    Returns:
        A tensor of the shape of `x`.
    """
    _, position_count, feature_count = x.shape
    even_indices = torch.arange(0, feature_count, 2, device=x.device)
    frequencies = torch.exp(even_indices * -math.log(10_000) / feature_count)
    angles = torch.arange(position_count, device=x.device)[:, None] * frequencies  # (T, D / 2)
    return x + torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)


def build_key_padding_mask(x: Tensor, lengths: Tensor | None) -> Tensor | None:
    """Mark the frames that attention must ignore.

    Args:
        x: Padded sequences, (B, T, D).
        lengths: The frame count of each sequence, (B,), or None if there is no padding.

    Returns:
        A boolean mask, (B, T), that is True for padding, or None if `lengths` is None.
    """
    return None if lengths is None else ~build_frame_mask(x, lengths)


class TransformerEncoder(nn.Module):
    """A linear projection, positional encoding and self-attention layers (Vaswani et al. 2017).

    Args:
        config: The architecture.
        in_features: The size of each frame's input features.
        dropout: The dropout rate in each layer.
    """

    def __init__(self, config: EncoderConfig, in_features: int, dropout: float) -> None:
        super().__init__()
        self.out_features = config.width
        self.projection = nn.Linear(in_features, config.width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(**config.get_layer_options(dropout))
            for _ in range(config.layers)
        )
        self.norm = nn.LayerNorm(config.width)

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        """Encode each sequence.

        Args:
            x: Features, (B, T, in_features).
            lengths: The frame count of each sequence, (B,), or None if there is no padding.

        Returns:
            Features, (B, T, out_features).
        """
        padding_mask = build_key_padding_mask(x, lengths)
        x = add_positional_encoding(self.projection(x))
        for layer in self.layers:
            x = layer(x, src_key_padding_mask=padding_mask)
        return self.norm(x)
