"""Detect faces and their landmarks in one frame, with BlazeFace and Face Mesh run by OpenCV."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from lipread_core.video.face_models import DETECTOR_FILE, MESH_FILE, download_face_models
from lipread_core.video.geometry import compute_patch_transform, transform_points, warp_patch

# Indices into the mesh: outer eye corners, mouth corners, upper lip, lower lip.
LANDMARK_INDICES = [33, 263, 61, 291, 0, 17]
# Points that speech does not move: the nose, the corners of the eyes, and the cheekbones.
RIGID_INDICES = [9, 168, 6, 197, 195, 5, 4, 2, 129, 358]
RIGID_INDICES += [133, 362, 130, 359, 114, 343, 100, 329, 117, 346]
LIP_INDICES = [*LANDMARK_INDICES[2:], 200]  # The last is the chin.
MESH_POINT_COUNT = 468
MESH_INPUT_PIXELS = 192
DETECTOR_INPUT_PIXELS = 128
MIN_TILE_PIXELS = 256


@dataclass(frozen=True)
class Face:
    """A rotated square around a face, in frame pixels.

    Attributes:
        centre: The (x, y) of the centre, of shape (2,).
        size: The side of the square.
        eye_vector: The direction from the eye on the left of the image to the other, of shape (2,).
    """

    centre: np.ndarray
    size: float
    eye_vector: np.ndarray

    def overlaps(self, other: "Face") -> bool:
        """Return whether the centres of this face and `other` are under half a face apart."""
        distance = np.hypot(*(self.centre - other.centre))
        return bool(distance < max(self.size, other.size) / 2)


@dataclass(frozen=True)
class FaceFit:
    """A face with its mesh.

    Attributes:
        face: The square around the mesh.
        mesh: The (x, y) of each point in frame pixels, of shape (468, 2).
    """

    face: Face
    mesh: np.ndarray

    def is_mouth_inside(self, frame_shape: tuple[int, ...]) -> bool:
        """Return whether the mouth's centre lies in a frame of shape (H, W, ...)."""
        x, y = self.mesh[LANDMARK_INDICES[2:]].mean(axis=0)
        return bool(0 <= x < frame_shape[1] and 0 <= y < frame_shape[0])


class FaceDetector:
    """BlazeFace (Bazarevsky et al. 2019) followed by Face Mesh (Kartynnik et al. 2019)."""

    def __init__(self) -> None:
        model_directory = download_face_models()
        self.detector_network = _load_network(model_directory / DETECTOR_FILE)
        self.mesh_network = _load_network(model_directory / MESH_FILE)
        self.anchors = _build_anchors()

    def detect_faces(self, frame: np.ndarray, known_faces: Sequence[Face] = ()) -> list[Face]:
        """Search a whole frame for faces.

        Args:
            frame: An RGB image of shape (H, W, 3).
            known_faces: Faces to leave out.

        Returns:
            The detections that the mesh network confirms, largest first.
        """
        faces = list(known_faces)
        for tile_centre, tile_size in _list_tiles(*frame.shape[:2]):
            for candidate in self._detect_in_tile(frame, tile_centre, tile_size):
                if any(candidate.overlaps(face) for face in faces):
                    continue
                fit = self.fit_mesh(frame, candidate)
                if fit and not any(fit.face.overlaps(face) for face in faces):
                    faces.append(fit.face)
        return sorted(faces[len(known_faces) :], key=lambda face: -face.size)

    def fit_mesh(self, frame: np.ndarray, estimate: Face) -> FaceFit | None:
        """Run the mesh network on the region around an estimated face.

        Args:
            frame: An RGB image of shape (H, W, 3).
            estimate: A detection, or the face in an earlier frame.

        Returns:
            The refined face with its mesh, or None if the region has no face.
        """
        to_patch = compute_patch_transform(
            estimate.centre, 1.5 * estimate.size, estimate.eye_vector, MESH_INPUT_PIXELS
        )
        patch = warp_patch(frame, to_patch, MESH_INPUT_PIXELS)
        self.mesh_network.setInput(cv2.dnn.blobFromImage(patch, 1 / 255))
        mesh, presence_logit = self.mesh_network.forward(["conv2d_21", "conv2d_31"])
        if presence_logit.item() < 0:
            return None
        patch_points = mesh.reshape(MESH_POINT_COUNT, 3)[:, :2]
        top_left = patch_points.min(axis=0)
        bottom_right = patch_points.max(axis=0)
        to_frame = cv2.invertAffineTransform(to_patch)
        points = transform_points(to_frame, patch_points)
        left_eye, right_eye = points[LANDMARK_INDICES[:2]]
        face = Face(
            centre=transform_points(to_frame, (top_left + bottom_right) / 2),
            size=float((bottom_right - top_left).max() * np.hypot(*to_frame[0, :2])),
            eye_vector=right_eye - left_eye,
        )
        return FaceFit(face, points)

    def _detect_in_tile(self, frame: np.ndarray, centre: np.ndarray, size: float) -> list[Face]:
        """Run the detector on one square of `frame`, with non-maximum suppression."""
        horizontal = np.array([1.0, 0.0])
        to_tile = compute_patch_transform(centre, size, horizontal, DETECTOR_INPUT_PIXELS)
        tile = warp_patch(frame, to_tile, DETECTOR_INPUT_PIXELS)
        self.detector_network.setInput(cv2.dnn.blobFromImage(tile, 1 / 127.5, mean=(127.5,) * 3))
        boxes, logits = self.detector_network.forward(["regressors", "classificators"])
        to_frame = cv2.invertAffineTransform(to_tile)
        scores = logits.ravel()
        positive_count = (scores > 0).sum()
        faces: list[Face] = []
        for index in np.argsort(-scores)[:positive_count]:
            box = boxes[0, index]  # Centre offset, width and height, then the (x, y) of each eye.
            candidate = Face(
                centre=transform_points(to_frame, box[:2] + self.anchors[index]),
                size=float(box[2:4].max()) * size / DETECTOR_INPUT_PIXELS,
                eye_vector=box[6:8] - box[4:6],
            )
            if not any(candidate.overlaps(face) for face in faces):
                faces.append(candidate)
        return faces


def _load_network(path: Path) -> cv2.dnn.Net:
    return cv2.dnn.readNetFromTFLite(np.fromfile(path, np.uint8))


def _build_anchors() -> np.ndarray:
    """Return the centres of BlazeFace's anchors in detector pixels, of shape (896, 2)."""
    grids = []
    for grid_size, anchors_per_cell in (16, 2), (8, 6):
        y, x = (np.mgrid[:grid_size, :grid_size] + 0.5) * DETECTOR_INPUT_PIXELS / grid_size
        grids.append(np.column_stack([x.ravel(), y.ravel()]).repeat(anchors_per_cell, axis=0))
    return np.concatenate(grids)


def _list_tiles(height: int, width: int) -> list[tuple[np.ndarray, float]]:
    """Return the (centre, size) of the whole frame, then of overlapping squares within it.

    The detector misses small faces in the whole frame.
    """
    tiles = [(np.array([width, height]) / 2, float(max(height, width)))]
    short_side = min(height, width)
    for tile_size in short_side, short_side / 2:
        if tile_size < MIN_TILE_PIXELS:
            continue
        for y in _compute_tile_centres(height, tile_size):
            for x in _compute_tile_centres(width, tile_size):
                tiles.append((np.array([x, y]), float(tile_size)))
    return tiles


def _compute_tile_centres(length: int, tile_size: float) -> np.ndarray:
    """Return the centres of tiles that cover `length` pixels and overlap by at least half."""
    tile_count = math.ceil((length / tile_size - 1) * 2) + 1
    return np.linspace(tile_size / 2, length - tile_size / 2, tile_count)


_thread_state = threading.local()


def get_face_detector() -> FaceDetector:
    """Return this thread's detector. An OpenCV network stores its input, so it cannot be shared."""
    if not hasattr(_thread_state, "detector"):
        _thread_state.detector = FaceDetector()
    return _thread_state.detector
