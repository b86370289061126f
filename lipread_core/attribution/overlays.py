"""Convert an attribution to a heatmap, and blend it with a frame."""

import cv2
import numpy as np

DEFAULT_OPACITY = 0.8
SATURATION_QUANTILE = 0.999
# A few peaks hold most of an attribution. A gamma below 1 keeps the smaller values visible.
HEATMAP_GAMMA = 0.6
BRIGHTNESS_INSIDE_VIEW = 0.9
BRIGHTNESS_OUTSIDE_VIEW = 0.55


def smooth_attribution(attribution: np.ndarray) -> np.ndarray:
    """Blur each frame, because a gradient is noisy at the scale of single pixels.

    Args:
        attribution: Values (T, H, W).

    Returns:
        The values (T, H, W) after a Gaussian blur with σ = W / 36.
    """
    sigma = attribution.shape[2] / 36
    return np.stack([cv2.GaussianBlur(frame, (0, 0), sigma) for frame in attribution])


def compute_heatmap(attribution: np.ndarray) -> np.ndarray:
    """Smooth and normalize the positive attribution, with one scale for the whole clip.

    Args:
        attribution: Signed values (T, H, W).

    Returns:
        Values (T, H, W) in [0, 1].
    """
    positive_attribution = smooth_attribution(attribution).clip(0)
    # The quantile is 0 for a very sparse attribution, and the maximum is 0 for an empty one.
    scale = (
        np.quantile(positive_attribution, SATURATION_QUANTILE) or positive_attribution.max() or 1
    )
    return (positive_attribution / scale).clip(0, 1) ** HEATMAP_GAMMA


def apply_colormap(values: np.ndarray) -> np.ndarray:
    """Apply Inferno, whose lightness is monotonic, so that it is safe for colour-blind readers.

    Args:
        values: An array (H, W) in [0, 1].

    Returns:
        An RGB image (H, W, 3).
    """
    bgr_image = cv2.applyColorMap(cv2.convertScaleAbs(values, alpha=255), cv2.COLORMAP_INFERNO)
    return cv2.cvtColor(bgr_image, cv2.COLOR_BGR2RGB)


def draw_overlay(
    frame: np.ndarray, heatmap: np.ndarray, transform: np.ndarray, opacity: float
) -> np.ndarray:
    """Blend a heatmap with a frame, and dim the area outside the model's view.

    Args:
        frame: An RGB image (H, W, 3).
        heatmap: Values (h, w) in [0, 1], at the size of the model's input.
        transform: The affine map (2, 3) from the pixels of `heatmap` to those of `frame`.
        opacity: The heatmap's maximum opacity, from 0 to 1.

    Returns:
        An RGB image (H, W, 3).
    """
    height, width = frame.shape[:2]
    size = width, height
    view_mask = cv2.warpAffine(np.ones_like(heatmap), transform, size, flags=cv2.INTER_NEAREST)
    warped = cv2.warpAffine(heatmap, transform, size, borderMode=cv2.BORDER_REPLICATE) * view_mask
    # Values below 0.08 are transparent, and values above 0.48 have the full `opacity`.
    alpha = opacity * (2.5 * warped - 0.2).clip(0, 1)
    background = cv2.convertScaleAbs(frame, alpha=BRIGHTNESS_OUTSIDE_VIEW)
    bright_frame = cv2.convertScaleAbs(frame, alpha=BRIGHTNESS_INSIDE_VIEW)
    cv2.copyTo(bright_frame, view_mask.astype(np.uint8), background)
    return cv2.blendLinear(apply_colormap(warped), background, alpha, 1 - alpha)
