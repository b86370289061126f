"""The What if page: edit a clip, and compare the predictions before and after."""

from typing import Any

import streamlit as st

from views import cache, widgets
from views.messages import WIDGET_LABELS, display_errors
from views.selection import RunSelection, SelectedVideo, select_video
from views.widgets import URL_STATE

REGIONS = {  # (left, right, top, bottom), as fractions of the crop.
    "nothing": None,
    "the lips": (0.22, 0.78, 0.35, 0.68),
    "the upper lip": (0, 1, 0, 0.5),
    "the lower lip and chin": (0, 1, 0.5, 1),
    "the left half": (0, 0.5, 0, 1),
    "the right half": (0.5, 1, 0, 1),
}
CUSTOM_REGION_OPTION = "a box of my own"


def show_page(selection: RunSelection) -> None:
    """Show the page for the run and the data in `selection`."""
    video = select_video(selection)
    if video is None:
        return
    run = selection.run
    edits = _show_controls(frame_count=len(video.explain().attribution))
    # At another speed, the reference's frame labels are misaligned with the frames.
    is_misaligned = run.task.labels_frames and edits["speed"] != 1
    reference = None if is_misaligned else video.reference
    left, right = st.columns(2, gap="large")
    with left:
        st.markdown("**As it is**")
        _show_prediction(video, reference)
    with right, display_errors():
        st.markdown("**Changed**")
        cache_key = video.cache_key, edits
        edited_sample = cache.get_clip_result(cache_key, lambda: run.what_if(video.sample, **edits))
        _show_prediction(SelectedVideo(run, edited_sample, cache_key), reference)


def _show_controls(frame_count: int) -> dict[str, Any]:
    """Return the keyword arguments for `Run.what_if`."""
    with st.sidebar:
        region = _select_region()
        flip = st.toggle(WIDGET_LABELS["flip"], key="flip", **URL_STATE)
    columns = st.columns(5, gap="medium")
    frame_range = columns[0].slider(
        WIDGET_LABELS["hide_frames"], 0, frame_count, (0, 0), key="frames", **URL_STATE
    )
    rotate = columns[1].slider(WIDGET_LABELS["rotate"], -45, 45, 0, key="rotate", **URL_STATE)
    blur = columns[2].slider(WIDGET_LABELS["blur"], 0.0, 8.0, 0.0, 0.5, key="blur", **URL_STATE)
    brightness = columns[3].slider(
        WIDGET_LABELS["brightness"], 0.0, 2.0, 1.0, 0.05, key="dim", **URL_STATE
    )
    speed = columns[4].slider(WIDGET_LABELS["speed"], 0.5, 2.0, 1.0, 0.05, key="speed", **URL_STATE)
    return {
        "hide_frames": None if frame_range == (0, 0) else frame_range,
        "hide_region": region,
        "flip": flip,
        "rotate": rotate,
        "blur": blur,
        "brightness": brightness,
        "speed": speed,
    }


def _select_region() -> tuple[float, float, float, float] | None:
    names = [*REGIONS, CUSTOM_REGION_OPTION]
    name = st.selectbox(WIDGET_LABELS["hide_region"], names, key="hide", **URL_STATE)
    if name != CUSTOM_REGION_OPTION:
        return REGIONS[name]
    left, right = st.slider("From left to right", 0.0, 1.0, (0.3, 0.7), key="across", **URL_STATE)
    top, bottom = st.slider("From top to bottom", 0.0, 1.0, (0.4, 0.6), key="down", **URL_STATE)
    return left, right, top, bottom


def _show_prediction(video: SelectedVideo, reference: str | None) -> None:
    widgets.show_video(video.render_overlay())
    widgets.show_prediction(video.explain().prediction, video.run.task, reference)
