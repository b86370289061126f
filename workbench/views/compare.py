"""The Compare page: two runs on the same clips."""

import pandas as pd
import streamlit as st

from lipread_core.checkpoints.lookup import list_run_directories
from lipread_core.evaluation.comparison import Comparison
from lipread_core.evaluation.formatting import escape_markdown
from lipread_core.run import Run
from views import cache, widgets
from views.messages import display_errors, format_message
from views.selection import MAX_CLIP_OPTIONS, RunSelection, require_videos
from views.widgets import URL_STATE


def show_page(selection: RunSelection) -> None:
    """Show the page, with the run and the data in `selection` as the first of the two."""
    run = selection.run
    other_names = [name for name in list_run_directories() if name != run.name]
    other_name = st.sidebar.selectbox("Compare with", other_names, None, key="other", **URL_STATE)
    if other_name is None:
        _show_instructions(run)
        return
    other_run = cache.load_run(other_name)
    other_dataset = selection.dataset or run.get_comparison_dataset(other_run)
    other_selection = RunSelection(other_run, other_dataset, selection.split)
    with widgets.show_progress("Scoring both"):
        comparison = cache.get_dataset_result(
            ("compare", selection.cache_key, other_selection.cache_key),
            lambda: run.compare(other_run, selection.dataset, selection.split),
        )
    st.markdown(format_message(repr(comparison)))
    setting_count = len(comparison.settings)
    with st.expander(f"Settings that differ: {setting_count}", expanded=0 < setting_count < 4):
        # The trailing space keeps the column names unique.
        column_names = ["setting", run.name, f"{other_name} "]
        widgets.show_table(comparison.settings.set_axis(column_names, axis=1), "settings")
    _show_changed_clips(comparison, selection, other_selection)


def _show_instructions(run: Run) -> None:
    st.info("Choose a second checkpoint of the same task under “Compare with”. To make one:")
    dataset_name = run.metadata.dataset.name if run.metadata.dataset else "DATASET"
    command = f"lipread train {run.metadata.preset} --data {dataset_name} --name second seed=1"
    st.code(command, "bash")


def _show_changed_clips(
    comparison: Comparison, selection: RunSelection, other_selection: RunSelection
) -> None:
    clips_by_group = {
        "fixed": comparison.fixed,
        "broken": comparison.broken,
        "all": comparison.clips,
    }
    left, right = st.columns([1, 2], vertical_alignment="bottom")
    group = left.segmented_control(
        f"Clips that {escape_markdown(other_selection.run.name)} has",
        list(clips_by_group),
        default="fixed",
        required=True,
        key="change",
        **URL_STATE,
    )
    clips = clips_by_group[group]
    if clips.empty:
        st.info("There are none. Choose another group.")
        return
    labels = selection.evaluate().labels[clips.index[:MAX_CLIP_OPTIONS]]
    label = right.selectbox("Both overlays on", labels.tolist(), key="both", **URL_STATE)
    if len(labels) < len(clips):
        st.caption(
            f"The menu lists the first {len(labels):,} of {len(clips):,} clips. The table below "
            "lists all of them."
        )
    if require_videos(selection):
        row_index = labels.index[labels == label][0]
        _show_overlays([selection, other_selection], clips.loc[row_index])
    table = clips[["clip", "start", "truth", "predicted", "other", "change"]]
    table = table.rename(columns={"predicted": "first reads", "other": "second reads"})
    widgets.show_table(table, "changes")


def _show_overlays(selections: list[RunSelection], row: pd.Series) -> None:
    for column, selection in zip(st.columns(2, gap="large"), selections, strict=True):
        with column, display_errors():
            st.markdown(f"**{escape_markdown(selection.run.name)}**")
            video = selection.load_video(row)
            widgets.show_video(video.render_overlay())
            widgets.show_prediction(video.explain().prediction, selection.run.task, video.reference)
