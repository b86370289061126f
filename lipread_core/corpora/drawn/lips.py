"""Draw a speaker's jaw, lips, teeth and tongue for a series of mouth shapes."""

import cv2
import numpy as np

from lipread_core.corpora.drawn.face import (
    CENTRE_X,
    EYE_SPAN,
    EYES_Y,
    HEIGHT,
    MOUTH_Y,
    WIDTH,
    Speaker,
    blend_colour,
)

MOUTH_REGION = np.s_[136:184, 60:132]  # Contains the lips in every shape.
MAX_GAP_PIXELS = 19.0


def _make_colour(*values: float) -> np.ndarray:
    return np.array(values, np.float32)


def _soft_step(x: np.ndarray) -> np.ndarray:
    """A step from 0 to 1 that is one pixel wide, which anti-aliases edges."""
    return (x + 0.5).clip(0, 1)


def _warp_jaw(speaker: Speaker, gaps: np.ndarray) -> np.ndarray:  # (T,) -> (T, H, W, 3)
    """Lower the portrait's jaw in proportion to each frame's gap between the lips."""
    ys, xs = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)
    displacement = ((ys - MOUTH_Y + 8) / 24).clip(0, 1) * ((HEIGHT - ys) / 24).clip(0, 1)
    displacement *= 0.5 * np.exp(-(((xs - CENTRE_X) / 52) ** 2))
    return np.stack(
        [cv2.remap(speaker.portrait, xs, ys - gap * displacement, cv2.INTER_LINEAR) for gap in gaps]
    )


def render_talking_face(speaker: Speaker, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Render a speaker's face for a sequence of mouth shapes.

    Args:
        speaker: The speaker.
        shapes: (T, 6), from `compute_mouth_shapes`.

    Returns:
        Frames, uint8 (T, HEIGHT, WIDTH, 3), and landmarks (T, 6, 2): the outer eye corners, the
        mouth corners, and the top and bottom of the lips.
    """
    opening, width_scale, pout, teeth, tongue, pressure = shapes.T[..., None, None]
    gap = MAX_GAP_PIXELS * (opening - 0.04).clip(0)
    half_width = speaker.mouth_half_width * width_scale
    frames = _warp_jaw(speaker, gap.ravel())
    ys, xs = np.ogrid[MOUTH_REGION]
    x = (xs - CENTRE_X).astype(np.float32)
    y = (ys - MOUTH_Y).astype(np.float32)

    # The lip contours, relative to the centre of the mouth.
    relative_x = x / half_width
    y = y + speaker.smile * (1 - pout) * relative_x**2 - 0.2 * gap
    outer_profile = (1 - relative_x**2).clip(0) ** (0.8 - 0.3 * pout)
    inner_profile = (1 - (relative_x / (0.9 - 0.3 * pout)) ** 2).clip(0) ** (0.7 - 0.2 * pout)
    thickness = speaker.lip_thickness * (1 + 0.25 * pout - 0.4 * pressure - 0.2 * opening)
    cupids_bow = 1 - 0.22 * np.exp(-((x / 3) ** 2))
    top = -(gap / 2 + 6.6 * thickness * cupids_bow) * outer_profile
    bottom = (gap / 2 + 8.4 * thickness) * outer_profile
    inner_edge = gap / 2 * inner_profile
    lip_depth = np.abs(y) - inner_edge
    corner_mask = _soft_step(half_width - np.abs(x))

    # The shadow below the lower lip, then the shaded lips.
    region = frames[:, *MOUTH_REGION].astype(np.float32)
    shadow = outer_profile * np.exp(-(((y - bottom - 2) / 3) ** 2))
    region *= (1 - (0.2 + 0.1 * pout) * shadow)[..., None]
    highlight = 0.24 * outer_profile**3 * np.exp(-(((y - (inner_edge + bottom) / 2) / 2.2) ** 2))
    brightness = 0.86 + 0.12 * _soft_step(y) + highlight - 0.5 * np.exp(-((lip_depth / 1.1) ** 2))
    lip_mask = _soft_step((y - top) / 1.5) * _soft_step((bottom - y) / 1.8) * corner_mask
    blend_colour(region, speaker.lip_colour * brightness[..., None], lip_mask)

    # The interior of the mouth, with tongue and teeth.
    interior = np.broadcast_to(_make_colour(44, 18, 22), region.shape).copy()
    tongue_distance = np.hypot(x / 11, (y - gap * (0.62 - 0.42 * tongue)) / (gap * 0.36 + 0.5))
    blend_colour(
        interior,
        _make_colour(176, 84, 92),
        _soft_step((1 - tongue_distance) * 3) * (0.55 + 0.45 * tongue),
    )
    teeth_mask = _soft_step(teeth * 5 - 0.6 - gap / 2 - y) + 0.8 * _soft_step(
        y - gap / 2 + teeth * 4 - 1.6
    )
    tooth_gaps = 1 - 0.2 * np.cos(x * np.pi / 5) ** 20
    blend_colour(
        interior,
        _make_colour(238, 232, 220) * (tooth_gaps * inner_profile**0.6)[..., None],
        teeth_mask.clip(0, 1),
    )
    blend_colour(region, interior, _soft_step(-lip_depth) * inner_edge.clip(0, 1))
    frames[:, *MOUTH_REGION] = region.clip(0, 255)

    landmarks = np.full((len(shapes), 6, 2), [CENTRE_X, MOUTH_Y])
    landmarks[:, :2] = [CENTRE_X - EYE_SPAN / 2, EYES_Y], [CENTRE_X + EYE_SPAN / 2, EYES_Y]
    landmarks[:, 2:4, 0] += half_width.reshape(-1, 1) * [-1, 1]
    landmarks[:, 2:, 1] += 0.2 * gap.reshape(-1, 1)
    landmarks[:, 4:, 1] += np.column_stack([top.min(axis=(1, 2)), bottom.max(axis=(1, 2))])
    return frames, landmarks
