"""A prediction together with its attribution to the input pixels."""

import base64
import html
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lipread_core.attribution import rendering, sanity_checks
from lipread_core.attribution.lip_mask import compute_lip_mask
from lipread_core.attribution.methods import AttributionInput, compute_attribution
from lipread_core.attribution.overlays import (
    DEFAULT_OPACITY,
    compute_heatmap,
    draw_overlay,
    smooth_attribution,
)
from lipread_core.attribution.scenes import (
    DEFAULT_PANEL_PIXELS,
    Scene,
    build_face_scene,
    build_track_scene,
)
from lipread_core.data.preprocessing import View
from lipread_core.inference.prediction import Prediction, predict_sample
from lipread_core.inference.samples import Sample
from lipread_core.models.model import Model
from lipread_core.text.normalization import normalize_text
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.outputs import check_output_path, write_output
from lipread_core.video.sources import FPS

EXPORT_FORMATS = ("mp4", "gif", "png")
FILMSTRIP_PANEL_PIXELS = 192


@dataclass(frozen=True, repr=False)
class Explanation:
    """The attribution for one clip, with methods to measure, check and render it.

    Attributes:
        prediction: The model's prediction for the clip.
        inputs: The model, batch and target that the attribution was computed from.
        method: The name of the attribution method.
        attribution: A value per pixel of the model's input, (T, H, W). Negative values are
            evidence against the target.
        sample: The clip.
    """

    prediction: Prediction
    inputs: AttributionInput
    method: str
    attribution: np.ndarray
    sample: Sample

    @property
    def view(self) -> View:
        """The part of the track that the model sees."""
        return self.inputs.model.config.view

    @property
    def target(self) -> str:
        """The text that is explained."""
        return self.inputs.target or self.prediction.text

    @cached_property
    def smoothed_attribution(self) -> np.ndarray:
        """The attribution (T, H, W) after a spatial Gaussian blur."""
        return smooth_attribution(self.attribution)

    @cached_property
    def heatmap(self) -> np.ndarray:
        """The positive attribution (T, H, W), smoothed and scaled to [0, 1] for display."""
        return compute_heatmap(self.attribution)

    @property
    def importance(self) -> pd.DataFrame:
        """A row per input `frame`.

        `seconds` is its time in the video, `share` its fraction of the positive attribution, and
        `word` the fraction of the frame that the target word covers.
        """
        frame_totals = self.attribution.clip(0).sum(axis=(1, 2))
        frame_indices = np.arange(len(frame_totals))
        word_mask = self.inputs.batch.boundaries[0].cpu().numpy()
        if not self.sample.word:  # No word is marked, so the predicted word times are used.
            for word, _ in self.prediction.result.spans:
                if self.inputs.target in (None, word.text):
                    is_in_word = (frame_indices >= word.start) & (frame_indices < word.end)
                    word_mask = np.maximum(word_mask, is_in_word)
        return pd.DataFrame(
            {
                "frame": frame_indices,
                "seconds": (self.prediction.first_frame + frame_indices) / FPS,
                "share": frame_totals / (frame_totals.sum() or 1),
                "word": word_mask,
            }
        )

    def compute_lip_fractions(self) -> tuple[float, float]:
        """Return the lips' fraction of the positive attribution, and their fraction of the area."""
        lip_mask = compute_lip_mask(self.sample, self.view)
        positive_attribution = self.attribution.clip(0)
        total = positive_attribution.sum() or 1
        return float(positive_attribution[lip_mask].sum() / total), float(lip_mask.mean())

    def deletion(self) -> sanity_checks.DeletionResult:
        """Measure how far the score falls when the most attributed pixels are deleted."""
        return sanity_checks.run_deletion_check(self.inputs, self.attribution)

    def run_randomization_check(self) -> sanity_checks.RandomizationResult:
        """Compare the attribution with that of the same network with random weights."""
        return sanity_checks.run_randomization_check(self.inputs, self.attribution, self.method)

    def replace_attribution(self, attribution: np.ndarray) -> "Explanation":
        """Return a copy with another `attribution` (T, H, W), to render or check that one."""
        return replace(self, attribution=attribution)

    def build_scene(self, on_face: bool = False, size: int = DEFAULT_PANEL_PIXELS) -> Scene:
        """Build the background that the heatmap is drawn on.

        Args:
            on_face: Use the source frames instead of the crop.
            size: The length of the frames' shorter side, in pixels.

        Returns:
            The frames, and the transforms from the model's input to them.
        """
        if on_face:
            return build_face_scene(self.sample, self.view, size)
        return build_track_scene(self.sample, self.view, size)

    def render_overlay(
        self,
        opacity: float = DEFAULT_OPACITY,
        on_face: bool = False,
        size: int = DEFAULT_PANEL_PIXELS,
    ) -> np.ndarray:
        """Draw the heatmap on every frame.

        Args:
            opacity: The heatmap's maximum opacity, from 0 to 1.
            on_face: Draw on the source frames instead of the crop.
            size: The length of the frames' shorter side, in pixels.

        Returns:
            RGB frames (T, H, W, 3).
        """
        return self._draw_overlays(self.build_scene(on_face, size), opacity)

    def render_frame(
        self, index: int, opacity: float = DEFAULT_OPACITY, on_face: bool = False
    ) -> np.ndarray:
        """Draw the heatmap on one frame.

        Args:
            index: The frame's index in the model's input.
            opacity: As for `render_overlay`.
            on_face: As for `render_overlay`.

        Returns:
            An RGB image (H, W, 3).
        """
        scene = self.build_scene(on_face)
        return draw_overlay(
            scene.frames[index], self.heatmap[index], scene.transforms[index], opacity
        )

    def render_side_by_side(
        self, opacity: float = DEFAULT_OPACITY, on_face: bool = False
    ) -> np.ndarray:
        """Draw the clip beside its overlay, above a timeline and the colour bar.

        Args:
            opacity: As for `render_overlay`.
            on_face: As for `render_overlay`.

        Returns:
            RGB frames (T, H, W, 3).
        """
        scene = self.build_scene(on_face)
        panels = np.concatenate([scene.frames, self._draw_overlays(scene, opacity)], axis=2)
        return rendering.add_legend(panels, self.importance["word"].to_numpy())

    def _draw_overlays(self, scene: Scene, opacity: float) -> np.ndarray:  # (T, H, W, 3)
        layers = zip(scene.frames, self.heatmap, scene.transforms, strict=True)
        overlays = [
            draw_overlay(frame, heatmap, transform, opacity) for frame, heatmap, transform in layers
        ]
        return np.stack(overlays)

    def export(
        self, file_format: str = "mp4", opacity: float = DEFAULT_OPACITY, on_face: bool = False
    ) -> bytes:
        """Encode the overlay as an animation or an image.

        Args:
            file_format: "mp4" or "gif" for the clip beside its overlay, or "png" for a filmstrip.
            opacity: As for `render_overlay`.
            on_face: As for `render_overlay`.

        Returns:
            The content of the file.
        """
        if file_format == "png":
            overlays = self.render_overlay(opacity, on_face, FILMSTRIP_PANEL_PIXELS)
            return rendering.render_filmstrip(overlays, self.importance)
        return rendering.encode_animation(self.render_side_by_side(opacity, on_face), file_format)

    def save(
        self,
        path: str | Path,
        opacity: float = DEFAULT_OPACITY,
        on_face: bool = False,
        overwrite: bool = False,
    ) -> Path:
        """Write `export` in the format that the suffix of `path` names.

        Args:
            path: An `.mp4`, `.gif` or `.png` file. It cannot be the explained video.
            opacity: As for `render_overlay`.
            on_face: As for `render_overlay`.
            overwrite: Replace the file if it exists.

        Returns:
            The path of the file.

        Raises:
            LipreadError: If `path` has another suffix, or cannot be written.
        """
        path = Path(path).expanduser()
        check_output_path(path, overwrite, [Path(self.sample.name).expanduser()])
        file_format = path.suffix.lower().lstrip(".")
        if file_format not in EXPORT_FORMATS:
            raise LipreadError(f"Cannot write {path.name}: end the name in .mp4, .gif or .png.")
        write_output(path, self.export(file_format, opacity, on_face))
        return path

    def __repr__(self) -> str:
        contrast = f" rather than {self.inputs.against!r}" if self.inputs.against else ""
        return f"{self.prediction!r}\nThe map is {self.method} for {self.target!r}{contrast}."

    def _repr_html_(self) -> str:
        data_url = f"data:video/mp4;base64,{base64.b64encode(self.export()).decode()}"
        player = f'<video src="{data_url}" width="560" autoplay loop muted controls></video>'
        return f"{player}<pre>{html.escape(repr(self))}</pre>"


def explain_sample(
    model: Model,
    sample: Sample,
    method: str,
    target: str | None = None,
    against: str | None = None,
    **options: Any,
) -> Explanation:
    """Predict a clip, and attribute the score of a target to its pixels.

    Args:
        model: A model in evaluation mode.
        sample: The clip.
        method: A key of `METHODS`.
        target: The word to explain. By default, the model's prediction.
        against: A word to contrast `target` with. By default, all other classes.
        **options: The `layer` and `steps` of `AttributionInput`.

    Returns:
        The prediction with its attribution.

    Raises:
        LipreadError: If `against` equals the target, or `method`, a word or the layer is unknown.
    """
    view = model.config.view
    batch = sample.build_batch(view).preprocess(view, model.device_config.device)
    target = normalize_text(target or "") or None
    against = normalize_text(against or "") or None
    prediction = predict_sample(model, sample)
    if against == (target or prediction.text):
        raise LipreadError(
            f"The target {against!r} cannot be set against itself: "
            "choose another word for `against`."
        )
    inputs = AttributionInput(model, batch, target, against, **options)
    return Explanation(prediction, inputs, method, compute_attribution(inputs, method), sample)
