"""GLips: 500 German words, as `lipread_files/aber/train/aber_0012-0345.mp4`."""

import re
from collections.abc import Iterator
from pathlib import Path

from lipread_core.corpora import lrw
from lipread_core.data.manifest import ManifestRow
from lipread_core.text.normalization import compose_accents

# Some unpackers read the archive's UTF-8 names as code page 437, and some then simplify them.
MOJIBAKE_REPAIRS = {letter.encode().decode("cp437"): letter for letter in "äöüßÄÖÜ"}
MOJIBAKE_REPAIRS |= {"+ñ": "ä", "+¦": "ö", "++": "ü", "+ƒ": "ß"}


def read_glips(root: Path) -> Iterator[ManifestRow]:
    """Return one row per video of the GLips corpus below `root`."""
    return lrw.read_word_directories(root, "de", repair_umlauts, _get_recording)


def _get_recording(video: Path) -> str:
    """The first number of `aber_0012-0345` identifies the source recording."""
    match = re.search(r"_(\d+)-\d+$", video.stem)
    return f"source {match[1]}" if match else ""


def repair_umlauts(name: str) -> str:
    """Return the file name `name` with its wrongly decoded umlauts and ß restored."""
    name = compose_accents(name)
    for mojibake, letter in MOJIBAKE_REPAIRS.items():
        name = name.replace(mojibake, letter)
    return name
