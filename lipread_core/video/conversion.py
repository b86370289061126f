"""Convert a decoded frame to the image that a player shows: upright, with square pixels, in SDR."""

from typing import cast

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, VideoReformatter

from lipread_core.video.frame_decoding import TimedFrame
from lipread_core.video.frame_limits import check_frame_size
from lipread_core.video.images import fit_image
from lipread_core.video.sources import Frame
from lipread_core.video.tone_mapping import HDR_TRANSFERS, map_hdr_to_sdr


class FrameConverter:
    """Convert the frames of one file to the size and the orientation of its first frame.

    Args:
        name: The file name to report.
        first_frame: The first frame of the file, even if reading starts later.
    """

    def __init__(self, name: str, first_frame: TimedFrame) -> None:
        self.name = name
        self.size = self._get_display_size(first_frame)
        self.reformatter = VideoReformatter()
        # The display matrix moves the pixel (x, y) to (a x + c y, b x + d y).
        matrix = first_frame.frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self.is_transposed = abs(b) > abs(a)
        self.flips_x = (c if self.is_transposed else a) < 0
        self.flips_y = (b if self.is_transposed else d) < 0

    def convert_to_rgb(self, timed_frame: TimedFrame) -> np.ndarray:
        """Return the image as uint8 (H, W, 3)."""
        frame = timed_frame.frame
        width, _ = self._get_display_size(timed_frame)
        if frame.color_trc in HDR_TRANSFERS:
            image = self._reformat_frame(frame, width, "rgb48le")
            is_wide_gamut = frame.color_primaries != ColorPrimaries.BT709
            image = map_hdr_to_sdr(image, frame.color_trc, is_wide_gamut)
        else:
            image = self._reformat_frame(frame, width, "rgb24")
        return np.ascontiguousarray(self._orient_image(fit_image(image, self.size)))

    def convert_to_luma(self, timed_frame: TimedFrame) -> np.ndarray:
        """Return the brightness as uint8 (H, W), without a copy if the frame stores it so."""
        frame = timed_frame.frame
        size = self._get_display_size(timed_frame)
        image = _get_luma_plane(frame)
        if image is None:
            image = cv2.cvtColor(self._reformat_frame(frame, size[0], "rgb24"), cv2.COLOR_RGB2GRAY)
        elif frame.width != size[0]:
            image = cv2.resize(image, size)
        return self._orient_image(fit_image(image, self.size))

    def _get_display_size(self, timed_frame: TimedFrame) -> tuple[int, int]:
        """Return the width and the height with square pixels, before any rotation."""
        width = max(1, round(timed_frame.frame.width * timed_frame.pixel_aspect_ratio))
        check_frame_size(self.name, width, timed_frame.frame.height)
        return width, timed_frame.frame.height

    def _reformat_frame(self, frame: av.VideoFrame, width: int, pixel_format: str) -> np.ndarray:
        return self.reformatter.reformat(frame, width, format=pixel_format, threads=1).to_ndarray()

    def _orient_image(self, image: np.ndarray) -> np.ndarray:
        if self.is_transposed:
            image = cv2.transpose(image)
        if self.flips_x:
            image = cv2.flip(image, 1)
        if self.flips_y:
            image = cv2.flip(image, 0)
        return image


def _get_luma_plane(frame: av.VideoFrame) -> np.ndarray | None:
    """Return the Y plane as uint8 (H, W), or None if the format is not planar YUV."""
    pixel_format = frame.format
    if not (pixel_format.name.startswith("yuv") and pixel_format.is_planar):
        return None
    plane = frame.planes[0]
    extra_bits = pixel_format.components[0].bits - 8
    if plane.line_size < 0 or pixel_format.is_big_endian:  # A negative size means bottom-up rows.
        return None
    values: np.ndarray = np.frombuffer(cast(bytes, plane), np.uint16 if extra_bits else np.uint8)
    image = values.reshape(plane.height, -1)[:, : plane.width]  # Rows are padded.
    return cv2.convertScaleAbs(image, alpha=0.5**extra_bits) if extra_bits else image


class DecodedFrame(Frame):
    """A `timed_frame` that `converter` converts on request, once for each representation."""

    def __init__(self, timed_frame: TimedFrame, converter: FrameConverter) -> None:
        self.timed_frame = timed_frame
        self.converter = converter
        self._rgb: np.ndarray | None = None
        self._luma: np.ndarray | None = None

    def to_rgb(self) -> np.ndarray:
        if self._rgb is None:
            self._rgb = self.converter.convert_to_rgb(self.timed_frame)
        return self._rgb

    def to_luma(self) -> np.ndarray:
        if self._luma is None:
            self._luma = self.converter.convert_to_luma(self.timed_frame)
        return self._luma
