"""Decode stored mouth tracks without loss.

decord gives frame-exact random access into files from `encode_lossless`. It misreads other video,
so it is used only here. On platforms for which it has no wheel, PyAV is the fallback.
"""

from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import av
import numpy as np

from lipread_core.utils.storage import report_corruption

TRACK_CORRUPTION_REMEDY = "delete it and repeat the `lipread prepare` command that made the dataset"


def read_track(
    path: Path, start_frame: int = 0, stop_frame: int | None = None, colour: bool = False
) -> np.ndarray:
    """Decode a range of frames of a stored track.

    Args:
        path: A file that contains the output of `encode_lossless`.
        start_frame: The index of the first frame.
        stop_frame: The index after the last frame, or None for the end of the track.
        colour: Whether the track is RGB.

    Returns:
        A uint8 array of shape (T, H, W), or (T, H, W, 3) if `colour` is True.

    Raises:
        LipreadError: If the file is damaged.
    """
    read_frames = read_with_decord if find_spec("decord") else read_with_pyav
    with report_corruption(path, TRACK_CORRUPTION_REMEDY):
        return read_frames(path, start_frame, stop_frame, colour)


def read_with_decord(
    path: Path, start_frame: int, stop_frame: int | None, colour: bool
) -> np.ndarray:
    """Implement `read_track` with decord, which seeks to `start_frame`."""
    import decord  # Importing it before CUDA is initialized has been reported to crash.

    with path.open("rb") as file:
        reader = decord.VideoReader(file, num_threads=1)
    frames = reader.get_batch(range(len(reader))[start_frame:stop_frame]).asnumpy()
    return frames if colour else frames[..., 0].copy()


def read_with_pyav(
    path: Path, start_frame: int, stop_frame: int | None, colour: bool
) -> np.ndarray:
    """Implement `read_track` with PyAV, which decodes from the start of the file."""
    pixel_format = "rgb24" if colour else "gray"
    with av.open(path) as container:
        frames = islice(container.decode(video=0), start_frame, stop_frame)
        return np.stack([frame.to_ndarray(format=pixel_format, threads=1) for frame in frames])
