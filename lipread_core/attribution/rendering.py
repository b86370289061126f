"""Assemble overlays for display: a legend, an animation, a filmstrip."""

import io

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from lipread_core.attribution.overlays import apply_colormap
from lipread_core.video.encoding import encode_for_browser

PLAYBACK_FPS = 10  # A word lasts about 0.25 s, which is too short to study at full speed.
LEGEND_HEIGHT_PIXELS = 28
CAPTION_HEIGHT_PIXELS = 20
TIMELINE_MARGIN_PIXELS = 10

BACKGROUND_COLOR = (18, 18, 18)
TEXT_COLOR = (235, 235, 235)
WORD_COLOR = (86, 180, 233)
CONTEXT_COLOR = (75, 75, 80)


def add_legend(frames: np.ndarray, word_mask: np.ndarray) -> np.ndarray:
    """Add a timeline under the left half of each frame, and the colour bar under the right half.

    Args:
        frames: RGB frames (T, H, W, 3) of even width.
        word_mask: The fraction (T,) of each frame that the word covers. The timeline marks it.

    Returns:
        RGB frames (T, H + `LEGEND_HEIGHT_PIXELS`, W, 3).
    """
    frame_count = len(frames)
    panel_width = frames.shape[2] // 2
    margin = TIMELINE_MARGIN_PIXELS
    timeline_width = panel_width - 2 * margin
    frame_by_column = np.arange(timeline_width) * frame_count // timeline_width
    is_in_word = word_mask[frame_by_column, None] > 0.5
    timeline = _create_background(LEGEND_HEIGHT_PIXELS, panel_width)
    timeline[11:17, margin:-margin] = np.where(is_in_word, WORD_COLOR, CONTEXT_COLOR)

    legend = np.hstack([timeline, _render_colorbar(panel_width)])
    legends = np.tile(legend, (frame_count, 1, 1, 1))
    for index, frame_legend in enumerate(legends):
        cursor_x = margin + round((index + 0.5) * timeline_width / frame_count)
        cursor_centre = cursor_x, LEGEND_HEIGHT_PIXELS // 2
        cv2.circle(frame_legend, cursor_centre, 6, TEXT_COLOR, cv2.FILLED, cv2.LINE_AA)
    return np.concatenate([frames, legends], axis=1)


def encode_animation(frames: np.ndarray, file_format: str = "mp4") -> bytes:
    """Encode frames at `PLAYBACK_FPS`.

    Args:
        frames: RGB frames (T, H, W, 3).
        file_format: "mp4" or "gif".

    Returns:
        The content of the file.
    """
    if file_format == "mp4":
        return encode_for_browser(frames, PLAYBACK_FPS)
    images = [Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE) for frame in frames]
    buffer = io.BytesIO()
    images[0].save(buffer, "GIF", append_images=images[1:], duration=1000 // PLAYBACK_FPS, loop=0)
    return buffer.getvalue()


def render_filmstrip(frames: np.ndarray, importance: pd.DataFrame, max_tiles: int = 8) -> bytes:
    """Render a row of frames, spaced evenly over the central 90% of the attribution.

    Args:
        frames: RGB frames (T, H, W, 3).
        importance: The table `Explanation.importance`, with a row per frame.
        max_tiles: The maximum number of frames to show.

    Returns:
        The content of a PNG file.
    """
    tiles = []
    for index in _select_tile_indices(importance["share"], max_tiles):
        caption = _create_background(CAPTION_HEIGHT_PIXELS, frames.shape[2])
        caption[-3:] = WORD_COLOR if importance["word"][index] > 0.5 else CONTEXT_COLOR
        _draw_text(caption, f"{importance['seconds'][index]:.2f} s", x=6, y=13)
        tiles.append(np.vstack([caption, frames[index]]))
    filmstrip = np.hstack(tiles)
    image = np.vstack([filmstrip, _render_colorbar(filmstrip.shape[1])])
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "PNG", compress_level=2)
    return buffer.getvalue()


def _select_tile_indices(frame_fractions: pd.Series, max_tiles: int) -> np.ndarray:
    """Return frames between the 5% and 95% quantiles of the attribution's distribution in time."""
    max_index = len(frame_fractions) - 1
    quantile_indices = np.searchsorted(frame_fractions.cumsum(), [0.05, 0.95])
    first_index, last_index = quantile_indices.clip(max=max_index)
    # A range of fewer than `max_tiles` frames is extended equally on both sides.
    padding = max(0, max_tiles - (last_index - first_index + 1)) / 2
    positions = np.linspace(first_index - padding, last_index + padding, max_tiles)
    return np.unique(positions.round().clip(0, max_index).astype(int))


def _render_colorbar(width: int) -> np.ndarray:  # (LEGEND_HEIGHT_PIXELS, width, 3)
    left_margin, right_margin = 44, 48  # The two labels are drawn here.
    gradient = np.linspace(0, 1, width - left_margin - right_margin, dtype=np.float32)
    colorbar = _create_background(LEGEND_HEIGHT_PIXELS, width)
    colorbar[10:18, left_margin:-right_margin] = apply_colormap(gradient[None])
    _draw_text(colorbar, "none", x=8, y=18)
    _draw_text(colorbar, "most", x=width - 40, y=18)
    return colorbar


def _create_background(height: int, width: int) -> np.ndarray:  # (height, width, 3)
    return np.full((height, width, 3), BACKGROUND_COLOR, np.uint8)


def _draw_text(image: np.ndarray, text: str, x: int, y: int) -> None:
    cv2.putText(image, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.42, TEXT_COLOR, 1, cv2.LINE_AA)
