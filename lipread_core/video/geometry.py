"""Extract square patches from a frame, rotated so that the eyes are horizontal."""

import math

import cv2
import numpy as np

MAX_SUPERSAMPLING_FACTOR = 8


def compute_patch_transform(
    centre: np.ndarray, source_size: float, eye_vector: np.ndarray, patch_size: int
) -> np.ndarray:
    """Compute the similarity transform from frame pixels to patch pixels.

    Args:
        centre: The (x, y) in the frame that maps to the centre of the patch, of shape (2,).
        source_size: The side of the square, in frame pixels.
        eye_vector: The direction in the frame that becomes horizontal, of shape (2,).
        patch_size: The side of the patch, in pixels.

    Returns:
        An affine matrix of shape (2, 3).
    """
    cos, sin = eye_vector / np.hypot(*eye_vector) * patch_size / source_size
    scaled_rotation = np.array([[cos, sin], [-sin, cos]])
    translation = (patch_size - 1) / 2 - scaled_rotation @ centre
    return np.column_stack([scaled_rotation, translation])


def warp_patch(frame: np.ndarray, transform: np.ndarray, patch_size: int) -> np.ndarray:
    """Extract a patch, with supersampling so that large faces do not alias.

    Args:
        frame: An image of shape (H, W) or (H, W, 3).
        transform: The affine matrix from frame pixels to patch pixels, of shape (2, 3).
        patch_size: The side of the patch, in pixels.

    Returns:
        An image of shape (patch_size, patch_size) or (patch_size, patch_size, 3).
    """
    downscale_ratio = 1 / np.hypot(*transform[0, :2])
    factor = min(max(math.ceil(downscale_ratio - 0.25), 1), MAX_SUPERSAMPLING_FACTOR)
    supersampled_transform = transform * factor
    supersampled_transform[:, 2] += (factor - 1) / 2  # Keep the pixel centres aligned.
    supersampled_shape = (patch_size * factor, patch_size * factor)
    patch = cv2.warpAffine(
        frame, supersampled_transform, supersampled_shape, borderMode=cv2.BORDER_REPLICATE
    )
    return cv2.resize(patch, (patch_size, patch_size), interpolation=cv2.INTER_AREA)


def transform_points(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply an affine transform to points.

    Args:
        transform: An affine matrix of shape (2, 3).
        points: (x, y) coordinates of shape (..., 2).

    Returns:
        The transformed coordinates, with the shape of `points`.
    """
    return points @ transform[:, :2].T + transform[:, 2]
