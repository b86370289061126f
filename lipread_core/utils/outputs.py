"""Protect existing files from being overwritten, and exclude output files from datasets."""

from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from lipread_core.utils.errors import LipreadError
from lipread_core.utils.storage import compute_file_digest, get_home_directory, write_bytes


def check_output_path(path: Path, overwrite: bool, input_paths: Iterable[Path] = ()) -> None:
    """Check that an output file may be written.

    Args:
        path: The file to write.
        overwrite: Whether an existing file may be replaced.
        input_paths: The videos being read. They are never replaced.

    Raises:
        LipreadError: If `path` is an input, or if it exists and `overwrite` is False.
    """
    if not path.exists():
        return
    if any(input_path.exists() and path.samefile(input_path) for input_path in input_paths):
        raise LipreadError(f"{path} is the video to be read: choose another output path.")
    if not overwrite:
        raise LipreadError(f"{path} exists: choose another output path, or pass `overwrite=True`.")


def write_output(path: Path, content: bytes) -> None:
    """Write a file atomically, and register it as an output.

    Args:
        path: The output file.
        content: The bytes to write.
    """
    write_bytes(path, content)
    register_output(content)


def register_output(content: bytes) -> None:
    """Record an output's size and checksum, so that `find_outputs` recognizes any copy of it.

    Args:
        content: The bytes of the output file.
    """
    marker = _get_marker_directory() / f"{len(content)}-{sha256(content).hexdigest()}"
    with suppress(OSError):  # Predicting must work with a read-only home directory.
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()


def find_outputs(paths: Iterable[Path]) -> set[Path]:
    """Find the files that this package wrote.

    Args:
        paths: The files to check.

    Returns:
        The paths whose content equals a registered output, such as unedited subtitles.
    """
    markers = {marker.name for marker in _get_marker_directory().glob("*")}
    sizes = {int(marker.split("-")[0]) for marker in markers if marker[0].isdigit()}
    if not sizes:
        return set()
    outputs = set()
    for path in paths:
        with suppress(OSError):  # The reader of an unreadable file reports it.
            size = path.stat().st_size
            if size in sizes and f"{size}-{compute_file_digest(path)}" in markers:
                outputs.add(path)
    return outputs


def _get_marker_directory() -> Path:
    return get_home_directory() / ".outputs"
