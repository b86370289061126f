"""List a corpus's files, and read its small text files."""

import os
from collections import deque
from collections.abc import Collection
from pathlib import Path

from lipread_core.utils import limits
from lipread_core.utils.errors import LipreadError


def is_hidden(name: str) -> bool:
    """Return whether `name` is that of a hidden file or of an operating system's metadata."""
    return name.startswith(".") or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")


def find_files(root: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """Return the files below `root` in sorted order, without hidden and system files.

    Each directory is listed once, by its own path if it has one below `root`, however many
    symbolic links lead to it.

    Args:
        root: The directory to search.
        suffixes: The lower-case suffixes to keep. None keeps every file.
    """
    files = []
    visited = set(root.resolve().parents)
    pending = deque([root])
    while pending:
        directory = pending.popleft()
        if (real_path := directory.resolve()) in visited:
            continue
        visited.add(real_path)
        with os.scandir(directory) as scan:
            entries = [entry for entry in scan if not is_hidden(entry.name)]
        for entry in sorted(entries, key=lambda entry: entry.name):
            path = directory / entry.name
            if entry.is_dir(follow_symlinks=False):
                pending.appendleft(path)
            elif entry.is_symlink() and path.is_dir():
                pending.append(path)  # After every real directory.
            elif suffixes is None or path.suffix.lower() in suffixes:
                files.append(path)
    return sorted(files, key=lambda path: path.parts)


def read_text(path: Path) -> str:
    """Read a UTF-8 text file.

    Args:
        path: The file.

    Returns:
        Its text, without a byte order mark.

    Raises:
        LipreadError: If the file is too large, unreadable or not UTF-8.
    """
    if path.stat().st_size > limits.MAX_TEXT_BYTES:
        raise LipreadError(
            f"{path.name} is over the {limits.MAX_TEXT_BYTES / 1e6:g} MB limit for text."
        )
    try:
        return path.read_text(encoding="utf-8-sig")
    except PermissionError as error:
        raise LipreadError(f"{path.name} cannot be read ({error.strerror}).") from None
    except UnicodeDecodeError:
        raise LipreadError(f"{path.name} is not UTF-8 text: save it as UTF-8.") from None


def read_lines(path: Path) -> list[str]:
    """Return the lines of `read_text(path)`, without line endings."""
    return read_text(path).splitlines()
