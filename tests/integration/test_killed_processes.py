"""A killed process leaves neither workers nor locks behind."""

import errno
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from helpers import write_mouth_corpus

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and locks")


SCRIPT_WITHOUT_FLOCK = f"""
import fcntl, os, socket, sys
def flock(*_):
    raise OSError({errno.ENOSYS}, "Function not implemented")
fcntl.flock = flock
socket.gethostname = lambda: sys.argv[2]
if sys.argv[2] == "killed-host":
    os.fsync = lambda _: os._exit(9)
import lipread_core as lr
lr.prepare("folder", sys.argv[1], cropped=True)
"""


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@posix_only
@pytest.mark.skipif(os.cpu_count() < 2, reason="one core starts no workers")
@pytest.mark.parametrize("signal_number", [signal.SIGTERM, 9])
def test_terminated_prepare_leaves_no_workers(empty_home, signal_number):
    with psutil.Popen([sys.executable, "-m", "lipread_core", "prepare", "drawn"]) as process:
        assert wait_until(lambda: any(empty_home.glob("datasets/drawn/tracks/*/*.mp4")))
        workers = process.children(recursive=True)
        process.send_signal(signal_number)
    wait_until(lambda: not any(map(is_alive, workers)), timeout=15)
    orphans = list(filter(is_alive, workers))
    for worker in orphans:
        worker.kill()
    assert workers and not orphans


@posix_only
def test_lock_of_killed_process_is_released_without_flock(tmp_path, empty_home):
    command = [
        sys.executable,
        "-c",
        SCRIPT_WITHOUT_FLOCK,
        write_mouth_corpus(tmp_path / "takes", takes=1),
    ]
    assert subprocess.run([*command, "killed-host"]).returncode == 9
    assert subprocess.run([*command, "other-host"]).returncode == 0
