"""Run a model over the examples of a dataset."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from lipread_core.data.batches import Batch, collate_examples, prefetch_map
from lipread_core.data.examples import Example
from lipread_core.data.track_cache import TrackCache
from lipread_core.models.heads.base import DecodeResult
from lipread_core.models.model import Model
from lipread_core.tasks import get_task
from lipread_core.utils.progress import Progress

FRAMES_PER_BATCH = 480


def decode_batch(
    model: Model, batch: Batch, allow_low_precision: bool = False, annotate: bool = False
) -> list[DecodeResult]:
    """Decode each sequence of a batch.

    Args:
        model: A model in evaluation mode.
        batch: From `collate_examples`, not yet preprocessed.
        allow_low_precision: Use reduced precision for a compact model too, as validation does.
        annotate: Also add word times and the OOD warning, which scoring has no use for.

    Returns:
        A result for each of the batch's N sequences.
    """
    batch = model.preprocess(batch)
    with model.run_inference(allow_low_precision) as network:
        frame_features = network.encode_frames(batch.frames, batch.lengths)
        features = network.encode_sequence(frame_features, batch)
        results = network.head.decode(features, batch)
        if not annotate:
            return results
        task = get_task(model.config.task_name)
        for index, length in enumerate(batch.get_lengths(features)):
            clip_features = frame_features[index, :length]
            result = results[index]
            result = task.add_word_times(network, result, clip_features, features[index, :length])
            if model.ood_detector:
                frames = batch.frames[index, :length]
                warning = model.ood_detector.get_warning(frames, clip_features)
                result = replace(result, ood_warning=warning)
            results[index] = result
    return results


def iter_batches(model: Model, tracks: TrackCache, examples: Sequence[Example]) -> Iterator[Batch]:
    """Collate `examples` from `tracks` in order, into batches of a size that suits `model`."""
    view = model.config.view
    tracks.preload(example.row for example in examples)
    lengths = (view.window if example.targets else example.frame_count for example in examples)
    batch_size = max(1, FRAMES_PER_BATCH // max(lengths, default=1))
    starts = range(0, len(examples), batch_size)
    groups = (list(examples[start : start + batch_size]) for start in starts)
    thread_count = tracks.count_loader_threads(model.device_config.device)
    return prefetch_map(lambda group: collate_examples(group, tracks, view), groups, thread_count)


def predict_examples(
    model: Model, tracks: TrackCache, examples: Sequence[Example], allow_low_precision: bool = False
) -> pd.DataFrame:
    """Predict every example.

    Args:
        model: A model in evaluation mode.
        tracks: The tracks of the examples' dataset, at the model's scale.
        examples: What to predict.
        allow_low_precision: See `decode_batch`.

    Returns:
        A row per example: `clip`, `speaker`, `split`, the task's columns, `confidence`, `rank`,
        `loss` and `alternatives`.
    """
    task = get_task(model.config.task_name)
    rows: list[dict[str, object]] = []
    with Progress("Reading", len(examples), "clip") as progress:
        for batch in iter_batches(model, tracks, examples):
            for result in decode_batch(model, batch, allow_low_precision):
                task_columns = task.build_prediction_row(examples[len(rows)], result)
                rows.append(task_columns | _build_common_columns(result))
            progress.advance(len(batch.texts))
    clips = tracks.dataset.clips.loc[[example.row for example in examples]]
    clip_columns = clips[["id", "speaker", "split"]].rename(columns={"id": "clip"})
    return pd.concat([clip_columns.reset_index(drop=True), pd.DataFrame(rows)], axis=1)


def _build_common_columns(result: DecodeResult) -> dict[str, object]:
    alternatives = [(text, round(probability, 4)) for text, probability in result.alternatives]
    return {
        "confidence": round(result.confidence, 4),
        "rank": result.rank,
        "loss": round(result.loss, 4),
        "alternatives": json.dumps(alternatives, ensure_ascii=False),
    }
