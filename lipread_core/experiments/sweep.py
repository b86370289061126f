"""Train many plans in parallel on all cores or GPUs, and reuse their finished runs."""

import contextlib
import hashlib
import logging
import os
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Self

import joblib
import psutil
import torch
from joblib.externals.loky import ProcessPoolExecutor
from tqdm import tqdm

from lipread_core.checkpoints.lookup import list_run_directories
from lipread_core.checkpoints.run_directory import RunDirectory
from lipread_core.training.code_version import compute_code_version, is_loaded_code_current
from lipread_core.training.plan import TrainingPlan
from lipread_core.training.runner import fork_random_state, train_run
from lipread_core.training.trainer import TRAIN_STATE_FILE
from lipread_core.utils.device import DeviceConfig, resolve_device
from lipread_core.utils.errors import BusyError, LipreadError
from lipread_core.utils.logs import log_to_stderr, logger
from lipread_core.utils.names import sanitize_name
from lipread_core.utils.progress import Progress, redirect_progress
from lipread_core.utils.storage import resolve_named_directory
from lipread_core.utils.workers import exit_with_parent

COMPACT_RUNS_PER_GPU = 8  # One compact run uses a GPU for only a small fraction of the time.
LARGE_RUN_BYTES = 12e9  # The memory to reserve for a full-size run on a CPU.
WORKER_START_SECONDS = 6  # A shorter sweep is faster without worker processes.
RETRY_SECONDS = 2
PROGRESS_POLL_SECONDS = 0.5
TIMED_STEP_COUNT = 3
OVERHEAD_FACTOR = 1.3  # The time with loading and validation, relative to the steps alone.


@dataclass(frozen=True)
class SweepOptions:
    """How the runs of a sweep are trained.

    Attributes:
        attempt: See `TrainingPlan.attempt`.
        device_config: Where to train. CUDA without an index uses every GPU.
    """

    attempt: str
    device_config: DeviceConfig

    @classmethod
    def resolve(
        cls, overwrite: bool = False, device: str | None = None, precision: str | None = None
    ) -> Self:
        """Build the options from the arguments of `lr.sweep`.

        Args:
            overwrite: Train finished runs again.
            device: "cpu", "cuda" or "cuda:N". By default, every GPU if there is one.
            precision: "bf16", "fp16" or "fp32". By default, the fastest on the device.

        Returns:
            The options.
        """
        attempt = uuid.uuid4().hex if overwrite else ""
        return cls(attempt, resolve_device(device, precision))

    def apply(self, plan: TrainingPlan) -> TrainingPlan:
        """Apply these options to a plan.

        Args:
            plan: The plan, which is not modified.

        Returns:
            A copy with this `attempt` and `device_config`.
        """
        return replace(plan, attempt=self.attempt, device_config=self.device_config)


def train_plans(plans: Sequence[TrainingPlan]) -> list[RunDirectory]:
    """Train the plans that have no finished run. Repeating an interrupted call resumes it.

    Args:
        plans: What to train. Equal plans share one run. A stored run is reused only if the same
            version of the training code made it.

    Returns:
        The finished run of each plan, in order.
    """
    code_version = compute_code_version()
    pending_plans = _find_pending_plans(plans, code_version)
    if pending_plans:
        worker_count = _count_workers(pending_plans)
        with _use_worker_settings(worker_count):
            estimated_seconds = _estimate_training_seconds(pending_plans) / worker_count
        logger.info(
            f"{len(pending_plans)} of {len(plans)} runs to train, {worker_count} at a time: about "
            f"{tqdm.format_interval(estimated_seconds)}. If it stops, repeat the call to resume."
        )
    while pending_plans:
        is_parallel = worker_count > 1 and estimated_seconds > WORKER_START_SECONDS
        # After an edit, a notebook's kernel may still run the old code. New processes do not.
        if is_parallel or not is_loaded_code_current():
            _train_in_workers(pending_plans, worker_count, code_version)
        else:
            _train_in_process(pending_plans, worker_count, code_version)
        pending_plans = _find_pending_plans(plans, code_version)
        if pending_plans:  # Another sweep holds their locks, and may stop before it finishes them.
            time.sleep(RETRY_SECONDS)
    runs = [run for run in _find_finished_runs(plans, code_version) if run]
    for run in runs:
        # A process that is killed just after it publishes a run leaves this file behind.
        (run.path / TRAIN_STATE_FILE).unlink(missing_ok=True)
    return runs


def _find_pending_plans(plans: Sequence[TrainingPlan], code_version: str) -> list[TrainingPlan]:
    """Return the plans that have no finished run, without duplicates."""
    plans_by_identity = {}
    for plan, run in zip(plans, _find_finished_runs(plans, code_version), strict=True):
        if run is None:
            plans_by_identity[plan.identity] = plan
    return list(plans_by_identity.values())


def build_run_name(plan: TrainingPlan, code_version: str) -> str:
    """Build the name under which a sweep stores a run.

    Args:
        plan: The run's plan.
        code_version: The hash of the training code.

    Returns:
        The preset, the datasets, the seed, and a hash of the plan and the code.
    """
    support_names = "".join(f"+{support.name[:12]}" for support in plan.supports[:3])
    prefix = sanitize_name(f"{plan.preset}-on-{plan.dataset.name[:30]}{support_names}")
    digest = hashlib.sha256(f"{plan.identity}{code_version}".encode()).hexdigest()[:8]
    return f"{prefix}-seed{plan.config.seed}-{digest}"


def _find_finished_runs(
    plans: Sequence[TrainingPlan], code_version: str
) -> list[RunDirectory | None]:
    """Return each plan's run: the one under its sweep name, or else an equal one of any name."""
    runs_by_identity = {}
    for directory in list_run_directories().values():
        with contextlib.suppress(LipreadError):  # A damaged run is ignored and left unchanged.
            stored_run = RunDirectory(directory)
            if stored_run.metadata.code_version == code_version:
                runs_by_identity[stored_run.metadata.identity] = stored_run
    runs = []
    for plan in plans:
        run = _open_sweep_run(plan, code_version)
        if run is None and not plan.attempt:
            run = runs_by_identity.get(plan.identity)
        runs.append(run)
    return runs


def _open_sweep_run(plan: TrainingPlan, code_version: str) -> RunDirectory | None:
    """Return the finished run under the sweep name of `plan`, if it may be reused."""
    try:
        run = RunDirectory(resolve_named_directory("runs", build_run_name(plan, code_version)))
    except LipreadError:  # The run is missing or damaged.
        return None
    return run if plan.attempt in ("", run.metadata.attempt) else None


@contextlib.contextmanager
def _use_worker_settings(worker_count: int) -> Iterator[None]:
    """Within the block, use one worker's share of the cores, and log only warnings and errors."""
    previous_thread_count = torch.get_num_threads()
    previous_level = logger.level
    torch.set_num_threads(max(1, joblib.cpu_count() // worker_count))
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        torch.set_num_threads(previous_thread_count)
        logger.setLevel(previous_level)


def _count_gpus(plan: TrainingPlan) -> int:
    device = plan.device_config.device
    if device.type != "cuda":
        return 0
    return torch.cuda.device_count() if device.index is None else 1


def _count_workers(plans: list[TrainingPlan]) -> int:
    """Return how many of `plans` to train at once, given the GPUs, cores and free memory."""
    plans_by_architecture = {
        (plan.config.view, plan.config.front, plan.config.backs, plan.config.head): plan
        for plan in plans
    }
    with fork_random_state(plans[0]):
        are_compact = all(plan.build_model().is_compact for plan in plans_by_architecture.values())
    gpu_count = _count_gpus(plans[0])
    core_count = joblib.cpu_count()
    if gpu_count:
        max_workers = gpu_count * COMPACT_RUNS_PER_GPU if are_compact else gpu_count
    elif are_compact:
        max_workers = core_count
    else:
        max_workers = max(1, int(psutil.virtual_memory().available // LARGE_RUN_BYTES))
    return min(max_workers, core_count, len(plans))


def _estimate_training_seconds(plans: list[TrainingPlan]) -> float:
    """Estimate the time of all `plans` on one worker. Similar plans share one measurement."""
    measurements: dict[tuple, tuple[float, int]] = {}
    total_seconds = 0.0
    with tempfile.TemporaryDirectory() as directory, fork_random_state(plans[0]):
        for plan in plans:
            key = (plan.preset, bool(plan.supports), plan.config.overfit)
            if key not in measurements:
                measurements[key] = _measure_epoch(plan, Path(directory))
            epoch_seconds, auto_epoch_count = measurements[key]
            epoch_count = auto_epoch_count if plan.config.epochs == "auto" else plan.config.epochs
            total_seconds += epoch_seconds * epoch_count
    return OVERHEAD_FACTOR * total_seconds


def _measure_epoch(plan: TrainingPlan, directory: Path) -> tuple[float, int]:
    """Return the seconds per epoch, extrapolated from a few steps, and the number of epochs."""
    trainer = plan.build_trainer(directory)
    (micro_batches,) = islice(trainer.loader.iter_steps(0), 1)
    step_seconds = []
    for _ in range(TIMED_STEP_COUNT):
        start_time = time.monotonic()
        trainer.step(micro_batches)
        step_seconds.append(time.monotonic() - start_time)
    # The minimum excludes the initialization in the first step.
    return min(step_seconds) * trainer.loader.steps_per_epoch, trainer.loader.epochs


def _train_in_process(plans: list[TrainingPlan], worker_count: int, code_version: str) -> None:
    """Train each unfinished plan that is not locked. The locks divide the work among workers."""
    with _use_worker_settings(worker_count):
        for plan in plans:
            if _open_sweep_run(plan, code_version):
                continue
            with contextlib.suppress(BusyError):
                train_run(plan, build_run_name(plan, code_version), overwrite=True)


def _train_in_workers(plans: list[TrainingPlan], worker_count: int, code_version: str) -> None:
    """Train `plans` in new processes, and kill them all if one fails or this one is interrupted."""
    pool = ProcessPoolExecutor(worker_count, initializer=exit_with_parent, initargs=(os.getpid(),))
    try:
        futures = [
            pool.submit(_run_worker, plans, worker_index, worker_count, code_version)
            for worker_index in range(worker_count)
        ]
        pending_plans = plans
        with Progress("Training", len(plans), "run") as progress:
            while not all(future.done() for future in futures):
                for future in wait(futures, PROGRESS_POLL_SECONDS, FIRST_EXCEPTION).done:
                    future.result()  # Raises the worker's exception, if any.
                pending_plans = [
                    plan for plan in pending_plans if not _open_sweep_run(plan, code_version)
                ]
                finished_count = len(plans) - len(pending_plans)
                progress.advance(finished_count - progress.completed)
        for future in futures:
            future.result()
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()


def _run_worker(
    plans: list[TrainingPlan], worker_index: int, worker_count: int, code_version: str
) -> None:
    gpu_count = _count_gpus(plans[0])
    if gpu_count > 1:
        torch.cuda.set_device(worker_index % gpu_count)
    # Only the parent process draws a progress bar.
    with log_to_stderr(), redirect_progress(lambda *_: None):
        _train_in_process(plans, worker_count, code_version)
