"""A model's prediction for one video, and its export to files."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from lipread_core.data.examples import Word
from lipread_core.inference.batch_prediction import decode_batch
from lipread_core.inference.samples import Sample
from lipread_core.inference.subtitles import SUBTITLE_FORMATS, encode_subtitles
from lipread_core.models.heads.base import DecodeResult
from lipread_core.models.model import Model
from lipread_core.tasks.segmentation import MIN_PAUSE_FRAMES
from lipread_core.text.utterances import group_utterances
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.outputs import check_output_path
from lipread_core.utils.storage import write_bytes
from lipread_core.video.sources import FPS

MAX_CUE_FRAMES = 5 * FPS
CUE_CONTEXT_SECONDS = 0.5
MAX_LISTED_SPANS = 12  # With more spans than this, the repr lists cues instead.
EMPTY_TEXT_PLACEHOLDER = "(nothing)"
MULTI_VIDEO_FORMATS = ("jsonl", "txt")
EXPORT_FORMATS = (*SUBTITLE_FORMATS, "json", *MULTI_VIDEO_FORMATS)


@dataclass(frozen=True, repr=False)
class Prediction:
    """The text that a model read in one video.

    Attributes:
        video: The video's name.
        result: The output of the model's head. Its times are in frames from `first_frame`.
        warnings: The problems with the video, and any reasons to distrust the prediction.
        first_frame: The index in the video of the first frame that the model read.
        text_span: The start and end of `text` in frames from `first_frame`, for a `result` that
            has no spans.
    """

    video: str
    result: DecodeResult
    warnings: list[str]
    first_frame: int = 0
    text_span: tuple[float, float] = (0, 0)

    @property
    def text(self) -> str:
        """The most probable text."""
        return self.result.text

    @property
    def confidence(self) -> float:
        """The probability of `text`."""
        return self.result.confidence

    @property
    def alternatives(self) -> pd.DataFrame:
        """The most probable hypotheses, the best first: `text` and `probability`."""
        return pd.DataFrame(self.result.alternatives, columns=["text", "probability"])

    @property
    def spans(self) -> pd.DataFrame:
        """Any timed words or segments: `text`, `start` and `end` in seconds, and `confidence`."""
        rows = [
            (word.text, self._get_seconds(word.start), self._get_seconds(word.end), confidence)
            for word, confidence in self.result.spans
        ]
        return pd.DataFrame(rows, columns=["text", "start", "end", "confidence"])

    @property
    def cues(self) -> pd.DataFrame:
        """The text in subtitle lines: `text`, and `start` and `end` in seconds."""
        words = [word for word, _ in self.result.spans]
        # A model that labels frames returns no spans for silence, which needs no cue.
        if not words and self.text and not self.result.timeline:
            words = [Word(self.text, *self.text_span)]
        rows = []
        for utterance in group_utterances(words, MIN_PAUSE_FRAMES, MAX_CUE_FRAMES):
            text = " ".join(word.text for word in utterance)
            start = max(0.0, self._get_seconds(utterance[0].start))
            rows.append((text, start, self._get_seconds(utterance[-1].end)))
        return pd.DataFrame(rows, columns=["text", "start", "end"])

    @property
    def timeline(self) -> pd.DataFrame:
        """For a model that labels frames, each frame's `seconds` and probability of `speaking`."""
        probabilities = self.result.timeline
        seconds = [self._get_seconds(frame) for frame in range(len(probabilities))]
        return pd.DataFrame({"seconds": seconds, "speaking": probabilities})

    def _get_seconds(self, frame: float) -> float:
        """Convert a time in `result` to seconds from the start of the video."""
        return (self.first_frame + frame) / FPS

    def pad_cues(self, max_frames: int) -> pd.DataFrame:
        """Return `cues` with up to 0.5 s of context on each side, each under `max_frames`."""
        cues = self.cues
        max_seconds = (max_frames - 1) / FPS
        durations = cues["end"] - cues["start"]
        margins = ((max_seconds - durations) / 2).clip(0, CUE_CONTEXT_SECONDS)
        starts = (cues["start"] - margins).clip(lower=0)
        ends = (cues["end"] + margins).clip(upper=starts + max_seconds)
        return cues.assign(start=starts, end=ends)

    def export(self, kind: str) -> bytes:
        """Return the content of a file in the format `kind`: "srt", "vtt", "json" or "txt"."""
        return export_predictions([self], kind)

    def save(self, path: str | Path, overwrite: bool = False) -> Path:
        """Write the prediction in the format that the suffix of `path` names.

        Args:
            path: An `.srt`, `.vtt`, `.json`, `.jsonl` or `.txt` file.
            overwrite: Replace the file if it exists.

        Returns:
            The path of the written file.
        """
        path = Path(path).expanduser()
        check_output_path(path, overwrite)
        write_bytes(path, self.export(get_export_format(path)))
        return path

    def to_dict(self) -> dict[str, Any]:
        """Return the prediction as values that can be serialized to JSON."""
        return {
            "video": self.video,
            "text": self.text,
            "confidence": self.confidence,
            "alternatives": self.alternatives.to_dict("records"),
            "spans": self.spans.to_dict("records"),
            "warnings": self.warnings,
        }

    def __repr__(self) -> str:
        is_long = len(self.result.spans) > MAX_LISTED_SPANS
        lines = self._format_cues() if is_long else self._format_spans()
        lines += [f"  Note: {warning}" for warning in self.warnings]
        return "\n".join(lines)

    def _format_cues(self) -> list[str]:
        cues = self.cues
        lines = [f"{self.video}: {len(cues)} segments ({self.confidence:.0%} on average)"]
        for cue in cues.itertuples():
            lines.append(f"  {cue.start:.2f}–{cue.end:.2f} s  {cue.text}")
        return lines

    def _format_spans(self) -> list[str]:
        details = f"{self.confidence:.0%}"
        other_hypotheses = [
            f"{text or EMPTY_TEXT_PLACEHOLDER} {probability:.0%}"
            for text, probability in self.result.alternatives[1:]
        ]
        if other_hypotheses:
            details += f"; then {', '.join(other_hypotheses)}"
        lines = [f"{self.video}: {self.text or EMPTY_TEXT_PLACEHOLDER} ({details})"]
        for span in self.spans.itertuples():
            lines.append(
                f"  {span.start:.2f}–{span.end:.2f} s  {span.text} ({span.confidence:.0%})"
            )
        return lines


def predict_sample(model: Model, sample: Sample) -> Prediction:
    """Run a model on one sample.

    Args:
        model: A model in evaluation mode.
        sample: A sample that was loaded for this model.

    Returns:
        The prediction, with the warnings of the sample and of the model.
    """
    view = model.config.view
    word = sample.word
    (result,) = decode_batch(model, sample.build_batch(view), annotate=True)
    warnings = list(sample.warnings)
    if result.ood_warning:
        warnings.append(format_ood_warning(result.ood_warning, model))

    window_start = word.get_window_start(view.window) if word else 0
    text_span: tuple[float, float] = 0, len(sample.get_input_indices(view))
    if word and word.end > word.start:
        text_span = word.start - window_start, word.end - window_start
    elif word and model.requires_boundaries:
        warnings.append(f"{describe_estimated_boundaries(model)} Give `start` and `end`.")
    return Prediction(sample.name, result, warnings, sample.first_frame + window_start, text_span)


def format_ood_warning(reason: str, model: Model) -> str:
    """Return the warning for an input that is out of distribution for `model`, with `reason`."""
    return (
        f"{reason}: the prediction there is unreliable. "
        f"The model was trained on {model.training_data_description}; "
        "for other people or words, fine-tune it (`lipread teach`, or Teach in the app)."
    )


def describe_estimated_boundaries(model: Model) -> str:
    """Return a note that `model` assumes its median word duration where boundaries are unknown."""
    seconds = model.vocabulary.median_word_frames / FPS
    return f"The model needs word boundaries: where unknown, a {seconds:.2f} s word is assumed."


def get_export_format(path: Path, video_count: int = 1) -> str:
    """Determine the format of an output file from its suffix.

    Args:
        path: The output file.
        video_count: The number of predictions that it must hold.

    Returns:
        One of `EXPORT_FORMATS`.

    Raises:
        LipreadError: If the suffix is unsupported, or its format cannot hold several videos.
    """
    file_format = path.suffix.lower().lstrip(".")
    if file_format not in EXPORT_FORMATS:
        raise LipreadError(
            f"This writes text: end {path.name} in .srt, .vtt, .json, .jsonl or .txt."
        )
    if video_count > 1 and file_format not in MULTI_VIDEO_FORMATS:
        raise LipreadError(
            f"A .{file_format} file is for one video: for several, write .jsonl or .txt."
        )
    return file_format


def export_predictions(predictions: Sequence[Prediction], file_format: str) -> bytes:
    """Encode predictions as the content of a file.

    Args:
        predictions: One for each video. Subtitles hold only the first.
        file_format: One of `EXPORT_FORMATS`.

    Returns:
        The content, in UTF-8.
    """
    if file_format in SUBTITLE_FORMATS:
        return encode_subtitles(predictions[0].cues, file_format)
    if file_format == "txt":
        entries = [repr(prediction) for prediction in predictions]
    else:
        entries = [
            json.dumps(prediction.to_dict(), ensure_ascii=False) for prediction in predictions
        ]
    return "".join(f"{entry}\n" for entry in entries).encode(errors="backslashreplace")
