"""Follow one head in every frame, with optical flow between occasional fits of the face mesh.

The mesh is right on average, but it is slow, and it jitters by about a pixel. Optical flow is
precise from one frame to the next, but drifts. So the flow gives the fast motion of the head, and
the mesh, averaged in head coordinates, says where the eyes and the mouth lie on it.

Points are complex numbers x + iy here, which makes a similarity transform `scale * z + shift`.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np

from lipread_core.video.face_detection import (
    LANDMARK_INDICES,
    LIP_INDICES,
    RIGID_INDICES,
    Face,
    FaceFit,
)
from lipread_core.video.geometry import compute_patch_transform, transform_points, warp_patch

# The flow is computed on a patch of the face, so its cost is the same at any resolution.
PATCH_PIXELS = 76
PATCH_EYE_DISTANCES = 2.4  # The patch's side, in distances between the outer eye corners.
FLOW_OPTIONS: dict[str, Any] = {
    "winSize": (11, 11),
    "maxLevel": 2,
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02),
    "flags": cv2.OPTFLOW_USE_INITIAL_FLOW,
}
# Beyond either limit, the patch shows something else. Television stays under half of each.
MAX_INTENSITY_ERROR = 0.18  # Relative to the patch's standard deviation.
MAX_RIGID_ERROR = 0.03  # In eye distances.
# This is several syllables, so the lips and the jaw do not move the crop.
SMOOTHING_SIGMA_FRAMES = 20

# The rows of `HeadTracker`'s points.
TRACKED_INDICES = [*RIGID_INDICES, *LIP_INDICES, *LANDMARK_INDICES[:2]]
RIGID = slice(0, len(RIGID_INDICES))
LIPS = slice(RIGID.stop, RIGID.stop + len(LIP_INDICES))


class HeadTrack(NamedTuple):
    """One face in consecutive frames.

    Attributes:
        start_frame: The index of its first frame.
        landmarks: As in `FaceTrack`, in frame pixels.
        lip_velocities: The motion (T, 5) of the points `LIP_INDICES` against the head, since the
            previous frame. They are complex, in eye distances, with i pointing to the chin.
    """

    start_frame: int
    landmarks: np.ndarray
    lip_velocities: np.ndarray


class HeadTracker:
    """Follows one face, from the frame in which it was detected until the flow loses it.

    Args:
        start_frame: The index of the first frame.
        luma: That frame (H, W).
        fit: The face in it.

    Attributes:
        fitted_face: The face of the latest fit.
        last_fit_frame: The index of that fit's frame.
    """

    def __init__(self, start_frame: int, luma: np.ndarray, fit: FaceFit) -> None:
        self.start_frame = start_frame
        # Each pose is the (scale, shift) from head coordinates, those of the first frame.
        self._poses = [(1 + 0j, 0j)]
        self._lip_velocities = [np.zeros(len(LIP_INDICES), np.complex64)]
        self._fits: dict[int, np.ndarray] = {}  # The landmarks (6, 2), by index into the poses.
        self.add_fit(fit)
        self._patch, self._to_patch = self._extract_patch(luma)

    @property
    def face(self) -> Face:
        """The face of the latest fit, moved with the head to the current frame."""
        fit_scale, fit_shift = self._poses[self.last_fit_frame - self.start_frame]
        scale, shift = self._poses[-1]
        change = scale / fit_scale
        centre = change * (_to_complex(self.fitted_face.centre) - fit_shift) + shift
        eye_vector = change * _to_complex(self.fitted_face.eye_vector)
        return Face(_to_xy(centre), abs(change) * self.fitted_face.size, _to_xy(eye_vector))

    def add_fit(self, fit: FaceFit) -> None:
        """Record the mesh `fit` of the current frame, and follow its points from here on."""
        index = len(self._poses) - 1
        self.fitted_face = fit.face
        self.last_fit_frame = self.start_frame + index
        self._fits[index] = fit.mesh[LANDMARK_INDICES]
        self._points = _to_complex(fit.mesh[TRACKED_INDICES])

    def advance(self, luma: np.ndarray, may_be_cut: bool) -> bool:
        """Move to the next frame.

        Args:
            luma: The frame (H, W).
            may_be_cut: Whether the whole picture changed. The face must then match more closely.

        Returns:
            False if the face is lost. The tracker then stays at the previous frame.
        """
        patch, to_patch = self._extract_patch(luma)
        points = self._points[:-2]
        xy = _to_xy(points)
        previous_xy = transform_points(self._to_patch, xy).astype(np.float32)
        guess_xy = transform_points(to_patch, xy).astype(np.float32)
        moved_xy, is_found, errors = cv2.calcOpticalFlowPyrLK(
            self._patch, patch, previous_xy, guess_xy, **FLOW_OPTIONS
        )
        moved = _to_complex(transform_points(cv2.invertAffineTransform(to_patch), moved_xy))

        eye_vector = self._points[-1] - self._points[-2]
        scale, shift, rigid_error = _fit_similarity(points[RIGID], moved[RIGID], abs(eye_vector))
        errors[is_found == 0] = np.inf
        intensity_error = _compute_median(errors[RIGID, 0]) / (cv2.meanStdDev(patch)[1].item() + 1)
        error = max(intensity_error / MAX_INTENSITY_ERROR, rigid_error / MAX_RIGID_ERROR)
        if not error < (0.5 if may_be_cut else 1):
            return False

        head_scale, head_shift = self._poses[-1]
        self._poses.append((scale * head_scale, scale * head_shift + shift))
        self._points = scale * self._points + shift
        lip_velocities = (moved[LIPS] - self._points[LIPS]) / eye_vector
        self._lip_velocities.append(lip_velocities.astype(np.complex64))
        self._patch, self._to_patch = patch, to_patch
        return True

    def _extract_patch(self, luma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the patch around the latest known position, and the transform into it."""
        left_eye, right_eye = self._points[-2:]
        eye_vector = right_eye - left_eye
        centre = (left_eye + right_eye) / 2 + 0.4j * eye_vector  # About the tip of the nose.
        to_patch = compute_patch_transform(
            _to_xy(centre), PATCH_EYE_DISTANCES * abs(eye_vector), _to_xy(eye_vector), PATCH_PIXELS
        )
        return warp_patch(luma, to_patch, PATCH_PIXELS), to_patch

    def build_track(self, follow_head: bool, stop_frame: int | None = None) -> HeadTrack:
        """Compute the landmarks of every frame.

        Args:
            follow_head: If False, the landmarks are only interpolated between the fits.
            stop_frame: The index after the last frame, or None for all frames.
        """
        frame_count = len(self._poses)
        fit_indices = np.array(list(self._fits))
        fits = _to_complex(np.array(list(self._fits.values())))  # (N, 6)
        lip_velocities = np.array(self._lip_velocities)
        if follow_head:
            points = _follow_head(np.array(self._poses), fit_indices, fits, lip_velocities)
        else:
            points = _interpolate(fit_indices, fits, frame_count)
        stop_index = None if stop_frame is None else stop_frame - self.start_frame
        return HeadTrack(self.start_frame, _to_xy(points)[:stop_index], lip_velocities[:stop_index])


def _follow_head(
    poses: np.ndarray, fit_indices: np.ndarray, fits: np.ndarray, lip_velocities: np.ndarray
) -> np.ndarray:  # (T, 2), (N,), (N, 6), (T, 5) -> (T, 7)
    """Return the eyes, the lips and the mouth's resting centre, in frame pixels."""
    scales, shifts = poses[:, :1], poses[:, 1:]
    fits = (fits - shifts[fit_indices]) / scales[fit_indices]  # Into head coordinates.
    resting_points = _smooth(_interpolate(fit_indices, fits, len(poses)))
    eyes = resting_points[:, :2]
    mouth_centre = resting_points[:, 2:].mean(axis=1, keepdims=True)

    # The lips move with their own flow, and each fit corrects its drift.
    lip_paths = np.cumsum(lip_velocities[:, :4] * np.diff(eyes), axis=0)
    lips = lip_paths + _interpolate(fit_indices, fits[:, 2:] - lip_paths[fit_indices], len(poses))
    return scales * np.hstack([eyes, lips, mouth_centre]) + shifts


def _fit_similarity(
    source: np.ndarray, target: np.ndarray, eye_distance: float
) -> tuple[complex, complex, float]:
    """Fit `target = scale * source + shift`, and return the median error in eye distances too.

    Reweighted least squares discounts the points that move on their own, as in a blink.
    """
    motion = target - source
    errors = np.abs(motion - complex(_compute_median(motion.real), _compute_median(motion.imag)))
    for _ in range(2):
        weights = 1 / (1 + (errors / (_compute_median(errors) + 0.002 * eye_distance)) ** 2)
        weights /= weights.sum()
        source_mean = weights @ source
        target_mean = weights @ target
        weighted_conjugate = weights * (source - source_mean).conj()
        scale = (weighted_conjugate @ target) / (weighted_conjugate @ source)
        shift = target_mean - scale * source_mean
        errors = np.abs(scale * source + shift - target)
    return complex(scale), complex(shift), _compute_median(errors) / eye_distance


def _compute_median(values: np.ndarray) -> float:
    return float(np.sort(values)[len(values) // 2])  # On 20 values, np.median takes 8× as long.


def _interpolate(indices: np.ndarray, points: np.ndarray, frame_count: int) -> np.ndarray:
    frame_indices = np.arange(frame_count)
    return np.column_stack([np.interp(frame_indices, indices, column) for column in points.T])


def _smooth(points: np.ndarray) -> np.ndarray:  # (T, K) -> (T, K)
    coordinates = _to_xy(points).reshape(len(points), -1)
    kernel_size = (1, 4 * SMOOTHING_SIGMA_FRAMES + 1)
    smoothed = cv2.GaussianBlur(
        coordinates, kernel_size, 0, sigmaY=SMOOTHING_SIGMA_FRAMES, borderType=cv2.BORDER_REFLECT
    )
    return _to_complex(smoothed.reshape(*points.shape, 2))


def _to_complex(xy: np.ndarray) -> np.ndarray:  # (..., 2) -> (...)
    return np.ascontiguousarray(xy, np.float64).view(np.complex128)[..., 0]


def _to_xy(points: np.ndarray) -> np.ndarray:  # (...) -> (..., 2)
    return np.asarray(points, np.complex128)[..., None].copy().view(np.float64)
