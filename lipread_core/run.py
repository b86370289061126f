"""`Run`, which `load_run` returns. Torch is imported only when a model is needed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from lipread_core.attribution import DEFAULT_METHOD
from lipread_core.checkpoints.lookup import find_run_directory
from lipread_core.checkpoints.run_directory import RunDirectory
from lipread_core.checkpoints.training_data import find_revised_dataset, resolve_dataset
from lipread_core.corpora.datasets import find_dataset
from lipread_core.data.dataset import Dataset
from lipread_core.data.manifest import check_split
from lipread_core.evaluation.comparison import Comparison, compare_evaluations
from lipread_core.evaluation.evaluation import Evaluation
from lipread_core.evaluation.scoring import evaluate_model, load_stored_evaluation
from lipread_core.utils.errors import VideoTooLongError
from lipread_core.utils.progress import Progress
from lipread_core.video.face_tracking import parse_face_choice

if TYPE_CHECKING:
    from ipywidgets import Widget
    from matplotlib.figure import Figure

    from lipread_core.attribution.embeddings import Embeddings
    from lipread_core.attribution.explanation import Explanation
    from lipread_core.inference.prediction import Prediction
    from lipread_core.inference.samples import Sample
    from lipread_core.models.model import Model


class Run:
    """A trained or imported model, with its results.

    Args:
        directory: The run's files.
        device: "cpu", "cuda" or "cuda:N". By default, a GPU if there is one.
        precision: "bf16", "fp16" or "fp32". By default, the fastest on the device.

    Attributes:
        name: The run's name.
        path: Its directory on disk.
        metadata: The content of its `run.json`.
        task: Its task.
        words: The words that it can answer with.
    """

    def __init__(
        self, directory: RunDirectory, device: str | None = None, precision: str | None = None
    ) -> None:
        self.directory = directory
        self.name = directory.name
        self.path = directory.path
        self.metadata = directory.metadata
        self.task = directory.task
        self.words = directory.words
        self._device = device
        self._precision = precision

    @property
    def predictions(self) -> pd.DataFrame:
        """The stored prediction for each validation and test example."""
        return self.directory.predictions

    @property
    def history(self) -> pd.DataFrame:
        """The losses and validation scores of each epoch."""
        return self.directory.history

    @cached_property
    def model(self) -> Model:
        """The network, loaded at first use, in evaluation mode."""
        from lipread_core.checkpoints.weights import load_model
        from lipread_core.utils.device import resolve_device

        return load_model(self.directory, resolve_device(self._device, self._precision))

    def evaluate(self, data: str | Dataset | None = None, split: str = "test") -> Evaluation:
        """Score the run. Stored predictions are used where they cover the request.

        Args:
            data: A dataset or its name. By default, the one that the run was trained on.
            split: "train", "val", "test" or "all".

        Returns:
            The scores, and the per-clip predictions behind them.
        """
        check_split(split)
        data = data or find_revised_dataset(self.directory)
        description = self.metadata.dataset
        is_training_dataset = description is not None and (
            not data or find_dataset(data).fingerprint == description.fingerprint
        )
        if is_training_dataset and split in ("val", "test"):
            return load_stored_evaluation(self.directory, split)
        dataset = resolve_dataset(self.directory, data)
        return evaluate_model(self.directory, self.model, dataset, split)

    def predict(
        self,
        video: str | Path | Sample,
        start: float | None = None,
        end: float | None = None,
        cropped: bool = False,
        *,
        fps: float | None = None,
        face: str | int | None = None,
    ) -> Prediction:
        """Read a video of any length.

        Args:
            video: A video file, a directory of frames, an `.npz` file of crops, or a sample from
                `clip` or `what_if`.
            start: Where to start, in seconds. For a word model, `start` and `end` mark the word.
            end: Where to end, in seconds.
            cropped: Whether the video shows only a mouth.
            fps: The frame rate of a directory of frames or an `.npz` file. The default is 25.
            face: Which of several faces to read in each shot: "largest", "left", "right", or a
                position from the left that starts at 1. By default, the one that speaks.

        Returns:
            The text, its confidence and alternatives, word times, and any warnings.
        """
        from lipread_core.inference.long_video import predict_long_video
        from lipread_core.inference.prediction import predict_sample
        from lipread_core.inference.samples import VideoOptions, get_frame_range
        from lipread_core.video.decoding import open_video_source

        try:
            sample = self.load_sample(video, start, end, cropped, fps=fps, face=face)
            return predict_sample(self.model, sample)
        except VideoTooLongError:
            first_frame, stop_frame = get_frame_range(start, end)
        path = Path(str(video)).expanduser()
        source = open_video_source(path, first_frame, stop_frame, thread_count=0, fps=fps)
        options = VideoOptions(cropped, fps, parse_face_choice(face))
        max_frames = self.directory.max_frames
        prediction = predict_long_video(self.model, source, options, first_frame, max_frames)
        return replace(prediction, video=str(video))

    def explain(
        self,
        video: str | Path | Sample,
        start: float | None = None,
        end: float | None = None,
        cropped: bool = False,
        method: str = DEFAULT_METHOD,
        target: str | None = None,
        against: str | None = None,
        *,
        fps: float | None = None,
        face: str | int | None = None,
        **options: Any,
    ) -> Explanation:
        """Compute where the model looked.

        Args:
            video: As for `predict`, but no longer than the model reads at once.
            start: As for `predict`.
            end: As for `predict`.
            cropped: As for `predict`.
            method: A key of `methods`, such as "integrated-gradients" or "grad-cam".
            target: The word to explain. By default, the model's answer.
            against: A word to contrast `target` with. By default, all other answers.
            fps: As for `predict`.
            face: As for `predict`.
            **options: `layer` for Grad-CAM, and `steps` for Integrated Gradients and SmoothGrad.

        Returns:
            The prediction with its attribution (T, H, W).
        """
        from lipread_core.attribution.explanation import explain_sample

        sample = self.load_sample(video, start, end, cropped, fps=fps, face=face)
        return explain_sample(self.model, sample, method, target, against, **options)

    def load_sample(
        self,
        video: str | Path | Sample,
        start: float | None = None,
        end: float | None = None,
        cropped: bool = False,
        *,
        fps: float | None = None,
        face: str | int | None = None,
    ) -> Sample:
        """Extract the mouth track that the model reads at once. The arguments are `predict`'s.

        Raises:
            VideoTooLongError: If the video has more frames than that.
        """
        from lipread_core.inference.samples import VideoOptions, load_video_sample

        if not isinstance(video, str | Path):
            return video
        path = Path(video).expanduser()
        max_frames = self.directory.max_frames
        options = VideoOptions(cropped, fps, parse_face_choice(face))
        sample = load_video_sample(path, self.model.config, start, end, options, max_frames)
        return replace(sample, name=str(video))

    def clip(self, row: pd.Series, data: str | Dataset | None = None) -> Sample:
        """Load the clip behind a prediction, to `predict` or `explain` it.

        Args:
            row: A row of a table of predictions.
            data: The dataset that holds the clip. By default, the run's own.
        """
        from lipread_core.inference.samples import load_prediction_sample

        return load_prediction_sample(self.directory, self.model.config, row, data)

    def what_if(self, sample: Sample, **edits: Any) -> Sample:
        """Return a changed copy of a clip, to `predict` or `explain`.

        Args:
            sample: The clip, from `clip` or `load_sample`.
            **edits: `hide_frames=(first, stop)` among the frames that the model reads,
                `hide_region=(left, right, top, bottom)` as fractions of the crop, `flip=True`,
                `rotate` in degrees, `blur` in pixels, and the factors `brightness` and `speed`.

        Returns:
            The edited clip, whose lip positions follow the edits. With no edits, or only neutral
            values such as `blur=0` and `speed=1`, it is `sample`.

        Raises:
            LipreadError: If an edit is invalid, or does not change the model's input.
        """
        from lipread_core.attribution.perturbations import parse_perturbation

        return parse_perturbation(edits).apply(sample, self.model.config.view)

    def lips_share(
        self,
        data: str | Dataset | None = None,
        split: str = "test",
        method: str = "saliency",
        clips: int = 50,
    ) -> pd.DataFrame:
        """Measure how much of the attribution lies on the lips.

        Args:
            data: As for `evaluate`.
            split: As for `evaluate`.
            method: As for `explain`.
            clips: The size of the seeded sample of clips.

        Returns:
            A row per clip: the lips' share of the `map`, and of the `area`.
        """
        predictions = self.evaluate(data, split).predictions
        predictions = predictions.sample(min(clips, len(predictions)), random_state=0)
        shares = []
        with Progress("Explaining", len(predictions), "clip") as progress:
            for _, row in predictions.iterrows():
                shares.append(
                    self.explain(self.clip(row, data), method=method).compute_lip_fractions()
                )
                progress.advance()
        return pd.DataFrame(shares, predictions["clip"], ["map", "area"])

    def compare(
        self, other: Run | str, data: str | Dataset | None = None, split: str = "test"
    ) -> Comparison:
        """Compare with another run of the same task, on the clips that both are scored on.

        Args:
            other: A run, or its name.
            data: As for `evaluate`.
            split: As for `evaluate`.

        Returns:
            The settings that differ, the clips that `other` fixes and breaks, and a paired test.
        """
        if not isinstance(other, Run):
            other = Run(RunDirectory(find_run_directory(other)), self._device, self._precision)
        other_evaluation = other.evaluate(data or self.get_comparison_dataset(other), split)
        evaluations = self.evaluate(data, split), other_evaluation
        return compare_evaluations((self.directory, other.directory), evaluations)

    def get_comparison_dataset(self, other: Run) -> Dataset | None:
        """Return the dataset to score `other` on, or None if it was trained on this run's own."""
        descriptions = self.metadata.dataset, other.metadata.dataset
        fingerprints = {description and description.fingerprint for description in descriptions}
        return None if len(fingerprints) == 1 else resolve_dataset(self.directory, None)

    def inside(
        self,
        data: str | Dataset | None = None,
        beside: Sequence[str | Dataset] = (),
        split: str = "test",
        max_clips: int | None = 300,
    ) -> Embeddings:
        """Compute the model's features on a dataset, and on others such as its support languages.

        Args:
            data: As for `evaluate`.
            beside: Further datasets.
            split: The split to read from each dataset.
            max_clips: The maximum number of clips, divided equally among the datasets. A larger
                split is sampled with a fixed seed, balanced over its labels. None uses all clips.

        Returns:
            The features. `clip_counts` and the repr give how many clips were used, of how many.
        """
        from lipread_core.attribution.embeddings import compute_embeddings

        datasets = [resolve_dataset(self.directory, data), *map(find_dataset, beside)]
        return compute_embeddings(self.model, datasets, split, max_clips)

    @property
    def methods(self) -> dict[str, str]:
        """The attribution methods by name, each with a line on what it shows."""
        from lipread_core.attribution.methods import METHODS

        return {name: (method.__doc__ or "").split("\n")[0] for name, method in METHODS.items()}

    @property
    def layers(self) -> list[str]:
        """The layers at which Grad-CAM can be computed."""
        from lipread_core.attribution.methods import get_grad_cam_layers

        return list(get_grad_cam_layers(self.model))

    def list_targets(self, prediction: Prediction) -> list[str]:
        """Return the values of `target` that `explain` takes for the clip of `prediction`."""
        return self.task.list_targets(prediction.text, self.words)

    def list_segments(self, prediction: Prediction) -> pd.DataFrame:
        """Return the `text`, `start` and `end` of each explainable part of a long `prediction`."""
        if self.task.reads_windows:
            return prediction.spans
        return prediction.pad_cues(self.directory.max_frames)

    def render_preview(self, sample: Sample, size: int = 192) -> bytes:
        """Return an MP4, `size` pixels a side, of the frames of `sample` that the model reads."""
        from lipread_core.attribution.rendering import encode_animation
        from lipread_core.attribution.scenes import build_track_scene

        return encode_animation(build_track_scene(sample, self.model.config.view, size).frames)

    def plot_history(self) -> Figure:
        """Plot the training loss and the primary validation metric against the epoch."""
        from lipread_core.evaluation.plots import plot_histories

        columns = ["loss", f"val_{self.task.primary_metric}"]
        return plot_histories({self.name: self.history}, columns)

    def viewer(
        self, data: str | None = None, split: str = "test", worst: int | None = None
    ) -> Widget:
        """Build a notebook widget that steps through clips, classes and frames.

        Args:
            data: As for `evaluate`.
            split: As for `evaluate`.
            worst: Show only this many clips, those with the most errors.
        """
        from lipread_core.evaluation.viewer import build_viewer

        return build_viewer(self, data, split, worst)

    @property
    def summary(self) -> str:
        """What the model does, what it was trained on, and its size."""
        origin = "Imported"
        if self.metadata.dataset:
            origin = f"Trained on {self.directory.describe_training_data()}"
        size = f"{self.metadata.parameter_count / 1e6:.1f} M parameters"
        return f"{self.task.description}. {origin}; {size}."

    def __repr__(self) -> str:
        return f"{self.name} ({self.metadata.preset}). {self.summary}"
