"""The sidebar: select a run, the data to score it on, and a video."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd
import streamlit as st

import lipread_core as lr
from lipread_core.checkpoints.lookup import list_run_directories
from lipread_core.checkpoints.training_data import find_changed_namesake, find_dataset_with_videos
from lipread_core.corpora.sources import read_corpus_info
from lipread_core.data.dataset import Dataset
from lipread_core.data.lookup import list_dataset_directories
from lipread_core.evaluation.evaluation import Evaluation
from lipread_core.evaluation.formatting import escape_markdown
from lipread_core.run import Run
from lipread_core.utils.errors import BusyError, LipreadError
from lipread_core.utils.storage import get_modification_stamp
from views import cache
from views.messages import WIDGET_LABELS, display_errors
from views.video_input import load_user_sample
from views.widgets import URL_STATE, show_progress

if TYPE_CHECKING:
    from lipread_core.attribution.explanation import Explanation
    from lipread_core.inference.samples import Sample

TRAINING_DATASET_OPTION = "its own data"
MAX_CLIP_OPTIONS = 1000


@dataclass(frozen=True)
class SelectedVideo:
    """A clip that a page explains.

    Attributes:
        run: The run that reads it.
        sample: Its mouth track.
        cache_key: Identifies both the run and the sample.
        reference: Its label, if it is from a dataset.
    """

    run: Run
    sample: "Sample"
    cache_key: tuple
    reference: str | None = None

    def explain(self, **options: Any) -> "Explanation":
        """Return the cached result of `Run.explain` with the keyword arguments `options`."""
        with show_progress("Finding where the model looked"):
            return cache.get_clip_result(
                (self.cache_key, options), lambda: self.run.explain(self.sample, **options)
            )

    def render_overlay(self, *export_arguments: Any, **options: Any) -> bytes:
        """Render the attribution over the clip.

        Args:
            *export_arguments: Passed to `Explanation.export`.
            **options: Passed to `Run.explain`.

        Returns:
            The file's content, by default an MP4.
        """
        explanation = self.explain(**options)
        cache_key = self.cache_key, options, export_arguments
        return cache.get_clip_result(cache_key, lambda: explanation.export(*export_arguments))


@dataclass(frozen=True)
class RunSelection:
    """A run and the data to score it on.

    Attributes:
        run: The run.
        dataset: The dataset, or None for the one that the run was trained on.
        split: "train", "val" or "test".
    """

    run: Run
    dataset: Dataset | None
    split: str

    @property
    def cache_key(self) -> tuple:
        """A key that changes with the selection, and with the files of its run and dataset."""
        # The training dataset may have been prepared again, with corrected labels.
        dataset = self.dataset or find_changed_namesake(self.run.directory)
        dataset_stamp = get_modification_stamp(dataset.path) if dataset else None
        run_stamp = get_modification_stamp(self.run.path)
        return run_stamp, self.dataset is None, dataset_stamp, self.split

    @property
    def has_dataset(self) -> bool:
        """Whether there is data to score on. An imported run has no training dataset."""
        return bool(self.dataset or self.run.metadata.dataset)

    def evaluate(self) -> Evaluation:
        """Return the run's cached results on the selected data."""
        if not self.has_dataset:
            raise LipreadError(
                "This run was imported: prepare a dataset, and choose it under `data`."
            )
        with show_progress("Scoring"):
            return cache.get_dataset_result(
                ("scores", self.cache_key), lambda: self.run.evaluate(self.dataset, self.split)
            )

    def load_video(self, row: pd.Series) -> SelectedVideo:
        """Load the clip behind `row`, a row of a table of predictions."""
        cache_key = self.cache_key, row["clip"], row["start"], row["end"]
        sample = cache.get_clip_result(cache_key, lambda: self.run.clip(row, self.dataset))
        return SelectedVideo(self.run, sample, cache_key, row["truth"])


def select_run() -> RunSelection:
    """Show the menus of the run, the dataset and the split, and return their values."""
    with st.sidebar:
        run_name = st.selectbox("Checkpoint", list(list_run_directories()), key="run", **URL_STATE)
        run = cache.load_run(run_name)
        caption = escape_markdown(run.summary)
        if run.directory.is_shipped:
            caption += " For your own face and words, see Teach."
        st.caption(caption)
        left, right = st.columns([3, 2])
        dataset_names = [TRAINING_DATASET_OPTION, *list_dataset_directories()]
        dataset_name = left.selectbox(WIDGET_LABELS["data"], dataset_names, key="data", **URL_STATE)
        splits = ["test", "val", "train"]
        split = right.selectbox(WIDGET_LABELS["split"], splits, key="split", **URL_STATE)
    dataset = None if dataset_name == TRAINING_DATASET_OPTION else cache.load_dataset(dataset_name)
    return RunSelection(run, dataset, split)


def select_video(selection: RunSelection) -> SelectedVideo | None:
    """Show the widgets that select a dataset's clip, an upload or a recording.

    Args:
        selection: The run and its data.

    Returns:
        The video. If there is none yet, None, and the page says how to provide one.
    """
    sources = ["Dataset", "Upload", "Record"]
    source = st.sidebar.segmented_control(
        "Video", sources, default="Dataset", required=True, key="video", **URL_STATE
    )
    with display_errors():
        if source == "Dataset":
            return _select_dataset_clip(selection)
        if sample_and_key := load_user_sample(selection.run, use_webcam=source == "Record"):
            return SelectedVideo(selection.run, *sample_and_key)
    return None


def _select_dataset_clip(selection: RunSelection) -> SelectedVideo | None:
    # A run stores only held-out predictions, so even listing the training clips needs the videos.
    if selection.split == "train" and not require_videos(selection):
        return None
    evaluation = selection.evaluate()
    labels = evaluation.labels
    if len(labels) > MAX_CLIP_OPTIONS:
        words = evaluation.per_class.query("clips > 0").index.sort_values()
        word = st.sidebar.selectbox("Word", words, key="word", **URL_STATE)
        labels = labels[evaluation.clips(word).index]
    default_index = labels.index.get_loc(evaluation.find_best_row(labels.index))
    label = st.sidebar.selectbox("Clip", labels.tolist(), default_index, key="clip", **URL_STATE)
    if not require_videos(selection):
        return None
    row_index = labels.index[labels == label][0]
    return selection.load_video(evaluation.predictions.loc[row_index])


def require_videos(selection: RunSelection) -> bool:
    """Show a form that downloads or locates the selected dataset's videos, if they are missing.

    Args:
        selection: The run and its data.

    Returns:
        False if the videos are missing.
    """
    description = selection.run.metadata.dataset
    if selection.dataset or not description or description.is_drawn:
        return True
    if find_dataset_with_videos(selection.run.directory):
        return True
    with st.container(border=True), display_errors():
        st.markdown(
            f"**The videos of {escape_markdown(description.name)} are not on this machine.** The "
            "results need none, but the overlays do. You can also upload a video of your own."
        )
        if description.corpus == "folder":
            st.caption("Prepare the same folder again with `lipread prepare folder`.")
        else:
            _show_corpus_form(description.corpus)
    return False


def _show_corpus_form(corpus: str) -> None:
    """Prepare a public corpus from a download or from a directory that the user enters."""
    corpus_info = read_corpus_info(corpus)
    title = corpus_info["title"]
    form = st.container(horizontal=True, vertical_alignment="bottom")
    should_download = "download" in corpus_info and form.button(f"Download {title}", type="primary")
    typed_path = form.text_input(f"Or the folder that holds {title}", width=280)
    directory = typed_path.strip().strip("\"'")  # A copied path is often quoted.
    should_use_directory = form.button("Use folder", disabled=not directory)
    if not (should_download or should_use_directory):
        return
    try:
        with show_progress("Getting the videos"):
            lr.prepare(corpus, lr.download(corpus) if should_download else directory)
    except BusyError:  # Its message suggests another name, which this form does not take.
        st.info(f"Another tab or process is preparing {title}: wait for it, then reload the page.")
        return
    st.rerun()
