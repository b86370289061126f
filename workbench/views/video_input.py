"""Load a video that the user uploads or records."""

import tempfile
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import streamlit as st

from lipread_core.evaluation.formatting import escape_markdown
from lipread_core.inference.prediction import Prediction
from lipread_core.run import Run
from lipread_core.utils.errors import LipreadError, VideoTooLongError
from lipread_core.utils.names import sanitize_name
from lipread_core.utils.storage import get_modification_stamp, write_bytes
from lipread_core.video.face_tracking import FACE_CHOICES, MAX_FACES
from lipread_core.video.image_sequences import IMAGE_SUFFIXES, has_timestamps
from views import cache, widgets
from views.messages import WIDGET_LABELS, format_message
from views.recorder import record_take

if TYPE_CHECKING:
    from lipread_core.inference.samples import Sample

MAX_RECORDING_SECONDS = 30
MAX_TRANSCRIPT_CHARACTERS = 400
TIME_INPUT_OPTIONS: dict[str, Any] = {
    "min_value": 0.0,
    "value": None,
    "step": 0.04,
    "persist_state": "session",
}


def load_user_sample(run: Run, use_webcam: bool) -> "tuple[Sample, tuple] | None":
    """Show the uploader or the recorder, and load its video.

    A video that is too long to explain is transcribed first, and the user selects a segment.

    Args:
        run: The run that reads the video.
        use_webcam: Show the recorder instead of the uploader.

    Returns:
        The sample and its cache key. If there is no usable video, None, and the page says why.
    """
    with st.sidebar:
        path = _show_recorder() if use_webcam else _show_uploader()
        left, right = st.columns(2)
        start = left.number_input(WIDGET_LABELS["start"], key="start", **TIME_INPUT_OPTIONS)
        end = right.number_input(WIDGET_LABELS["end"], key="end", **TIME_INPUT_OPTIONS)
        options = _show_video_options(path)
    if not (path and path.exists()):
        action = "Record" if use_webcam else "Choose"
        st.info(f"{action} a video in the sidebar. It stays on this machine.")
        return None

    def call_cached(method: Callable, start: float | None, end: float | None) -> tuple[Any, tuple]:
        stamp = get_modification_stamp(run.path)
        cache_key = stamp, method.__name__, path, start, end, *options.values()
        with widgets.show_progress("Reading the video"):
            result = cache.get_clip_result(cache_key, lambda: method(path, start, end, **options))
        return result, cache_key

    try:
        try:
            sample, cache_key = call_cached(run.load_sample, start, end)
        except VideoTooLongError:
            prediction, _ = call_cached(run.predict, start, end)
            segment = _select_segment(run, prediction)
            if segment is None:
                return None
            sample, cache_key = call_cached(run.load_sample, *segment)
    except LipreadError as error:
        # The temporary directory means nothing to the user.
        st.warning(format_message(str(error).replace(str(path), path.name)))
        return None
    with st.sidebar:
        preview = cache.get_clip_result(("preview", cache_key), partial(run.render_preview, sample))
        widgets.show_video(preview)
        st.caption("The crop. The mouth should be steady, level and in the middle.")
    return sample, cache_key


def _show_video_options(path: Path | None) -> dict[str, Any]:
    """Show the widgets that describe the video, and return them as arguments of `Run.predict`."""
    cropped = st.checkbox(WIDGET_LABELS["cropped"], key="cropped", persist_state="session")
    options: dict[str, Any] = {"cropped": cropped, "face": None, "fps": None}
    if not cropped:
        options["face"] = st.selectbox(
            WIDGET_LABELS["face"],
            [*FACE_CHOICES, *map(str, range(1, MAX_FACES + 1))],
            format_func=lambda face: f"{face} from the left" if face.isdecimal() else face,
            key="face",
            persist_state="session",
        )
    if path and not has_timestamps(path):
        options["fps"] = st.number_input(
            WIDGET_LABELS["fps"], value=None, placeholder="25", key="fps", persist_state="session"
        )
    return options


def _select_segment(run: Run, prediction: Prediction) -> tuple[float, float] | None:
    """Show a long video's transcript. Return the selected segment's start and end in seconds."""
    for warning in prediction.warnings:
        st.warning(format_message(warning))
    segments = run.list_segments(prediction)
    if segments.empty:
        return None
    transcript = prediction.text
    if len(transcript) > MAX_TRANSCRIPT_CHARACTERS:
        transcript = transcript[:MAX_TRANSCRIPT_CHARACTERS] + "…"
    st.markdown(f"**Over the whole video:** {escape_markdown(transcript)}")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        labels = [f"{row.start:.2f} s: {row.text}" for row in segments.itertuples()]
        label = st.selectbox("Look at", labels, width=380)
        widgets.show_export_buttons("read", ["srt", "vtt", "json"], prediction.export)
    segment = segments.iloc[labels.index(label)]
    return segment["start"], segment["end"]


@st.cache_resource(
    scope="session", show_spinner=False, on_release=lambda directory: directory.cleanup()
)
def _get_session_directory() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="lipread-")


def _generate_unique_directory() -> Path:
    """Return an unused path, so that a new video never matches the cache key of an earlier one."""
    return Path(_get_session_directory().name, uuid.uuid4().hex)


def _save_file(filename: str, content: bytes, directory: Path) -> Path:
    stem = sanitize_name(Path(filename).stem)
    suffix = sanitize_name(Path(filename).suffix)
    path = directory / f"{stem}.{suffix}"
    write_bytes(path, content)
    return path


def _save_uploads() -> None:
    """Save the uploader's files, which Streamlit discards on a page without the uploader."""
    files = st.session_state["upload"]
    directory = _generate_unique_directory() / "frames"
    if not files:
        path = None
    elif all(Path(file.name).suffix.lower() in IMAGE_SUFFIXES for file in files):
        for file in files:
            _save_file(file.name, file.getvalue(), directory)
        path = directory
    else:
        path = _save_file(files[-1].name, files[-1].getvalue(), directory)
    st.session_state["upload_path"] = path


def _show_uploader() -> Path | None:
    """Return the path of the latest upload: a file, or a directory of frames."""
    files = st.file_uploader(
        "A video of a speaker",
        accept_multiple_files=True,
        key="upload",
        help="Or its frames as numbered images, or an .npz file of crops.",
        on_change=_save_uploads,
    )
    path = st.session_state.get("upload_path")
    if path and path.is_file() and len(files) > 1:
        st.caption(f"Only the last of the {len(files)} uploaded files is read.")
    return path


def _show_recorder() -> Path | None:
    """Return the path of the latest recording."""
    if take := record_take("camera", MAX_RECORDING_SECONDS):
        path = _save_file(take.filename, take.video, _generate_unique_directory())
        st.session_state["recording_path"] = path
    st.caption(f"A recording stops after {MAX_RECORDING_SECONDS} s.")
    return st.session_state.get("recording_path")
