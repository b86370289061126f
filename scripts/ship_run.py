"""Copy a finished run into the package: `python scripts/ship_run.py RUN NAME`.

Weights are stored in fp16 to keep the package small. The calibration and the predictions are
computed again from those weights and from the dataset as it is prepared here, with its crop, so
that they are what a user gets.
"""

import shutil
import sys

import lipread_core as lr
from lipread_core.checkpoints.config import Config, apply_overrides
from lipread_core.checkpoints.lookup import SHIPPED_RUNS_DIRECTORY
from lipread_core.checkpoints.metadata import RUN_FORMAT
from lipread_core.checkpoints.migrations import FORMAT_1_FILE_NAMES
from lipread_core.checkpoints.run_directory import compute_checksums, write_training_record
from lipread_core.checkpoints.weights import write_weights
from lipread_core.data.leakage import TrainingRecord
from lipread_core.training.dataloader import TrainLoader
from lipread_core.training.runner import write_results


def ship_run(run_name: str, shipped_name: str) -> None:
    """Store the run `run_name` in the package as `shipped_name`."""
    run = lr.load_run(run_name)
    metadata, model = run.metadata.model_copy(), run.model
    if metadata.dataset is None:
        raise SystemExit(f"{run_name} was imported, so it has no validation data to calibrate on.")
    dataset = lr.load_dataset(metadata.dataset.name)
    stored_config = Config.model_validate(metadata.config)
    config = apply_overrides(stored_config, {"view.crop.follow_head": dataset.crop.follow_head})
    metadata.config = config.model_dump(mode="json")
    metadata.dataset = dataset.describe()
    model.config = config
    # A shipped run was trained on this dataset alone, so its record can be rebuilt.
    record = TrainingRecord() if run.directory.is_shipped else run.directory.training_record
    loader = TrainLoader(config, model, dataset, [], record, metadata.hardest_words)

    # Biases and normalization statistics are small, and stay in fp32.
    weights = {
        key: tensor.half() if tensor.dim() > 1 else tensor
        for key, tensor in model.state_dict().items()
    }
    model.load_state_dict(weights)

    directory = SHIPPED_RUNS_DIRECTORY / shipped_name
    if run.path != directory.resolve():
        shutil.copytree(run.path, directory, dirs_exist_ok=True)
    for file_name in FORMAT_1_FILE_NAMES.values():
        (directory / file_name).unlink(missing_ok=True)
    metadata.format = RUN_FORMAT
    write_training_record(directory, loader.training_record)
    write_results(model, loader, metadata, directory)
    write_weights(directory, weights)
    metadata.checksums = compute_checksums(directory)
    metadata.write(directory)
    print(lr.evaluate(directory, split="val"))


if __name__ == "__main__":
    ship_run(*sys.argv[1:])
