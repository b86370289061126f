"""Generate a speaker's parameters and the static part of their face."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

# The geometry of the image, in pixels.
HEIGHT, WIDTH = 224, 192
CENTRE_X = 95.5
EYES_Y = 90.0
MOUTH_Y = 152.0
EYE_SPAN = 80.0  # Between the outer corners.


@dataclass(frozen=True)
class Speaker:
    """The appearance and speaking style of a drawn speaker.

    Attributes:
        portrait: The face without a mouth, uint8 (HEIGHT, WIDTH, 3).
        lip_colour: RGB, float32 (3,).
        mouth_half_width: In pixels.
        lip_thickness: A factor on the thickness of the lips.
        smile: How far the mouth corners are raised, in pixels.
        duration_scale: A factor on the duration of every viseme.
        clarity: How clearly the speaker articulates, in [0, 1].
    """

    portrait: np.ndarray
    lip_colour: np.ndarray
    mouth_half_width: float
    lip_thickness: float
    smile: float
    duration_scale: float
    clarity: float


def blend_colour(image: np.ndarray, colour: np.ndarray, alpha: np.ndarray) -> None:
    """Alpha-blend a colour into an image, in place.

    Args:
        image: float (..., 3).
        colour: RGB, broadcastable to `image`.
        alpha: The opacity (...), in [0, 1].
    """
    image += (colour - image) * alpha[..., None]


def _ellipse_mask(
    x: float, y: float, radius_x: float, radius_y: float, softness: float = 1
) -> np.ndarray:
    """Return the opacity (HEIGHT, WIDTH) of an ellipse, with an edge `softness` pixels wide."""
    ys, xs = np.ogrid[:HEIGHT, :WIDTH]
    distance = (1 - np.hypot((xs - x) / radius_x, (ys - y) / radius_y)) * min(radius_x, radius_y)
    return 1 / (1 + np.exp(np.clip(-4 * distance / softness, -30, 30)))


@lru_cache(maxsize=32)
def generate_speaker(seed: int) -> Speaker:
    """Generate a speaker.

    Args:
        seed: Determines every parameter and pixel.

    Returns:
        The speaker. The result is cached, so its arrays must not be modified.
    """
    rng = np.random.default_rng([seed])
    tone = rng.uniform(0, 1) ** 1.3
    skin = (1 - tone) * np.array([246, 208, 182]) + tone * np.array([140, 94, 68])
    hair = np.array([1.0, 0.75, 0.55]) * rng.uniform(30, 120)
    shadow = skin * [0.66, 0.56, 0.54]
    ys, xs = np.mgrid[:HEIGHT, :WIDTH]
    image = rng.uniform(120, 215, 3) * (1.05 - ys / 900)[..., None]
    face_radius_x = rng.uniform(58, 66)
    chin_y = rng.uniform(188, 196)

    # Back to front: hair, neck, shirt, head and fringe.
    blend_colour(
        image,
        hair,
        _ellipse_mask(CENTRE_X, rng.uniform(80, 100), face_radius_x + 10, rng.uniform(76, 92)),
    )
    blend_colour(image, skin * 0.6 + shadow * 0.25, _ellipse_mask(CENTRE_X, 190, 38, 70))
    blend_colour(
        image,
        rng.uniform(40, 160, 3),
        _ellipse_mask(CENTRE_X, 262, 105, 52) * (1 - _ellipse_mask(CENTRE_X, 200, 36, 26)),
    )
    head_ellipse = CENTRE_X, (chin_y + 30) / 2, face_radius_x, (chin_y - 30) / 2
    blend_colour(image, shadow * 0.7, 0.6 * _ellipse_mask(CENTRE_X, chin_y - 14, 36, 24, 10))
    face_mask = _ellipse_mask(*head_ellipse)
    blend_colour(image, skin, face_mask)
    blend_colour(image, shadow, 0.75 * face_mask * (1 - _ellipse_mask(*head_ellipse, softness=34)))
    blend_colour(
        image,
        hair,
        _ellipse_mask(CENTRE_X + rng.uniform(-14, 14), 36, face_radius_x - 6, rng.uniform(18, 27)),
    )
    if rng.random() < 0.3:
        stubble = cv2.GaussianBlur(rng.random((HEIGHT, WIDTH)), (0, 0), 0.6)
        blend_colour(
            image, hair, 0.5 * stubble * face_mask * _ellipse_mask(CENTRE_X, 176, 54, 40, 12)
        )

    # Cheeks, eyebrows, eyes and the sides of the nose.
    for side in -1, 1:
        eye_x = CENTRE_X + side * (EYE_SPAN / 2 - 12)
        blend_colour(
            image,
            skin * [1, 0.76, 0.76],
            0.4 * _ellipse_mask(CENTRE_X + side * 36, 124, 13, 10, 22),
        )
        blend_colour(image, shadow, 0.4 * _ellipse_mask(eye_x, EYES_Y - 2, 15, 9, 10))
        blend_colour(
            image,
            hair,
            _ellipse_mask(eye_x, 79, 16, 6, 2) * (1 - _ellipse_mask(eye_x, 83, 19, 6.5, 2)),
        )
        blend_colour(image, hair * 0.5, _ellipse_mask(eye_x, EYES_Y - 1.2, 12.5, 5.6))
        sclera_mask = _ellipse_mask(eye_x, EYES_Y, 11.5, 5)
        blend_colour(image, np.array([240, 236, 232]), sclera_mask)
        blend_colour(
            image, hair * 0.9 + [0, 15, 25], sclera_mask * _ellipse_mask(eye_x, EYES_Y - 0.5, 5, 5)
        )
        blend_colour(image, np.array([15, 12, 12]), _ellipse_mask(eye_x, EYES_Y - 0.5, 2.3, 2.3))
        blend_colour(image, np.array([255, 255, 255]), _ellipse_mask(eye_x + 1.5, EYES_Y - 2, 1, 1))
        blend_colour(image, shadow, 0.3 * _ellipse_mask(CENTRE_X + side * 10, 111, 3, 15, 7))
        blend_colour(image, shadow, 0.55 * _ellipse_mask(CENTRE_X + side * 13, 123, 3, 5, 4))

    # Nose tip, nostrils, philtrum and chin.
    blend_colour(image, shadow, 0.6 * _ellipse_mask(CENTRE_X, 128, 13, 4, 6))
    blend_colour(image, np.minimum(skin * 1.07, 255), 0.9 * _ellipse_mask(CENTRE_X, 120, 8, 7, 5))
    for side in -1, 1:
        blend_colour(
            image, shadow * 0.45, 0.9 * _ellipse_mask(CENTRE_X + side * 7, 126.5, 3.8, 1.9, 2)
        )
    blend_colour(image, shadow, 0.22 * _ellipse_mask(CENTRE_X, 138, 2.5, 6, 4))
    blend_colour(
        image, np.minimum(skin * 1.06, 255), 0.6 * _ellipse_mask(CENTRE_X, chin_y - 15, 14, 7, 14)
    )
    image *= (1 + rng.uniform(-0.3, 0.3) * (xs - CENTRE_X) / WIDTH)[..., None]  # Side lighting.
    return Speaker(
        portrait=image.clip(0, 255).astype(np.uint8),
        lip_colour=(
            skin * [rng.uniform(0.8, 0.9), rng.uniform(0.5, 0.62), rng.uniform(0.56, 0.66)]
        ).astype("f4"),
        mouth_half_width=rng.uniform(21, 27),
        lip_thickness=rng.uniform(0.8, 1.25),
        smile=rng.uniform(-0.8, 2.2),
        duration_scale=rng.uniform(0.8, 1.1),
        clarity=rng.uniform(0.25, 0.8),
    )
