"""Character, word and pretrained subword tokenizers."""

from collections import Counter
from collections.abc import Iterable
from typing import Protocol

from lipread_core.text.normalization import normalize_text
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.logs import logger
from lipread_core.utils.pretrained import load_tokenizer

MAX_CHANGED_FRACTION = 0.005


class Tokenizer(Protocol):
    """Converts between text and token ids.

    Attributes:
        vocab_size: The number of token ids.
        boundary_id: The id that starts and ends a sequence. It is also the CTC blank.
    """

    vocab_size: int
    boundary_id: int

    def encode(self, text: str) -> list[int]:
        """Return the token ids of `text`. Tokens outside the vocabulary may be omitted."""

    def decode(self, token_ids: list[int]) -> str:
        """Return the text of `token_ids`, with single spaces between words."""


class VocabularyTokenizer:
    """A character or word tokenizer built from the training transcripts.

    Args:
        words: The distinct words of the transcripts.
        by_word: Whether a token is a word instead of a character.
    """

    boundary_id = 0

    def __init__(self, words: list[str], by_word: bool) -> None:
        self.by_word = by_word
        tokens = words if by_word else sorted({" ", *"".join(words)})
        self.id_to_token = ["<edge>", *tokens]
        self.token_to_id = {token: token_id for token_id, token in enumerate(self.id_to_token)}
        self.vocab_size = len(self.id_to_token)

    def encode(self, text: str) -> list[int]:
        """Return the token ids of `text`, omitting tokens outside the vocabulary."""
        tokens = text.split() if self.by_word else text
        return [self.token_to_id[token] for token in tokens if token in self.token_to_id]

    def decode(self, token_ids: list[int]) -> str:
        """Return the text of `token_ids`, with single spaces between words."""
        separator = " " if self.by_word else ""
        text = separator.join(self.id_to_token[token_id] for token_id in token_ids)
        return " ".join(text.split())


class PretrainedTokenizer:
    """A subword tokenizer from the transformers library.

    Args:
        name: A Hugging Face model name or a local directory.
    """

    def __init__(self, name: str) -> None:
        self.tokenizer = load_tokenizer(name)
        self.vocab_size = len(self.tokenizer)
        if self.tokenizer.sep_token is None:
            self.boundary_id = self.tokenizer.eos_token_id
        else:
            self.boundary_id = self.tokenizer.sep_token_id

    def encode(self, text: str) -> list[int]:
        """Return the token ids of `text`, without special tokens."""
        return self.tokenizer.encode(text, add_special_tokens=False)

    def decode(self, token_ids: list[int]) -> str:
        """Return the normalized text of `token_ids`."""
        text = self.tokenizer.decode(token_ids, skip_special_tokens=True)
        # WordPiece inserts spaces around apostrophes and hyphens.
        text = text.replace(" ' ", "'").replace(" - ", "-")
        return normalize_text(text)


def build_tokenizer(kind: str, words: list[str]) -> Tokenizer:
    """Build the tokenizer that the config key `head.tokens` selects.

    Args:
        kind: "characters", "words", or the name of a pretrained tokenizer.
        words: The distinct words of the training transcripts.

    Returns:
        The tokenizer.
    """
    if kind in ("characters", "words"):
        return VocabularyTokenizer(words, by_word=kind == "words")
    return PretrainedTokenizer(kind)


def check_round_trip(tokenizer: Tokenizer, transcripts: Iterable[str]) -> None:
    """Check that encoding and then decoding preserves the words of the transcripts.

    A change to rare words, such as abbreviations, only logs a warning.

    Args:
        tokenizer: The tokenizer to check.
        transcripts: The normalized training transcripts.

    Raises:
        LipreadError: If more than `MAX_CHANGED_FRACTION` of the word occurrences change.
    """
    word_counts = Counter(word for transcript in transcripts for word in transcript.split())
    decoded = {word: tokenizer.decode(tokenizer.encode(word)) for word in word_counts}
    changed_words = [word for word, _ in word_counts.most_common() if decoded[word] != word]
    if not changed_words:
        return
    changed_fraction = sum(word_counts[word] for word in changed_words) / word_counts.total()
    example = changed_words[0]
    problem = (
        f"The tokenizer changes {changed_fraction:.1%} of the training words, such as "
        f"{example!r} to {decoded[example]!r}"
    )
    if changed_fraction > MAX_CHANGED_FRACTION:
        raise LipreadError(f"{problem}: set head.tokens=characters, or name another tokenizer.")
    logger.warning(f"{problem}. They will count as errors.")
