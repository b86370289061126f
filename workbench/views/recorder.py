"""Record from the webcam, which Streamlit has no widget for."""

import base64
from pathlib import Path
from typing import NamedTuple

import streamlit as st

HTML = "<video autoplay muted playsinline hidden></video><button>Turn on the camera</button><p></p>"
CSS = """
video { width: 100%; max-width: 360px; border-radius: 0.5rem; transform: scaleX(-1); }
button {
  display: block; padding: 0.5rem 1rem; font: inherit; cursor: pointer; border: 0;
  border-radius: 0.5rem; color: white; background: var(--st-primary-color);
}
"""


class Take(NamedTuple):
    """A recorded or uploaded video.

    Attributes:
        id: Unique for each recording or upload.
        word: The typed word when the recording started or the file was selected.
        filename: The original file name, whose suffix gives the container format.
        video: The file's content.
    """

    id: str
    word: str
    filename: str
    video: bytes


def record_take(key: str, max_seconds: float, word_selector: str | None = None) -> Take | None:
    """Show the recorder.

    Args:
        key: The widget's key.
        max_seconds: The maximum duration of a recording.
        word_selector: The CSS selector of the text input that holds the take's word.

    Returns:
        The take, in the one rerun that follows its recording. With `word_selector`, the latest
        take in every rerun, so that an interrupted rerun does not lose it.
    """
    script = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    camera = st.components.v2.component("recorder", html=HTML, css=CSS, js=script)
    data = {"maxSeconds": max_seconds, "wordSelector": word_selector}
    if take := camera(key=key, data=data, on_take_change=lambda: None).take:
        filename = "recording.mp4" if "mp4" in take["type"] else "recording.webm"
        return Take(take["id"], take["word"], filename, base64.b64decode(take["base64"]))
    return None
