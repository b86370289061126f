"""Inter-process locks that are released when their holder exits, on any file system."""

import errno
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from lipread_core.utils.errors import BusyError

LOCK_DIRECTORY = ".locks"
# Without flock, the holder renews a lease. A lease that is not renewed for this long expires.
LEASE_SECONDS = 12.0
FLOCK_UNSUPPORTED = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP}


@contextmanager
def acquire_lock(path: Path, blocking: bool = False) -> Iterator[None]:
    """Hold the lock file `path` for the duration of the block.

    Args:
        path: The lock file. It is created if necessary.
        blocking: Wait for another holder to finish, instead of raising `filelock.Timeout`.
    """
    lock: BaseFileLock = FileLock(path, fallback_to_soft=False)
    try:
        lock.acquire(blocking=blocking)
    except OSError as error:
        if error.errno not in FLOCK_UNSUPPORTED:
            raise
        # Many cluster file systems lack flock, and the holder may have run on another host.
        lock = SoftFileLease(path.with_name(f"{path.name}.lease"), lease_duration=LEASE_SECONDS)
        lock.acquire(timeout=-1 if blocking else 1.25 * LEASE_SECONDS)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def acquire_write_lock(directory: Path) -> Iterator[None]:
    """Hold the exclusive write lock of a dataset or run for the duration of the block.

    Args:
        directory: The directory of the dataset or run.

    Raises:
        BusyError: If another process is writing `directory`.
    """
    with ExitStack() as stack:
        try:
            stack.enter_context(acquire_lock(directory.parent / LOCK_DIRECTORY / directory.name))
        except Timeout:
            raise BusyError(
                f"Another process is writing {directory.name!r}: wait for it, or choose another "
                "`name`."
            ) from None
        yield


@contextmanager
def register_reader(directory: Path) -> Iterator[None]:
    """Make `has_readers` return True for the duration of the block.

    Args:
        directory: The directory of the dataset that is being read.
    """
    reader_directory = _get_readers_directory(directory) / uuid.uuid4().hex
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, reader_directory, ignore_errors=True)
        with suppress(OSError):  # A dataset on a read-only mount must stay readable.
            stack.enter_context(acquire_lock(reader_directory / "lock"))
        yield


def has_readers(directory: Path) -> bool:
    """Check for readers, and remove the registrations of terminated ones.

    Args:
        directory: The directory of a dataset.

    Returns:
        Whether a running process is inside `register_reader(directory)`.
    """
    for reader_directory in _get_readers_directory(directory).glob("*"):
        try:
            with acquire_lock(reader_directory / "lock"):
                pass
        except Timeout:
            return True
        shutil.rmtree(reader_directory, ignore_errors=True)  # Left by a killed reader.
    return False


def _get_readers_directory(directory: Path) -> Path:
    return directory.parent / LOCK_DIRECTORY / ".readers" / directory.name
