"""The training loop. It knows no task: the model owns its loss, and the task its metrics."""

import functools
import io
import math
import time
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from lipread_core.checkpoints.migrations import migrate_train_state
from lipread_core.checkpoints.run_directory import HISTORY_FILE
from lipread_core.checkpoints.weights import write_weights
from lipread_core.data.augmentation import preprocess_frames
from lipread_core.inference.batch_prediction import predict_examples
from lipread_core.models.fast_paths import apply_fast_paths
from lipread_core.models.model import Model
from lipread_core.training.dataloader import MicroBatch, TrainLoader
from lipread_core.training.objective import Objective
from lipread_core.training.optimizers import build_optimizer, compute_learning_rate
from lipread_core.utils import distributed
from lipread_core.utils.allocator import tune_allocator
from lipread_core.utils.csv_io import write_table
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.logs import logger
from lipread_core.utils.progress import Progress
from lipread_core.utils.storage import report_corruption, write_bytes

TRAIN_STATE_FILE = "state.pt"
SAVE_EVERY_SECONDS = 20.0
MAX_NAMED_CLIPS = 8


@dataclass
class TrainState:
    """A run's progress, apart from its weights and its optimizer.

    Attributes:
        step: The number of optimizer steps taken.
        seconds: The training time so far.
        losses: Each loss, summed over the steps of the current epoch.
        history: A row for each finished epoch.
        best_key: The task's selection key of `best_epoch`.
        best_epoch: The epoch to keep, from 1.
        best_weights: Its state dict, on the CPU.
    """

    step: int = 0
    seconds: float = 0
    losses: dict[str, float] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)
    best_key: tuple[float, ...] = (-math.inf,)
    best_epoch: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)


class Trainer:
    """Trains one model, in one process or in each of torchrun's. It tunes the allocator.

    Args:
        model: The model, on its device.
        loader: The batches, the task and the configuration.
        directory: Where to write the history and the state to resume from.
    """

    def __init__(self, model: Model, loader: TrainLoader, directory: Path) -> None:
        tune_allocator()
        self.model = model
        self.loader = loader
        self.directory = directory
        self.config = loader.config
        self.device_config = model.device_config
        self.total_steps = loader.epochs * loader.steps_per_epoch
        self.state = TrainState()

        model.frontend.requires_grad_(not self.config.freeze_front)
        self._set_train_mode()
        support_count = len(loader.support.sources) if loader.support else 0
        self.objective = Objective(model, self.config, support_count).to(self.device_config.device)
        apply_fast_paths(self.objective)
        self.optimizer = build_optimizer(self.objective, self.config, self.device_config.precision)
        uses_fp16 = self.device_config.precision == "fp16"
        self.scaler = torch.amp.GradScaler(self.device_config.device.type, enabled=uses_fp16)
        self._parallel_objective: nn.Module = self.objective
        if torch.distributed.is_initialized():
            self._parallel_objective = DistributedDataParallel(
                self.objective, find_unused_parameters=True
            )
        # The last step at which every weight was finite, and those weights.
        self._finite_step = 0
        self._finite_weights: dict[str, Tensor] = {}

    def fit(self) -> None:
        """Train to the last epoch, and leave the model in evaluation mode at the selected one."""
        state = self.state
        steps_per_epoch = self.loader.steps_per_epoch
        start_time = time.monotonic() - state.seconds
        last_save_time = time.monotonic()
        self._finite_step, self._finite_weights = state.step, self.copy_weights()
        with Progress("Training", self.total_steps, "step", state.step) as progress:
            while state.step < self.total_steps:
                epoch, completed_steps = divmod(state.step, steps_per_epoch)
                for micro_batches in self.loader.iter_steps(epoch, completed_steps):
                    self.step(micro_batches)
                    state.seconds = time.monotonic() - start_time
                    is_epoch_end = state.step % steps_per_epoch == 0
                    progress.advance(note=self._finish_epoch() if is_epoch_end else "")
                    is_save_due = time.monotonic() - last_save_time > SAVE_EVERY_SECONDS
                    is_last_step = state.step == self.total_steps
                    if distributed.is_main_process() and (is_save_due or is_last_step):
                        self._save_state(micro_batches)
                        last_save_time = time.monotonic()
        self.model.load_state_dict(state.best_weights)
        self.model.eval()

    def step(self, micro_batches: list[MicroBatch]) -> None:
        """Take one optimizer step, on the accumulated gradients of `micro_batches`."""
        state = self.state
        # Augmentation and dropout depend only on the seed and the step, so resuming is exact.
        seed = [self.config.seed, state.step]
        if not distributed.is_main_process():
            seed.append(distributed.get_rank())
        torch.manual_seed(np.random.SeedSequence(seed).generate_state(1)[0])
        for group in self.optimizer.param_groups:
            group["lr"] = compute_learning_rate(self.config, state.step, self.total_steps)

        step_losses: dict[str, Tensor] = {}
        for micro_batch in micro_batches:
            losses = self._backpropagate(micro_batch, synchronize=micro_batch is micro_batches[-1])
            for name, loss in losses.items():
                step_losses[name] = step_losses.get(name, 0) + micro_batch.weight * loss.detach()
        if self.config.clip_norm:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.objective.parameters(), self.config.clip_norm)

        loss_vector = torch.stack(list(step_losses.values()))
        if torch.distributed.is_initialized():
            torch.distributed.all_reduce(loss_vector)
        loss_values = loss_vector.tolist()
        if not math.isfinite(sum(loss_values)):
            rows_by_process = distributed.gather_objects(_list_rows(micro_batches))
            self._raise_not_finite(state.step + 1, [r for rows in rows_by_process for r in rows])
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        state.step += 1
        for name, value in zip(step_losses, loss_values, strict=True):
            state.losses[name] = state.losses.get(name, 0) + value

    def _backpropagate(self, micro_batch: MicroBatch, synchronize: bool) -> dict[str, Tensor]:
        """Add the gradient of one micro-batch, and return its losses."""
        view, augment, device = self.config.view, self.config.augment, self.device_config.device
        support = None
        if micro_batch.support:
            support_frames, dataset_indices = micro_batch.support
            support_frames = preprocess_frames(support_frames.to(device), view, augment)
            support = support_frames, dataset_indices.to(device)
        batch = micro_batch.batch.preprocess(view, device, augment)
        objective = self._parallel_objective
        defers_sync = isinstance(objective, DistributedDataParallel) and not synchronize
        with objective.no_sync() if defers_sync else nullcontext():  # type: ignore[operator]
            with self.device_config.autocast():
                losses = objective(batch, support, self.state.step / self.total_steps)
            # DDP averages the gradients over the processes, and the weights already sum to 1.
            weight = micro_batch.weight * distributed.get_world_size()
            total_loss = functools.reduce(torch.add, losses.values())
            self.scaler.scale(weight * total_loss).backward()
        return losses

    def copy_weights(self) -> dict[str, Tensor]:
        """Return a copy of the model's state dict on the CPU."""
        return {key: tensor.to("cpu", copy=True) for key, tensor in self.model.state_dict().items()}

    def _raise_not_finite(self, step: int, rows: list[int]) -> NoReturn:
        if not distributed.is_main_process():
            raise SystemExit(1)
        clip_ids = self.loader.dataset.clips["id"][rows]
        names = ", ".join(clip_ids[:MAX_NAMED_CLIPS])
        if len(clip_ids) > MAX_NAMED_CLIPS:
            names += f" and {len(clip_ids) - MAX_NAMED_CLIPS} more"
        write_weights(self.directory, self._finite_weights)
        raise LipreadError(
            f"The loss or a weight is not a number at step {step}, on {names}: lower "
            f"learning_rate, or set clip_norm. The last finite weights, of step "
            f"{self._finite_step}, are kept: `init={self.directory}` starts from them, under "
            "another `name`."
        )

    def _set_train_mode(self) -> None:
        self.model.train()
        # The BatchNorm statistics of a frozen frontend must not drift.
        self.model.frontend.train(not self.config.freeze_front)

    def _finish_epoch(self) -> str:
        """Validate if that is due, and extend the history. Return a note for the progress bar."""
        state = self.state
        steps_per_epoch = self.loader.steps_per_epoch
        epoch = state.step // steps_per_epoch
        row = {"epoch": epoch, "seconds": round(state.seconds, 1)}
        row["learning_rate"] = self.optimizer.param_groups[0]["lr"]
        row |= {name: total / steps_per_epoch for name, total in state.losses.items()}
        note = ""
        if (self.loader.epochs - epoch) % self.config.validate_every == 0:
            scores = self._validate(epoch)
            row |= {f"val_{name}": value for name, value in scores.items()}
            metric = self.loader.task.primary_metric
            note = f"epoch {epoch}/{self.loader.epochs}, validation {metric} {scores[metric]:.1%}"
        state.history.append(row)
        state.losses = {}
        if distributed.is_main_process():
            write_table(self.directory / HISTORY_FILE, pd.DataFrame(state.history))
        return note

    def _validate(self, epoch: int) -> dict[str, float]:
        """Score the model on validation, and remember its weights if this epoch is selected."""
        task, state = self.loader.task, self.state
        self.model.eval()
        predictions = self._predict_validation()
        self._set_train_mode()
        # Every model starts with a constant output, so a collapse counts after a third of the run.
        if 3 * epoch >= self.loader.epochs and (warning := task.describe_collapse(predictions)):
            logger.warning(f"{self.directory.name}, epoch {epoch}: {warning}")
        scores = task.compute_validation_scores(predictions)
        key = task.get_selection_key(scores)
        if key > state.best_key or self.config.keep == "last":
            state.best_key, state.best_epoch, state.best_weights = key, epoch, self.copy_weights()
        return scores

    def _predict_validation(self) -> pd.DataFrame:
        """Each process predicts its shard, with the main process's BatchNorm statistics."""
        if distributed.get_world_size() > 1:
            for buffer in self.model.buffers():
                torch.distributed.broadcast(buffer, 0)
        shard = distributed.get_shard(self.loader.validation_examples)
        table = None
        if shard:
            table = predict_examples(
                self.model, self.loader.tracks, shard, allow_low_precision=True
            )
        return pd.concat(distributed.gather_objects(table), ignore_index=True)

    def _save_state(self, micro_batches: list[MicroBatch]) -> None:
        weights = self.copy_weights()
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            self._raise_not_finite(self.state.step, _list_rows(micro_batches))
        self._finite_step, self._finite_weights = self.state.step, weights
        content = {
            "objective": self.objective.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict(),
            "train_state": vars(self.state),
        }
        # Serialize in memory first, because torch.save hides the cause when a disk is full.
        buffer = io.BytesIO()
        torch.save(content, buffer)
        write_bytes(self.directory / TRAIN_STATE_FILE, buffer.getvalue())

    def restore(self) -> None:
        """Continue from the saved state in the trainer's directory, if there is one."""
        path = self.directory / TRAIN_STATE_FILE
        if not path.exists():
            return
        with report_corruption(path, "delete it to train from the start"):
            content = torch.load(path, map_location="cpu", weights_only=True)
            if "train_state" not in content:
                content = migrate_train_state(content, self.objective, self.model, self.optimizer)
            self.objective.load_state_dict(content["objective"])
            self.optimizer.load_state_dict(content["optimizer"])
            if content["scaler"]:  # Empty if the run began in another precision than fp16.
                self.scaler.load_state_dict(content["scaler"])
            self.state = TrainState(**content["train_state"])


def _list_rows(micro_batches: list[MicroBatch]) -> list[int]:
    return [example.row for micro_batch in micro_batches for example in micro_batch.examples]
