"""Enforce the limits on a video's frame size and duration."""

from lipread_core.utils import limits
from lipread_core.utils.errors import LipreadError


def check_frame_size(name: str, width: int, height: int) -> None:
    """Check a frame's size before its pixels are allocated.

    Args:
        name: The file name to report.
        width: The width in pixels.
        height: The height in pixels.

    Raises:
        LipreadError: If a side exceeds `limits.MAX_FRAME_SIDE_PIXELS`.
    """
    if max(width, height) > limits.MAX_FRAME_SIDE_PIXELS:
        raise LipreadError(
            f"{name} is {width}×{height} pixels, and the limit is "
            f"{limits.MAX_FRAME_SIDE_PIXELS} a side: scale it down."
        )


def check_duration(name: str, seconds: float) -> None:
    """Raise a `LipreadError` about the file `name` if `seconds` exceeds the limit."""
    if seconds > 3600 * limits.MAX_VIDEO_HOURS:
        raise LipreadError(
            f"{name} is longer than the limit of {limits.MAX_VIDEO_HOURS} hours: split it."
        )
