"""The registry of corpus readers.

To add a corpus, write a function that yields `Clip` and `DroppedClip`, and add it to `READERS`.
"""

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from lipread_core.corpora import drawn, folder, glips, grid, lrro, lrs, lrw
from lipread_core.data.dataset import Dataset
from lipread_core.data.lookup import find_dataset_directory, read_dataset_metadata
from lipread_core.data.manifest import ManifestRow
from lipread_core.data.track_extraction import SourceOpener, open_clip

# A reader receives those of `root`, `language` and `labelled` that it declares: see `call_reader`.
READERS: dict[str, Callable[..., Iterable[ManifestRow]]] = {
    "drawn": drawn.read_drawn,
    "folder": folder.read_directory,
    "glips": glips.read_glips,
    "grid": grid.read_grid,
    "lrro": partial(lrro.read_lrro, subset="wild"),
    "lrro-lab": partial(lrro.read_lrro, subset="lab"),
    "lrs2": lrs.read_lrs2,
    "lrs2-pretrain": partial(lrs.read_lrs2, pretrain=True),
    "lrs2-speaking": lrs.read_lrs2_speaking,
    "lrs3": lrs.read_lrs3,
    "lrs3-pretrain": partial(lrs.read_lrs3, pretrain=True),
    "lrw": lrw.read_lrw,
}


def call_reader(corpus: str, root: Path, language: str, labelled: bool) -> Iterable[ManifestRow]:
    """Call a corpus's reader with the arguments that it declares.

    Args:
        corpus: A key of `READERS`.
        root: The corpus's directory.
        language: The spoken language's code, or "" for the reader's default.
        labelled: Whether every clip is expected to have a label.

    Returns:
        The corpus's rows.
    """
    reader = READERS[corpus]
    parameters = inspect.signature(reader).parameters
    arguments = {"root": root, "language": language, "labelled": labelled}
    return reader(**{name: value for name, value in arguments.items() if name in parameters})


def requires_directory(corpus: str) -> bool:
    """Return whether the reader of `corpus` reads files, instead of generating its clips."""
    return "root" in inspect.signature(READERS[corpus]).parameters


def get_source_opener(corpus: str) -> SourceOpener:
    """Return the function that opens the video of a clip of `corpus`."""
    return drawn.open_clip if corpus == "drawn" else open_clip


def open_dataset(name: str) -> Dataset:
    """Open a prepared dataset.

    Args:
        name: The dataset's name or directory.

    Returns:
        The dataset, with the source opener of its corpus.
    """
    directory = find_dataset_directory(name)
    return Dataset(directory, get_source_opener(read_dataset_metadata(directory).corpus))
