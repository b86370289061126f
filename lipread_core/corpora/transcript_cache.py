"""Label clips by speech recognition, with an on-disk cache of the transcripts."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lipread_core.corpora.segmentation import TimedText, segment_recording
from lipread_core.data.manifest import Clip, DropCode, DroppedClip, ManifestRow
from lipread_core.data.track_extraction import compute_track_names
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.progress import Progress
from lipread_core.utils.storage import get_home_directory, write_json
from lipread_core.video.audio import SAMPLE_RATE, read_audio

if TYPE_CHECKING:
    from lipread_core.corpora.asr import SpeechRecognizer

DEFAULT_WHISPER = "openai/whisper-small"
AudioChunk = tuple[Clip, float, np.ndarray]  # A clip, a start in its file in seconds, and samples.


@dataclass(frozen=True)
class Transcriber:
    """The settings of speech recognition. Their `repr` is part of the transcript cache key.

    Attributes:
        whisper: A Whisper model's Hugging Face name or directory.
        aligner: A character-level CTC model for word times, or "" to use Whisper's times.
        language: A language code, or "" to detect the language.
        hints: Words whose spelling Whisper should prefer.
        device: The device to compute on (see `resolve_device`). It is not part of the cache key.
    """

    whisper: str = DEFAULT_WHISPER
    aligner: str = ""
    language: str = ""
    hints: Sequence[str] = ()
    device: str | None = field(default=None, repr=False)

    @property
    def note(self) -> str:
        """The warning that a dataset with these labels stores."""
        models = " and ".join(Path(name).name for name in (self.whisper, self.aligner) if name)
        return f"Labels were made from the audio by {models}: scores are against those labels."

    def label_clips(self, clips: list[Clip]) -> Iterator[ManifestRow]:
        """Transcribe the clips that are not cached, and segment each clip by its transcript.

        Args:
            clips: Clips without labels.

        Yields:
            The labelled segments, and a `DroppedClip` for each clip without usable speech.
        """
        uncached_clips = [clip for clip in clips if not self._get_cache_path(clip).exists()]
        errors = self._transcribe_to_cache(uncached_clips) if uncached_clips else {}
        for clip in clips:
            if clip.id in errors:
                yield DroppedClip.from_error(clip.id, errors[clip.id], DropCode.UNREADABLE_AUDIO)
                continue
            entries = json.loads(self._get_cache_path(clip).read_bytes())["words"]
            try:
                yield from segment_recording(clip, list(map(tuple, entries)), "Its audio")
            except LipreadError as error:
                yield DroppedClip.from_error(clip.id, error, DropCode.BAD_TRANSCRIPT)

    def _get_cache_path(self, clip: Clip) -> Path:
        (track_name,) = compute_track_names([replace(clip, cropped=False, face="")])
        key = hashlib.sha256(repr((self, track_name)).encode()).hexdigest()[:24]
        return get_home_directory() / "transcripts" / f"{key}.json"

    def _transcribe_to_cache(self, clips: list[Clip]) -> dict[str, LipreadError]:
        """Write each clip's transcript. Return the errors of reading audio, by clip id."""
        from lipread_core.corpora.asr import BATCH_SIZE, SpeechRecognizer, split_audio

        recognizer = SpeechRecognizer(
            self.whisper, self.aligner, self.language, self.hints, self.device
        )
        errors = {}
        pending_clips = []
        pending_chunks: list[AudioChunk] = []
        with Progress("Transcribing", len(clips), "video") as progress:
            for clip in clips:
                try:
                    audio = read_audio(Path(clip.path), clip.start, clip.end)
                except LipreadError as error:
                    errors[clip.id] = error
                else:
                    pending_clips.append(clip)
                    for first_sample, samples in split_audio(audio):
                        offset = clip.start + first_sample / SAMPLE_RATE
                        pending_chunks.append((clip, offset, samples))
                # Chunks accumulate, so that short clips share a batch.
                if len(pending_chunks) >= BATCH_SIZE or clip is clips[-1]:
                    self._transcribe_batch(recognizer, pending_clips, pending_chunks)
                    progress.advance(len(pending_clips))
                    pending_clips.clear()
                    pending_chunks.clear()
        return errors

    def _transcribe_batch(
        self, recognizer: "SpeechRecognizer", clips: list[Clip], chunks: list[AudioChunk]
    ) -> None:
        words_by_clip: dict[Clip, list[TimedText]] = {clip: [] for clip in clips}
        batch = [samples for _, _, samples in chunks]
        transcripts = recognizer.transcribe_audio(batch) if batch else []
        for (clip, offset, _), transcript in zip(chunks, transcripts, strict=True):
            for word, start, end in transcript:
                words_by_clip[clip].append((word, round(offset + start, 3), round(offset + end, 3)))
        for clip, words in words_by_clip.items():
            write_json(self._get_cache_path(clip), {"words": words})
