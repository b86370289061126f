"""A run's batches. Each depends only on the seed and its index, so a run can resume anywhere."""

import math
from collections.abc import Collection, Iterator
from itertools import cycle, islice
from typing import NamedTuple

from torch import Tensor

from lipread_core.checkpoints.config import Config
from lipread_core.data.batches import Batch, build_epoch_batches, collate_examples, prefetch_map
from lipread_core.data.dataset import Dataset
from lipread_core.data.examples import Example, merge_overlapping_examples
from lipread_core.data.leakage import TrainingRecord
from lipread_core.data.manifest import SPLITS
from lipread_core.data.sampling import get_balanced_order
from lipread_core.data.support import MatchedTrackCache, SupportSampler
from lipread_core.data.track_cache import CompressedTrackCache, TrackCache
from lipread_core.models.model import Model
from lipread_core.tasks import get_task
from lipread_core.tasks.base import SEEN_IN_TRAINING, TOO_LONG
from lipread_core.utils import distributed
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.logs import logger

MIN_AUTO_EPOCHS = 10
MAX_AUTO_EPOCHS = 80


class MicroBatch(NamedTuple):
    """One process's part of one batch of an optimizer step.

    Attributes:
        examples: The examples in `batch`.
        batch: Their frames and labels, not yet preprocessed.
        support: Support frames (B, T, C, H, W), and the dataset index (B,) of each clip.
        weight: Its share of the step's examples, over all micro-batches and processes.
    """

    examples: list[Example]
    batch: Batch
    support: tuple[Tensor, Tensor] | None
    weight: float


class TrainLoader:
    """Selects a run's examples, and loads its training batches.

    Args:
        config: The training configuration.
        model: The model to train. Its head decides which examples are too short.
        dataset: The labelled data.
        supports: Unlabelled datasets for adaptation.
        previous_record: The clips that the model's initial weights were trained on.
        hardest_words: The words of the first `config.hardest_epochs` epochs.

    Attributes:
        training_record: `previous_record` together with the training split.
        split_examples: The scorable examples of each split.
        excluded_counts: For each split, how many examples were left out, by reason.
        too_short_examples: The training examples with too few frames for their CTC label.
        examples: What is trained on. With `share_frames`, one can hold several words.
        validation_examples: What each validation scores.
    """

    def __init__(
        self,
        config: Config,
        model: Model,
        dataset: Dataset,
        supports: list[Dataset],
        previous_record: TrainingRecord,
        hardest_words: Collection[str] = (),
    ) -> None:
        self.config = config
        self.task = get_task(config.task_name)
        self.dataset = dataset
        self.tracks = TrackCache(dataset, config.view)
        if config.augment.compression:
            self.tracks = CompressedTrackCache(dataset, config.view, config.augment.compression)
        self.thread_count = self.tracks.count_loader_threads(model.device_config.device)
        self.training_record = previous_record.add_dataset(dataset)

        self.split_examples: dict[str, list[Example]] = {}
        self.excluded_counts: dict[str, dict[str, int]] = {}
        for split in SPLITS:
            examples, excluded_counts = self.task.select_scorable_examples(
                dataset, split, config.view.longest, dataset.vocabulary, self.training_record
            )
            self.split_examples[split], self.excluded_counts[split] = examples, excluded_counts
        self._check_splits()

        self.too_short_examples = self._find_too_short_examples(model)
        too_short = set(self.too_short_examples)
        self.examples = [e for e in self.split_examples["train"] if e not in too_short]
        self.validation_examples = self.split_examples["val"]
        if config.overfit:
            self.examples = _select_overfit_examples(self.examples, config.overfit, config.seed)
            self.validation_examples = self.examples
        self.support = self._build_support_sampler(supports) if supports else None

        hardest_examples = [example for example in self.examples if example.label in hardest_words]
        if config.hardest_epochs and not hardest_examples:
            raise LipreadError(
                "hardest_epochs needs `hardest_of`, a word run on the same words: its validation "
                "errors say which are hardest."
            )
        if config.share_frames and self.task.reads_windows:
            self.examples = merge_overlapping_examples(self.examples, config.view.window)
        # Repeated, so that every epoch has the same number of steps.
        self.hardest_examples = list(islice(cycle(hardest_examples), len(self.examples)))

        rows = {example.row for example in self.examples + self.validation_examples}
        test_rows = {example.row for example in self.split_examples["test"]}
        dataset.check_free_space(rows | test_rows, config.view.crop)
        self.tracks.preload(rows)

        batch_count = math.ceil(len(self.examples) / config.batch_size)
        self.steps_per_epoch = math.ceil(batch_count / config.accumulate)
        auto_epochs = round(config.auto_steps / self.steps_per_epoch)
        auto_epochs = min(max(auto_epochs, MIN_AUTO_EPOCHS), MAX_AUTO_EPOCHS)
        self.epochs = auto_epochs if config.epochs == "auto" else config.epochs

    def _check_splits(self) -> None:
        if too_long_count := self.excluded_counts["train"][TOO_LONG]:
            logger.warning(f"{TOO_LONG}: {too_long_count} training clips.")
        for split in "train", "val":
            if self.split_examples[split]:
                continue
            missing = self.task.required_labels
            if self.excluded_counts[split][SEEN_IN_TRAINING]:
                missing = "clips that are new to the model"
            raise LipreadError(
                f"The {split} split of {self.dataset.name!r} has no {missing}: "
                "prepare it again with more recordings, or other `val` and `test` speakers."
            )

    def _find_too_short_examples(self, model: Model) -> list[Example]:
        examples = self.split_examples["train"]
        too_short = []
        for example in examples:
            frame_count = self.config.view.window if example.targets else example.frame_count
            if frame_count < model.head.count_required_frames(example.label):
                too_short.append(example)
        if not too_short:
            return []
        names = ", ".join(self.dataset.clips["id"][[example.row for example in too_short[:10]]])
        problem = f"{len(too_short)} clips have too few frames for their CTC label ({names})"
        if len(too_short) == len(examples):
            raise LipreadError(f"All {problem}: use head.tokens=words, or a longer view.window.")
        logger.warning(f"{problem}. They are left out of training.")
        return too_short

    def _build_support_sampler(self, supports: list[Dataset]) -> SupportSampler:
        view, adapt = self.config.view, self.config.adapt
        sources = [MatchedTrackCache(other, view, self.dataset, adapt.zoom) for other in supports]
        clip_count = adapt.clips or len(self.examples)
        sampler = SupportSampler(sources, self.dataset, clip_count, self.config.seed)
        for index, support in enumerate(supports):
            rows = {row for source_index, row, *_ in sampler.segments if source_index == index}
            support.check_free_space(rows, view.crop)
        return sampler

    def iter_steps(self, epoch: int, skipped_steps: int = 0) -> Iterator[list[MicroBatch]]:
        """Yield the micro-batches of each optimizer step of an epoch.

        Args:
            epoch: The epoch's index, from 0.
            skipped_steps: How many of its first steps to leave out, when resuming.
        """
        config = self.config
        pool = self.hardest_examples if epoch < config.hardest_epochs else self.examples
        batches = build_epoch_batches(pool, config.batch_size, [config.seed, epoch])

        def load_step(first_batch: int) -> list[MicroBatch]:
            step_batches = batches[first_batch : first_batch + config.accumulate]
            step_size = sum(map(len, step_batches))
            micro_batches = []
            for batch_index, indices in enumerate(step_batches, start=first_batch):
                examples = [pool[index] for index in indices]
                seed = [config.seed, epoch, batch_index + 1]
                micro_batches.append(self._load_micro_batch(examples, seed, step_size))
            return micro_batches

        first_batches = range(skipped_steps * config.accumulate, len(batches), config.accumulate)
        return prefetch_map(load_step, first_batches, self.thread_count)

    def _load_micro_batch(
        self, batch_examples: list[Example], seed: list[int], step_size: int
    ) -> MicroBatch:
        shard = distributed.get_shard(batch_examples)
        # A process with no part in a small batch must still take the step, at zero weight.
        examples = list(shard or batch_examples[:1])
        if not distributed.is_main_process():
            seed = [*seed, 0, distributed.get_rank()]
        batch = collate_examples(examples, self.tracks, self.config.view, self.config.augment, seed)
        support = None
        if self.support:
            clip_count, frame_count = batch.frames.shape[:2]
            support = self.support.sample_batch(clip_count, frame_count, [*seed, 1])
        return MicroBatch(examples, batch, support, len(shard) / step_size)


def _select_overfit_examples(examples: list[Example], count: int, seed: int) -> list[Example]:
    """Return `count` examples, balanced over the labels, and from different clips if possible.

    The windows of neighbouring words are nearly the same input with different labels, so a sound
    model could fail to memorize both.
    """
    first_indices, repeat_indices = [], []
    used_rows = set()
    for index in get_balanced_order([example.label for example in examples], seed):
        row = examples[index].row
        if row in used_rows:
            repeat_indices.append(index)
        else:
            first_indices.append(index)
        used_rows.add(row)
    selected_indices = (first_indices + repeat_indices)[:count]
    return [examples[index] for index in sorted(selected_indices)]
