"""Store a model in a run's directory, and build it again."""

import json
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor

from lipread_core.checkpoints.config import Config, apply_overrides
from lipread_core.checkpoints.metadata import RUN_METADATA_FILE, RunMetadata
from lipread_core.checkpoints.migrations import migrate_weights
from lipread_core.checkpoints.run_directory import (
    NGRAMS_FILE,
    OOD_DETECTOR_FILE,
    WEIGHTS_FILE,
    RunDirectory,
)
from lipread_core.data.lookup import DatasetDescription
from lipread_core.metrics.calibration import Calibration
from lipread_core.models.fast_paths import apply_fast_paths
from lipread_core.models.model import Model
from lipread_core.models.ood_detector import OODDetector
from lipread_core.utils.device import DeviceConfig
from lipread_core.utils.distributed import get_world_size
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.pretrained import load_imagenet_weights
from lipread_core.utils.storage import RETRAIN_REMEDY, report_corruption, write_bytes
from lipread_core.utils.version import VERSION


def build_run_metadata(
    preset: str, model: Model, dataset: DatasetDescription | None, baseline: dict[str, str]
) -> RunMetadata:
    """Return the metadata that trained and imported runs have in common.

    Args:
        preset: The preset's name, or the family of an imported checkpoint.
        model: The run's model, on the device that it is trained on.
        dataset: The training data, or None for an imported run.
        baseline: The task's fitted baseline.
    """
    hardware = model.device_config.describe()
    if get_world_size() > 1:
        hardware = f"{get_world_size()} × {hardware}"
    return RunMetadata(
        preset=preset,
        task=model.config.task_name,
        parameter_count=model.parameter_count,
        hardware=hardware,
        versions={"lipread": VERSION, "torch": str(torch.__version__), "av": version("av")},
        config=model.config.model_dump(mode="json"),
        vocabulary=model.vocabulary,
        dataset=dataset,
        baseline_predictions=baseline,
    )


def read_weights(run: RunDirectory, name: str = WEIGHTS_FILE) -> dict[str, Tensor]:
    """Return the tensors in the safetensors file `name` of `run`, as they are stored."""
    with report_corruption(run.get_file(name), RETRAIN_REMEDY):
        return load(run.read_file(name))  # A memory-mapped file could not be replaced on Windows.


def write_weights(directory: Path, weights: dict[str, Tensor]) -> None:
    """Write a model's state dict `weights` into `directory`."""
    tensors = {key: tensor.cpu().contiguous() for key, tensor in weights.items()}
    write_bytes(directory / WEIGHTS_FILE, save(tensors))


def load_model(
    run: RunDirectory, device_config: DeviceConfig, overrides: Mapping[str, Any] | None = None
) -> Model:
    """Build the model of a run, in evaluation mode and without gradients.

    Args:
        run: The run's files.
        device_config: Where the model computes.
        overrides: Dotted config keys that need no other weights, such as `head.beam`. With any,
            the model has no calibration and no OOD detector, which fit the original settings.
    """
    with report_corruption(run.path / RUN_METADATA_FILE, RETRAIN_REMEDY):
        config = Config.model_validate(run.metadata.config)
    config = apply_overrides(config, overrides or {})
    vocabulary = run.metadata.vocabulary
    if config.ngram_order:
        with report_corruption(run.path / NGRAMS_FILE, RETRAIN_REMEDY):
            vocabulary = replace(vocabulary, ngrams=dict(json.loads(run.read_file(NGRAMS_FILE))))
    with torch.random.fork_rng(devices=[]):  # Initialization must not advance the caller's RNG.
        model = run.task.build_model(config, vocabulary)
    with report_corruption(run.path / WEIGHTS_FILE, RETRAIN_REMEDY):
        model.load_state_dict(_read_migrated_weights(run, model))
    if run.metadata.calibration and not overrides:
        with report_corruption(run.path / RUN_METADATA_FILE, RETRAIN_REMEDY):
            model.head.calibration = Calibration(**run.metadata.calibration)
        with report_corruption(run.get_file(OOD_DETECTOR_FILE), RETRAIN_REMEDY):
            model.ood_detector = OODDetector(**read_weights(run, OOD_DETECTOR_FILE))
    model.training_data_description = run.describe_training_data()
    apply_fast_paths(model.move_to(device_config))
    return model.eval().requires_grad_(False)


def _read_migrated_weights(run: RunDirectory, model: Model) -> dict[str, Tensor]:
    weights = read_weights(run)
    return migrate_weights(weights, model.state_dict()) if run.metadata.format == 1 else weights


def initialize_from_run(model: Model, run: RunDirectory) -> list[str]:
    """Copy the weights of `run` into `model` where they fit.

    Returns:
        The names of the modules that keep their random initialization.

    Raises:
        LipreadError: If the frontends differ.
    """
    stored = _read_migrated_weights(run, model)
    current = model.state_dict()
    old, new = run.metadata.vocabulary, model.vocabulary
    has_same_words = (old.words, old.transcript_words) == (new.words, new.transcript_words)
    matching = {}
    for key, tensor in stored.items():
        # The same number of classes does not make them the same classes.
        depends_on_words = ".output." in key or ".embedding." in key
        has_same_shape = key in current and current[key].shape == tensor.shape
        if has_same_shape and (has_same_words or not depends_on_words):
            matching[key] = tensor
    if any(key.startswith("frontend.") and key not in matching for key in stored):
        raise LipreadError(
            f"The run {run.name!r} has another frontend: leave out the front.* and view.crop "
            "settings."
        )
    model.load_state_dict(matching, strict=False)
    return sorted({".".join(key.split(".")[:2]) for key in current if key not in matching})


def initialize_from_imagenet(model: Model, name: str) -> None:
    """Fill the frontend of `model` from the timm ResNet-18 with this hub `name` or path."""
    error = LipreadError(
        f"{name} fits only a full-size ResNet-18 with front.stem=[1,7] and view.crop.colour=true."
    )
    weights = load_imagenet_weights(name)
    try:
        unexpected_keys = model.frontend.load_state_dict(weights, strict=False).unexpected_keys
    except RuntimeError:  # The shapes differ.
        raise error from None
    if unexpected_keys:
        raise error
