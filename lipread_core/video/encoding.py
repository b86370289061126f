"""Encode frames as H.264: losslessly for stored tracks, or in a format that browsers play."""

import io

import av
import numpy as np

from lipread_core.video.sources import FPS


def encode_lossless(frames: np.ndarray) -> bytes:
    """Encode a track so that `read_track` returns exactly the same pixels.

    Args:
        frames: A uint8 array of shape (T, H, W) in greyscale, or (T, H, W, 3) in RGB.

    Returns:
        The content of an MP4 file.
    """
    pixel_format = "gray" if frames.ndim == 3 else "rgb24"
    # A key frame every two seconds keeps random access into long tracks fast.
    options = {"qp": "0", "preset": "ultrafast", "g": "50"}
    return _encode_h264(frames, pixel_format, pixel_format, options)


def encode_for_browser(frames: np.ndarray, fps: int = FPS) -> bytes:
    """Encode frames in the lossy YUV 4:2:0 format that browsers play.

    Args:
        frames: A uint8 RGB array of shape (T, H, W, 3), where H and W are even.
        fps: The playback frame rate.

    Returns:
        The content of an MP4 file.
    """
    return _encode_h264(frames, "rgb24", "yuv420p", {"crf": "20", "preset": "superfast"}, fps)


def add_compression_artifacts(frames: np.ndarray, crf: int) -> np.ndarray:
    """Encode frames with lossy H.264, and decode them again.

    Args:
        frames: A uint8 array of shape (T, H, W) or (T, H, W, 3), where H and W are even.
        crf: x264's constant rate factor. 23 is its default, and 35 blurs a mouth visibly.

    Returns:
        The decoded frames, with the shape of `frames`.
    """
    pixel_format = "gray" if frames.ndim == 3 else "rgb24"
    options = {"crf": str(crf), "preset": "veryfast"}
    content = _encode_h264(frames, pixel_format, "yuv420p", options)
    with av.open(io.BytesIO(content), "r") as container:
        decoded_frames = container.decode(video=0)
        return np.stack(
            [frame.to_ndarray(format=pixel_format, threads=1) for frame in decoded_frames]
        )


def _encode_h264(
    frames: np.ndarray,
    input_format: str,
    output_format: str,
    options: dict[str, str],
    fps: int = FPS,
) -> bytes:
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp4") as container:
        codec = "libx264rgb" if output_format == "rgb24" else "libx264"
        stream = container.add_stream(codec, rate=fps, options=options)
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width = frames.shape[1:3]
        stream.pix_fmt = output_format
        stream.thread_count = 1
        if output_format == "gray":
            stream.codec_context.color_range = 2  # Full range, or decoding shifts the grey levels.
        for frame in np.ascontiguousarray(frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format=input_format)))
        container.mux(stream.encode())  # Flush the encoder.
    return buffer.getvalue()
