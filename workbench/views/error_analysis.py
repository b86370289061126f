"""The Errors page: a confusion matrix, the clips behind each cell, and breakdowns of the errors."""

import pandas as pd
import streamlit as st

from lipread_core.evaluation import error_analysis
from lipread_core.evaluation.evaluation import Evaluation
from lipread_core.evaluation.formatting import escape_markdown
from lipread_core.metrics.confusion import (
    compute_class_metrics,
    count_confusions,
    find_confused_pairs,
)
from lipread_core.metrics.titles import METRIC_TITLES
from views import cache, charts, widgets
from views.gallery import show_gallery
from views.selection import RunSelection
from views.widgets import URL_STATE, set_widget_values

MAX_MATRIX_CLASSES = 60
WORST_CLIP_COUNT = 18
BREAKDOWNS = [
    "By class",
    "Most confused pairs",
    "Most confident mistakes",
    "By speaker",
    "Calibration",
]
VISEME_LANGUAGES = {"Off": None, "English": "en", "Romanian": "ro", "German": "de", "Italian": "it"}


def show_page(selection: RunSelection) -> None:
    """Show the page for the run and the data in `selection`."""
    evaluation = selection.evaluate()
    with st.sidebar:
        value_column = st.segmented_control(
            "Cells show",
            ["count", "rate"],
            default="count",
            required=True,
            key="cells",
            **URL_STATE,
        )
        class_order = st.selectbox(
            "Classes in order of", error_analysis.CLASS_ORDERS, key="order", **URL_STATE
        )
        language_name = st.selectbox(
            "Group by viseme",
            list(VISEME_LANGUAGES),
            key="visemes",
            help="Merge words that look alike on the lips, going by their spelling.",
            **URL_STATE,
        )
    language = VISEME_LANGUAGES[language_name]
    pairs = cache.get_dataset_result(
        ("pairs", selection.cache_key, language), lambda: evaluation.grouped(language)
    )
    class_metrics = cache.get_dataset_result(
        ("classes", selection.cache_key, language), lambda: compute_class_metrics(pairs)
    )
    left, right = st.columns([3, 2], gap="large")
    with left:
        st.caption(escape_markdown(f"{evaluation.title}. Click a cell to see its clips."))
        show_confusion_matrix(selection, evaluation, class_order, value_column, language_name)
        if language:
            _show_viseme_summary(evaluation, language)
    with right:
        clips = _filter_clips(evaluation, sorted(class_metrics.index), language)
        show_gallery(selection, clips)
    _show_breakdown(evaluation, pairs, class_metrics)


def _show_viseme_summary(evaluation: Evaluation, language: str) -> None:
    viseme_error_count, error_count = error_analysis.count_viseme_errors(evaluation.pairs, language)
    st.info(
        f"{viseme_error_count} of the {error_count} mistakes are between words that look alike. A "
        f"better model could correct the other {error_count - viseme_error_count}."
    )


def _filter_clips(evaluation: Evaluation, classes: list[str], language: str | None) -> pd.DataFrame:
    """Show the class filters, and return the matching predictions, or else the worst ones."""
    left, right = st.columns(2)
    options = {"placeholder": "anything", **URL_STATE}
    reference = left.selectbox("Said", classes, None, key="said", **options)
    predicted = right.selectbox("Read as", classes, None, key="read", **options)
    if reference or predicted:
        clips = evaluation.clips(reference, predicted, language)
        st.markdown(f"**{widgets.format_count(len(clips), 'clip')}**")
    else:
        clips = evaluation.worst(WORST_CLIP_COUNT)
        clip_count = widgets.format_count(len(clips), "clip")
        st.markdown(f"**The worst {clip_count}**, the most confident first")
    return clips


def _show_breakdown(
    evaluation: Evaluation, pairs: pd.DataFrame, class_metrics: pd.DataFrame
) -> None:
    breakdown = st.segmented_control(
        "More",
        BREAKDOWNS,
        default=BREAKDOWNS[0],
        required=True,
        key="cut",
        label_visibility="collapsed",
        **URL_STATE,
    )
    if breakdown == "By class":
        st.caption("`low` and `high` are the ends of each 95% interval.")
        percent_columns = list(class_metrics.select_dtypes(float))
        widgets.show_table(class_metrics.reset_index(), "classes", percent_columns)
    elif breakdown == "Most confused pairs":
        widgets.show_table(find_confused_pairs(pairs), "confused-pairs", ["rate"])
    elif breakdown == "Most confident mistakes":
        widgets.show_table(evaluation.confident_errors, "mistakes", ["confidence"])
    elif breakdown == "By speaker":
        metric_title = METRIC_TITLES[evaluation.task.primary_metric]
        st.altair_chart(charts.plot_speaker_scores(evaluation.by_speaker, metric_title))
        widgets.show_table(evaluation.by_speaker, "speakers", ["score", "low", "high"])
    else:
        bins, calibration_error = evaluation.calibration
        st.caption(
            f"Confidence is {100 * calibration_error:.1f} points from accuracy on average. "
            "Above the line, the model is right more often than it claims."
        )
        st.altair_chart(charts.plot_calibration(bins), width=480)
        widgets.show_table(bins, "calibration", ["confidence", "accuracy", "low", "high"])


def show_confusion_matrix(
    selection: RunSelection,
    evaluation: Evaluation,
    class_order: str = "name",
    value_column: str = "count",
    language_name: str = "Off",
) -> None:
    """Show a confusion matrix. A click on a cell opens its clips on the Errors page.

    Args:
        selection: The run and its data.
        evaluation: The result of `selection.evaluate()`.
        class_order: One of `CLASS_ORDERS`.
        value_column: What the cells show: "count" or "rate".
        language_name: A key of `VISEME_LANGUAGES`, to merge the words that have the same visemes.
    """
    language = VISEME_LANGUAGES[language_name]

    def compute_matrix() -> tuple[pd.DataFrame, list[str], int]:
        pairs = evaluation.grouped(language)
        cells = count_confusions(pairs)
        classes = error_analysis.order_classes(pairs, class_order, MAX_MATRIX_CLASSES)
        class_count = len({*cells["truth"], *cells["predicted"]})
        return cells, classes, class_count

    def open_cell() -> None:
        for cell in st.session_state["matrix"].selection["cell"]:
            set_widget_values(
                page="Errors", said=cell["truth"], read=cell["predicted"], visemes=language_name
            )

    cache_key = "matrix", selection.cache_key, class_order, language
    cells, classes, class_count = cache.get_dataset_result(cache_key, compute_matrix)
    chart = charts.plot_confusion_matrix(cells, classes, value_column)
    st.altair_chart(chart, key="matrix", on_select=open_cell)
    if class_count > len(classes):
        st.caption(
            f"The {len(classes)} most confused of {class_count} classes. “Said” and “Read as” "
            "list all of them."
        )


def show_class_errors(evaluation: Evaluation) -> None:
    """Show the worst classes' error rates. A click on a bar opens its clips on the Errors page.

    Args:
        evaluation: A run's results on one split.
    """

    def open_class() -> None:
        for bar in st.session_state["bars"].selection["word"]:
            set_widget_values(page="Errors", said=bar["class"], read=None, visemes="Off")

    class_count = (evaluation.per_class["errors"] > 0).sum()
    if class_count == 0:
        st.success("There are no errors in this split.")
        return
    chart = charts.plot_class_errors(evaluation.per_class)
    st.altair_chart(chart, key="bars", on_select=open_class)
    if class_count > charts.MAX_ERROR_BARS:
        st.caption(
            f"The worst {charts.MAX_ERROR_BARS} of {class_count:,} classes with errors. The "
            "Errors page lists all of them."
        )
