"""Crop settings, and the affine transforms that they derive from facial landmarks."""

from typing import Literal

import cv2
import numpy as np

from lipread_core.utils.settings import Settings
from lipread_core.video.geometry import compute_patch_transform

TRACK_SIZE = 96  # The side of a mouth crop, in pixels.
FACE_TRACK_SIZE = 160  # The side of a whole-face crop, in pixels.
# The side of each region, as a multiple of the distance between the outer eye corners.
REGION_SCALES = {"mouth": 1.15, "wide-mouth": 1.29, "lrw-box": 1.29, "face": 2.1}
SMOOTHING_FRAMES = 13  # For landmarks that do not follow the head.
LRW_FRAME_SHAPE = (256, 256)
LRW_BOX_CORNER = np.array([79, 115])  # The top-left (x, y) of the standard crop of an LRW frame.


class Crop(Settings):
    """The region of the face that a model reads.

    Attributes:
        region: `mouth` and `face` follow the landmarks. So does `wide-mouth`, with the framing of
            published LRW models. `lrw-box` is LRW's fixed box on video that is framed like LRW,
            and equals `wide-mouth` on any other video.
        colour: Whether the crop is RGB instead of greyscale.
        follow_head: Whether the crop moves with the head in every frame. If False, it follows the
            landmarks' mean over half a second, as in runs and datasets of format 1.
    """

    region: Literal["mouth", "wide-mouth", "face", "lrw-box"] = "mouth"
    colour: bool = False
    follow_head: bool = True

    @property
    def size(self) -> int:
        """The side of the square crop, in pixels."""
        return FACE_TRACK_SIZE if self.region == "face" else TRACK_SIZE

    @property
    def cache_key(self) -> str:
        """A string of every parameter that changes the pixels of the crop."""
        scale = REGION_SCALES[self.region]
        tracking = "head" if self.follow_head else SMOOTHING_FRAMES
        return f"{self.region}-{self.size}-{scale}-{tracking}-{self.colour:d}"

    def compute_transforms(self, landmarks: np.ndarray, frame_shape: tuple[int, ...]) -> np.ndarray:
        """Compute each frame's affine transform from source pixels to crop pixels.

        Args:
            landmarks: As in `FaceTrack`, of shape (T, 7, 2) or (T, 6, 2).
            frame_shape: The shape of a source frame, (H, W, ...). Only `lrw-box` uses it.

        Returns:
            Affine matrices of shape (T, 2, 3).
        """
        if self.region == "lrw-box" and _is_framed_like_lrw(landmarks, frame_shape):
            translation = np.column_stack([np.eye(2), -LRW_BOX_CORNER])
            return np.tile(translation, (len(landmarks), 1, 1))
        if self.follow_head and landmarks.shape[1] == 7:
            eyes_and_centres = landmarks[:, [0, 1, 6]].astype(np.float64)
        else:
            eyes_and_centres = _smooth_landmarks(landmarks[:, :6])
        transforms = []
        for points in eyes_and_centres:
            eye_vector = points[1] - points[0]
            centre = points[2]
            if self.region == "face":
                centre = 0.4 * centre + 0.6 * points[:2].mean(axis=0)
            source_size = REGION_SCALES[self.region] * float(np.hypot(*eye_vector))
            transforms.append(compute_patch_transform(centre, source_size, eye_vector, self.size))
        return np.array(transforms)


DEFAULT_CROP = Crop()


def _smooth_landmarks(landmarks: np.ndarray) -> np.ndarray:  # (T, 6, 2) -> (T, 3, 2)
    """Return the eye corners and the mouth's centre, averaged so that speech hardly moves them."""
    coordinates = landmarks.reshape(len(landmarks), -1).astype(np.float64)
    smoothed = cv2.blur(coordinates, (1, SMOOTHING_FRAMES), borderType=cv2.BORDER_REPLICATE)
    points = smoothed.reshape(landmarks.shape)
    return np.concatenate([points[:, :2], points[:, 2:].mean(axis=1, keepdims=True)], axis=1)


def _is_framed_like_lrw(landmarks: np.ndarray, frame_shape: tuple[int, ...]) -> bool:
    """Return whether the frames have LRW's size, with the mouth near the centre of LRW's box."""
    if frame_shape[:2] != LRW_FRAME_SHAPE:
        return False
    mouth_offset = landmarks[:, 2:6].mean(axis=(0, 1)) - (LRW_BOX_CORNER + TRACK_SIZE / 2)
    return bool(np.abs(mouth_offset).max() < TRACK_SIZE / 4)
