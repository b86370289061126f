"""Run-length encoding of frame labels, so that a clip's labels fit in one cell of a table."""

from collections.abc import Iterable
from itertools import groupby

import numpy as np
import pandas as pd

from lipread_core.data.examples import SILENT_LABEL
from lipread_core.video.sources import FPS


def encode_run_lengths(labels: Iterable[str]) -> str:
    """Encode a sequence of labels.

    Args:
        labels: A label per frame.

    Returns:
        A `label*count` token per run of equal labels, such as "-*23 speaking*30 -*22".
    """
    return " ".join(f"{label}*{len(list(group))}" for label, group in groupby(labels))


def decode_run_lengths(text: str) -> list[str]:
    """Invert `encode_run_lengths`.

    Args:
        text: Run-length encoded labels.

    Returns:
        A label per frame.
    """
    labels = []
    for token in text.split():
        label, count = token.rsplit("*", 1)
        labels += [label] * int(count)
    return labels


def find_speech_spans(text: str) -> pd.DataFrame:
    """Find the maximal spans of frames that are not silent.

    Args:
        text: Run-length encoded labels.

    Returns:
        A row per span: its `start` and `end` in seconds.
    """
    is_speech = [label != SILENT_LABEL for label in decode_run_lengths(text)]
    edge_frames = np.flatnonzero(np.diff(is_speech, prepend=0, append=0))
    return pd.DataFrame(edge_frames.reshape(-1, 2) / FPS, columns=["start", "end"])
