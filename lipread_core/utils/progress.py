"""Report the progress of long operations, as a bar on standard error or through a callback."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Self

from tqdm.auto import tqdm

from lipread_core.utils.logs import logger

ProgressCallback = Callable[[float, str], object]  # Receives (completed fraction, description).
_callback: ContextVar[ProgressCallback | None] = ContextVar("progress_callback", default=None)


@contextmanager
def redirect_progress(callback: ProgressCallback) -> Iterator[None]:
    """Send the progress of every operation inside the block to a callback, and draw no bars.

    Args:
        callback: Called with the completed fraction and a description, at most once per percent.
    """
    token = _callback.set(callback)
    try:
        yield
    finally:
        _callback.reset(token)


class Progress:
    """A context manager that reports the progress of one operation.

    Args:
        description: The name of the operation, such as "Training".
        total: The number of units in the operation, or 0 if it is unknown.
        unit: The name of a unit, such as "clip". "B" displays byte counts with SI prefixes.
        completed: The number of units already completed, when an operation resumes.
    """

    def __init__(self, description: str, total: int, unit: str, completed: int = 0) -> None:
        self.description = description
        self.total = total
        self.completed = completed
        self.callback = _callback.get()
        is_interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
        self.bar = tqdm(
            desc=description,
            total=total,
            initial=completed,
            unit=unit,
            unit_scale=unit == "B",
            leave=False,
            delay=1,
            mininterval=0.2 if is_interactive else 15,  # Each update adds a line to a log file.
            disable=self.callback is not None or logger.disabled,
        )

    def advance(self, count: int = 1, note: str = "") -> None:
        """Record completed work.

        Args:
            count: The number of units completed since the last call.
            note: Text to display after the bar. An empty string retains the previous text.
        """
        total = max(self.total, 1)
        previous_percent = 100 * self.completed // total
        self.completed += count
        if note:
            self.bar.set_postfix_str(note, refresh=False)
        self.bar.update(count)
        if self.callback and 100 * self.completed // total > previous_percent:
            self.callback(min(1, self.completed / total), self.description)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.bar.close()
