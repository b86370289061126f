"""A paginated grid of looping clips. A click on one opens it on the Saliency page."""

import math
from functools import partial

import pandas as pd
import streamlit as st

from lipread_core.evaluation.evaluation import Evaluation
from lipread_core.evaluation.formatting import escape_markdown, format_word_diff
from lipread_core.tasks.base import Task
from views import cache, widgets
from views.messages import display_errors
from views.selection import RunSelection, require_videos

CLIPS_PER_PAGE = 6
COLUMN_COUNT = 3


def show_gallery(selection: RunSelection, clips: pd.DataFrame) -> None:
    """Show one page of clips, with the widget that selects the page.

    Args:
        selection: The run and its data.
        clips: Rows of the predictions of `selection`.
    """
    evaluation = selection.evaluate()
    has_videos = require_videos(selection)
    grid = st.container()
    page_count = math.ceil(len(clips) / CLIPS_PER_PAGE)
    page = 1
    if page_count > 1:
        label = f"Page, of {page_count}"
        page = st.number_input(label, 1, page_count, key=f"page-of-{page_count}", width=160)
    page_clips = clips[(page - 1) * CLIPS_PER_PAGE : page * CLIPS_PER_PAGE]
    for tile_index, (row_index, row) in enumerate(page_clips.iterrows()):
        if tile_index % COLUMN_COUNT == 0:
            columns = grid.columns(COLUMN_COUNT)
        tile = columns[tile_index % COLUMN_COUNT].container(key=f"tile-{row_index}", gap=None)
        with tile, display_errors():
            if has_videos:
                _show_preview(selection, row)
            _show_saliency_link(evaluation, row_index, row["clip"], disabled=not has_videos)
            st.caption(_format_caption(row, evaluation.task, evaluation.error_rates[row_index]))


def _show_preview(selection: RunSelection, row: pd.Series) -> None:
    video = selection.load_video(row)
    render_preview = partial(selection.run.render_preview, video.sample)
    widgets.show_video(cache.get_clip_result(("preview", video.cache_key), render_preview))


def _show_saliency_link(
    evaluation: Evaluation, row_index: int, clip_id: str, disabled: bool
) -> None:
    # With many clips, the Saliency page lists only those of one word, so the word is set too.
    word = evaluation.pairs.loc[evaluation.pairs["row"] == row_index, "truth"].iloc[0]
    widget_values = {"video": "Dataset", "word": word, "clip": evaluation.labels[row_index]}
    st.button(
        escape_markdown(clip_id),
        key=f"open-{row_index}",
        on_click=partial(widgets.set_widget_values, page="Saliency", **widget_values),
        type="tertiary",
        disabled=disabled,
    )


def _format_caption(row: pd.Series, task: Task, error_rate: float) -> str:
    if task.labels_frames:
        return f"{1 - error_rate:.0%} of frames right"
    if not task.reads_windows:
        return format_word_diff(row["truth"], row["predicted"])
    reference = escape_markdown(row["truth"])
    predicted = escape_markdown(row["predicted"])
    return f"{reference} → {predicted}, {row['confidence']:.0%}"
