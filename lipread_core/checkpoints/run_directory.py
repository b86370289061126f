"""A run's files on disk. Reading its results needs neither torch nor the videos."""

import hashlib
import shutil
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import pandas as pd

from lipread_core.checkpoints.lookup import (
    SHIPPED_RUNS_DIRECTORY,
    find_run_directory,
    get_backup_directory,
    list_unfinished_directories,
)
from lipread_core.checkpoints.metadata import RUN_METADATA_FILE, read_run_metadata
from lipread_core.checkpoints.migrations import FORMAT_1_FILE_NAMES
from lipread_core.data.leakage import IDENTITY_TYPES, TrainingRecord
from lipread_core.tasks import get_task
from lipread_core.utils.csv_io import read_table, write_table
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.storage import (
    RETRAIN_REMEDY,
    compute_file_digest,
    move_path,
    report_corruption,
    write_bytes,
)

WEIGHTS_FILE = "weights.safetensors"
HISTORY_FILE = "history.csv"
PREDICTIONS_FILE = "predictions.csv"
NGRAMS_FILE = "ngrams.json"
OOD_DETECTOR_FILE = "ood_detector.safetensors"
TRAINING_DIGESTS_FILE = "trained_on.txt"
TRAINING_CLIPS_FILE = "training_clips.csv"
# The tables have no checksum, so that saving one from a spreadsheet does no harm.
CHECKSUMMED_FILES = (
    WEIGHTS_FILE,
    OOD_DETECTOR_FILE,
    NGRAMS_FILE,
    TRAINING_DIGESTS_FILE,
    TRAINING_CLIPS_FILE,
)
TEXT_COLUMNS = ["clip", "speaker", "split", "truth", "predicted", "alternatives", "baseline"]
NUMERIC_COLUMNS = ["start", "end", "confidence", "rank", "loss"]


class RunDirectory:
    """The files of a trained or imported run.

    Args:
        path: The directory that holds `run.json`.

    Attributes:
        name: The directory's name.
        metadata: The content of `run.json`.
        task: The run's task.
        words: The words that its model can answer with.
        max_frames: The most frames that its model reads at once.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.name
        self.metadata = read_run_metadata(path)
        self.task = get_task(self.metadata.task)
        self.words = self.task.get_classes(self.metadata.vocabulary)
        with report_corruption(path / RUN_METADATA_FILE, RETRAIN_REMEDY):
            window = int(self.metadata.config["view"]["window"])
        self.max_frames = self.task.get_max_frames(self.metadata.max_example_frames, window)

    @property
    def is_shipped(self) -> bool:
        """Whether the run is part of the package."""
        return self.path.parent == SHIPPED_RUNS_DIRECTORY

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row for each validation and test example. An imported run has none."""
        path = self.get_file(PREDICTIONS_FILE)
        with report_corruption(path, RETRAIN_REMEDY):
            table = read_predictions(path)
            # A truncated file can still be valid CSV.
            if len(table) < max(1, self.metadata.prediction_count):
                raise ValueError("rows are missing")
            required_cells = table[TEXT_COLUMNS + NUMERIC_COLUMNS].drop(columns="loss")
            if required_cells.isna().any(axis=None) or (table["baseline"] == "").any():
                raise ValueError("cells are missing")
            self.task.check_predictions(table)
        return table

    @cached_property
    def history(self) -> pd.DataFrame:
        """A row for each epoch: the losses, and the validation scores where they were computed."""
        return read_history(self.get_file(HISTORY_FILE))

    @cached_property
    def training_record(self) -> TrainingRecord:
        """The clips that this run, or a run that it started from, was trained on."""
        with report_corruption(self.path / TRAINING_DIGESTS_FILE, RETRAIN_REMEDY):
            digests = frozenset(self.read_file(TRAINING_DIGESTS_FILE).decode().split())
        if TRAINING_CLIPS_FILE not in self.metadata.checksums:  # Imported, or of version 0.1.0.
            return TrainingRecord(digests)
        self.read_file(TRAINING_CLIPS_FILE)  # Verifies the checksum.
        identities = read_table(self.get_file(TRAINING_CLIPS_FILE)).astype(IDENTITY_TYPES)
        return TrainingRecord(digests, identities)

    def describe_training_data(self) -> str:
        """Return a phrase such as "grid (1 speaker, 51 words)"."""
        dataset = self.metadata.dataset
        if dataset is None:
            return "data that is not recorded, as it was imported"
        details = f"{len(self.words)} words"
        if dataset.speakers:
            noun = "speaker" if dataset.speakers == 1 else "speakers"
            details = f"{dataset.speakers} {noun}, {details}"
        return f"{'drawn faces' if dataset.is_drawn else dataset.name} ({details})"

    def get_file(self, name: str) -> Path:
        """Return the path of the run's file `name`, such as `WEIGHTS_FILE`, which must exist."""
        if self.metadata.format == 1:
            name = FORMAT_1_FILE_NAMES.get(name, name)
        if not (self.path / name).is_file():
            raise LipreadError(f"The run {self.name!r} has no {name}: restore it, or train again.")
        return self.path / name

    def read_file(self, name: str) -> bytes:
        """Return the content of the run's file `name`, verified by its checksum if it has one."""
        path = self.get_file(name)
        content = path.read_bytes()
        expected_checksum = self.metadata.checksums.get(path.name)
        if expected_checksum and hashlib.sha256(content).hexdigest() != expected_checksum:
            raise LipreadError(f"{path} is damaged: restore it, or {RETRAIN_REMEDY}.")
        return content


def compute_checksums(directory: Path) -> dict[str, str]:
    """Return the SHA-256 of each of `CHECKSUMMED_FILES` that exists in `directory`."""
    paths = [directory / name for name in CHECKSUMMED_FILES]
    return {path.name: compute_file_digest(path) for path in paths if path.exists()}


def write_training_record(directory: Path, record: TrainingRecord) -> None:
    """Write the files behind `RunDirectory.training_record` into `directory`."""
    write_bytes(directory / TRAINING_DIGESTS_FILE, "\n".join(sorted(record.digests)).encode())
    write_table(directory / TRAINING_CLIPS_FILE, record.identities)


def read_predictions(path: Path) -> pd.DataFrame:
    """Read a table of predictions from `path`, with numbers in its numeric columns."""
    table = read_table(path, RETRAIN_REMEDY)
    with report_corruption(path, RETRAIN_REMEDY):
        for column in table.columns.intersection(NUMERIC_COLUMNS):
            table[column] = pd.to_numeric(table[column])
    return table


def read_history(path: Path) -> pd.DataFrame:
    """Read the `history.csv` at `path`."""
    with report_corruption(path, RETRAIN_REMEDY):
        return pd.read_csv(path, dtype=float).astype({"epoch": int, "loss": float})


def read_histories(names: list[str]) -> pd.DataFrame:
    """Return the histories of the runs `names` and of all unfinished runs, with a `run` column."""
    tables = [pd.DataFrame()]
    for name in names:
        path = find_run_directory(name) / HISTORY_FILE
        if path.exists():  # An imported run has none.
            tables.append(read_history(path).assign(run=name))
    for name, directory in list_unfinished_directories().items():
        with suppress(LipreadError):  # It has just begun, has just finished, or is damaged.
            tables.append(read_history(directory / HISTORY_FILE).assign(run=f"{name} (unfinished)"))
    return pd.concat(tables, ignore_index=True)


def publish_run(unfinished_directory: Path, run_directory: Path) -> None:
    """Move a finished run to `run_directory`. A run that it replaces stays listed until then."""
    if run_directory.exists():
        backup_directory = get_backup_directory(run_directory.name)
        backup_directory.parent.mkdir(exist_ok=True)
        move_path(run_directory, backup_directory)
    run_directory.parent.mkdir(exist_ok=True)
    move_path(unfinished_directory, run_directory)
    recover_replaced_run(run_directory)


def recover_replaced_run(run_directory: Path) -> None:
    """Delete the run that `publish_run` replaced, or restore it if that was interrupted."""
    backup_directory = get_backup_directory(run_directory.name)
    if backup_directory.exists() and not run_directory.exists():
        move_path(backup_directory, run_directory)
    shutil.rmtree(backup_directory, ignore_errors=True)
