"""The content of `run.json`. Reading it imports no torch."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from lipread_core.checkpoints.migrations import migrate_metadata
from lipread_core.data.lookup import DatasetDescription
from lipread_core.text.vocabulary import Vocabulary
from lipread_core.utils.storage import (
    RETRAIN_REMEDY,
    read_versioned_json,
    report_corruption,
    write_json,
)

RUN_FORMAT = 2
RUN_METADATA_FILE = "run.json"


class RunMetadata(BaseModel):
    """How a run was made.

    Attributes:
        format: The version of the layout on disk.
        preset: The preset's name, or the family of an imported checkpoint.
        task: The task's name.
        parameter_count: The number of weights.
        hardware: The device and precision of training.
        versions: The versions of this package and of the main libraries.
        config: The training configuration. It stays a mapping until a model is built.
        vocabulary: Without its n-gram counts, which are a file of their own.
        dataset: The training data, or None for an imported run.
        baseline_predictions: The fitted baseline of the task.
        support: The unlabelled datasets of adaptation.
        init: The name of the run that gave the initial weights.
        source: The file name of an imported checkpoint.
        hardest_words: The words that the first epochs were limited to.
        excluded_clips: For "val" and "test", how many examples were left out, by reason.
        too_short_count: The training examples that had too few frames for their CTC label.
        identity: A hash of the configuration, data and initial weights.
        code_version: A hash of the training code, or "" if it is not known.
        attempt: Marks the runs of one forced rerun of a sweep.
        checksums: The SHA-256 of the run's other files, by name.
        calibration: The arguments of `Calibration`, fitted on validation.
        max_example_frames: The length of the longest training clip that was read whole.
        prediction_count: The number of rows in `predictions.csv`.
        best_epoch: The epoch whose weights are stored.
        seconds: The duration of training.
    """

    format: int = RUN_FORMAT
    preset: str
    task: str
    parameter_count: int
    hardware: str
    versions: dict[str, str]
    config: dict[str, Any]
    vocabulary: Vocabulary
    dataset: DatasetDescription | None
    baseline_predictions: dict[str, str]
    support: list[DatasetDescription] = []
    init: str | None = None
    source: str | None = None
    hardest_words: list[str] = []
    excluded_clips: dict[str, dict[str, int]] = {}
    too_short_count: int = 0
    identity: str = ""
    code_version: str = ""
    attempt: str = ""
    checksums: dict[str, str] = {}
    calibration: dict[str, float] | None = None
    max_example_frames: int = 0
    prediction_count: int = 0
    best_epoch: int | None = None
    seconds: float | None = None

    def write(self, directory: Path) -> None:
        """Write `run.json` into `directory`."""
        content = self.model_dump(mode="json", exclude={"vocabulary": {"ngrams"}})
        write_json(directory / RUN_METADATA_FILE, content)


def read_run_metadata(directory: Path) -> RunMetadata:
    """Read, migrate and validate the `run.json` in `directory`. `format` stays the stored one."""
    path = directory / RUN_METADATA_FILE
    with report_corruption(path, RETRAIN_REMEDY):
        content = read_versioned_json(path, RUN_FORMAT)
        if content["format"] == 1:
            content = migrate_metadata(content)
        return RunMetadata.model_validate(content)
