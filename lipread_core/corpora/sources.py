"""Each corpus's origin, licence and access instructions, from `data_manifests/`."""

import tomllib
from pathlib import Path
from typing import Any

from lipread_core.corpora.readers import READERS
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.storage import get_bundled_directory, get_home_directory


def read_corpus_info(corpus: str) -> dict[str, Any]:
    """Read the description of a corpus.

    Args:
        corpus: The corpus's name. A variant such as "lrs2-pretrain" shares the file of "lrs2".

    Returns:
        The content of its TOML file, or only `title` and `access` for a reader without one.

    Raises:
        LipreadError: If the corpus is unknown.
    """
    paths = sorted(get_bundled_directory("data_manifests").glob("*.toml"))
    files = {path.stem: path for path in paths}
    name = corpus.split("-")[0]
    if name not in files:
        if corpus in READERS:
            access = f"Give its directory: `lipread prepare {corpus} PATH`."
            return {"title": corpus, "access": access}
        raise LipreadError(f"There is no corpus {corpus!r}: use one of {', '.join(files)}.")
    return tomllib.loads(files[name].read_text(encoding="utf-8"))


def get_download_directory(corpus: str) -> Path:
    """Return the directory that `corpus` and its variants are downloaded to."""
    return get_home_directory() / "downloads" / corpus.split("-")[0]


def get_access_instructions(corpus: str) -> str:
    """Return a message that explains how to obtain and prepare `corpus`."""
    return read_corpus_info(corpus)["access"]
