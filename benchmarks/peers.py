"""Training and inference throughput against two peers, on the same architecture and input.

    python benchmarks/peers.py MPC001_CHECKOUT VIPL_CHECKOUT [BATCH]

It needs a prepared GRID. The peers are mpc001's Lipreading_using_Temporal_Convolutional_Networks
and VIPL's learn-an-effective-lip-reading-model-without-pains. Our side is `Trainer.step`, which
also crops, flips and normalizes, while the peers receive preprocessed tensors. They run in a
separate process, so that they do not benefit from our allocator settings.
"""

import argparse
import statistics
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import torch
from torch import Tensor, nn

import lipread_core as lr
from lipread_core.checkpoints.config import load_config
from lipread_core.inference.batch_prediction import decode_batch
from lipread_core.training.plan import TrainingPlan
from lipread_core.utils.allocator import tune_allocator
from lipread_core.utils.device import resolve_device

WARMUP_ROUND_COUNT = 2
TIMED_ROUND_COUNT = 3
IDLE_SECONDS = 0.1
PRESET = "paper-a-mstcn"
# These overrides turn `PRESET` into each peer's architecture.
COMMON_OVERRIDES = {
    "front.dropblock": 0,
    "head.inhibition": False,
    "augment.mixup": 0,
    "dropout": 0.2,
}
OVERRIDES_BY_ARCHITECTURE = {
    "MS-TCN": {
        "front": {"kind": "resnet", "activation": "swish", "final_norm": False},
        "backs.0.activation": "swish",
        "optimiser": "adamw",
    },
    "BiGRU": {"backs.0": {"kind": "bigru", "width": 1024, "layers": 3}},
}
MPC001_TCN_OPTIONS = {
    "num_layers": 4,
    "kernel_size": [3, 5, 7],
    "dropout": 0.2,
    "dwpw": False,
    "width_mult": 1,
}


class Peer(NamedTuple):
    """A published model, ready to train.

    Attributes:
        network: The peer's module.
        compute_logits: Maps frames (B, T, 1, H, W) to logits (B, classes).
        optimizer: The optimizer of its published recipe.
    """

    network: nn.Module
    compute_logits: Callable[[Tensor], Tensor]
    optimizer: torch.optim.Optimizer


@cache
def build_peer(architecture: str, class_count: int) -> Peer:
    """Build a peer's model on the default device, once per process.

    Args:
        architecture: "BiGRU" for VIPL's model, or "MS-TCN" for mpc001's.
        class_count: The number of words.

    Returns:
        The model and its optimizer.
    """
    device = resolve_device().device
    if architecture == "BiGRU":
        from model.model import VideoModel

        network = VideoModel(SimpleNamespace(se=True, border=False, n_class=class_count)).to(device)
        optimizer = torch.optim.Adam(network.parameters(), lr=3e-4, weight_decay=1e-4)
        return Peer(network, network, optimizer)

    from lipreading.model import Lipreading

    network = Lipreading(num_classes=class_count, relu_type="swish", tcn_options=MPC001_TCN_OPTIONS)
    network.to(device)

    def compute_logits(frames: Tensor) -> Tensor:
        lengths = [frames.shape[1]] * len(frames)
        return network(frames.transpose(1, 2), lengths)

    optimizer = torch.optim.AdamW(network.parameters(), lr=3e-4, weight_decay=1e-2)
    return Peer(network, compute_logits, optimizer)


def time_step(step: Callable[[], object]) -> float:
    """Time one step, including the GPU work that it queues.

    Args:
        step: What to call.

    Returns:
        The wall time in seconds.
    """
    time.sleep(IDLE_SECONDS)  # The other process's threads spin for a while after its step.
    start_time = time.perf_counter()
    step()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start_time


def time_peer_step(
    architecture: str, class_count: int, frames: Tensor, is_training: bool, use_autocast: bool
) -> float:
    """Time one step of a peer. It is called in the peers' process.

    Args:
        architecture: See `build_peer`.
        class_count: See `build_peer`.
        frames: A preprocessed batch (B, T, 1, H, W).
        is_training: Include the backward pass and the optimizer step.
        use_autocast: Compute in the device's reduced precision.

    Returns:
        The wall time in seconds.
    """
    warnings.simplefilter("ignore")  # The peers call deprecated torch functions.
    device_config = resolve_device()
    peer = build_peer(architecture, class_count)
    frames = frames.to(device_config.device)
    labels = torch.arange(len(frames), device=frames.device) % class_count

    def run_step() -> None:
        with device_config.autocast(use_autocast), torch.set_grad_enabled(is_training):
            loss = nn.functional.cross_entropy(peer.compute_logits(frames).float(), labels)
        if is_training:
            peer.optimizer.zero_grad()
            loss.backward()
            peer.optimizer.step()

    peer.network.train(is_training)
    return time_step(run_step)


def print_throughput(title: str, durations: dict[str, list[float]], batch_size: int) -> None:
    """Print each implementation's clips per second, and its speedup over the peer in fp32.

    Args:
        title: The architecture and the mode.
        durations: The seconds of each round, warm-up included, by implementation.
        batch_size: The number of clips per step.
    """
    rates = {
        name: batch_size / statistics.median(seconds[WARMUP_ROUND_COUNT:])
        for name, seconds in durations.items()
    }
    cells = [f"{name} {rate:.1f} ({rate / rates['peer']:.2f}×)" for name, rate in rates.items()]
    print(f"{title}, clips/s: {', '.join(cells)}", flush=True)


def benchmark_architecture(architecture: str, batch_size: int, peer_executor: Executor) -> None:
    """Time the peer's step and ours in alternation, in training and then in inference.

    Args:
        architecture: A key of `OVERRIDES_BY_ARCHITECTURE`.
        batch_size: The number of clips per step.
        peer_executor: The peers' process.
    """
    dataset = lr.load_dataset("grid")
    overrides = COMMON_OVERRIDES | OVERRIDES_BY_ARCHITECTURE[architecture]
    config = load_config(PRESET, overrides | {"overfit": batch_size, "batch_size": batch_size})
    with tempfile.TemporaryDirectory() as directory:
        trainer = TrainingPlan(PRESET, config, dataset).build_trainer(Path(directory))
    micro_batches = next(trainer.loader.iter_steps(0))
    batch = micro_batches[0].batch
    frames = batch.preprocess(config.view, torch.device("cpu")).frames
    peer_step = partial(time_peer_step, architecture, len(dataset.vocabulary), frames)

    autocast_by_peer = {"peer": False}
    if trainer.device_config.precision != "fp32":
        autocast_by_peer["peer under autocast"] = True
    steps_by_mode = {
        "training": partial(trainer.step, micro_batches),
        "reading": partial(decode_batch, trainer.model, batch),
    }
    for mode, step in steps_by_mode.items():
        is_training = mode == "training"
        trainer.model.train(is_training)
        durations = defaultdict(list)
        for _ in range(WARMUP_ROUND_COUNT + TIMED_ROUND_COUNT):
            for name, use_autocast in autocast_by_peer.items():
                future = peer_executor.submit(peer_step, is_training, use_autocast)
                durations[name].append(future.result())
            durations["ours"].append(time_step(step))
        print_throughput(f"{architecture} {mode}", durations, batch_size)


def main() -> None:
    """Run the benchmark for both architectures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mpc001_checkout")
    parser.add_argument("vipl_checkout")
    parser.add_argument("batch_size", nargs="?", type=int, default=8)
    arguments = parser.parse_args()

    # A spawned process inherits `sys.path`, but not the allocator settings.
    sys.path[:0] = [arguments.mpc001_checkout, arguments.vipl_checkout]
    tune_allocator()
    print(resolve_device().describe())
    with ProcessPoolExecutor(1, get_context("spawn")) as peer_executor:
        for architecture in OVERRIDES_BY_ARCHITECTURE:
            benchmark_architecture(architecture, arguments.batch_size, peer_executor)


if __name__ == "__main__":
    main()
