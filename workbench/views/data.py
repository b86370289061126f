"""The Data page: a dataset's classes and crops, its dropped clips, and its leaks between splits."""

import math
import textwrap

import pandas as pd
import streamlit as st

from lipread_core.data.dataset import Dataset
from lipread_core.data.lookup import list_dataset_directories
from lipread_core.data.overview import describe_repairs
from lipread_core.evaluation.formatting import escape_markdown
from views import cache, charts, widgets
from views.messages import display_errors, format_preparation_message
from views.widgets import URL_STATE

CLIPS_PER_PAGE = 6


def show_page() -> None:
    """Show the page."""
    names = list(list_dataset_directories())
    if not names:
        st.info("No dataset is prepared yet. Record one under Teach, or prepare your own videos:")
        st.code("lipread prepare folder PATH", "bash")
        return
    dataset = cache.load_dataset(st.sidebar.selectbox("Dataset", names, key="dataset", **URL_STATE))
    for warning in dataset.metadata.warnings:
        st.warning(escape_markdown(format_preparation_message(warning)))
    left, right = st.columns([2, 3], gap="large")
    with left, display_errors():
        st.dataframe(dataset.summary())
        for line in describe_repairs(dataset.metadata.repairs):
            st.caption(line)
        if dataset.vocabulary:
            _show_classes(dataset)
    with right, display_errors():
        _show_crops(dataset)
    left, right = st.columns(2, gap="large")
    with left:
        reasons = dataset.dropped["reason"].map(format_preparation_message)
        _show_titled_table("Dropped clips", dataset.dropped.assign(reason=reasons))
    with right:
        _show_titled_table("In more than one split", dataset.leaks)


def _show_classes(dataset: Dataset) -> None:
    st.markdown(f"**{len(dataset.vocabulary):,} word classes**, the rarest in training first")
    st.altair_chart(charts.plot_class_sizes(dataset.classes))
    if len(dataset.classes) > charts.MAX_SIZE_BARS:
        st.caption(
            f"The chart shows {charts.MAX_SIZE_BARS} of {len(dataset.classes):,} classes. "
            "The table lists all of them."
        )
    widgets.show_table(dataset.classes.reset_index(), "classes", height=220)


def _show_crops(dataset: Dataset) -> None:
    word_column, split_column, page_column = st.columns(3)
    word = word_column.selectbox(
        "Word", dataset.vocabulary, None, key="crops", placeholder="whole clips", **URL_STATE
    )
    splits = ["all", "train", "val", "test"]
    split = split_column.selectbox("Split", splits, key="crops-in", **URL_STATE)
    examples = dataset.examples(word, split)
    page_count = max(1, math.ceil(len(examples) / CLIPS_PER_PAGE))
    page = page_column.number_input(
        f"Page, of {page_count:,}", 1, page_count, key=f"crops-of-{page_count}"
    )
    page_examples = examples[(page - 1) * CLIPS_PER_PAGE : page * CLIPS_PER_PAGE]
    filmstrips = dataset.build_filmstrips(page_examples)
    for clip, filmstrip in zip(page_examples.itertuples(), filmstrips, strict=True):
        with st.container(gap=None):
            st.image(filmstrip, width="stretch")
            text = textwrap.shorten(clip.text, 80, placeholder="…") or "(unlabelled)"
            st.caption(escape_markdown(f"{text} · {clip.id} · {clip.split}"))


def _show_titled_table(title: str, table: pd.DataFrame) -> None:
    st.subheader(f"{title}: {len(table):,}", anchor=False, divider="gray")
    if not table.empty:
        widgets.show_table(table, title.lower().replace(" ", "-"))
