"""Predict a video of any length, holding only some seconds of its mouth track at a time."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from statistics import fmean

import numpy as np

from lipread_core.data.batches import build_track_batch
from lipread_core.data.examples import Word
from lipread_core.inference.batch_prediction import decode_batch
from lipread_core.inference.prediction import Prediction, format_ood_warning
from lipread_core.inference.samples import VideoOptions, describe_assumptions
from lipread_core.models.heads.base import DecodeResult
from lipread_core.models.model import Model
from lipread_core.tasks import get_task
from lipread_core.tasks.segmentation import CONTEXT_FRAMES, TrackBlock
from lipread_core.utils.progress import Progress
from lipread_core.video.mouth_tracks import MouthStream, stream_mouth_track
from lipread_core.video.sources import FPS, VideoSource

BLOCK_FRAMES = 10 * FPS


def predict_long_video(
    model: Model, source: VideoSource, options: VideoOptions, first_frame: int, max_frames: int
) -> Prediction:
    """Stream a video through a model. The model's task decides how to segment it.

    Args:
        model: A model in evaluation mode.
        source: The video.
        options: What the user says about the video.
        first_frame: The index in its file of the first frame of `source`.
        max_frames: The most frames that the model reads at once.

    Returns:
        The joined text, with a span for each word or segment.
    """
    crop = model.config.view.crop
    stream = stream_mouth_track(source, options.cropped, crop, first_frame, options.face)
    spans: list[tuple[Word, float]] = []
    timeline: list[float] = []
    confidences = []
    ood_counts: Counter[str] = Counter()
    for offset, result in _decode_stream(model, stream, max_frames):
        spans += [(word.shift(offset), confidence) for word, confidence in result.spans]
        timeline += result.timeline
        confidences.append(result.confidence)
        if result.ood_warning:
            ood_counts[result.ood_warning] += 1
    text, spans = get_task(model.config.task_name).join_spans(spans)

    warnings = source.warnings + stream.warnings + describe_assumptions(source)
    if not spans:
        training_data = model.training_data_description
        warnings.append(f"No speech was found. The model was trained on {training_data}.")
    for reason, count in sorted(ood_counts.items()):
        counted_reason = f"{reason} in {count} of {len(confidences)} segments"
        warnings.append(format_ood_warning(counted_reason, model))
    result = DecodeResult([(text, fmean(confidences or [0]))], spans=spans, timeline=timeline)
    return Prediction(source.name, result, warnings, first_frame)


def _decode_stream(
    model: Model, stream: MouthStream, max_frames: int
) -> Iterator[tuple[int, DecodeResult]]:
    """Yield each segment's result, with the frame of the stream that its spans are timed from."""
    task = get_task(model.config.task_name)
    view = model.config.view

    def decode(track: np.ndarray, word: Word | None) -> DecodeResult:
        return decode_batch(model, build_track_batch(track, word, view), annotate=True)[0]

    buffer: list[np.ndarray] = []
    offset = 0  # The index in the stream of the buffer's first frame.
    decoded_until = 0  # An index in the buffer.
    frame_count = 0 if stream.face_detected is None else len(stream.face_detected)
    with Progress("Reading", frame_count, "frame") as progress:
        while True:
            new_frames = list(islice(stream.frames, BLOCK_FRAMES))
            progress.advance(len(new_frames))
            buffer += new_frames
            if not buffer:
                return
            is_last_block = len(new_frames) < BLOCK_FRAMES
            face_detected = np.ones(len(buffer), bool)
            if stream.face_detected is not None:
                face_detected = stream.face_detected[offset : offset + len(buffer)]
            track = view.scale_frames(np.stack(buffer))
            # Frames near the end of the buffer wait for the context that follows them.
            horizon = len(track) if is_last_block else len(track) - 2 * CONTEXT_FRAMES
            block = TrackBlock(track, face_detected, decoded_until, horizon, max_frames)
            block_result = task.decode_block(model, block, decode)
            for result in block_result.results:
                yield offset, result
            if is_last_block:
                return
            # The lower bound keeps memory flat even in speech without any pause.
            drop_count = max(0, block_result.keep_from, len(track) - max_frames - BLOCK_FRAMES)
            buffer = buffer[drop_count:]
            offset += drop_count
            decoded_until = block_result.decoded_until - drop_count
