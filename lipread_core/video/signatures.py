"""Perceptual signatures of mouth tracks: similar after re-encoding, different for another take."""

import hashlib
import math
from functools import cache

import cv2
import numpy as np

from lipread_core.video.crops import Crop
from lipread_core.video.geometry import warp_patch
from lipread_core.video.motion import downsample_frames

GRID_SIZE = 8
TIME_BINS = 16
SIGNATURE_BITS = 1024
MAX_BLOCK_ELEMENTS = 2**24


def compute_signature(track: np.ndarray, landmarks: np.ndarray | None = None) -> bytes:
    """Compute the SimHash (Charikar 2002) of a track's motion.

    Args:
        track: Greyscale frames of shape (T, H, W).
        landmarks: Those that the track was cropped with, or None for mouth-only video.

    Returns:
        `SIGNATURE_BITS` packed bits, or empty bytes if the track is static.
    """
    if landmarks is not None and landmarks.shape[1] == 7:
        track = _restore_head_motion(track, landmarks)
    cells = downsample_frames(track, GRID_SIZE).reshape(len(track), -1)
    cells = cv2.resize(cells, (GRID_SIZE**2, TIME_BINS), interpolation=cv2.INTER_AREA)
    differences = np.diff(cells, axis=0)
    norms = np.linalg.norm(differences, axis=1, keepdims=True)
    if (norms > 0.1).sum() < TIME_BINS / 2:
        return b""
    # Attenuate the large movements, which two takes of one word share.
    features = differences / np.sqrt(norms + 1e-3)
    return np.packbits(_build_projection() @ features.ravel() > 0).tobytes()


def _restore_head_motion(track: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Undo the crop's fast motion. Two takes of a word differ mostly in how the head moves."""
    following = Crop(follow_head=True).compute_transforms(landmarks, ())
    lagging = Crop(follow_head=False).compute_transforms(landmarks, ())
    frames = []
    for frame, to_track, to_lagging in zip(track, following, lagging, strict=True):
        from_track = np.vstack([cv2.invertAffineTransform(to_track), [0, 0, 1]])
        frames.append(warp_patch(frame, to_lagging @ from_track, len(frame)))
    return np.stack(frames)


def match_signatures(
    queries: list[bytes], references: list[bytes], min_cosine: float
) -> np.ndarray:
    """Find the queries that are near duplicates of a reference.

    Args:
        queries: Q non-empty signatures.
        references: The non-empty signatures to search.
        min_cosine: The minimum estimated cosine similarity of two tracks' motion features.

    Returns:
        A boolean array of shape (Q,), which is True where any reference matches.
    """
    # The fraction of differing bits estimates the angle between two feature vectors, divided by π.
    threshold = SIGNATURE_BITS * (1 - 2 * math.acos(min_cosine) / math.pi)
    query_signs = _unpack_signs(b"".join(queries))
    is_match = np.zeros(len(queries), bool)
    block_size = max(1, MAX_BLOCK_ELEMENTS // max(len(queries), SIGNATURE_BITS))
    for start in range(0, len(references), block_size):
        reference_signs = _unpack_signs(b"".join(references[start : start + block_size]))
        is_match |= (query_signs @ reference_signs.T >= threshold).any(axis=1)
    return is_match


@cache
def _build_projection() -> np.ndarray:  # (SIGNATURE_BITS, features) of ±1
    # Signatures are stored, and NumPy's random streams may change between versions. SHAKE cannot.
    feature_count = (TIME_BINS - 1) * GRID_SIZE**2
    bits = hashlib.shake_128(b"lipread").digest(feature_count * SIGNATURE_BITS // 8)
    return _unpack_signs(bits).T


def _unpack_signs(content: bytes) -> np.ndarray:  # -> (N, SIGNATURE_BITS) of ±1
    bits = np.unpackbits(np.frombuffer(content, np.uint8)).reshape(-1, SIGNATURE_BITS)
    return 2 * bits.astype(np.float32) - 1
