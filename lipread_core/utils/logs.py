"""The package's logger. Importing the package adds no handler to it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger("lipread")


@contextmanager
def log_to_stderr(formatter: logging.Formatter | None = None) -> Iterator[None]:
    """Show the package's messages inside the block, unless the caller has configured logging.

    Args:
        formatter: Formats each record. The default shows the bare message.
    """
    if logger.hasHandlers():
        yield
        return
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    previous_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(previous_level or logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
