"""Detect mouth motion from frame differences, without a trained model."""

from itertools import groupby

import cv2
import numpy as np

WORD_WINDOW_FRAMES = 19  # Most words fit in a window of this length.
MOTION_GRID_SIZE = 12  # Averaging a frame down to this many pixels per side removes most noise.
MIN_CONTRAST = 1.0  # Standard deviation of a frame, in grey levels.
MIN_PAUSE_SCORE = 2.0
MIN_PAUSE_SCORE_AT_REST = 1.0
MAX_REST_MOTION = 0.6  # In grey levels per frame. Continuous speech rarely averages less.
MAX_FROZEN_MOTION = 0.05  # In grey levels per frame. An encoder may still refine the picture.
MIN_FROZEN_FRAMES = 12  # A low frame rate also repeats frames, but for a shorter time.
NOISE_FLOOR = 0.4  # In grey levels per frame. A smaller change is sensor noise.


def downsample_frames(track: np.ndarray, size: int) -> np.ndarray:
    """Downsample each frame by area averaging.

    Args:
        track: Frames of shape (T, H, W) or (T, H, W, 3).
        size: The side of the output frames, in pixels.

    Returns:
        A float32 array of shape (T, size, size) or (T, size, size, 3).
    """
    resized_frames = [
        cv2.resize(frame.astype(np.float32), (size, size), interpolation=cv2.INTER_AREA)
        for frame in track
    ]
    return np.stack(resized_frames)


def is_blank(track: np.ndarray) -> bool:  # (T, H, W)
    """Return whether every frame of `track` is uniform, apart from sensor noise."""
    return bool(downsample_frames(track, MOTION_GRID_SIZE).std(axis=(1, 2)).max() < MIN_CONTRAST)


def compute_motion_curve(track: np.ndarray) -> np.ndarray:
    """Compute the mean absolute difference between consecutive downsampled frames.

    Args:
        track: Frames of shape (T, H, W) or (T, H, W, 3).

    Returns:
        An array of shape (T,), in grey levels. Its first value is 0.
    """
    downsampled = downsample_frames(track, MOTION_GRID_SIZE)
    differences = np.diff(downsampled, axis=0, prepend=downsampled[:1])
    return np.abs(differences).reshape(len(track), -1).mean(axis=1)


def find_frozen_frames(track: np.ndarray) -> np.ndarray:
    """Find where the picture stands still for about half a second or more.

    Args:
        track: Frames of shape (T, H, W).

    Returns:
        A boolean array of shape (T,).
    """
    is_frozen: list[bool] = []
    for is_still, run in groupby(compute_motion_curve(track) < MAX_FROZEN_MOTION):
        length = len(list(run))
        is_frozen += [bool(is_still) and length >= min(MIN_FROZEN_FRAMES, len(track))] * length
    return np.array(is_frozen)


def _compute_moving_average(curve: np.ndarray, window_frames: int) -> np.ndarray:
    return cv2.blur(curve[None], (window_frames, 1), borderType=cv2.BORDER_CONSTANT)[0]


def find_word_centre(track: np.ndarray) -> float:
    """Estimate the centre of the single word in a clip that has no word times.

    A word between pauses lies where the mouth moves. In continuous speech, motion cannot tell one
    word from the next, and the clip is assumed to be centred on its word.

    Args:
        track: Greyscale frames of shape (T, H, W).

    Returns:
        A fractional frame index.
    """
    curve = compute_motion_curve(track)
    curve[0] = curve[min(1, len(curve) - 1)]  # The first frame has no predecessor.
    # Clip brief spikes, such as the exposure change when a camera starts. Speech lasts longer.
    curve = curve.clip(max=np.quantile(curve, 0.9))
    motion_centre = _find_motion_centre(curve)
    if _has_pauses(curve, motion_centre) and not _is_active_from_centre_to_edge(curve):
        return motion_centre
    return len(track) / 2


def _find_motion_centre(curve: np.ndarray) -> float:  # (T,)
    """Return the centroid of the motion around the word-length window with the most motion."""
    curve = curve - np.quantile(curve, 0.25)
    frame_indices = np.arange(len(curve))
    peak_index = _compute_moving_average(curve, WORD_WINDOW_FRAMES).argmax()
    is_near_peak = np.abs(frame_indices - peak_index) <= 0.75 * WORD_WINDOW_FRAMES
    weights = curve.clip(0) * is_near_peak
    return float(weights @ frame_indices / weights.sum()) if weights.any() else len(curve) / 2


def _has_pauses(curve: np.ndarray, centre: float) -> bool:  # (T,)
    """Return whether the mouth moves significantly less away from `centre` than near it."""
    is_near = np.abs(np.arange(len(curve)) - centre) <= 0.4 * WORD_WINDOW_FRAMES
    if is_near.all() or not curve[is_near].any():
        return False
    distant_motion = curve[~is_near].mean()
    relative_drop = 1 - distant_motion / curve[is_near].mean()
    # Like a t statistic: the more frames show the drop, the smaller it may be.
    score = relative_drop * np.sqrt((~is_near).sum())
    # A word with little lip movement is only slightly above the noise of a mouth at rest.
    is_at_rest = distant_motion < MAX_REST_MOTION
    return bool(score > (MIN_PAUSE_SCORE_AT_REST if is_at_rest else MIN_PAUSE_SCORE))


def _is_active_from_centre_to_edge(curve: np.ndarray) -> bool:  # (T,)
    """Return whether speech covers the centre and continues past an end of the clip.

    A clip that is cut around the first or last word of a sentence has a pause on one side only.
    """
    smoothed = cv2.blur(curve[None], (5, 1))[0]
    is_active = smoothed > smoothed.min() + 0.4 * np.ptp(smoothed)
    if not is_active.any():
        return False
    first_index, last_index = np.flatnonzero(is_active)[[0, -1]]
    reaches_edge = first_index <= 1 or last_index >= len(curve) - 2
    covers_centre = first_index + 1 <= len(curve) / 2 <= last_index - 1
    is_continuous = is_active[first_index : last_index + 1].mean() > 0.7
    return bool(reaches_edge and covers_centre and is_continuous)


def estimate_speech_probability(track: np.ndarray) -> np.ndarray:
    """Estimate from motion alone whether each frame shows speech.

    Args:
        track: Frames of shape (T, H, W) or (T, H, W, 3).

    Returns:
        Scores in [0, 1], of shape (T,). A score is above 0.5 where the mouth moves.
    """
    curve = _compute_moving_average(compute_motion_curve(track), window_frames=7)
    low_motion, high_motion = np.quantile(curve, [0.1, 0.95])
    # In continuous speech, the lowest decile is not rest, so cap the baseline.
    baseline = min(low_motion, high_motion / 4)
    threshold = max(NOISE_FLOOR, baseline + 0.3 * (high_motion - low_motion))
    return curve / (curve + threshold)
