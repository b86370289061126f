"""A mask of the lips in the model's input."""

import cv2
import numpy as np

from lipread_core.attribution.scenes import compute_view_to_track_transform
from lipread_core.data.preprocessing import View
from lipread_core.inference.samples import Sample
from lipread_core.video.geometry import transform_points

# The margin, relative to the mouth's width, covers the lips' edges and the landmarks' error.
MARGIN_FRACTION = 0.15
# Mouth-only video has no landmarks. These replace the mouth corners, the upper lip and the lower
# lip, as (x, y) fractions of the track's size.
DEFAULT_LIP_POINTS = np.array([[0.28, 0.5], [0.72, 0.5], [0.5, 0.4], [0.5, 0.6]])


def compute_lip_mask(sample: Sample, view: View) -> np.ndarray:
    """Draw a filled ellipse around the lips in each input frame.

    Args:
        sample: The clip. If it was edited, the mask follows its flip, rotation and speed.
        view: The model's view.

    Returns:
        A boolean mask (T, H, W) of the model's input.
    """
    source_indices = sample.get_source_indices(view)
    source_to_track = sample.compute_transforms(view.crop)
    view_to_track = compute_view_to_track_transform(view)
    track_to_view = np.linalg.inv(view_to_track)[:2]
    # A flip or rotation moves the ellipse and turns its axes, but preserves its size.
    edit_in_view = track_to_view @ sample.edit_transform @ view_to_track  # (2, 3)
    angle_degrees = np.degrees(np.arctan2(edit_in_view[1, 0], edit_in_view[0, 0]))

    masks = np.zeros((len(source_indices), *view.size), np.uint8)
    for mask, source_index in zip(masks, source_indices, strict=True):
        if sample.landmarks is None or source_to_track is None:
            track_points = DEFAULT_LIP_POINTS * view.crop.size
        else:
            lip_landmarks = sample.landmarks[source_index, 2:6]  # The first two are the eyes.
            track_points = transform_points(source_to_track[source_index], lip_landmarks)
        view_points = transform_points(track_to_view, track_points)
        top_left, bottom_right = view_points.min(axis=0), view_points.max(axis=0)
        mouth_size = bottom_right - top_left  # (width, height)
        ellipse_size = mouth_size + 2 * MARGIN_FRACTION * mouth_size[0]
        centre = transform_points(edit_in_view, (top_left + bottom_right) / 2)
        cv2.ellipse(mask, (tuple(centre), tuple(ellipse_size), angle_degrees), (1,), cv2.FILLED)
    return masks.astype(bool)
