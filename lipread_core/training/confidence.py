"""Fit a trained model's calibration and OOD detector. Test clips take no part."""

import math
import random
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from lipread_core.data.batches import Batch
from lipread_core.data.examples import Example
from lipread_core.data.track_cache import TrackCache
from lipread_core.inference.batch_prediction import iter_batches
from lipread_core.metrics.calibration import Calibration, compute_confidence_grid
from lipread_core.models.model import Model
from lipread_core.models.ood_detector import OODDetector, measure_motion, pool_features

MAX_EXAMPLES = 600
MAX_DECISIONS = 5000


def fit_confidence(
    model: Model,
    tracks: TrackCache,
    training_examples: Sequence[Example],
    validation_examples: Sequence[Example],
) -> tuple[Calibration, OODDetector]:
    """Fit both on a seeded sample of each split, with one pass over each.

    Args:
        model: A trained model in evaluation mode.
        tracks: The tracks of the examples' dataset.
        training_examples: They define what is in distribution.
        validation_examples: They calibrate the confidence, and set the detector's threshold.

    Returns:
        The calibration of the model's head, and the detector.
    """
    training_features, motions = [], []
    for _, batch, frame_features in _encode(model, tracks, _sample(training_examples)):
        for index, length in enumerate(batch.get_lengths(frame_features)):
            training_features.append(pool_features(frame_features[index, :length]))
            motions.append(measure_motion(batch.frames[index, :length]))

    validation_examples = _sample(validation_examples)
    decisions_per_example = math.ceil(MAX_DECISIONS / len(validation_examples))
    generator = random.Random(0)
    validation_features, confidences, outcomes = [], [], []
    for network, batch, frame_features in _encode(model, tracks, validation_examples):
        for index, length in enumerate(batch.get_lengths(frame_features)):
            validation_features.append(pool_features(frame_features[index, :length]))
        for result in network.head.decode(network.encode_sequence(frame_features, batch), batch):
            if not result.decisions:
                continue
            # A decision holds a score for every class, so each is reduced as soon as it is made.
            scores, is_correct = result.decisions
            rows = generator.sample(range(len(scores)), min(decisions_per_example, len(scores)))
            confidences.append(compute_confidence_grid(scores[rows]))
            outcomes.append(is_correct[rows])

    calibration = Calibration.fit(torch.cat(confidences, dim=1), torch.cat(outcomes))
    features = torch.stack(training_features), torch.stack(validation_features)
    return calibration, OODDetector.fit(*features, torch.tensor(motions))


def _sample(examples: Sequence[Example]) -> list[Example]:
    indices = random.Random(0).sample(range(len(examples)), min(MAX_EXAMPLES, len(examples)))
    return [examples[index] for index in sorted(indices)]


def _encode(
    model: Model, tracks: TrackCache, examples: Sequence[Example]
) -> Iterator[tuple[Model, Batch, Tensor]]:
    """Yield the network, each batch and its frontend features (B, T, D), during inference."""
    for batch in iter_batches(model, tracks, examples):
        batch = model.preprocess(batch)
        with model.run_inference() as network:
            yield network, batch, network.encode_frames(batch.frames, batch.lengths)
