"""Automatic speech recognition: Whisper transcribes, and an optional CTC model aligns the words."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from lipread_core.corpora.segmentation import TimedText
from lipread_core.text.forced_alignment import (
    align_word_spans,
)
from lipread_core.text.normalization import normalize_text
from lipread_core.utils.device import resolve_device
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.pretrained import load_aligner, load_whisper, suppress_transformers_warnings
from lipread_core.video.audio import SAMPLE_RATE

MAX_CHUNK_SAMPLES = 28 * SAMPLE_RATE  # Whisper's input window is 30 s.
LOUDNESS_WINDOW_SAMPLES = SAMPLE_RATE // 5
SILENCE_STD = 1e-3  # Whisper hallucinates words in silence, so quieter chunks are skipped.
MAX_WORDS_PER_SECOND = 7  # A higher rate indicates a repetition loop.
MAX_WORD_PADDING_SECONDS = 0.12
MAX_PROMPT_TOKENS = 150
BATCH_SIZE = 8


def split_audio(audio: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Split audio into chunks for Whisper, at the quietest 0.2 s of each window's second half.

    Args:
        audio: Mono samples (N,) at `SAMPLE_RATE`.

    Returns:
        The index of the first sample and the samples of each chunk that is not silent.
    """
    window = LOUDNESS_WINDOW_SAMPLES
    boundaries = [0]
    while len(audio) - boundaries[-1] > MAX_CHUNK_SAMPLES:
        search_start = boundaries[-1] + MAX_CHUNK_SAMPLES // 2
        search_region = audio[search_start : search_start + MAX_CHUNK_SAMPLES // 2]
        loudness = search_region.reshape(-1, window).std(axis=1)
        boundaries.append(search_start + int(loudness.argmin()) * window + window // 2)
    chunks = [(start, audio[start:stop]) for start, stop in pairwise([*boundaries, len(audio)])]
    return [
        (start, chunk)
        for start, chunk in chunks
        if len(chunk) > window and chunk.std() > SILENCE_STD
    ]


class SpeechRecognizer:
    """Transcribes audio into timed words.

    Args:
        whisper: A Whisper model's Hugging Face name or directory.
        aligner: A character-level CTC model for word times, or "" to use Whisper's times.
        language: A language code, or "" to detect the language.
        hints: Words whose spelling Whisper should prefer.
        device: The device to compute on. See `resolve_device`.

    Raises:
        LipreadError: If a model cannot be loaded, or Whisper does not support `language`.
    """

    def __init__(
        self,
        whisper: str,
        aligner: str,
        language: str,
        hints: Sequence[str],
        device: str | None = None,
    ) -> None:
        self.device_config = resolve_device(device)
        torch_device = self.device_config.device
        self.aligner = load_aligner(aligner, torch_device) if aligner else None
        self.whisper = load_whisper(whisper, torch_device, self.device_config.dtype)
        tokenizer = self.whisper.tokenizer
        defaults = self.whisper.model.generation_config
        # Labels must be spelled as spoken ("twenty", not "20"), and the aligner has only letters.
        digit_ids = [
            token_id
            for token, token_id in tokenizer.get_vocab().items()
            if set(token) & set("0123456789") and token_id < tokenizer.eos_token_id
        ]
        self.generation_options: dict[str, Any] = {
            "suppress_tokens": [*defaults.suppress_tokens, *digit_ids]
        }
        if language and defaults.is_multilingual:
            if f"<|{language}|>" not in defaults.lang_to_id:
                raise LipreadError(
                    f"`language` is {language!r}, which Whisper does not support: "
                    "use a code such as ro."
                )
            self.generation_options["language"] = language
        if hints:  # Whisper treats the prompt as preceding speech, and copies its spelling.
            prompt_ids = tokenizer.get_prompt_ids(" ".join(hints), return_tensors="pt")
            self.generation_options["prompt_ids"] = prompt_ids[:MAX_PROMPT_TOKENS].to(torch_device)

    def transcribe_audio(self, chunks: list[np.ndarray]) -> list[list[TimedText]]:
        """Transcribe a batch of audio.

        Args:
            chunks: Arrays (N,) from `split_audio`.

        Returns:
            For each chunk, its (word, start, end), in seconds from the chunk's start.
        """
        max_seconds = max(map(len, chunks), default=0) / SAMPLE_RATE
        max_new_tokens = min(280, 20 + round(15 * max_seconds))
        length_options = {"max_new_tokens": max_new_tokens, "num_beams": 1}
        with suppress_transformers_warnings():
            results = self.whisper(
                [{"raw": chunk, "sampling_rate": SAMPLE_RATE} for chunk in chunks],
                batch_size=BATCH_SIZE,
                return_timestamps=False if self.aligner else "word",
                generate_kwargs=self.generation_options | length_options,
            )
        transcripts = []
        for chunk, result in zip(chunks, results, strict=True):
            duration_seconds = len(chunk) / SAMPLE_RATE
            if self.aligner:
                words = self._align_words(chunk, normalize_text(result["text"]).split())
            else:
                words = _read_whisper_times(result["chunks"], duration_seconds)
            words = [
                (word, start, end)
                for word, start, end in words
                if word and " " not in word and end > start
            ]
            is_plausible = len(words) <= 3 + MAX_WORDS_PER_SECOND * duration_seconds
            transcripts.append(words if is_plausible else [])
        return transcripts

    @torch.no_grad()
    def _align_words(self, audio: np.ndarray, words: list[str]) -> list[TimedText]:
        """Time `words` by CTC forced alignment. Return [] if they do not fit into `audio`."""
        assert self.aligner
        model, processor = self.aligner
        vocabulary = processor.tokenizer.get_vocab()
        letter_ids = {token.lower(): token_id for token, token_id in vocabulary.items()}
        separator_ids = [letter_ids.pop("|")] if "|" in letter_ids else []

        alignable_words: list[str] = []
        token_ids = []
        token_word_indices = []  # -1 marks a separator.
        for word in words:
            word_ids = [letter_ids[letter] for letter in word if letter in letter_ids]
            if word_ids:
                token_ids += word_ids + separator_ids
                token_word_indices += [len(alignable_words)] * len(word_ids)
                token_word_indices += [-1] * len(separator_ids)
                alignable_words.append(word)

        inputs = processor(audio, sampling_rate=SAMPLE_RATE, return_tensors="pt").to(model.device)
        with self.device_config.autocast():
            log_probs = model(**inputs).logits[0].float().log_softmax(dim=1).cpu().numpy()
        blank_id = processor.tokenizer.pad_token_id
        frame_spans = align_word_spans(log_probs, token_ids, blank_id, token_word_indices)
        if not frame_spans:
            return []
        seconds_per_frame = len(audio) / SAMPLE_RATE / len(log_probs)
        starts, ends = np.array(frame_spans).T * seconds_per_frame

        # CTC emits a short spike per letter, so each word is padded towards its neighbours.
        gaps = np.r_[2 * starts[0], starts[1:] - ends[:-1], np.inf]
        padding = np.minimum(gaps / 2, MAX_WORD_PADDING_SECONDS)
        spans = zip(alignable_words, starts - padding[:-1], ends + padding[1:], strict=True)
        return [(word, float(start), float(end)) for word, start, end in spans]


def _read_whisper_times(entries: list[dict[str, Any]], duration_seconds: float) -> list[TimedText]:
    words = []
    for entry in entries:
        word = normalize_text(entry["text"])
        start, end = entry["timestamp"]
        end = min(end or duration_seconds, duration_seconds)
        # Whisper includes the preceding silence in a word, so its duration is capped.
        start = max(start, end - 0.3 - 0.1 * len(word))
        words.append((word, start, end))
    return words
