"""Download a corpus that needs no licence agreement, and verify its checksums."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

import pooch
import requests

from lipread_core.corpora.archives import unpack_archive
from lipread_core.corpora.sources import get_download_directory, read_corpus_info
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.locks import acquire_write_lock
from lipread_core.utils.logs import logger
from lipread_core.utils.progress import Progress

TIMEOUT_SECONDS = 30


def download_corpus(corpus: str, speakers: Sequence[str] = (), mirror: str | None = None) -> Path:
    """Download and unpack the archives of a corpus that are not present yet.

    Args:
        corpus: The corpus's name.
        speakers: Speaker numbers or "all", for a corpus with one archive per speaker. The default
            is the first speaker.
        mirror: A base URL that replaces the corpus's host.

    Returns:
        The corpus's download directory.

    Raises:
        LipreadError: If the corpus needs an agreement, or a download or its checksum fails.
    """
    corpus_info = read_corpus_info(corpus)
    corpus_directory = get_download_directory(corpus)
    if "download" not in corpus_info:
        raise LipreadError(corpus_info["access"])
    download_info = corpus_info["download"]
    host = (mirror or download_info["host"]).rstrip("/")
    partial_directory = corpus_directory / ".unfinished"
    record_id = download_info["record"]
    with acquire_write_lock(corpus_directory), _suppress_pooch_messages():
        for name in download_info["files"] + _list_speaker_archives(download_info, speakers):
            output_directory = corpus_directory / name.split(".")[0]
            if output_directory.exists():
                continue
            url = f"{host}/records/{record_id}/files/{name}?download=1"
            logger.info(f"Downloading {name} of {corpus_info['title']} ({corpus_info['licence']}).")
            try:
                checksum = download_info["checksums"].get(name) or _fetch_checksum(
                    host, record_id, name
                )
                downloader = partial(_download_resumably, partial_directory / f"{name}.part")
                archive = Path(
                    pooch.retrieve(url, checksum, name, partial_directory, downloader=downloader)
                )
            except requests.RequestException as error:
                raise LipreadError(
                    f"{url} could not be downloaded ({type(error).__name__}): check the network "
                    "and repeat the command. The download resumes where it stopped."
                ) from None
            except ValueError:
                raise LipreadError(f"{name} failed its checksum: repeat the command.") from None
            unpack_archive(archive, output_directory)
            archive.unlink()
        shutil.rmtree(partial_directory, ignore_errors=True)
    return corpus_directory


def _list_speaker_archives(download_info: dict[str, Any], speakers: Sequence[str]) -> list[str]:
    known_speakers = [str(number) for number in download_info.get("speakers", [])]
    if "all" in speakers:
        selected_speakers = known_speakers
    else:
        selected_speakers = [name.removeprefix("s") for name in speakers] or known_speakers[:1]
    for speaker in selected_speakers:
        if speaker not in known_speakers:
            remedy = (
                f"use {', '.join(known_speakers)} or all" if known_speakers else "omit `speakers`"
            )
            raise LipreadError(f"There is no video of speaker {speaker}: {remedy}.")
    return [f"s{speaker}.zip" for speaker in selected_speakers]


def _fetch_checksum(host: str, record_id: int, name: str) -> str:
    """Return the checksum that the Zenodo record publishes for the file `name`."""
    response = requests.get(f"{host}/api/records/{record_id}", timeout=TIMEOUT_SECONDS)
    response.raise_for_status()
    for file in response.json()["files"]:
        if file["key"] == name:
            return file["checksum"]
    raise LipreadError(f"{host} no longer lists {name}: download it manually.")


@contextmanager
def _suppress_pooch_messages() -> Iterator[None]:
    pooch_logger = pooch.get_logger()
    previous_level = pooch_logger.level
    pooch_logger.setLevel("WARNING")
    try:
        yield
    finally:
        pooch_logger.setLevel(previous_level)


def _download_resumably(partial_path: Path, url: str, output_path: str, _: object) -> None:
    """A pooch downloader that resumes from `partial_path` and reports through `Progress`."""
    offset = partial_path.stat().st_size if partial_path.exists() else 0
    headers = {"Range": f"bytes={offset}-"} if offset else {}
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        is_complete = response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
        if not is_complete:
            response.raise_for_status()
            if response.status_code != HTTPStatus.PARTIAL_CONTENT:
                offset = 0  # The server ignored the range, and sends the whole file.
            total_bytes = offset + int(response.headers.get("content-length", 0))
            with (
                Progress("Downloading", total_bytes, "B", offset) as progress,
                partial_path.open("ab" if offset else "wb") as file,
            ):
                for chunk in response.iter_content(1 << 16):
                    progress.advance(file.write(chunk))
    partial_path.replace(output_path)
