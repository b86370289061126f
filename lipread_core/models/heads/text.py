"""Transcription of a word or a sentence: by CTC, by an attention decoder, or by both."""

import math
from difflib import SequenceMatcher
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from lipread_core.data.batches import Batch
from lipread_core.models.heads.base import (
    IGNORE_INDEX,
    MAX_ALTERNATIVES,
    DecodeResult,
    Head,
    Scorer,
    compute_ctc_losses,
    compute_log_odds,
)
from lipread_core.models.heads.decoders import DecoderConfig, GPT2Config
from lipread_core.text import beam_search
from lipread_core.text.beam_search import Hypothesis
from lipread_core.text.forced_alignment import align_ctc, count_required_ctc_frames
from lipread_core.text.lexicon import LexiconScorer
from lipread_core.text.ngram import NGramModel
from lipread_core.text.tokenizers import build_tokenizer
from lipread_core.text.vocabulary import Vocabulary
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.settings import Fraction, Settings

MIN_TOKEN_PROBABILITY = 1e-5  # At each frame, CTC beam search prunes less probable tokens.


class TextHeadConfig(Settings):
    """The settings of `TextHead`.

    Attributes:
        reads: Whether an example is one word or a sentence.
        tokens: "characters", "words", or a pretrained tokenizer's name. GPT-2 uses its tokenizer.
        decoder: The attention decoder, or None for CTC alone.
        ctc: The weight of the CTC loss. The decoder's loss has the weight 1 - `ctc`.
        beam: The beam size. 1 is greedy search.
        rescore: The decoder's weight when it rescores the hypotheses of CTC beam search. With None,
            a decoder generates the text without CTC.
        lexicon: Whether CTC beam search is restricted to the words of the training transcripts.
        ngram: The order of the n-gram language model in CTC beam search, or 0 for none.
        ngram_weight: The weight of that language model.
        word_bonus: A score added for each word, against the language model's bias to short texts.
        label_smoothing: The label smoothing of the decoder's loss.
    """

    kind: Literal["text"] = "text"
    reads: Literal["word", "sentence"] = "sentence"
    tokens: str = "characters"
    decoder: Annotated[DecoderConfig | GPT2Config, Field(discriminator="kind")] | None = None
    ctc: Fraction = 1
    beam: PositiveInt = 10
    rescore: Fraction | None = None
    lexicon: bool = False
    ngram: int = Field(0, ge=0, le=6)
    ngram_weight: NonNegativeFloat = 0.5
    word_bonus: float = 0
    label_smoothing: Fraction = 0

    @model_validator(mode="after")
    def _validate_decoding_options(self) -> Self:
        if (self.decoder is None) != (self.ctc == 1):
            raise ValueError("ctc must be 1 without a decoder, and below 1 with one")
        if self.rescore is not None and not self.ctc:
            raise ValueError("rescore needs a ctc above 0")
        if (self.lexicon or self.ngram) and self.is_autoregressive:
            raise ValueError("lexicon and ngram apply only to CTC beam search: set rescore too")
        return self

    @property
    def is_autoregressive(self) -> bool:
        """Whether the decoder generates the text, instead of CTC."""
        return self.decoder is not None and self.rescore is None

    @property
    def task(self) -> str:
        """The name of the task that this head performs."""
        return f"{self.reads}s"

    def build(self, in_features: int, dropout: float, vocabulary: Vocabulary) -> "TextHead":
        """Build the head. The arguments are those of `TextHead`."""
        return TextHead(self, in_features, dropout, vocabulary)


class TextHead(Head):
    """A CTC layer, an attention decoder, or both with a joint loss (Watanabe et al. 2017).

    The tokenizer's boundary token is CTC's blank, and the decoder's start and end token.

    Args:
        config: The architecture.
        in_features: The size of each frame's input features.
        dropout: The dropout rate in the decoder.
        vocabulary: The words and n-gram counts of the training transcripts.
    """

    def __init__(
        self, config: TextHeadConfig, in_features: int, dropout: float, vocabulary: Vocabulary
    ) -> None:
        super().__init__()
        self.config = config
        self.vocabulary = vocabulary
        tokenizer_name = config.tokens
        if isinstance(config.decoder, GPT2Config):
            tokenizer_name = config.decoder.pretrained
        self.tokenizer = build_tokenizer(tokenizer_name, vocabulary.transcript_words)
        vocab_size = self.tokenizer.vocab_size
        self.output = nn.Linear(in_features, vocab_size) if config.ctc else None
        self.decoder = None
        if config.decoder:
            self.decoder = config.decoder.build(in_features, vocab_size, dropout)

    @cached_property
    def lexicon_scorer(self) -> LexiconScorer | None:
        """The lexicon and language model of CTC beam search, or None if it uses neither."""
        config = self.config
        if not (config.lexicon or config.ngram):
            return None
        ngram_counts = self.vocabulary.ngrams
        trained_order = len(next(iter(ngram_counts), "").split())
        if config.ngram > trained_order:
            raise LipreadError(
                f"head.ngram is higher than in training ({config.ngram} > {trained_order}): "
                "lower it, or train again."
            )
        language_model = NGramModel(ngram_counts, config.ngram) if config.ngram else None
        is_closed_vocabulary = config.lexicon or config.tokens == "words"
        return LexiconScorer(
            self.tokenizer,
            self.vocabulary.transcript_words,
            is_closed_vocabulary,
            language_model,
            config.ngram_weight,
            config.word_bonus,
        )

    def count_required_frames(self, text: str) -> int:
        """Return the minimum number of frames in which CTC can output `text`, or 0 without CTC."""
        return count_required_ctc_frames(self.tokenizer.encode(text)) if self.output else 0

    def forward(self, x: Tensor) -> Tensor:
        """Map the features `x`, (N, T, D), to CTC's log probabilities, (N, T, vocab_size)."""
        assert self.output
        return self.output(x).float().log_softmax(dim=2)

    def teacher_force(
        self, x: Tensor, labels: list[Tensor], lengths: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Run the decoder on every prefix of `labels`.

        Args:
            x: Features, (N, T, D).
            labels: The token ids of each text. The longest has U tokens.
            lengths: The frame count of each sequence, (N,), or None if there is no padding.

        Returns:
            Logits, (N, U + 1, vocab_size), and targets, (N, U + 1), padded with `IGNORE_INDEX`.
        """
        assert self.decoder
        boundary_id = self.tokenizer.boundary_id
        boundary = torch.tensor([boundary_id])
        inputs = [torch.cat([boundary, label]) for label in labels]
        targets = [torch.cat([label, boundary]) for label in labels]
        padded_inputs = pad_sequence(inputs, batch_first=True, padding_value=boundary_id)
        padded_targets = pad_sequence(targets, batch_first=True, padding_value=IGNORE_INDEX)
        return self.decoder(padded_inputs.to(x.device), x, lengths), padded_targets.to(x.device)

    def compute_loss(self, x: Tensor, batch: Batch) -> Tensor:
        """Compute the weighted sum of the CTC and decoder losses. See `Head.compute_loss`."""
        labels = self._encode_texts(batch.texts)
        ctc_weight = self.config.ctc
        loss = x.new_zeros(())
        if ctc_weight:
            ctc_losses = compute_ctc_losses(self(x), labels, batch, self.tokenizer.boundary_id)
            loss = ctc_weight * ctc_losses.mean()
        if self.decoder:
            logits, targets = self.teacher_force(x, labels, batch.lengths)
            decoder_loss = F.cross_entropy(
                logits.flatten(0, 1), targets.flatten(), label_smoothing=self.config.label_smoothing
            )
            loss = loss + (1 - ctc_weight) * decoder_loss
        return loss

    def _encode_texts(self, texts: list[str]) -> list[Tensor]:
        return [torch.tensor(self.tokenizer.encode(text), dtype=torch.long) for text in texts]

    # Decoding

    def decode(self, x: Tensor, batch: Batch) -> list[DecodeResult]:
        """Search for the most probable texts of each sequence. See `Head.decode`."""
        labels = self._encode_texts(batch.texts)
        if self.config.is_autoregressive:
            logits, targets = self.teacher_force(x, labels, batch.lengths)
            losses = [F.cross_entropy(*pair) for pair in zip(logits, targets, strict=True)]
        else:
            losses = list(compute_ctc_losses(self(x), labels, batch, self.tokenizer.boundary_id))
        return [
            self._decode_sequence(x[index, :length], batch.texts[index], float(losses[index]))
            for index, length in enumerate(batch.get_lengths(x))
        ]

    def _decode_sequence(self, x: Tensor, reference: str, loss: float) -> DecodeResult:  # (T, D)
        texts, scores = self._rank_texts(x)
        probabilities = self.calibration.compute_probabilities(scores).tolist()
        posteriors = self.calibration.normalize_scores(scores).tolist()
        rank = texts.index(reference) + 1 if reference in texts else 0
        return DecodeResult(
            list(zip(texts[:MAX_ALTERNATIVES], probabilities, strict=False)),
            rank,
            loss,
            word_confidences=_compute_word_confidences(texts, posteriors),
            decisions=(scores[None], torch.tensor([rank == 1])),
        )

    def _rank_texts(self, x: Tensor) -> tuple[list[str], Tensor]:  # (T, D)
        """Return K texts and their log scores, (K,), in descending order.

        If the scores are log probabilities, one more score follows: that of all other texts.
        """
        score_by_text: dict[str, float] = {}
        for token_ids, score in self._search_hypotheses(x[None]):
            text = self.tokenizer.decode(
                list(token_ids)
            )  # Different tokens can give the same text.
            score_by_text[text] = float(np.logaddexp(score_by_text.get(text, -math.inf), score))
        texts = sorted(score_by_text, key=lambda text: -score_by_text[text])
        scores = torch.tensor([score_by_text[text] for text in texts], dtype=torch.float64)
        if self.config.beam == 1 or not (self.config.ngram or self.config.rescore):
            remaining_probability = (1 - scores.exp().sum()).clamp(min=1e-12)
            scores = torch.cat([scores, remaining_probability.log()[None]])
        return texts, scores

    def _search_hypotheses(self, x: Tensor) -> list[Hypothesis]:  # (1, T, D), without padding
        if self.config.is_autoregressive:
            return self._search_with_decoder(x)
        blank = self.tokenizer.boundary_id
        log_probs = self(x)[0].cpu().numpy()
        if self.config.beam == 1:
            return beam_search.ctc_greedy_search(log_probs, blank)
        hypotheses = beam_search.ctc_beam_search(
            log_probs, blank, self.config.beam, self.lexicon_scorer, MIN_TOKEN_PROBABILITY
        )
        if self.decoder and self.config.rescore:
            return self._rescore_hypotheses(x, hypotheses, self.config.rescore)
        return hypotheses

    def _search_with_decoder(self, x: Tensor) -> list[Hypothesis]:  # (1, T, D)
        def predict_next_token(prefixes: Tensor) -> Tensor:  # (K, U) -> (K, vocab_size)
            assert self.decoder
            logits = self.decoder(prefixes.to(x.device), x.expand(len(prefixes), -1, -1), None)
            return logits[:, -1].log_softmax(dim=1)

        # Speech has at most one character in each frame, and longer tokens take several frames.
        frame_count = x.shape[1]
        max_tokens = frame_count if self.config.tokens == "characters" else frame_count // 3 + 1
        return beam_search.attention_beam_search(
            predict_next_token, self.tokenizer.boundary_id, self.config.beam, max_tokens
        )

    def _rescore_hypotheses(
        self, x: Tensor, hypotheses: list[Hypothesis], decoder_weight: float
    ) -> list[Hypothesis]:
        """Interpolate each CTC score with the decoder's log probability of the same tokens."""
        labels = [torch.tensor(token_ids, dtype=torch.long) for token_ids, _ in hypotheses]
        logits, targets = self.teacher_force(x.expand(len(hypotheses), -1, -1), labels, None)
        token_losses = F.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
        losses = token_losses.view_as(targets).sum(dim=1).tolist()
        return [
            (token_ids, (1 - decoder_weight) * ctc_score - decoder_weight * loss)
            for (token_ids, ctc_score), loss in zip(hypotheses, losses, strict=True)
        ]

    # Attribution

    def build_scorer(
        self, x: Tensor, batch: Batch, target: str | None, against: str | None
    ) -> Scorer:
        """Score one word of the transcript, or all of it. See `Head.build_scorer`.

        The contrast is the same transcript with `against` substituted for `target`.
        """
        text = self.decode(x, batch)[0].text
        words = text.split()
        word_index = None
        if target and self.config.reads == "word":
            text = target
        elif target:
            if target not in words:
                raise LipreadError(
                    f"The model read {text!r}: choose one of those words to explain."
                )
            word_index = words.index(target)
        score_target = self._build_text_scorer(x, text, word_index)
        if not against:
            return score_target

        contrast_text = against
        if word_index is not None:
            words[word_index] = against
            contrast_text = " ".join(words)
        score_contrast = self._build_text_scorer(x, contrast_text, word_index)
        return lambda features: score_target(features) - score_contrast(features)

    def _build_text_scorer(self, x: Tensor, text: str, word_index: int | None) -> Scorer:
        """Score the mean log odds of the tokens of one word of `text`, or with None of all."""
        token_ids = self.tokenizer.encode(text)
        is_encodable = self.tokenizer.decode(token_ids) == text
        fits_clip = self.config.is_autoregressive or self.count_required_frames(text) <= x.shape[1]
        if not (is_encodable and fits_clip):
            raise LipreadError(
                f"The model cannot write {text!r} for this clip: choose other words."
            )

        is_scored = np.ones(len(token_ids), dtype=bool)
        if word_index is not None:
            is_scored = self._map_tokens_to_words(text) == word_index
        # The boundary token comes last, and is scored only if the text is empty.
        targets = torch.tensor([*token_ids, self.tokenizer.boundary_id])
        is_scored = np.append(is_scored, not token_ids)

        def score_decoder_steps(features: Tensor) -> Tensor:
            step_mask = torch.from_numpy(is_scored)
            logits, _ = self.teacher_force(features, [targets[:-1]] * len(features), None)
            return compute_log_odds(logits[:, step_mask], targets[step_mask]).mean(dim=1)

        if self.config.is_autoregressive:
            return score_decoder_steps

        # A blank frame is aligned to the index -1, which selects the boundary token.
        alignment = align_ctc(self(x)[0].cpu().numpy(), token_ids, self.tokenizer.boundary_id)
        frame_mask = torch.from_numpy(is_scored[alignment])
        frame_targets = targets[alignment][frame_mask]

        def score_ctc_frames(features: Tensor) -> Tensor:
            return compute_log_odds(self(features)[:, frame_mask], frame_targets).mean(dim=1)

        return score_ctc_frames

    def _map_tokens_to_words(self, text: str) -> np.ndarray:
        """Return the word index of each token, (U,). A space belongs to the word after it."""
        words = text.split()
        prefixes = [" ".join(words[: index + 1]) for index in range(len(words))]
        word_ends = [len(self.tokenizer.encode(prefix)) for prefix in prefixes]
        token_count = word_ends[-1] if word_ends else 0
        return np.searchsorted(word_ends, np.arange(token_count), side="right")


def _compute_word_confidences(texts: list[str], posteriors: list[float]) -> list[float]:
    """For each word of `texts[0]`, sum the posteriors of the texts that align a match with it."""
    words = texts[0].split()
    confidences = np.zeros(len(words))
    for text, posterior in zip(texts, posteriors, strict=False):
        for start, _, size in SequenceMatcher(None, words, text.split()).get_matching_blocks():
            confidences[start : start + size] += posterior
    return confidences.clip(max=1).tolist()
