"""Terminate worker processes when their parent exits."""

import os
import threading
import time
from contextlib import suppress

import psutil

POLL_SECONDS = 0.5


def exit_with_parent(parent_pid: int) -> None:
    """Start a daemon thread that terminates this process when its parent exits or is killed.

    Args:
        parent_pid: The process id of the parent.
    """

    def wait_for_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()
