"""The Read page: one video with its overlay and prediction, then the run's scores and errors."""

import streamlit as st

from views import error_analysis, widgets
from views.selection import RunSelection, SelectedVideo, select_video


def show_page(selection: RunSelection) -> None:
    """Show the page for the run and the data in `selection`."""
    if video := select_video(selection):
        _show_video(selection, video)
    if selection.has_dataset:
        _show_evaluation(selection)


def _show_video(selection: RunSelection, video: SelectedVideo) -> None:
    left, right = st.columns([5, 3], gap="large")
    with left:
        widgets.show_video(video.render_overlay())
        caption = (
            "Left: the clip, slowed down. Right: where the model looked; brighter counted for more."
        )
        if video.reference is not None and selection.evaluate().is_drawn:
            caption = f"A drawn face, not a real one. {caption}"
        st.caption(caption)
    with right:
        widgets.show_prediction(video.explain().prediction, selection.run.task, video.reference)


def _show_evaluation(selection: RunSelection) -> None:
    evaluation = selection.evaluate()
    st.subheader("How often it is right", anchor=False, divider="gray")
    widgets.show_scores(evaluation)
    left, right = st.columns([5, 3], gap="large")
    with left:
        st.markdown("**Confusion matrix.** Click a cell to see its clips.")
        error_analysis.show_confusion_matrix(selection, evaluation)
    with right:
        st.markdown("**Errors by class**")
        error_analysis.show_class_errors(evaluation)
