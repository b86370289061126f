"""From a training plan to a finished run directory."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from enum import Enum
from pathlib import Path

import torch
from safetensors.torch import save

from lipread_core.checkpoints.lookup import get_unfinished_directory, resolve_user_run_directory
from lipread_core.checkpoints.metadata import RUN_METADATA_FILE, RunMetadata, read_run_metadata
from lipread_core.checkpoints.run_directory import (
    NGRAMS_FILE,
    OOD_DETECTOR_FILE,
    PREDICTIONS_FILE,
    TRAINING_CLIPS_FILE,
    TRAINING_DIGESTS_FILE,
    WEIGHTS_FILE,
    RunDirectory,
    compute_checksums,
    publish_run,
    recover_replaced_run,
    write_training_record,
)
from lipread_core.checkpoints.weights import build_run_metadata, write_weights
from lipread_core.inference.batch_prediction import predict_examples
from lipread_core.models.model import Model
from lipread_core.training.code_version import compute_code_version, is_loaded_code_current
from lipread_core.training.confidence import fit_confidence
from lipread_core.training.dataloader import TrainLoader
from lipread_core.training.plan import TrainingPlan
from lipread_core.training.trainer import TRAIN_STATE_FILE, Trainer
from lipread_core.utils.csv_io import write_table
from lipread_core.utils.distributed import run_on_main_process
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.locks import acquire_write_lock, register_reader
from lipread_core.utils.logs import logger
from lipread_core.utils.storage import (
    compute_file_digest,
    remove_temporary_files,
    write_bytes,
    write_json,
)


class Action(Enum):
    """What `train_run` has to do."""

    START = "start"
    RESUME = "resume"
    REUSE = "reuse"


def train_run(plan: TrainingPlan, name: str, overwrite: bool = False) -> RunDirectory:
    """Train a plan, resume it, or return its finished run. Under torchrun, every process calls it.

    Args:
        plan: What to train.
        name: The run's name.
        overwrite: Replace a finished run of this name, once the new one is complete.

    Returns:
        The finished run.

    Raises:
        BusyError: If another process is training this name.
    """
    run_directory = resolve_user_run_directory(name)
    work_directory = get_unfinished_directory(name)
    if plan.init and plan.init.path == work_directory:
        raise LipreadError(
            f"Training {name!r} would replace its own `init`: choose another `name`."
        )
    with ExitStack() as stack, fork_random_state(plan):
        run_on_main_process(lambda: _acquire_locks(stack, plan, run_directory))
        action = run_on_main_process(lambda: _choose_action(plan, name, overwrite))
        if action is Action.REUSE:
            run = RunDirectory(run_directory)
            logger.info(f"{name} is already trained with these settings and data.")
            if run.metadata.code_version != compute_code_version():
                logger.warning("The training code has changed since: `overwrite=True` retrains it.")
            return run
        # Built first, so that a plan that cannot start leaves an interrupted run as it is.
        trainer = plan.build_trainer(work_directory)
        metadata = run_on_main_process(lambda: _start_run(plan, trainer, action))
        trainer.restore()
        verb = "Resuming" if trainer.state.step else "Training"
        logger.info(
            f"{verb} {name}: {metadata.parameter_count:,} parameters on {metadata.hardware}."
        )
        trainer.fit()
        run_on_main_process(lambda: _finish_run(trainer, metadata, run_directory))
    return RunDirectory(run_directory)


@contextmanager
def fork_random_state(plan: TrainingPlan) -> Iterator[None]:
    """Restore torch's RNG state after the block, in which training `plan` seeds it."""
    device = plan.device_config.device
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        yield


def _acquire_locks(stack: ExitStack, plan: TrainingPlan, run_directory: Path) -> None:
    stack.enter_context(acquire_write_lock(run_directory))
    for dataset in plan.dataset, *plan.supports:
        stack.enter_context(register_reader(dataset.path))


def _choose_action(plan: TrainingPlan, name: str, overwrite: bool) -> Action:
    run_directory = resolve_user_run_directory(name)
    work_directory = get_unfinished_directory(name)
    recover_replaced_run(run_directory)
    with suppress(LipreadError):  # A missing or damaged unfinished run cannot be resumed.
        unfinished = read_run_metadata(work_directory)
        is_stale = overwrite and unfinished.code_version not in ("", compute_code_version())
        if unfinished.identity == plan.identity and not is_stale:
            return Action.RESUME
    if overwrite:
        return Action.START
    is_finished = (run_directory / RUN_METADATA_FILE).exists()
    if is_finished and read_run_metadata(run_directory).identity == plan.identity:
        (run_directory / TRAIN_STATE_FILE).unlink(missing_ok=True)
        return Action.REUSE
    at_risk = run_directory, work_directory / TRAIN_STATE_FILE, work_directory / WEIGHTS_FILE
    if any(path.exists() for path in at_risk):
        raise LipreadError(
            f"The run {name!r} was made with other settings or data: "
            "choose another `name`, or pass `overwrite=True`."
        )
    return Action.START


def _start_run(plan: TrainingPlan, trainer: Trainer, action: Action) -> RunMetadata:
    """Write what is known of the run before training, and return its metadata."""
    directory, loader = trainer.directory, trainer.loader
    # A run that mixes two versions of the code, or uses an unknown one, records none.
    code_version = compute_code_version() if is_loaded_code_current() else ""
    if action is Action.RESUME and read_run_metadata(directory).code_version != code_version:
        code_version = ""
    if action is Action.START:
        # The metadata goes first, so that a half-deleted run cannot pass for a resumable one.
        (directory / RUN_METADATA_FILE).unlink(missing_ok=True)
        shutil.rmtree(directory, ignore_errors=True)
    write_training_record(directory, loader.training_record)

    baseline = loader.task.fit_baseline(loader.examples, plan.config.boundaries)
    metadata = build_run_metadata(plan.preset, trainer.model, plan.dataset.describe(), baseline)
    metadata.support = [support.describe() for support in plan.supports]
    metadata.init = plan.init.name if plan.init else None
    metadata.hardest_words = plan.hardest_words
    metadata.excluded_clips = {split: loader.excluded_counts[split] for split in ("val", "test")}
    metadata.too_short_count = len(loader.too_short_examples)
    metadata.identity = plan.identity
    metadata.code_version = code_version
    metadata.attempt = plan.attempt
    for file_name in TRAINING_DIGESTS_FILE, TRAINING_CLIPS_FILE:
        metadata.checksums[file_name] = compute_file_digest(directory / file_name)
    metadata.write(directory)
    return metadata


def _finish_run(trainer: Trainer, metadata: RunMetadata, run_directory: Path) -> None:
    metadata.best_epoch = trainer.state.best_epoch
    metadata.seconds = round(trainer.state.seconds, 1)
    write_results(trainer.model, trainer.loader, metadata, trainer.directory)
    remove_temporary_files(trainer.directory)
    publish_run(trainer.directory, run_directory)
    (run_directory / TRAIN_STATE_FILE).unlink(missing_ok=True)


def write_results(
    model: Model, loader: TrainLoader, metadata: RunMetadata, directory: Path
) -> None:
    """Calibrate a trained model, and write its weights, predictions and final metadata.

    Args:
        model: The trained model, in evaluation mode.
        loader: The loader that it was trained with.
        metadata: The run's metadata. It is completed in place.
        directory: Where to write the files.
    """
    write_weights(directory, model.state_dict())
    if model.vocabulary.ngrams:
        write_json(directory / NGRAMS_FILE, dict(model.vocabulary.ngrams))

    examples = loader.split_examples
    calibration, detector = fit_confidence(model, loader.tracks, examples["train"], examples["val"])
    model.head.calibration = calibration
    write_bytes(directory / OOD_DETECTOR_FILE, save(vars(detector)))

    predictions = predict_examples(model, loader.tracks, examples["val"] + examples["test"])
    baseline = loader.task.predict_baseline(predictions, metadata.baseline_predictions)
    write_table(directory / PREDICTIONS_FILE, predictions.assign(baseline=baseline))

    # A timed word is cut out of its clip, so that clip's length is irrelevant.
    whole_clips = [e for e in examples["train"] if not (e.targets and e.timed_words)]
    metadata.max_example_frames = max((e.frame_count for e in whole_clips), default=0)
    metadata.calibration = asdict(calibration)
    metadata.prediction_count = len(predictions)
    metadata.checksums = compute_checksums(directory)
    metadata.write(directory)
