"""Helpers for multi-process training under torchrun. They also work in a single process."""

import atexit
import os
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed as dist

from lipread_core.utils.errors import LipreadError
from lipread_core.utils.logs import logger

Item = TypeVar("Item")
# The other processes wait while the main process evaluates the finished run.
COLLECTIVE_TIMEOUT = timedelta(hours=3)


def initialize_process_group(device: torch.device) -> None:
    """Join torchrun's process group, if there is one, and log only from the main process.

    Args:
        device: The training device. With "cuda", each process of a host takes its own GPU.

    Raises:
        LipreadError: If several processes would share one GPU.
    """
    if not dist.is_torchelastic_launched() or dist.is_initialized():
        return
    if device.type == "cuda":
        process_count = int(os.environ["LOCAL_WORLD_SIZE"])
        gpu_count = torch.cuda.device_count() if device.index is None else 1
        if process_count > gpu_count:
            raise LipreadError(
                f"torchrun started {process_count} processes on this host, and `device` is "
                f"'{device}' (GPU count {gpu_count}): start one process per GPU."
            )
        local_rank = int(os.environ["LOCAL_RANK"])
        torch.cuda.set_device(local_rank if device.index is None else device.index)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=COLLECTIVE_TIMEOUT)
    atexit.register(dist.destroy_process_group)
    if not is_main_process():
        logger.disabled = True


def get_world_size() -> int:
    """Return the number of training processes."""
    return dist.get_world_size() if dist.is_initialized() else 1


def get_rank() -> int:
    """Return the index of this process, from 0."""
    return dist.get_rank() if dist.is_initialized() else 0


def is_main_process() -> bool:
    """Return whether this process has rank 0. Only that process writes files and logs."""
    return get_rank() == 0


def get_shard(items: Sequence[Item]) -> Sequence[Item]:
    """Select this process's contiguous slice of a sequence.

    Args:
        items: A sequence that is equal in every process.

    Returns:
        The shard. The shards of all processes, concatenated in rank order, equal `items`.
    """
    start_index = len(items) * get_rank() // get_world_size()
    stop_index = len(items) * (get_rank() + 1) // get_world_size()
    return items[start_index:stop_index]


def gather_objects(local_object: Item) -> list[Item]:
    """Collect one object from every process. All processes must call this function.

    Args:
        local_object: This process's picklable object.

    Returns:
        The objects of all processes, in rank order.
    """
    objects = [local_object] * get_world_size()
    if get_world_size() > 1:
        dist.all_gather_object(objects, local_object)
    return objects


def run_on_main_process(function: Callable[[], Item]) -> Item:
    """Call a function in the main process only. All processes must call this function.

    Args:
        function: A function with a picklable result. Its exceptions propagate in the main process.

    Returns:
        The result of `function`, in every process.

    Raises:
        SystemExit: In the other processes, if `function` raises.
    """
    if get_world_size() == 1:
        return function()
    try:
        local_result = function() if is_main_process() else None
    except Exception:
        gather_objects((True, None))
        raise
    has_failed, result = gather_objects((False, local_result))[0]
    if has_failed:
        raise SystemExit(1)  # The main process reports the error.
    return result  # type: ignore[return-value]
