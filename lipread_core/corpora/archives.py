"""Unpack archives safely. The format is detected from the content, not from the name."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

from lipread_core.corpora.files import find_files, is_hidden
from lipread_core.utils import limits
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.storage import move_path

NESTED_SUFFIXES = {".gz", ".tgz", ".tar", ".rar", ".zip"}


def unpack_archive(archive: Path, output_directory: Path, max_depth: int = 2) -> None:
    """Unpack a ZIP, tar or RAR archive, and the archives inside it.

    Args:
        archive: The archive.
        output_directory: The destination, which appears only once it is complete.
        max_depth: The number of nesting levels to unpack, including `archive`.

    Raises:
        LipreadError: If the archive is corrupt, too large, or has an entry outside the destination.
    """
    staging_directory = output_directory.with_name(f".{output_directory.name}.unpacking")
    shutil.rmtree(staging_directory, ignore_errors=True)
    staging_directory.mkdir(parents=True)
    try:
        _extract_archive(archive, staging_directory)
        nested_archives = find_files(staging_directory, NESTED_SUFFIXES) if max_depth > 1 else []
        for nested_archive in nested_archives:
            nested_directory = nested_archive.with_name(nested_archive.name.split(".")[0])
            unpack_archive(nested_archive, nested_directory, max_depth - 1)
            nested_archive.unlink()
        # `s1.zip` holds `s1/`, which should not become `s1/s1/`.
        entries = [entry for entry in staging_directory.iterdir() if not is_hidden(entry.name)]
        has_wrapper = entries == [staging_directory / output_directory.name] and entries[0].is_dir()
        move_path(entries[0] if has_wrapper else staging_directory, output_directory)
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error) as error:
        raise LipreadError(
            f"{archive.name} cannot be unpacked ({error}): download it again."
        ) from None
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def _extract_archive(archive: Path, output_directory: Path) -> None:
    with archive.open("rb") as file:
        magic = file.read(4)
    free_bytes = shutil.disk_usage(output_directory).free
    total_bytes = 0

    def reserve_bytes(size: int) -> None:
        nonlocal total_bytes
        total_bytes += size
        if total_bytes > limits.MAX_ARCHIVE_BYTES:
            raise LipreadError(
                f"{archive.name} unpacks to over {limits.MAX_ARCHIVE_BYTES / 1e9:g} GB, the limit."
            )
        if total_bytes > free_bytes:
            raise LipreadError(
                f"{archive.name} unpacks to more than the {free_bytes / 1e9:.1f} GB that are free: "
                "free some space, and repeat the command."
            )

    if magic == b"Rar!":
        _extract_rar(archive, output_directory, reserve_bytes)
    elif magic.startswith(b"PK"):
        with zipfile.ZipFile(archive) as zip_file:
            reserve_bytes(sum(entry.file_size for entry in zip_file.infolist()))
            zip_file.extractall(output_directory)
    else:
        with tarfile.open(archive) as tar_file:
            for member in tar_file:
                reserve_bytes(member.size)
                tar_file.extract(member, output_directory, filter="data")


def _extract_rar(
    archive: Path, output_directory: Path, reserve_bytes: Callable[[int], None]
) -> None:
    try:
        import libarchive
    except (OSError, TypeError, AttributeError):  # Raised if the system library is absent.
        raise LipreadError(
            f"{archive} is a RAR file, and libarchive is not installed: install it, "
            "or unpack the file and the archives inside it, and prepare that directory."
        ) from None
    try:
        with libarchive.file_reader(str(archive)) as entries:
            for entry in entries:
                path = (output_directory / entry.pathname).resolve()
                if not path.is_relative_to(output_directory.resolve()):
                    raise LipreadError(f"{archive.name} has an entry outside its output directory.")
                if entry.isfile:
                    reserve_bytes(entry.size or 0)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with path.open("wb") as file:
                        file.writelines(entry.get_blocks())
    except libarchive.ArchiveError as error:
        raise LipreadError(f"{archive.name} cannot be unpacked ({error.msg}).") from None
