"""The backgrounds of an overlay: the mouth track, or the frames of the source video."""

from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np

from lipread_core.data.preprocessing import View
from lipread_core.inference.samples import Sample
from lipread_core.utils.errors import LipreadError

DEFAULT_PANEL_PIXELS = 384


@dataclass(frozen=True)
class Scene:
    """The frames that a heatmap is drawn on.

    Attributes:
        frames: An RGB image for each of the model's input frames, (T, H, W, 3).
        transforms: The affine maps (T, 2, 3) from the model's input to `frames`.
    """

    frames: np.ndarray
    transforms: np.ndarray


def compute_view_to_track_transform(view: View) -> np.ndarray:
    """Invert the resizing and the centre crop of preprocessing.

    Args:
        view: The model's view.

    Returns:
        The homogeneous transform (3, 3) from the model's input pixels to the track's.
    """
    top, left = view.crop_origin
    translation = [[1, 0, left], [0, 1, top], [0, 0, 1]]
    return _build_scale_transform(view.crop.size / view.scaled) @ translation


def build_track_scene(sample: Sample, view: View, size: int = DEFAULT_PANEL_PIXELS) -> Scene:
    """Build a scene from the mouth track.

    Args:
        sample: The clip.
        view: The model's view.
        size: The width and height of the scene's frames, in pixels.

    Returns:
        The scene, with the same transform for every frame.
    """
    frames = []
    for frame in sample.track[sample.get_input_indices(view)]:
        resized = cv2.resize(frame, (size, size), interpolation=cv2.INTER_CUBIC)
        frames.append(resized if resized.ndim == 3 else cv2.cvtColor(resized, cv2.COLOR_GRAY2RGB))
    track_to_scene = _build_scale_transform(size / view.crop.size)
    view_to_scene = track_to_scene @ compute_view_to_track_transform(view)
    return Scene(np.stack(frames), np.tile(view_to_scene[:2], (len(frames), 1, 1)))


def build_face_scene(sample: Sample, view: View, size: int = DEFAULT_PANEL_PIXELS) -> Scene:
    """Build a scene from the source video, by inverting the transforms that cropped the track.

    Args:
        sample: The clip. The scene shows its unedited frames.
        view: The model's view.
        size: The length of the shorter side of the scene's frames, in pixels.

    Returns:
        The scene.

    Raises:
        LipreadError: If the source video shows only a mouth.
    """
    source_to_track = sample.compute_transforms(view.crop)
    if source_to_track is None:
        raise LipreadError(f"{sample.name} shows only a mouth: draw the map on the crop.")

    source_indices = sample.get_source_indices(view)
    indexed_frames = enumerate(sample.open_source().iter_frames())
    frames_by_index = {}
    for index, frame in islice(indexed_frames, source_indices[0], source_indices[-1] + 1):
        assert frame is not None
        scale = size / min(frame.shape[:2])
        frames_by_index[index] = _resize_to_even_size(frame, scale)
    frames = np.stack([frames_by_index[index] for index in source_indices])

    view_to_track = np.linalg.inv(sample.edit_transform) @ compute_view_to_track_transform(view)
    track_to_source = np.array([_invert_affine(source_to_track[i]) for i in source_indices])
    view_to_scene = _build_scale_transform(scale) @ track_to_source @ view_to_track
    return Scene(frames, view_to_scene[:, :2])


def _resize_to_even_size(frame: np.ndarray, scale: float) -> np.ndarray:
    """Resize `frame` by `scale`, and crop it to an even height and width, as H.264 requires."""
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    resized = cv2.resize(frame, None, fx=scale, fy=scale, interpolation=interpolation)
    height, width = resized.shape[:2]
    return resized[: height - height % 2, : width - width % 2]


def _invert_affine(transform: np.ndarray) -> np.ndarray:  # (2, 3) -> (3, 3)
    return np.vstack([cv2.invertAffineTransform(transform), [0, 0, 1]])


def _build_scale_transform(scale: float) -> np.ndarray:  # (3, 3)
    """Return the transform of a resize by `scale`, in OpenCV's half-pixel convention."""
    offset = (scale - 1) / 2
    return np.array([[scale, 0, offset], [0, scale, offset], [0, 0, 1]])
