"""Paper B's autoregressive decoders, which predict the next token from the video and a prefix."""

from typing import Literal

import torch
from torch import Tensor, nn

from lipread_core.models.backends.transformer import (
    TransformerConfig,
    add_positional_encoding,
    build_key_padding_mask,
)
from lipread_core.models.layers import build_frame_mask
from lipread_core.utils.pretrained import load_gpt2
from lipread_core.utils.settings import Settings


class DecoderConfig(TransformerConfig):
    """The settings of `TransformerDecoder`."""

    kind: Literal["transformer"] = "transformer"

    def build(self, in_features: int, vocab_size: int, dropout: float) -> "TransformerDecoder":
        """Build the decoder. The arguments are those of `TransformerDecoder`."""
        return TransformerDecoder(self, in_features, vocab_size, dropout)


class GPT2Config(Settings):
    """The settings of `GPT2Decoder`.

    Attributes:
        pretrained: A model name on Hugging Face, or a directory.
    """

    kind: Literal["gpt2"] = "gpt2"
    pretrained: str = "openai-community/gpt2"

    def build(self, in_features: int, vocab_size: int, dropout: float) -> "GPT2Decoder":
        """Build the decoder. GPT-2's own configuration replaces `vocab_size` and `dropout`."""
        return GPT2Decoder(self, in_features)


class TransformerDecoder(nn.Module):
    """Causal self-attention, and cross-attention to the video (Vaswani et al. 2017).

    Args:
        config: The architecture.
        in_features: The size of each frame's input features.
        vocab_size: The number of tokens.
        dropout: The dropout rate in each layer.
    """

    def __init__(
        self, config: DecoderConfig, in_features: int, vocab_size: int, dropout: float
    ) -> None:
        super().__init__()
        self.projection = nn.Linear(in_features, config.width)
        self.embedding = nn.Embedding(vocab_size, config.width)
        self.layers = nn.ModuleList(
            nn.TransformerDecoderLayer(**config.get_layer_options(dropout))
            for _ in range(config.layers)
        )
        self.norm = nn.LayerNorm(config.width)
        self.output = nn.Linear(config.width, vocab_size)

    def forward(self, token_ids: Tensor, features: Tensor, lengths: Tensor | None) -> Tensor:
        """Predict the token after each of `token_ids`.

        Args:
            token_ids: The decoder's input, (B, U).
            features: The video's features, (B, T, in_features).
            lengths: The frame count of each sequence, (B,), or None if there is no padding.

        Returns:
            Logits, (B, U, vocab_size).
        """
        x = add_positional_encoding(self.embedding(token_ids))
        memory = self.projection(features)
        causal_mask = nn.Transformer.generate_square_subsequent_mask(x.shape[1], x.device)
        padding_mask = build_key_padding_mask(features, lengths)
        for layer in self.layers:
            x = layer(
                x, memory, causal_mask, memory_key_padding_mask=padding_mask, tgt_is_causal=True
            )
        return self.output(self.norm(x)).float()


class GPT2Decoder(nn.Module):
    """GPT-2 (Radford et al. 2019), which receives the video as a prefix of embeddings.

    Args:
        config: Names the pretrained model.
        in_features: The size of each frame's input features.
    """

    def __init__(self, config: GPT2Config, in_features: int) -> None:
        super().__init__()
        self.gpt2 = load_gpt2(config.pretrained)
        self.projection = nn.Linear(in_features, self.gpt2.config.n_embd)

    def forward(self, token_ids: Tensor, features: Tensor, lengths: Tensor | None) -> Tensor:
        """Predict the token after each of `token_ids`, as `TransformerDecoder.forward` does."""
        frame_count = features.shape[1]
        embedding = self.gpt2.wte
        inputs = torch.cat([self.projection(features), embedding(token_ids)], dim=1)
        attention_mask = torch.ones(inputs.shape[:2], dtype=torch.long, device=features.device)
        if lengths is not None:
            attention_mask[:, :frame_count] = build_frame_mask(features, lengths)
        position_ids = attention_mask.cumsum(dim=1) - 1  # Padding does not advance the position.
        outputs = self.gpt2(
            inputs_embeds=inputs,
            attention_mask=attention_mask,
            position_ids=position_ids,
            use_cache=False,
        )
        text_states = outputs.last_hidden_state[:, frame_count:]
        return (text_states @ embedding.weight.T).float()
