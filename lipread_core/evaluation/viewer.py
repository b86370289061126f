"""The notebook's viewer: choose a clip and a class, and step through the overlay."""

import html
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import cv2
import ipywidgets as widgets
import pandas as pd

from lipread_core.attribution.explanation import Explanation
from lipread_core.evaluation.evaluation import Evaluation
from lipread_core.inference.prediction import Prediction
from lipread_core.inference.samples import Sample
from lipread_core.utils.errors import LipreadError


class ExplainableRun(Protocol):
    """The methods of `Run` that the viewer calls. They are documented there."""

    def evaluate(self, data: str | None, split: str) -> Evaluation: ...

    def clip(self, row: pd.Series, data: str | None) -> Sample: ...

    def predict(self, video: Sample) -> Prediction: ...

    def explain(self, video: Sample, *, target: str | None) -> Explanation: ...

    def list_targets(self, prediction: Prediction) -> list[str]: ...


def build_viewer(
    run: ExplainableRun, data: str | None, split: str, worst_count: int | None
) -> widgets.Widget:
    """Build a widget that shows the attribution for a selected clip, class and frame.

    Args:
        run: The run to explain.
        data: The name of a dataset, or None for the one that the run was trained on.
        split: "train", "val", "test" or "all".
        worst_count: List only this many clips, those with the most errors. None lists all.

    Returns:
        The widget, or a label if there is no clip to list.
    """
    evaluation = run.evaluate(data, split)
    predictions = evaluation.worst(worst_count) if worst_count else evaluation.predictions
    if predictions.empty:
        return widgets.Label("There are no errors to show.")

    clip_options = list(zip(evaluation.labels[predictions.index], predictions.index, strict=True))
    clip_menu = widgets.Dropdown(description="Clip", options=clip_options)
    target_menu = widgets.Dropdown(description="Class")
    frame_slider = widgets.IntSlider(description="Frame")
    play_button = widgets.Play(interval=100, repeat=True)
    image = widgets.Image(format="jpeg", width=560)
    prediction_label = widgets.Label()
    error_message = widgets.HTML()
    jpeg_frames: list[bytes] = []

    def load_selected_clip() -> Sample:
        return run.clip(predictions.loc[clip_menu.value], data)

    def show_frame(_change: object = None) -> None:
        if jpeg_frames:
            image.value = jpeg_frames[min(frame_slider.value, len(jpeg_frames) - 1)]
            image.layout.display = None
        else:
            image.value = b""
            image.layout.display = "none"

    @contextmanager
    def replace_output() -> Iterator[None]:
        """Clear the output, and display any error: a notebook hides exceptions in callbacks."""
        jpeg_frames.clear()
        prediction_label.value = error_message.value = ""
        show_frame()
        try:
            yield
        except (LipreadError, OSError) as error:
            error_message.value = html.escape(f"Error: {error}", quote=False)

    @replace_output()
    def explain_target(_change: object = None) -> None:
        if target_menu.value is None:  # `open_clip` has cleared the options.
            return
        explanation = run.explain(load_selected_clip(), target=target_menu.value)
        bgr_frames = explanation.render_side_by_side()[..., ::-1]
        jpeg_frames[:] = [cv2.imencode(".jpg", frame)[1].tobytes() for frame in bgr_frames]
        frame_slider.max = play_button.max = len(jpeg_frames) - 1
        prediction_label.value = repr(explanation.prediction)
        show_frame()

    @replace_output()
    def open_clip(_change: object = None) -> None:
        target_menu.options = []
        words = run.list_targets(run.predict(load_selected_clip()))
        target_menu.options = [("the model's answer", ""), *((word, word) for word in words)]
        target_menu.value = ""  # The change from None triggers `explain_target`.

    clip_menu.observe(open_clip, "value")
    target_menu.observe(explain_target, "value")
    frame_slider.observe(show_frame, "value")
    open_clip()
    frame_slider.value = frame_slider.max // 2
    widgets.jslink((frame_slider, "value"), (play_button, "value"))
    menus = widgets.HBox([clip_menu, target_menu])
    playback_controls = widgets.HBox([frame_slider, play_button])
    return widgets.VBox([menus, playback_controls, image, prediction_label, error_message])
