"""Convert HDR video (HLG and PQ, ITU-R BT.2100) to the tones of ordinary video (BT.709)."""

from functools import cache

import cv2
import numpy as np
from av.video.reformatter import ColorTrc

HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
REFERENCE_WHITE_NITS = 203  # The luminance of a white surface in HDR, from ITU-R BT.2408.
SDR_GAMMA = 2.4
KNEE = 0.7  # Light above this share of the reference white is compressed, instead of clipped.
MAX_CODE = 2**16 - 1
ROOT_LIGHT_SCALE = 8192  # Codes per unit of the square root of light. 10,000 nits still fit.
BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)


def map_hdr_to_sdr(image: np.ndarray, transfer: int, is_wide_gamut: bool) -> np.ndarray:
    """Convert an HDR image with a fixed curve, so that the tones do not flicker.

    Args:
        image: The encoded RGB values as uint16 (H, W, 3).
        transfer: One of `HDR_TRANSFERS`.
        is_wide_gamut: Whether the primaries are those of BT.2020.

    Returns:
        An RGB image as uint8 (H, W, 3).
    """
    light = cv2.LUT(image, _build_light_table(transfer))  # 1 is the reference white.
    if is_wide_gamut:
        light = cv2.transform(light, BT2020_TO_BT709)
    # The square root keeps the precision of dark tones in a 16-bit index.
    root_light = cv2.sqrt(light.clip(0, (MAX_CODE / ROOT_LIGHT_SCALE) ** 2, out=light))
    root_light *= ROOT_LIGHT_SCALE
    return cv2.LUT(root_light.astype(np.uint16), _build_sdr_table())


@cache
def _build_light_table(transfer: int) -> np.ndarray:
    """Return the displayed light for each 16-bit code, from tables 4 and 5 of BT.2100."""
    signal = np.linspace(0, 1, MAX_CODE + 1)
    if transfer == ColorTrc.SMPTE2084:
        power = signal ** (1 / 78.84375)
        ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        nits = 10_000 * ratio ** (1 / 0.1593017578125)
    else:
        highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        scene_light = np.where(signal <= 0.5, signal**2 / 3, highlights)
        nits = 1000 * scene_light**1.2  # The reference display, per channel as in ffmpeg's zscale.
    return (nits / REFERENCE_WHITE_NITS).astype(np.float32)


@cache
def _build_sdr_table() -> np.ndarray:
    """Return the 8-bit level for each 16-bit code of the square root of light."""
    light = (np.arange(MAX_CODE + 1) / ROOT_LIGHT_SCALE) ** 2
    excess = np.maximum(light - KNEE, 0)
    compressed = np.minimum(light, KNEE) + excess / (1 + excess / (1 - KNEE))  # Reinhard's curve.
    return np.round(255 * compressed ** (1 / SDR_GAMMA)).astype(np.uint8)
