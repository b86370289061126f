"""Widgets that several pages use."""

import base64
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

from lipread_core.evaluation.evaluation import Evaluation
from lipread_core.evaluation.formatting import escape_markdown, format_word_diff
from lipread_core.inference.prediction import Prediction
from lipread_core.metrics.titles import METRIC_TITLES
from lipread_core.tasks.base import Task
from lipread_core.utils.csv_io import format_csv
from lipread_core.utils.progress import redirect_progress
from views import charts
from views.messages import format_message

# Widget options: store the value in the URL under the widget's key, and retain it across pages.
URL_STATE: dict[str, Any] = {"bind": "query-params", "persist_state": "session"}
DOWNLOAD_ICON = ":material/download:"
# Chromium often leaves an inserted video paused in spite of its `autoplay` attribute.
PLAY_SCRIPT = """<script>
document.querySelectorAll("video[loop]").forEach((video) => video.play().catch(() => {}));
</script>"""


@contextmanager
def show_progress(description: str) -> Iterator[None]:
    """Show a spinner during the block, and a progress bar if the block reports its progress.

    Args:
        description: The spinner's text.
    """
    placeholder = st.empty()
    with st.spinner(description), redirect_progress(placeholder.progress):
        yield
    placeholder.empty()


def set_widget_values(**values: object) -> None:
    """Set other widgets from a callback.

    Args:
        **values: The new values, by widget key.
    """
    st.session_state.update(values)


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in the singular or the plural, as in "1 clip" and "2 clips"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def show_video(video: bytes) -> None:
    """Play a video in a loop. `st.video` autoplays only once, and its controls cover the legend.

    Args:
        video: The content of an MP4 file.
    """
    source = f"data:video/mp4;base64,{base64.b64encode(video).decode()}"
    element = f'<video src="{source}" autoplay loop muted playsinline></video>'
    st.html(element + PLAY_SCRIPT, unsafe_allow_javascript=True)


def show_table(
    table: pd.DataFrame, name: str, percent_columns: Sequence[str] = (), **options: Any
) -> None:
    """Show a table with a button that downloads it.

    Args:
        table: The table. Its index is not shown.
        name: The stem of the CSV file. It must be unique on the page.
        percent_columns: The columns of fractions, which are shown as percentages.
        **options: Passed to `st.dataframe`.
    """
    percentages = {column: 100 * table[column] for column in percent_columns}
    column_config = {
        column: st.column_config.NumberColumn(format="%.0f%%") for column in percent_columns
    }
    st.dataframe(
        table.assign(**percentages), hide_index=True, column_config=column_config, **options
    )
    st.download_button(
        "CSV",
        lambda: format_csv(table).encode("utf-8-sig"),  # Runs on a click, not on every rerun.
        f"{name}.csv",
        "text/csv",
        key=f"csv-{name}",
        icon=DOWNLOAD_ICON,
        type="tertiary",
        on_click="ignore",
    )


def show_export_buttons(
    stem: str, file_formats: Sequence[str], export: Callable[[str], bytes | str]
) -> None:
    """Show a download button for each file format.

    Args:
        stem: The file name without its suffix.
        file_formats: The suffixes, without a dot.
        export: Returns the file's content for a format. It is called on a click.
    """
    for file_format in file_formats:
        st.download_button(
            file_format.upper(),
            partial(export, file_format),
            f"{stem}.{file_format}",
            icon=DOWNLOAD_ICON,
            on_click="ignore",
        )


def show_prediction(prediction: Prediction, task: Task, reference: str | None = None) -> None:
    """Show the predicted text, a chart of its alternatives or its timeline, and its warnings.

    Args:
        prediction: The prediction for one clip.
        task: The task of the run that made it.
        reference: The clip's label, if it is known.
    """
    caption = f"{prediction.confidence:.0%} sure."
    predicts_sentences = not (task.reads_windows or task.labels_frames)
    if reference and predicts_sentences:
        heading = format_word_diff(reference, prediction.text)
        caption += " Wrong words are struck out; what was said is in bold."
    else:
        heading = f"Read as “{escape_markdown(prediction.text)}”"
    if reference and task.reads_windows:
        if reference == prediction.text:
            caption += " Right."
        else:
            caption += f" Wrong: the word is “{escape_markdown(reference)}”."
    st.subheader(heading, anchor=False)
    st.caption(caption)
    if prediction.result.timeline:
        st.altair_chart(charts.plot_timeline(prediction.timeline, reference))
    else:
        st.altair_chart(charts.plot_alternatives(prediction.alternatives, reference))
    for warning in prediction.warnings:
        st.warning(format_message(warning))


def show_scores(evaluation: Evaluation) -> None:
    """Show a row of metrics, with the primary metric's interval and the baseline.

    Args:
        evaluation: A run's results on one split.
    """
    scores = evaluation.scores
    low, high = scores["interval"]
    captions = {
        evaluation.task.primary_metric: f"95% interval {low:.1%} to {high:.1%}",
        "baseline": evaluation.baseline,
    }
    metrics = [
        name for name in scores if name in METRIC_TITLES and name not in ("precision", "recall")
    ]
    summary = f"{evaluation.title}: {scores['clips']:,} clips."
    st.caption(format_message(" ".join([summary, *evaluation.notes])))
    for column, metric in zip(st.columns(len(metrics)), metrics, strict=True):
        column.metric(METRIC_TITLES[metric], f"{scores[metric]:.1%}")
        column.caption(captions.get(metric, ""))
