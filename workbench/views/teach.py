"""The Teach page: record or upload takes of each word, train in the background, and try the run."""

from dataclasses import dataclass, field
from functools import partial
from threading import Lock

import streamlit as st

from lipread_core.checkpoints.lookup import list_run_directories
from lipread_core.evaluation.formatting import escape_markdown
from lipread_core.training.takes import MIN_TAKES_PER_WORD, TakeCollection, list_take_collections
from lipread_core.utils.progress import redirect_progress
from views import cache, charts, widgets
from views.messages import (
    WIDGET_LABELS,
    display_errors,
    format_message,
    format_preparation_message,
)
from views.recorder import Take, record_take
from views.take_uploader import upload_takes
from views.widgets import URL_STATE

MAX_RECORDING_SECONDS = 2.5
REFRESH_SECONDS = 1.5
COLUMN_COUNT = 8
WORD_INPUT_KEY = "take-word"
WORD_SELECTOR = f".st-key-{WORD_INPUT_KEY} input"


@dataclass
class _TakeImporter:
    """Adds each take of a browser session once, although reruns repeat takes and can overlap."""

    lock: Lock = field(default_factory=Lock)
    errors_by_id: dict[str, list[str]] = field(default_factory=dict)  # Empty for an added take.

    def add_takes(self, collection: TakeCollection, takes: list[Take]) -> list[str]:
        """Add the unprocessed `takes` to `collection`, and return the errors of all of `takes`."""
        # A rerun stops this thread at its next Streamlit call, so progress is not drawn.
        with self.lock, redirect_progress(lambda *_: None):
            for take in takes:
                if take.id not in self.errors_by_id:
                    files = [(take.video, take.filename)]
                    self.errors_by_id[take.id] = collection.add_takes(take.word, files)
        return [error for take in takes for error in self.errors_by_id[take.id]]


def show_page() -> None:
    """Show the page."""
    with st.sidebar:
        name = st.text_input("Name of your model", "my-words", key="lesson", **URL_STATE)
    collection = TakeCollection(name.strip())
    with st.sidebar:
        if other_names := [other for other in list_take_collections() if other != name]:
            st.caption(escape_markdown(f"Takes are also kept under: {', '.join(other_names)}."))
        run_names = [run_name for run_name in list_run_directories() if run_name != name]
        default_index = run_names.index("grid-words")
        init = st.selectbox(
            WIDGET_LABELS["init"], run_names, default_index, key="init", **URL_STATE
        )
    left, right = st.columns(2, gap="large")
    with left, display_errors():
        st.subheader("1. Say each word", anchor=False)
        _show_take_inputs(collection)
    with right, display_errors():
        st.subheader("2. Train", anchor=False)
        _show_training(collection, init)
    _show_takes(collection)


def _show_take_inputs(collection: TakeCollection) -> None:
    st.caption(
        f"One word a take, facing the camera. Each word needs at least {MIN_TAKES_PER_WORD} takes, "
        "and ten are good. They are saved on this machine as you add them."
    )
    importer = st.session_state.setdefault("take_importer", _TakeImporter())
    word = st.text_input("Word", key=WORD_INPUT_KEY, placeholder="Type it, and press Enter")
    if word:
        st.markdown(f"**Takes of “{escape_markdown(word)}”**")
    else:
        st.markdown("Type a word, then add its takes.")
    # Both inputs are shown even without a word: unmounting one would discard a take in progress.
    recording = record_take("takes", MAX_RECORDING_SECONDS, WORD_SELECTOR)
    takes = upload_takes("take-files", WORD_SELECTOR)
    if recording:
        takes.append(recording)
    with st.spinner("Finding the mouth"):
        errors = importer.add_takes(collection, takes)
    for error in dict.fromkeys(errors):
        st.error(format_message(error))


def _show_training(collection: TakeCollection, init: str) -> None:
    with display_errors():
        is_disabled = bool(collection.missing_takes_message) or collection.is_training
        if st.button("Train", type="primary", disabled=is_disabled):
            collection.start_training(init)
            st.rerun()
    if collection.is_training:
        _show_training_progress(collection)
        return
    if message := collection.missing_takes_message:
        st.info(format_message(message))
    if message := collection.failure_message:
        st.error(format_message(format_preparation_message(message)))
    if collection.is_trained:
        _show_learning_curves(collection)
        _show_trained_run(collection.name)


@st.fragment(run_every=REFRESH_SECONDS)
@display_errors()
def _show_training_progress(collection: TakeCollection) -> None:
    if not collection.is_training:
        st.rerun()
    st.info("Training. You can close this tab: training continues.")
    _show_learning_curves(collection)


def _show_learning_curves(collection: TakeCollection) -> None:
    history = collection.history
    if history.empty:
        return
    for column, metric in zip(st.columns(2), ["loss", "val_accuracy"], strict=True):
        if metric in history:
            column.altair_chart(charts.plot_lines(history, "epoch", metric, "run"), height=240)


def _show_trained_run(name: str) -> None:
    st.subheader("3. Try it", anchor=False)
    scores = cache.load_run(name).evaluate().scores
    st.markdown(
        f"It reads **{scores['accuracy']:.0%}** of the {scores['clips']} takes that were held "
        f"out for the test; guessing gives {scores['baseline']:.0%}."
    )
    open_read_page = partial(widgets.set_widget_values, page="Read", run=name)
    with st.container(horizontal=True):
        st.button("Try it on the webcam", on_click=partial(open_read_page, video="Record"))
        st.button("Try it on a file", on_click=partial(open_read_page, video="Upload"))


def _show_takes(collection: TakeCollection) -> None:
    for word, filenames in collection.takes.groupby("text", sort=False)["path"]:
        title = escape_markdown(f"{word}: {widgets.format_count(len(filenames), 'take')}")
        panel = st.expander(title, key=f"takes-of-{word}", on_change="rerun")
        if not panel.open:
            continue
        for index, filename in enumerate(filenames):
            if index % COLUMN_COUNT == 0:
                columns = panel.columns(COLUMN_COUNT)
            with columns[index % COLUMN_COUNT]:
                with display_errors():
                    widgets.show_video(collection.get_preview_path(filename).read_bytes())
                st.button(
                    "Delete",
                    key=filename,
                    on_click=partial(collection.remove_take, filename),
                    type="tertiary",
                    disabled=collection.is_training,
                )
