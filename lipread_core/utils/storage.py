"""The locations of datasets and runs, atomic writes, and errors for damaged files."""

import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs

from lipread_core.utils.errors import LipreadError
from lipread_core.utils.names import is_valid_name

PACKAGE_DIRECTORY = Path(__file__).parent.parent
TEMPORARY_SUFFIX = ".draft"
COMMITTED_DIRECTORY_NAME = ".committed"
WINDOWS_RETRY_COUNT = 50
RETRY_INTERVAL_SECONDS = 0.1
RETRAIN_REMEDY = "train again with `overwrite=True`"
PREPARE_REMEDY = "prepare the dataset again with `overwrite=True`"


def get_home_directory() -> Path:
    """Return the root of all datasets and runs: `LIPREAD_HOME`, or the user's data directory."""
    directory = os.environ.get("LIPREAD_HOME") or platformdirs.user_data_dir("lipread", False)
    return Path(directory).expanduser().resolve()


def get_bundled_directory(name: str) -> Path:
    """Return the repository's top-level directory `name`, or its copy in an installed wheel."""
    wheel_directory = PACKAGE_DIRECTORY / "bundled" / name
    return wheel_directory if wheel_directory.is_dir() else PACKAGE_DIRECTORY.parent / name


def resolve_named_directory(kind: str, name: str) -> Path:
    """Return the directory of a dataset or a run, which need not exist.

    Args:
        kind: The subdirectory of the home directory, such as "runs".
        name: The name of the dataset or run.

    Raises:
        LipreadError: If `name` is invalid. No valid name leads outside the home directory.
    """
    if not is_valid_name(name):
        raise LipreadError(f"{name!r} cannot be a name: use letters, digits, '-', '_' and '.'.")
    return get_home_directory() / kind / name


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file atomically, through a temporary file that is renamed once it is complete.

    Args:
        path: The file. Missing parent directories are created.
        content: Its new content.

    Raises:
        OSError: If writing fails. The error names `path`, not the temporary file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}{TEMPORARY_SUFFIX}")
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # Otherwise a power failure could leave an empty file.
        move_path(temporary_path, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary_path.unlink(missing_ok=True)


def move_path(source: Path, target: Path) -> None:
    """Rename `source` to `target` atomically, replacing a file at `target`."""
    # Windows refuses to rename while a reader, such as the app's live chart, has a file open.
    retry_count = WINDOWS_RETRY_COUNT if os.name == "nt" else 0
    for _ in range(retry_count):
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(RETRY_INTERVAL_SECONDS)
    source.replace(target)


@contextmanager
def open_transaction(directory: Path) -> Iterator[Path]:
    """Replace several files of `directory` together, or none of them.

    Args:
        directory: The directory whose files are replaced. The caller must hold its write lock.

    Yields:
        The directory to write the new files in. One rename commits them all. Until each has been
        moved to its final path, `locate_file` finds it.
    """
    staging_directory = directory / ".staging"
    shutil.rmtree(staging_directory, ignore_errors=True)
    try:
        yield staging_directory
        move_path(staging_directory, directory / COMMITTED_DIRECTORY_NAME)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
    finish_transaction(directory)


def finish_transaction(directory: Path) -> None:
    """Move the committed files into `directory`, metadata last. This requires the write lock."""
    committed_directory = directory / COMMITTED_DIRECTORY_NAME
    if committed_directory.is_dir():
        for path in sorted(committed_directory.iterdir(), key=lambda path: path.suffix == ".json"):
            move_path(path, directory / path.name)
        committed_directory.rmdir()


def locate_file(directory: Path, name: str) -> Path:
    """Return the current path of the file `name` that `open_transaction` wrote in `directory`."""
    committed_path = directory / COMMITTED_DIRECTORY_NAME / name
    return committed_path if committed_path.exists() else directory / name


def remove_temporary_files(directory: Path) -> None:
    """Delete the temporary files of killed writers in `directory`. This requires its write lock."""
    for temporary_path in directory.glob(f".*{TEMPORARY_SUFFIX}"):
        temporary_path.unlink()


def get_modification_stamp(directory: Path) -> tuple[str | int, ...]:
    """Return a cache key that changes whenever the run or dataset in `directory` is replaced."""
    metadata_paths = sorted(directory.glob("*.json"))  # The metadata is always written last.
    return str(directory), *(path.stat().st_mtime_ns for path in metadata_paths)


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 of the file at `path`, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write `content` to `path` atomically, as indented UTF-8 JSON."""
    text = json.dumps(content, indent=1, ensure_ascii=False)
    write_bytes(path, f"{text}\n".encode(errors="backslashreplace"))


@contextmanager
def report_corruption(path: Path, remedy: str) -> Iterator[None]:
    """Convert a failure to parse a stored file, inside the `with` block, into a one-line error.

    Args:
        path: The file that the block reads.
        remedy: The alternative to restoring the file, such as `RETRAIN_REMEDY`.

    Raises:
        LipreadError: If the file is missing or damaged.
    """
    try:
        yield
    except FileNotFoundError:
        raise LipreadError(f"{path} is missing: restore it, or {remedy}.") from None
    except (LipreadError, MemoryError, PermissionError):
        raise
    except Exception as error:  # Each parser has its own exception types.
        raise LipreadError(f"{path} is damaged: restore it, or {remedy}.") from error


def read_versioned_json(path: Path, newest_format: int) -> dict[str, Any]:
    """Read a JSON file that has a "format" number.

    Args:
        path: The file.
        newest_format: The highest format that this version supports.

    Returns:
        The parsed content.

    Raises:
        LipreadError: If the file's format is higher.
    """
    content = json.loads(path.read_bytes())
    if content["format"] > newest_format:
        raise LipreadError(
            f"{path.parent.name!r} has format {content['format']}, from a newer version: "
            "upgrade lipread to open it."
        )
    return content
