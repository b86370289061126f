"""The Inside page: a t-SNE projection of the model's features, and its lateral inhibition gates."""

from typing import TYPE_CHECKING

import streamlit as st

from lipread_core.data.lookup import list_dataset_directories
from lipread_core.utils.storage import get_modification_stamp
from views import cache, charts, widgets
from views.messages import WIDGET_LABELS, format_message
from views.selection import RunSelection, require_videos
from views.widgets import URL_STATE

if TYPE_CHECKING:
    from lipread_core.attribution.embeddings import Embeddings

CLIP_LIMITS = {"300": 300, "1000": 1000, "3000": 3000, "all": None}


def show_page(selection: RunSelection) -> None:
    """Show the page for the run and the data in `selection`."""
    run = selection.run
    if not selection.has_dataset:
        st.info(format_message("This run was imported: choose a dataset under `data`."))
        return
    if not require_videos(selection):
        return
    dataset_names = list(list_dataset_directories())
    support_names = [entry.name for entry in run.metadata.support if entry.name in dataset_names]
    extra_names = st.sidebar.multiselect(
        "Beside",
        dataset_names,
        support_names,
        key="beside",
        help="Add another language, and colour by language, to see what adaptation did.",
        **URL_STATE,
    )
    limit_option = st.sidebar.selectbox(
        WIDGET_LABELS["max_clips"], list(CLIP_LIMITS), key="max-clips", **URL_STATE
    )
    max_clips = CLIP_LIMITS[limit_option]
    extra_datasets = [cache.load_dataset(name) for name in extra_names]
    modification_stamps = [get_modification_stamp(dataset.path) for dataset in extra_datasets]
    cache_key = "embeddings", selection.cache_key, modification_stamps, max_clips
    with widgets.show_progress("Computing features"):
        embeddings = cache.get_dataset_result(
            cache_key,
            lambda: run.inside(selection.dataset, extra_datasets, selection.split, max_clips),
        )
    _show_projection(embeddings, cache_key)
    _show_gates(embeddings)


def _show_projection(embeddings: "Embeddings", cache_key: tuple) -> None:
    left, right = st.columns(2)
    layer = left.segmented_control(
        "Features of the",
        list(embeddings.features),
        default="back end",
        required=True,
        key="features",
        **URL_STATE,
    )
    group_column = right.segmented_control(
        "Colour by",
        ["word", "speaker", "language"],
        default="word",
        required=True,
        key="colour",
        **URL_STATE,
    )
    with widgets.show_progress("Laying out the map"):
        points = cache.get_clip_result((cache_key, layer), lambda: embeddings.map(layer))
    sampling = format_message(embeddings.describe_sampling())
    caption = f"{sampling}, placed by t-SNE: neighbours have similar features."
    if probe_scores := embeddings.compute_probe_accuracy(layer, group_column):
        accuracy, baseline_accuracy = probe_scores
        caption += (
            f" Nearest neighbours predict the {group_column} from them {accuracy:.0%} of the time; "
            f"always guessing the most frequent gives {baseline_accuracy:.0%}."
        )
    st.caption(caption)
    st.altair_chart(charts.plot_embeddings(points, group_column))


def _show_gates(embeddings: "Embeddings") -> None:
    st.subheader("Lateral inhibition", anchor=False, divider="gray")
    if embeddings.gates is None:
        st.info("This model has no lateral inhibition. Train one with a `paper-a` preset, or with:")
        st.code("lipread train words --data DATASET head.inhibition=true", "bash")
        return
    closing_rates = embeddings.closing_rates
    rates = closing_rates["closed"]
    st.markdown(
        f"It shuts **{rates.mean():.0%}** of the gates on an average clip. Of {len(rates)} gates, "
        f"{(rates == 1).sum()} are always shut and {(rates == 0).sum()} never."
    )
    st.altair_chart(charts.plot_gate_rates(closing_rates))
    layers = list(embeddings.features)[1:]  # The input and the output of the inhibition layer.
    for column, layer in zip(st.columns(2), layers, strict=True):
        column.caption(f"{layer.capitalize()}: a row a clip, sorted by word; a column a feature")
        column.image(embeddings.render_features(layer), width="stretch")
    widgets.show_table(closing_rates, "gates", ["closed"], height=200)
