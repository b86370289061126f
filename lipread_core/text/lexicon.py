"""Constrain and score beam search prefixes with a lexicon and an n-gram language model."""

from dataclasses import dataclass, field
from typing import NamedTuple

from lipread_core.text.ngram import History, NGramModel
from lipread_core.text.tokenizers import Tokenizer
from lipread_core.text.vocabulary import SENTENCE_BOUNDARY

UNKNOWN_WORD = ""
# With a closed lexicon, this ranks a hypothesis that ends inside a word below complete ones.
INCOMPLETE_WORD_LOG_SCORE = -20.0


@dataclass
class TrieNode:
    """A node of the prefix tree of tokenized words.

    Attributes:
        word: The word that ends at this node, or `UNKNOWN_WORD`.
        children: The child for each token id that continues a word.
    """

    word: str = UNKNOWN_WORD
    children: dict[int, "TrieNode"] = field(default_factory=dict)


class LexiconState(NamedTuple):
    """The state of a `LexiconScorer` after a prefix.

    Attributes:
        history: The last complete words, as the n-gram model's context.
        node: The trie node of the current word's tokens.
        score: The sum of the complete words' weighted log probabilities and bonuses.
        completed_token_count: The number of tokens up to the end of the last complete word.
        token_count: The number of tokens in the prefix.
    """

    history: History
    node: TrieNode
    score: float
    completed_token_count: int = 0
    token_count: int = 0


class LexiconScorer:
    """Score a prefix incrementally, one token at a time.

    Args:
        tokenizer: The tokenizer of the model.
        words: The words of the training transcripts.
        is_closed: Whether to reject words that are not in `words`.
        ngram: The language model, or None.
        ngram_weight: The factor applied to the language model's log probabilities.
        word_bonus: The score added per word, which offsets the bias towards short hypotheses.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        words: list[str],
        is_closed: bool,
        ngram: NGramModel | None,
        ngram_weight: float,
        word_bonus: float,
    ) -> None:
        self.is_closed = is_closed
        self.ngram = ngram
        self.ngram_weight = ngram_weight
        self.word_bonus = word_bonus
        first_word_root = _build_trie(tokenizer, words, separator="")
        # After the first word, the tokens of a word include the space before it.
        self.next_word_root = _build_trie(tokenizer, words, separator=" ")
        self.unknown_word_node = TrieNode()
        history = ngram.initial_history if ngram else ()
        self.initial_state = LexiconState(history, first_word_root, 0.0)

    def advance(self, state: LexiconState, token: int) -> LexiconState | None:
        """Extend a prefix by one token.

        Args:
            state: The state of the prefix.
            token: The id of the next token.

        Returns:
            The new state, or None if the lexicon is closed and no word continues with `token`.
        """
        if token not in state.node.children and token in self.next_word_root.children:
            if self.is_closed and not state.node.word:
                return None
            state = self._complete_word(state)
        node = state.node.children.get(token, self.unknown_word_node)
        if self.is_closed and node is self.unknown_word_node:
            return None
        state = LexiconState(
            state.history, node, state.score, state.completed_token_count, state.token_count + 1
        )
        # Score a word that has no continuation immediately, before the beam is pruned.
        if self.is_closed and node.word and not node.children:
            return self._complete_word(state)
        return state

    def finalize(self, state: LexiconState) -> tuple[int, float]:
        """Score a prefix as a complete sentence.

        Args:
            state: The state of the prefix.

        Returns:
            The number of tokens to retain, and the final score. A closed lexicon drops an
            incomplete last word.
        """
        has_pending_tokens = state.completed_token_count < state.token_count
        if self.is_closed and has_pending_tokens and not state.node.word:
            return state.completed_token_count, state.score + INCOMPLETE_WORD_LOG_SCORE
        state = self._complete_word(state)
        return state.token_count, state.score + self._score_word(state.history, SENTENCE_BOUNDARY)

    def _complete_word(self, state: LexiconState) -> LexiconState:
        """Score the pending tokens as a word, and move to the start of the next word."""
        if state.completed_token_count == state.token_count:
            return state
        word = state.node.word
        score = state.score + self._score_word(state.history, word) + self.word_bonus
        history = (*state.history, word)[1:]
        token_count = state.token_count
        return LexiconState(history, self.next_word_root, score, token_count, token_count)

    def _score_word(self, history: History, word: str) -> float:
        if self.ngram is None:
            return 0
        return self.ngram_weight * self.ngram.compute_log_probability(history, word)


def _build_trie(tokenizer: Tokenizer, words: list[str], separator: str) -> TrieNode:
    """Return the root of a trie of `words`, each tokenized with `separator` before it."""
    root = TrieNode()
    for word in words:
        node = root
        for token in tokenizer.encode(separator + word):
            node = node.children.setdefault(token, TrieNode())
        node.word = word
    return root
