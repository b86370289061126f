"""Recurrent backends: Paper A's BiGRU and Paper B's LSTM."""

from typing import Literal

from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from lipread_core.utils.settings import Settings


class RecurrentConfig(Settings):
    """The settings of `RecurrentBackend`.

    Attributes:
        kind: A bidirectional GRU, a bidirectional LSTM, or a unidirectional LSTM.
        width: The hidden size of each direction.
        layers: The number of stacked layers.
    """

    kind: Literal["bigru", "bilstm", "lstm"] = "bigru"
    width: PositiveInt = 512
    layers: PositiveInt = 3

    def build(self, in_features: int, dropout: float) -> "RecurrentBackend":
        """Build the backend for `in_features` features in each frame, with this `dropout` rate."""
        return RecurrentBackend(self, in_features, dropout)


class RecurrentBackend(nn.Module):
    """A stacked GRU (Cho et al. 2014) or LSTM (Hochreiter and Schmidhuber 1997).

    Args:
        config: The architecture.
        in_features: The size of each frame's input features.
        dropout: The dropout rate between layers.
    """

    def __init__(self, config: RecurrentConfig, in_features: int, dropout: float) -> None:
        super().__init__()
        is_bidirectional = config.kind.startswith("bi")
        self.out_features = 2 * config.width if is_bidirectional else config.width
        rnn_class = nn.GRU if config.kind == "bigru" else nn.LSTM
        self.rnn = rnn_class(
            in_features,
            config.width,
            config.layers,
            batch_first=True,
            dropout=dropout if config.layers > 1 else 0,
            bidirectional=is_bidirectional,
        )

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        """Encode each sequence.

        Args:
            x: Features, (B, T, in_features).
            lengths: The frame count of each sequence, (B,), or None if there is no padding.

        Returns:
            Features, (B, T, out_features).
        """
        if lengths is None:
            output, _ = self.rnn(x)
            return output
        # Packing makes the reverse direction start at each sequence's last frame, not in padding.
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        packed_output, _ = self.rnn(packed)
        output, _ = pad_packed_sequence(packed_output, batch_first=True, total_length=x.shape[1])
        return output
