"""The Saliency page: one clip's attribution for any method and target, with its sanity checks."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import streamlit as st

from lipread_core.attribution import DEFAULT_METHOD
from lipread_core.evaluation.formatting import escape_markdown
from views import cache, charts, widgets
from views.messages import WIDGET_LABELS, display_errors
from views.selection import RunSelection, SelectedVideo, select_video
from views.widgets import URL_STATE

if TYPE_CHECKING:
    from lipread_core.attribution.explanation import Explanation

PREDICTED_OPTION = "(the answer)"
REFERENCE_OPTION = "(the true word)"


class OverlayStyle(NamedTuple):
    """How to draw an attribution.

    Attributes:
        opacity: The opacity of the heatmap, from 0 to 1.
        on_face: Draw on the whole face instead of the mouth crop.
    """

    opacity: float
    on_face: bool


def show_page(selection: RunSelection) -> None:
    """Show the page for the run and the data in `selection`."""
    video = select_video(selection)
    if video is None:
        return
    options, style = _show_controls(video)
    explanation = video.explain(**options)
    left, right = st.columns([5, 3], gap="large")
    with left:
        widgets.show_video(video.render_overlay("mp4", *style, **options))
        caption = f"Evidence for “{escape_markdown(explanation.target)}”"
        if options["against"]:
            caption += f", rather than “{escape_markdown(options['against'])}”"
        st.caption(f"{caption}. {selection.run.methods[options['method']]}")
        with st.container(horizontal=True):
            widgets.show_export_buttons(
                "saliency",
                ["mp4", "gif", "png"],
                lambda file_format: explanation.export(file_format, *style),
            )
    with right:
        widgets.show_prediction(explanation.prediction, selection.run.task, video.reference)
        attribution_share, area_share = explanation.compute_lip_fractions()
        st.markdown(
            f"The lips have **{attribution_share:.0%}** of this map on **{area_share:.0%}** of "
            "the area."
        )
        if video.reference is not None and st.toggle("Measure that over the run"):
            _show_mean_lips_share(selection, options["method"])

    st.image(video.render_overlay("png", *style, **options), width="stretch")
    _show_frame_viewer(explanation, style)
    st.subheader("Can this map be trusted?", anchor=False, divider="gray")
    if st.toggle("Run both checks", key="checks", **URL_STATE):
        _show_sanity_checks(explanation, (video.cache_key, options))


def _show_controls(video: SelectedVideo) -> tuple[dict[str, Any], OverlayStyle]:
    """Return the keyword arguments for `Run.explain`, and the overlay's style."""
    run = video.run
    method_column, target_column, contrast_column, canvas_column, opacity_column = st.columns(5)
    methods = sorted(run.methods, key=lambda name: name != DEFAULT_METHOD)
    prediction = cache.get_clip_result(
        ("prediction", video.cache_key), lambda: run.predict(video.sample)
    )
    has_reference_word = run.task.reads_windows and video.reference is not None
    reference_options = [REFERENCE_OPTION] if has_reference_word else []
    targets = [PREDICTED_OPTION, *reference_options, *run.list_targets(prediction)]
    contrast_targets = [*reference_options, *run.task.list_contrast_targets(run.words)]

    method = method_column.selectbox(WIDGET_LABELS["method"], methods, key="method", **URL_STATE)
    target = target_column.selectbox(WIDGET_LABELS["target"], targets, key="target", **URL_STATE)
    contrast_target = contrast_column.selectbox(
        WIDGET_LABELS["against"],
        contrast_targets,
        None,
        key="against",
        placeholder="any other",
        **URL_STATE,
    )
    special_targets: dict[str | None, str | None] = {
        PREDICTED_OPTION: None,
        REFERENCE_OPTION: video.reference,
    }
    options = {
        "method": method,
        "target": special_targets.get(target, target),
        "against": special_targets.get(contrast_target, contrast_target),
    }
    if method == "grad-cam":
        default_index = min(1, len(run.layers) - 1)
        options["layer"] = st.sidebar.selectbox(
            WIDGET_LABELS["layer"], run.layers, default_index, key="layer", **URL_STATE
        )

    canvases = ["mouth crop"]
    if video.sample.landmarks is not None:
        canvases.append("face")
    canvas = canvas_column.selectbox("Draw on", canvases, key="on", **URL_STATE)
    opacity = opacity_column.slider("Opacity", 0.0, 1.0, 0.8, 0.1, key="opacity", **URL_STATE)
    return options, OverlayStyle(opacity, on_face=canvas == "face")


def _show_mean_lips_share(selection: RunSelection, method: str) -> None:
    measure = partial(selection.run.lips_share, selection.dataset, selection.split, method)
    with widgets.show_progress("Explaining a sample of clips"):
        shares = cache.get_dataset_result(("lips", selection.cache_key, method), measure)
    clip_count = len(selection.evaluate().predictions)
    st.markdown(
        f"Over {len(shares)} of {clip_count:,} clips, sampled at random: "
        f"**{shares['map'].mean():.0%}** on **{shares['area'].mean():.0%}**."
    )


@st.fragment
@display_errors()
def _show_frame_viewer(explanation: "Explanation", style: OverlayStyle) -> None:
    importance = explanation.importance
    last_index = len(importance) - 1
    peak_index = int(importance["share"].idxmax())
    left, right = st.columns([1, 3], gap="large", vertical_alignment="center")
    # A slider needs two values, even for a clip of one frame.
    frame_index = right.slider("Frame", 0, max(1, last_index), peak_index)
    right.altair_chart(charts.plot_frame_importance(importance, frame_index))
    left.image(explanation.render_frame(min(frame_index, last_index), *style), width="stretch")


def _show_sanity_checks(explanation: "Explanation", cache_key: tuple) -> None:
    with widgets.show_progress("Checking"):
        deletion = cache.get_clip_result(("deletion", cache_key), explanation.deletion)
        randomization = cache.get_clip_result(
            ("randomization", cache_key), explanation.run_randomization_check
        )
    left, right = st.columns(2, gap="large")
    with left:
        st.markdown(f"**Deletion.** {deletion}")
        curves = deletion.curves.reset_index().melt("deleted", var_name="map", value_name="score")
        st.altair_chart(charts.plot_lines(curves, "deleted", "score", "map", format="%"))
    with right:
        st.markdown(f"**Random weights.** {randomization}")
        random_explanation = explanation.replace_attribution(randomization.attribution)
        overlay = cache.get_clip_result(("random overlay", cache_key), random_explanation.export)
        widgets.show_video(overlay)
