import numpy as np
import pytest

from lipread_core.corpora.drawn import DrawnVideo
from lipread_core.video.crops import DEFAULT_CROP, Crop
from lipread_core.video.geometry import transform_points

# The landmarks of one frame with LRW's framing, of shape (1, 6, 2).
LRW_LANDMARKS = np.array(
    [[[90, 95], [166, 95], [106, 160], [150, 160], [128, 152], [128, 170]]], dtype=float
)


def test_compute_transforms_levels_eyes_and_centres_mouth():
    landmarks = DrawnVideo("ro/d03/s1").render().landmarks

    transforms = DEFAULT_CROP.compute_transforms(landmarks, frame_shape=())

    crop_landmarks = np.array(list(map(transform_points, transforms, landmarks)))
    eye_height_differences = crop_landmarks[:, 0, 1] - crop_landmarks[:, 1, 1]
    assert np.abs(eye_height_differences).max() < 1
    assert crop_landmarks[:, 2:].mean(axis=(0, 1)) == pytest.approx([47.5, 47.5], abs=0.5)


def test_lrw_box_is_fixed_translation_for_lrw_framing():
    transforms = Crop(region="lrw-box").compute_transforms(LRW_LANDMARKS, (256, 256, 3))

    assert transforms[0].tolist() == [[1, 0, -79], [0, 1, -115]]


def test_lrw_box_equals_wide_mouth_for_other_framing():
    transforms = Crop(region="lrw-box").compute_transforms(LRW_LANDMARKS, (288, 360, 3))

    expected = Crop(region="wide-mouth").compute_transforms(LRW_LANDMARKS, frame_shape=())
    assert np.allclose(transforms, expected)
