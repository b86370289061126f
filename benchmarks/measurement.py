"""Timing and memory measurements that several benchmarks share."""

import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

MEMORY_POLL_SECONDS = 0.1


def measure_seconds(function: Callable[[], object], repeat_count: int = 3) -> float:
    """Time a function.

    Args:
        function: What to call.
        repeat_count: The number of calls.

    Returns:
        The median wall time of a call, in seconds.
    """
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)


def measure_process(command: Sequence[str | Path]) -> tuple[float, int]:
    """Run a command, and discard its standard output.

    Args:
        command: The program and its arguments.

    Returns:
        The wall time in seconds, and the peak resident memory in bytes.

    Raises:
        subprocess.CalledProcessError: If the command fails.
    """
    start_time = time.perf_counter()
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    peak_bytes = 0
    while (exit_code := process.poll()) is None:
        peak_bytes = max(peak_bytes, process.memory_info().rss)
        time.sleep(MEMORY_POLL_SECONDS)
    if exit_code:
        raise subprocess.CalledProcessError(exit_code, command)
    return time.perf_counter() - start_time, peak_bytes
