"""Paper A's network at full size: `python benchmarks/paper_size.py`. It needs a prepared GRID."""

import tempfile
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import lipread_core as lr
from lipread_core.attribution.explanation import explain_sample
from lipread_core.checkpoints.config import load_config
from lipread_core.data import track_cache
from lipread_core.inference.samples import load_dataset_sample
from lipread_core.training.dataloader import MicroBatch
from lipread_core.training.plan import TrainingPlan
from lipread_core.training.trainer import Trainer
from lipread_core.utils.allocator import tune_allocator
from lipread_core.utils.device import resolve_device
from measurement import measure_seconds

PRESET = "paper-a-mstcn"
CLIP_COUNT = 192
BATCH_SIZE = 16
WARMUP_STEP_COUNT = 3
WORD_SPAN_SECONDS = (1.18, 1.36)  # The part of the first clip that is explained.


def _benchmark_epoch(title: str, trainer: Trainer, steps: Iterable[list[MicroBatch]]) -> None:
    start_time = time.perf_counter()
    for micro_batches in steps:
        trainer.step(micro_batches)
    print(f"{title}: {CLIP_COUNT / (time.perf_counter() - start_time):.1f} clips/s")


def main() -> None:
    """Time training with and without loading, and then one saliency map."""
    tune_allocator()
    dataset = lr.load_dataset("grid")
    print(resolve_device().describe())
    # Decode every clip from its stored track, as for a corpus that does not fit in memory.
    track_cache.MAX_CACHE_BYTES = 0
    config = load_config(PRESET, {"overfit": CLIP_COUNT, "batch_size": BATCH_SIZE})
    with tempfile.TemporaryDirectory() as directory:
        trainer = TrainingPlan(PRESET, config, dataset).build_trainer(Path(directory))

    preloaded_steps = list(trainer.loader.iter_steps(0))
    for micro_batches in preloaded_steps[:WARMUP_STEP_COUNT]:
        trainer.step(micro_batches)
    _benchmark_epoch("bare steps", trainer, preloaded_steps)
    _benchmark_epoch("an epoch from stored tracks", trainer, trainer.loader.iter_steps(1))

    model = trainer.model.eval().requires_grad_(False)
    sample = load_dataset_sample(dataset, 0, config, *WORD_SPAN_SECONDS, "")
    print(f"saliency: {measure_seconds(partial(explain_sample, model, sample, 'saliency')):.2f} s")


if __name__ == "__main__":
    main()
