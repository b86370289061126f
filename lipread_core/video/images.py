"""Read image files of any bit depth, and fit images to a video's frame size."""

import math
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from lipread_core.utils.errors import LipreadError
from lipread_core.video.frame_limits import check_frame_size

# Cameras store 8 to 14 bits in 16-bit files without scaling them. Floating point ends at 1.
WHITE_LEVELS = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
WHITE_LEVEL_SAMPLE_COUNT = 16


def read_image(path: Path) -> np.ndarray:
    """Read an image at its own bit depth.

    Args:
        path: The image file.

    Returns:
        An upright RGB array (H, W, 3). It is uint8 unless the file has over 8 bits per sample.

    Raises:
        LipreadError: If the file is unreadable or too large.
    """
    name = f"{path.parent.name}/{path.name}"
    try:
        with Image.open(path) as image:
            check_frame_size(name, *image.size)
            if image.mode.startswith(("I", "F")):  # Grey with over 8 bits.
                grey = np.nan_to_num(np.asarray(ImageOps.exif_transpose(image), np.float32))
                return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
            if not _has_16_bit_colour(image):
                return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
        # Pillow would keep only the high byte, which is nearly black for 10-bit data.
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
        if pixels is None:
            raise OSError
        return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
    except (OSError, Image.DecompressionBombError, cv2.error):
        raise LipreadError(f"{name} is not a readable image: replace it.") from None


def _has_16_bit_colour(image: Image.Image) -> bool:
    # The decoder's arguments name the stored format, such as "RGB;16B".
    tiles = getattr(image, "tile", [])
    return image.format in ("PNG", "TIFF") and any(";16" in str(tile.args) for tile in tiles)


def find_white_level(paths: list[Path]) -> int:
    """Infer the value of white in a sequence of images with over 8 bits per sample.

    Args:
        paths: All the images, so that every range of them gets the same grey levels.

    Returns:
        The lowest of `WHITE_LEVELS` that no value in a sample of the images exceeds.
    """
    indices = np.unique(np.linspace(0, len(paths) - 1, WHITE_LEVEL_SAMPLE_COUNT, dtype=int))
    maximum = 0.0
    for index in indices:
        with suppress(LipreadError):  # It is reported if its frame is requested.
            maximum = max(maximum, float(read_image(paths[index]).max()))
    return next((level for level in WHITE_LEVELS if maximum <= level), math.ceil(maximum))


def fit_image(
    image: np.ndarray, size: tuple[int, int], border_type: int = cv2.BORDER_CONSTANT
) -> np.ndarray:
    """Scale an image without distortion, and centre it in a frame.

    Args:
        image: An array (H, W) or (H, W, 3).
        size: The frame's width and height.
        border_type: How OpenCV fills the rest of the frame. The default is black.

    Returns:
        An array of that size, which is `image` itself if it has that size already.
    """
    width, height = size
    if image.shape[:2] == (height, width):
        return image
    scale = min(width / image.shape[1], height / image.shape[0])
    scaled_width = max(1, round(image.shape[1] * scale))
    scaled_height = max(1, round(image.shape[0] * scale))
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    scaled = cv2.resize(image, (scaled_width, scaled_height), interpolation=interpolation)
    top = (height - scaled_height) // 2
    bottom = height - scaled_height - top
    left = (width - scaled_width) // 2
    right = width - scaled_width - left
    return cv2.copyMakeBorder(scaled, top, bottom, left, right, border_type)
