"""After a kill or a full disk at any write, repeating a command gives the uninterrupted result.

A seeded sample of the writes is tried. To try them all:

    LIPREAD_CRASH_POINTS=all pytest tests/integration/test_crash_recovery.py
"""

import errno
import itertools
import os
import random
import re
import shutil
import sys
import threading
from functools import partial

import joblib
import pytest
import torch

import lipread_core as lr
from conftest import TINY_SETTINGS
from download_server import download_server  # noqa: F401
from helpers import write_mouth_corpus
from lipread_core.checkpoints.lookup import list_run_directories
from lipread_core.checkpoints.weights import read_weights
from lipread_core.training.trainer import Trainer
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.storage import compute_file_digest, get_home_directory

WRITE_EVENTS = {"open", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "sqlite3.connect"}
# These hold timings, or SQLite's page layout.
NONDETERMINISTIC_FILES = {"run.json", "history.csv", "cuts.sqlite"}
SAVE_INTERVAL = "lipread_core.training.trainer.SAVE_EVERY_SECONDS"
write_hook = threading.local()


def dispatch_audit_event(event, arguments):
    callback = getattr(write_hook, "callback", None)
    if callback is None or event not in WRITE_EVENTS:
        return
    is_read = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if not is_read and str(arguments[0]).startswith(write_hook.directory):
        write_hook.callback = None  # The callback's writes must not call it recursively.
        try:
            callback(event)
        finally:
            write_hook.callback = callback


sys.addaudithook(dispatch_audit_event)


def run_with_write_hook(command, callback):
    """Run `command`, and call `callback` before each of its writes to the home directory."""
    write_hook.directory = str(get_home_directory())
    write_hook.callback = callback
    try:
        command()
    finally:
        write_hook.callback = None


def run_with_full_disk(command, first_failing_write):
    write_indices = itertools.count()

    def fail_write(event):
        if next(write_indices) >= first_failing_write and event == "open":
            raise OSError(errno.ENOSPC, "No space left on device")

    try:
        run_with_write_hook(command, fail_write)
    except OSError as error:
        assert error.errno == errno.ENOSPC


def hash_home_directory():
    """Return each file's digest by relative path, or None where only its presence is compared."""
    digests = {}
    for path in get_home_directory().rglob("*"):
        if path.is_file() and ".locks" not in path.parts:
            digest = None if path.name in NONDETERMINISTIC_FILES else compute_file_digest(path)
            digests[path.relative_to(get_home_directory()).as_posix()] = digest
    return digests


@pytest.fixture(
    params=["prepare", "prepare-overwrite", "train", "train-overwrite", "sweep", "download"]
)
def command(request, tmp_path, empty_home, monkeypatch):
    monkeypatch.setattr(SAVE_INTERVAL, 0)
    if request.param == "download":
        url = request.getfixturevalue("download_server").url
        return partial(lr.download, "grid", "1,2", url)
    root = write_mouth_corpus(tmp_path / "takes")
    overwrite = request.param.endswith("overwrite")
    if request.param != "prepare":
        lr.prepare("folder", root, cropped=True, val="ann")
    if request.param.startswith("prepare"):
        return partial(lr.prepare, "folder", root, cropped=True, val="bo", overwrite=overwrite)
    settings = TINY_SETTINGS | {"epochs": 2, "batch_size": 2}
    if request.param == "sweep":
        # With one core the sweep trains in this process, where the hook sees its writes.
        monkeypatch.setattr(joblib, "cpu_count", lambda: 1)
        return partial(lr.sweep, "words", "takes", {"a": settings}, seeds=2)
    if overwrite:
        lr.train("words", "takes", settings=TINY_SETTINGS)
    return partial(lr.train, "words", "takes", settings=settings, overwrite=overwrite)


def test_command_resumes_after_kill_or_full_disk(command, tmp_path, monkeypatch):
    get_home_directory().mkdir(exist_ok=True)
    initial_home = shutil.copytree(get_home_directory(), tmp_path / "initial")
    snapshots = []

    def take_snapshot(event):
        # A kill leaves the directory as it is between two writes, with no cleanup.
        snapshots.append(shutil.copytree(get_home_directory(), tmp_path / f"kill{len(snapshots)}"))

    run_with_write_hook(command, take_snapshot)
    expected = hash_home_directory()
    write_indices = range(len(snapshots))
    if os.environ.get("LIPREAD_CRASH_POINTS") != "all":
        write_indices = sorted({*random.Random(0).sample(write_indices, 3), *write_indices[-4::2]})

    for write_index in write_indices:
        monkeypatch.setenv("LIPREAD_HOME", str(snapshots[write_index]))
        for directory in list_run_directories().values():  # Every listed run must load.
            assert directory.parent.name == "shipped" or lr.load_run(directory).model
        command()
        assert hash_home_directory() == expected, f"killed at write {write_index}"

        home_directory = shutil.copytree(initial_home, tmp_path / f"full{write_index}")
        monkeypatch.setenv("LIPREAD_HOME", str(home_directory))
        run_with_full_disk(command, write_index)
        command()
        assert hash_home_directory() == expected, f"disk full at write {write_index}"


def test_nan_loss_keeps_last_finite_weights(drawn_dataset, monkeypatch):
    step = Trainer.step
    expected_weights = {}

    def step_and_inject_nan(trainer, micro_batches):
        if trainer.state.step == 3:
            expected_weights.update(trainer.copy_weights())
        step(trainer, micro_batches)
        if expected_weights:
            trainer.model.head.output.weight.data[0] = torch.nan

    with monkeypatch.context() as patch:
        patch.setattr(SAVE_INTERVAL, 0)
        patch.setattr(Trainer, "step", step_and_inject_nan)
        with pytest.raises(LipreadError, match=r"step 4, on ro/.*of step 3") as error:
            lr.train("words", drawn_dataset, name="diverged", settings=TINY_SETTINGS)
    init_path = re.search(r"`init=(.+?)`", str(error.value))[1]
    for name, weight in read_weights(lr.load_run(init_path).directory).items():
        assert torch.equal(weight, expected_weights[name])
    run = lr.train("words", drawn_dataset, name="restarted", init=init_path, settings=TINY_SETTINGS)
    assert run.metadata.init == "diverged"
