"""Time to 90% on GRID's validation words: `python benchmarks/time_to_90.py MPC001_CHECKOUT [RUN]`.

Ours is the `words` recipe, or a finished RUN of it. The peer is mpc001's best model, ResNet-18
with DC-TCN and word boundaries, with its recipe: AdamW at 3e-4, batches of 32, mixup at 0.4, random
crops and flips, and time masks. It is stopped at 20 times our time. Neither time includes loading.
"""

import argparse
import sys
import time
from collections.abc import Iterator

import torch
from torch import Tensor, nn

import lipread_core as lr
from lipread_core.data.augmentation import AugmentConfig
from lipread_core.data.batches import Batch, build_epoch_batches, collate_examples
from lipread_core.data.dataset import Dataset
from lipread_core.data.examples import Example
from lipread_core.data.preprocessing import View
from lipread_core.data.track_cache import TrackCache
from lipread_core.tasks import get_task
from lipread_core.utils.allocator import tune_allocator

TARGET_ACCURACY = 0.9
PEER_TIMEOUT_FACTOR = 20
MAX_EPOCHS = 80
BATCH_SIZE = 32
MIXUP_ALPHA = 0.4
CPU = torch.device("cpu")
VIEW = View(marks="mpc001")
AUGMENT_CONFIG = AugmentConfig(flip=True, shift=4 / 96, time_mask=0.6)
DCTCN_OPTIONS = {
    "block_config": [3] * 4,
    "growth_rate_set": [384] * 4,
    "reduced_size": 512,
    "dropout": 0.2,
    "kernel_size_set": [3, 5, 7],
    "dilation_size_set": [1, 2, 5],
    "squeeze_excitation": True,
}


def _build_peer(class_count: int) -> nn.Module:
    from lipreading.model import Lipreading

    return Lipreading(
        num_classes=class_count,
        relu_type="swish",
        use_boundary=True,
        densetcn_options=DCTCN_OPTIONS,
    )


def _build_word_examples(dataset: Dataset, split: str) -> list[Example]:
    return get_task("words").build_examples(dataset, split, VIEW.longest, dataset.vocabulary)


def _compute_logits(peer: nn.Module, frames: Tensor, boundaries: Tensor) -> Tensor:
    """Map frames (B, T, 1, H, W) in [0, 1] and boundaries (B, T) to logits (B, classes)."""
    normalized_frames = (frames.transpose(1, 2) - VIEW.mean) / VIEW.std
    lengths = [VIEW.window] * len(frames)
    return peer(normalized_frames, lengths, boundaries[..., None])


def _encode_labels(batch: Batch, vocabulary: list[str]) -> Tensor:  # (B,)
    return torch.tensor([vocabulary.index(text) for text in batch.texts])


def _compute_mixup_loss(peer: nn.Module, batch: Batch, labels: Tensor) -> Tensor:
    """Mix each clip with the previous one in the batch, and mix their losses in the same ratio."""
    weight = float(torch.distributions.Beta(MIXUP_ALPHA, MIXUP_ALPHA).sample())
    mixed_frames = torch.lerp(batch.frames.roll(1, 0), batch.frames, weight)
    logits = _compute_logits(peer, mixed_frames, batch.boundaries)
    loss = nn.functional.cross_entropy(logits, labels)
    partner_loss = nn.functional.cross_entropy(logits, labels.roll(1))
    return torch.lerp(partner_loss, loss, weight)


def _iter_training_batches(examples: list[Example], tracks: TrackCache) -> Iterator[Batch]:
    for epoch in range(MAX_EPOCHS):
        for indices in build_epoch_batches(examples, BATCH_SIZE, [epoch]):
            batch = collate_examples([examples[index] for index in indices], tracks, VIEW)
            yield batch.preprocess(VIEW, CPU, AUGMENT_CONFIG)


def _train_peer(peer: nn.Module, dataset: Dataset, timeout_seconds: float) -> tuple[float, float]:
    """Train until the timeout, and return the elapsed seconds and the fractional epoch count."""
    examples = _build_word_examples(dataset, "train")
    tracks = TrackCache(dataset, VIEW)
    tracks.preload(example.row for example in examples)
    optimizer = torch.optim.AdamW(peer.parameters(), lr=3e-4, weight_decay=1e-2)
    example_count = 0
    start_time = time.perf_counter()
    for batch in _iter_training_batches(examples, tracks):
        loss = _compute_mixup_loss(peer, batch, _encode_labels(batch, dataset.vocabulary))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        example_count += len(batch.texts)
        if time.perf_counter() - start_time > timeout_seconds:
            break
    return time.perf_counter() - start_time, example_count / len(examples)


@torch.no_grad()
def _compute_validation_accuracy(peer: nn.Module, dataset: Dataset) -> float:
    peer.eval()
    examples = _build_word_examples(dataset, "val")
    tracks = TrackCache(dataset, VIEW)
    is_correct = []
    for first_index in range(0, len(examples), BATCH_SIZE):
        batch = collate_examples(examples[first_index : first_index + BATCH_SIZE], tracks, VIEW)
        batch = batch.preprocess(VIEW, CPU)
        predicted = _compute_logits(peer, batch.frames, batch.boundaries).argmax(dim=1)
        is_correct.append(predicted == _encode_labels(batch, dataset.vocabulary))
    return float(torch.cat(is_correct).float().mean())


def main() -> None:
    """Print when our run reached the target accuracy, and the peer's accuracy at its timeout."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mpc001_checkout")
    parser.add_argument("run", nargs="?")
    arguments = parser.parse_args()

    sys.path.insert(0, arguments.mpc001_checkout)
    tune_allocator()  # `lr.train` does this too, so the peer's speed is the same with a stored RUN.
    grid = lr.load_dataset("grid")
    torch.manual_seed(0)
    peer = _build_peer(len(grid.vocabulary))

    run = lr.load_run(arguments.run) if arguments.run else lr.train("words", grid)
    target_epoch = run.history[run.history["val_accuracy"] >= TARGET_ACCURACY].iloc[0]
    print(f"Ours: {target_epoch.val_accuracy:.1%} after {target_epoch.seconds:.0f} s", flush=True)

    seconds, epoch_count = _train_peer(peer, grid, PEER_TIMEOUT_FACTOR * target_epoch.seconds)
    accuracy = _compute_validation_accuracy(peer, grid)
    print(f"Peer: {accuracy:.1%} after {seconds:.0f} s ({epoch_count:.2f} epochs)")


if __name__ == "__main__":
    main()
