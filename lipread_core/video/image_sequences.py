"""Video sources without timestamps: image directories and NumPy arrays."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import groupby
from numbers import Real
from pathlib import Path

import cv2
import numpy as np

from lipread_core.utils import limits
from lipread_core.utils.errors import LipreadError
from lipread_core.video.frame_limits import check_duration
from lipread_core.video.frame_numbers import FrameNumbering, parse_numbers
from lipread_core.video.images import find_white_level, fit_image, read_image
from lipread_core.video.sources import FPS, ArrayFrame, Frame, VideoSource

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
CROPS_SUFFIX = ".npz"
MIN_CROP_PIXELS = 8
MIN_FPS = 1
MAX_FPS = 1000


def check_fps(fps: float | None) -> None:
    """Raise a `LipreadError` unless `fps` is None or a plausible frame rate."""
    if fps is not None and not (isinstance(fps, Real) and MIN_FPS <= fps <= MAX_FPS):
        raise LipreadError(
            f"`fps` is {fps!r}: give the frames per second, from {MIN_FPS} to {MAX_FPS}."
        )


def _resample_indices(name: str, frame_count: int, fps: float | None) -> np.ndarray:
    """Return, for each frame at 25 fps, the index of the nearest of `frame_count` at `fps`."""
    ratio = (fps or FPS) / FPS
    check_duration(name, frame_count / ratio / FPS)
    # As for a video file, the count is rounded half up, and a tie selects the earlier frame.
    output_count = max(1, math.floor(frame_count / ratio + 0.5 + 1e-6))
    indices = np.ceil(np.arange(output_count) * ratio - 0.5 - 1e-6).astype(int)
    return np.minimum(indices, frame_count - 1)


class FrameDirectory(VideoSource):
    """A directory of numbered images. See `open_video_source` for the arguments.

    The previous image replaces a missing one, so that later frames keep their times.

    Raises:
        LipreadError: If `path` contains no images.
    """

    def __init__(
        self,
        path: Path,
        start_frame: int = 0,
        stop_frame: int | None = None,
        fps: float | None = None,
    ) -> None:
        self.name = path.name
        self.assumes_fps = fps is None
        self.warnings = []
        self.sequence = _ImageSequence(path)
        numbering = self.sequence.numbering
        positions = _resample_indices(self.name, numbering.positions[-1] + 1, fps)
        positions = positions[start_frame:stop_frame]
        self.image_indices = np.searchsorted(numbering.positions, positions, side="right") - 1
        if len(positions) and (gaps := numbering.describe_gaps(positions[0], positions[-1])):
            self.warnings.append(
                f"Frame numbers are missing ({gaps}): the previous image is repeated there."
            )
        if ignored_paths := self.sequence.ignored_paths:
            self.warnings.append(
                f"Images without a frame number, such as {ignored_paths[0].name}, were ignored."
            )

    def iter_lazy_frames(self) -> Iterator[Frame]:
        for index, repeats in groupby(self.image_indices):
            frame = _ImageFrame(self.sequence, index)
            yield from (frame for _ in repeats)


class _ImageSequence:
    """What all ranges of a `directory` share: the numbering, the frame size and the white level."""

    def __init__(self, directory: Path) -> None:
        modification_time = directory.stat().st_mtime_ns
        self.paths, self.ignored_paths, self.numbering = _number_files(directory, modification_time)

    @cached_property
    def size(self) -> tuple[int, int]:
        height, width = read_image(self.paths[0]).shape[:2]
        return width, height

    @cached_property
    def white_level(self) -> int:
        return find_white_level(self.paths)

    def read_rgb(self, index: int) -> np.ndarray:
        image = read_image(self.paths[index])
        if index == 0:  # Saves reading the first image twice.
            self.size = image.shape[1], image.shape[0]
        if image.dtype != np.uint8:
            image = cv2.convertScaleAbs(image.clip(min=0), alpha=255 / self.white_level)
        # Mouth crops often differ by a few pixels, and black bars would flicker.
        return fit_image(image, self.size, cv2.BORDER_REPLICATE)


@lru_cache(maxsize=4)  # Every clip of a long recording opens the same directory.
def _number_files(
    directory: Path, modification_time: int
) -> tuple[list[Path], list[Path], FrameNumbering]:
    """Return the frames, the other images and the numbering. The time is only a cache key."""
    paths = list_frame_files(directory)
    if not paths:
        raise LipreadError(
            f"{directory} contains no images: choose a video file or a directory of frames."
        )
    # Names without a number sort first. Among numbered frames, they are thumbnails.
    unnumbered_count = sum(not parse_numbers(path.stem) for path in paths)
    ignored_count = unnumbered_count if unnumbered_count < len(paths) / 2 else 0
    frame_paths = paths[ignored_count:]
    return frame_paths, paths[:ignored_count], FrameNumbering([path.stem for path in frame_paths])


class _ImageFrame(Frame):
    """The image at `index` of `sequence`, which is read on request."""

    def __init__(self, sequence: _ImageSequence, index: int) -> None:
        self.sequence = sequence
        self.index = index
        self._rgb: np.ndarray | None = None

    def to_rgb(self) -> np.ndarray:
        if self._rgb is None:
            self._rgb = self.sequence.read_rgb(self.index)
        return self._rgb


def list_frame_files(directory: Path) -> list[Path]:
    """List the images in a directory, except hidden files.

    Args:
        directory: The directory of frames.

    Returns:
        The paths in numeric order, so that 2.jpg precedes 10.jpg.
    """
    return _list_frame_files(directory, directory.stat().st_mtime_ns)


@lru_cache(maxsize=4)  # Every clip of a long recording opens the same directory.
def _list_frame_files(directory: Path, modification_time: int) -> list[Path]:
    """List the images. `modification_time` serves only as part of the cache key."""
    image_paths = [
        path
        for path in directory.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
    ]
    return sorted(image_paths, key=lambda path: (parse_numbers(path.stem), path.name))


class CropFile(VideoSource):
    """A `VideoSource` that reads mouth crops in the `.npz` format of mpc001's preprocessing.

    Args:
        path: A file whose array `data`, or only array, has shape (T, H, W) in greyscale or
            (T, H, W, 3) in BGR, with values from 0 to 255.
        start_frame: The index of the first frame.
        stop_frame: The index after the last frame, or None for all remaining frames.
        fps: The frame rate of the array. None assumes 25.

    Raises:
        LipreadError: If the file is too large or contains no such array.
    """

    def __init__(
        self,
        path: Path,
        start_frame: int = 0,
        stop_frame: int | None = None,
        fps: float | None = None,
    ) -> None:
        self.assumes_fps = fps is None
        self.name = path.name
        self.warnings: list[str] = []
        crops = _load_crops(path)
        _check_crops(self.name, crops)
        self.crops = crops
        self.crop_indices = _resample_indices(self.name, len(crops), fps)[start_frame:stop_frame]

    def iter_lazy_frames(self) -> Iterator[Frame]:
        conversion = cv2.COLOR_GRAY2RGB if self.crops.ndim == 3 else cv2.COLOR_BGR2RGB
        for index, repeats in groupby(self.crop_indices):
            crop = self.crops[index].round().astype(np.uint8)
            frame = ArrayFrame(cv2.cvtColor(crop, conversion))
            yield from (frame for _ in repeats)


def _load_crops(path: Path) -> np.ndarray:
    try:
        with zipfile.ZipFile(path) as archive, np.load(path, allow_pickle=False) as arrays:
            uncompressed_bytes = sum(entry.file_size for entry in archive.infolist())
            if uncompressed_bytes > limits.MAX_ARRAY_BYTES:
                raise LipreadError(
                    f"{path.name} unpacks to over {limits.MAX_ARRAY_BYTES / 1e9:g} GB: split it."
                )
            key = arrays.files[0] if len(arrays.files) == 1 else "data"
            return np.asarray(arrays[key])
    except (ValueError, KeyError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error):
        raise LipreadError(
            f"{path.name} contains no readable array 'data': save the crops with numpy.savez."
        ) from None


def _check_crops(name: str, crops: np.ndarray) -> None:
    is_video = crops.ndim == 3 or (crops.ndim == 4 and crops.shape[3] == 3)
    has_valid_shape = is_video and len(crops) > 0 and min(crops.shape[1:3]) >= MIN_CROP_PIXELS
    is_numeric = crops.dtype.kind in "uif"
    if not (has_valid_shape and is_numeric):
        raise LipreadError(
            f"{name} contains a {crops.dtype} array of shape {crops.shape}: "
            "save numeric crops of shape (frames, height, width)."
        )
    # A maximum of 1 or less indicates normalized values, which would round to black.
    if not (crops.min() >= 0 and 1 < crops.max() <= 255):
        raise LipreadError(
            f"{name} has values from {crops.min():g} to {crops.max():g}: use 0 to 255."
        )


def has_timestamps(path: Path) -> bool:
    """Return whether `path` is a video file, as opposed to a directory of frames or crops."""
    return not path.is_dir() and path.suffix.lower() != CROPS_SUFFIX
