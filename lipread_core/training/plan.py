"""Everything that decides how a run comes out."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from lipread_core.checkpoints.config import Config, apply_overrides
from lipread_core.checkpoints.run_directory import WEIGHTS_FILE, RunDirectory
from lipread_core.checkpoints.weights import initialize_from_imagenet, initialize_from_run
from lipread_core.data.dataset import Dataset
from lipread_core.data.leakage import TrainingRecord
from lipread_core.metrics.confusion import compute_class_metrics
from lipread_core.models.heads.text import TextHead
from lipread_core.models.model import Model
from lipread_core.tasks import get_task
from lipread_core.text.tokenizers import check_round_trip
from lipread_core.training.dataloader import TrainLoader
from lipread_core.training.trainer import Trainer
from lipread_core.utils.device import DeviceConfig, resolve_device
from lipread_core.utils.logs import logger
from lipread_core.utils.storage import compute_file_digest


@dataclass(frozen=True)
class TrainingPlan:
    """The inputs of one training run.

    Attributes:
        preset: The name of the preset that `config` was derived from.
        config: The architecture and the training settings.
        dataset: The labelled data.
        supports: Unlabelled datasets for adaptation.
        init: A run to take the initial weights from.
        hardest_of: A word run whose validation errors say which words are hardest.
        attempt: If set, a sweep reuses a stored run only if it was trained under the same value.
        device_config: Where to train.
    """

    preset: str
    config: Config
    dataset: Dataset
    supports: Sequence[Dataset] = ()
    init: RunDirectory | None = None
    hardest_of: RunDirectory | None = None
    attempt: str = ""
    device_config: DeviceConfig = field(default_factory=resolve_device)

    def __post_init__(self) -> None:
        # A dataset of format 1 gives its own crop, so the run must read new video with that one.
        if not self.dataset.crop.follow_head:
            config = apply_overrides(self.config, {"view.crop.follow_head": False})
            object.__setattr__(self, "config", config)

    @cached_property
    def hardest_words(self) -> list[str]:
        """The tenth of the words with the highest validation error in `hardest_of`."""
        run = self.hardest_of
        if run is None or not run.task.reads_windows:
            return []
        pairs = run.task.build_pairs(run.predictions.query("split == 'val'"))
        worst_first = compute_class_metrics(pairs).query("clips > 0").index
        return worst_first[: math.ceil(len(run.words) / 10)].tolist()

    @cached_property
    def identity(self) -> str:
        """A hash of the configuration, the data and the initial weights."""
        # Keys without an effect are left out, so that they do not tell equal runs apart.
        unused_keys: dict[str, Any] = {}
        if not self.supports:
            unused_keys["adapt"] = True
        if self.config.task is None:
            unused_keys["task"] = True
        if not self.config.augment.compression:
            unused_keys["augment"] = {"compression"}
        if not self.config.view.crop.follow_head:  # Runs of format 1 were hashed without this key.
            unused_keys["view"] = {"crop": {"follow_head"}}
        parts = [
            self.config.model_dump_json(exclude=unused_keys),
            *(dataset.fingerprint for dataset in (self.dataset, *self.supports)),
            compute_file_digest(self.init.get_file(WEIGHTS_FILE)) if self.init else "",
            *self.hardest_words,
        ]
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def build_model(self) -> Model:
        """Build the model on the CPU, with random weights from the current RNG state."""
        vocabulary = self.dataset.build_vocabulary(self.config.ngram_order)
        return get_task(self.config.task_name).build_model(self.config, vocabulary)

    def build_trainer(self, directory: Path) -> Trainer:
        """Seed torch, initialize the model, and return a trainer that writes to `directory`."""
        torch.manual_seed(self.config.seed)
        model = self.build_model()
        if isinstance(model.head, TextHead):
            check_round_trip(model.head.tokenizer, self.dataset.get_split("train")["text"])
        previous_record = TrainingRecord()
        if self.init:
            new_modules = ", ".join(initialize_from_run(model, self.init)) or "none"
            logger.info(f"Starting from {self.init.name}. New modules: {new_modules}.")
            previous_record = self.init.training_record
        elif pretrained_name := getattr(self.config.front, "pretrained", None):
            initialize_from_imagenet(model, pretrained_name)
        model.move_to(self.device_config)
        supports = list(self.supports)
        loader = TrainLoader(
            self.config, model, self.dataset, supports, previous_record, self.hardest_words
        )
        return Trainer(model, loader, directory)
