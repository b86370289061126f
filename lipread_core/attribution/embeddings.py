"""A model's pooled features per clip, for t-SNE, probing, and the gates of lateral inhibition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lipread_core.attribution.overlays import apply_colormap
from lipread_core.data.batches import Batch, collate_examples
from lipread_core.data.dataset import Dataset
from lipread_core.data.examples import Example
from lipread_core.data.sampling import get_balanced_order
from lipread_core.data.support import MatchedTrackCache
from lipread_core.data.track_cache import TrackCache
from lipread_core.models.heads.word import WordHead
from lipread_core.models.inhibition import LateralInhibition
from lipread_core.models.model import Model
from lipread_core.tasks import get_task
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.progress import Progress

MIN_TSNE_CLIPS = 3
MIN_PROBE_CLIPS = 10


@dataclass(frozen=True, repr=False)
class Embeddings:
    """The features of N clips.

    Attributes:
        clips: A row per clip: `clip`, `word`, `speaker` and `language`.
        features: The features (N, D) by layer: "front end", "back end" and, if the model has
            lateral inhibition, "after inhibition".
        gates: The binary gates (N, D) of lateral inhibition, or None if the model has none.
        clip_counts: A row per `dataset`: the number of clips `used`, and the split's `total`.
    """

    clips: pd.DataFrame
    features: dict[str, np.ndarray]
    gates: np.ndarray | None
    clip_counts: pd.DataFrame

    def describe_sampling(self) -> str:
        """Describe how much of the split the features cover.

        Returns:
            A phrase such as "300 of 900 clips", with each dataset's counts if there are several.
        """
        counts = self.clip_counts
        description = f"{counts['used'].sum():,} of {counts['total'].sum():,} clips"
        if len(counts) == 1:
            return description
        parts = [f"{row.dataset}: {row.used:,} of {row.total:,}" for row in counts.itertuples()]
        return f"{description} ({'; '.join(parts)})"

    def __repr__(self) -> str:
        description = f"Features of {self.describe_sampling()}: {', '.join(self.features)}."
        if len(self.clips) < self.clip_counts["total"].sum():
            description += " Pass max_clips=None to use all clips."
        return description

    def map(self, layer: str) -> pd.DataFrame:
        """Project the features to two dimensions by t-SNE, with a fixed seed.

        t-SNE preserves neighbourhoods. Large distances in the result carry little information.

        Args:
            layer: A key of `features`.

        Returns:
            `clips`, with the coordinates `x` and `y`.

        Raises:
            LipreadError: If there are fewer than `MIN_TSNE_CLIPS` clips.
        """
        from sklearn.manifold import TSNE

        clip_count = len(self.clips)
        if clip_count < MIN_TSNE_CLIPS:
            raise LipreadError(
                f"A t-SNE map needs at least {MIN_TSNE_CLIPS} clips, and got {clip_count}: "
                "choose a larger `split`."
            )
        tsne = TSNE(perplexity=min(20, (clip_count - 1) / 2), random_state=0, max_iter=500)
        x, y = tsne.fit_transform(self.features[layer]).T
        return self.clips.assign(x=x, y=y)

    def compute_probe_accuracy(self, layer: str, column: str) -> tuple[float, float] | None:
        """Measure how well a 5-nearest-neighbour classifier predicts a label from the features.

        Args:
            layer: A key of `features`.
            column: The column of `clips` to predict, such as "speaker".

        Returns:
            The five-fold cross-validated accuracy, and that of the majority-class baseline. None
            if there is only one class, or there are fewer than `MIN_PROBE_CLIPS` clips.
        """
        from sklearn.model_selection import KFold, cross_val_score
        from sklearn.neighbors import KNeighborsClassifier

        labels = self.clips[column].to_numpy(str)
        if len(set(labels)) < 2 or len(labels) < MIN_PROBE_CLIPS:
            return None
        folds = KFold(5, shuffle=True, random_state=0)
        accuracies = cross_val_score(KNeighborsClassifier(), self.features[layer], labels, cv=folds)
        majority_accuracy = self.clips[column].value_counts(normalize=True).max()
        return float(accuracies.mean()), float(majority_accuracy)

    def render_features(self, layer: str) -> np.ndarray:
        """Render the magnitudes of the features, with a row per clip, sorted by word.

        Args:
            layer: A key of `features`. All layers use the backend's colour scale.

        Returns:
            An RGB image (2 N, 4 D, 3).
        """
        order = np.argsort(self.clips["word"].to_numpy(str), kind="stable")
        max_magnitude = np.quantile(np.abs(self.features["back end"]), 0.99)
        magnitudes = np.abs(self.features[layer][order]) / max_magnitude
        return apply_colormap(magnitudes.clip(0, 1)).repeat(4, axis=1).repeat(2, axis=0)

    @property
    def closing_rates(self) -> pd.DataFrame:
        """For each `feature`, the fraction of clips with its gate `closed`, the highest first."""
        assert self.gates is not None
        rates = pd.Series(1 - self.gates.mean(axis=0), name="closed").rename_axis("feature")
        return rates.sort_values(ascending=False).reset_index()


def compute_embeddings(
    model: Model, datasets: Sequence[Dataset], split: str, max_clips: int | None = 300
) -> Embeddings:
    """Compute a model's features, pooled over time, on the clips of one or more datasets.

    Args:
        model: A model in evaluation mode.
        datasets: Those after the first are cropped to match it, as support data is in training.
        split: The split to read from each dataset.
        max_clips: The maximum number of clips, divided equally among `datasets`. A larger split
            is sampled with a fixed seed, balanced over its labels. None uses all clips.

    Returns:
        The features, and the labels of their clips.

    Raises:
        LipreadError: If `max_clips` is invalid, or `split` has no labelled clips.
    """
    selections, clip_counts = _select_examples(model, datasets, split, max_clips)
    used_count = int(clip_counts["used"].sum())
    if used_count == 0:
        raise LipreadError(f"There are no labelled {split} clips: choose another `split`.")

    rows, frontend_features, backend_features = [], [], []
    progress = Progress("Computing features", used_count, "clip")
    with progress, model.lock, torch.no_grad():
        for dataset, example, batch in _iter_batches(model, datasets, selections):
            frame_features = model.encode_frames(batch.frames)
            sequence_features = model.encode_sequence(frame_features, batch)
            frontend_features.append(frame_features.mean(dim=1))
            backend_features.append(_pool_sequence(model, sequence_features))
            clip = dataset.clips.loc[example.row]
            speaker = f"{dataset.name}: {clip['speaker']}"
            rows.append((clip["id"], batch.texts[0], speaker, clip["language"] or dataset.name))
            progress.advance()

        tensors = {
            "front end": torch.cat(frontend_features),
            "back end": torch.cat(backend_features),
        }
        gates = None
        inhibition = getattr(model.head, "inhibition", None)
        if isinstance(inhibition, LateralInhibition):
            tensors["after inhibition"] = inhibition(tensors["back end"])
            gates = inhibition.compute_gates(tensors["back end"]).cpu().numpy()

    clips = pd.DataFrame(rows, columns=["clip", "word", "speaker", "language"])
    features = {layer: tensor.cpu().numpy() for layer, tensor in tensors.items()}
    return Embeddings(clips, features, gates, clip_counts)


def _select_examples(
    model: Model, datasets: Sequence[Dataset], split: str, max_clips: int | None
) -> tuple[list[list[Example]], pd.DataFrame]:
    """Return the examples to use from each dataset, and the table `Embeddings.clip_counts`."""
    if max_clips is not None and (not isinstance(max_clips, int) or max_clips < len(datasets)):
        raise LipreadError(
            f"`max_clips={max_clips!r}` is not valid: give an integer of at least {len(datasets)} "
            "(one clip for each dataset), or None for all clips."
        )
    max_per_dataset = None if max_clips is None else max_clips // len(datasets)
    task = get_task(model.config.task_name)
    selections, count_rows = [], []
    for dataset in datasets:
        # The vocabulary comes from the training split, so it is empty in a test-only dataset.
        classes = dataset.vocabulary or set(dataset.words["word"])
        examples = task.build_examples(dataset, split, model.config.view.longest, classes)
        indices = get_balanced_order([example.label for example in examples])[:max_per_dataset]
        selections.append([examples[index] for index in indices])
        count_rows.append((dataset.name, len(indices), len(examples)))
    return selections, pd.DataFrame(count_rows, columns=["dataset", "used", "total"])


def _iter_batches(
    model: Model, datasets: Sequence[Dataset], selections: Sequence[Sequence[Example]]
) -> Iterator[tuple[Dataset, Example, Batch]]:
    """Yield each selected example with its dataset and a preprocessed batch of size 1."""
    view = model.config.view
    # Only a training config has `adapt`. A plain `ModelConfig` does not.
    adapt_config = getattr(model.config, "adapt", None)
    zoom = 1 if adapt_config is None else adapt_config.zoom
    for dataset, examples in zip(datasets, selections, strict=True):
        if dataset is datasets[0]:
            tracks = TrackCache(dataset, view)
        else:
            tracks = MatchedTrackCache(dataset, view, datasets[0], zoom)
        for example in examples:
            batch = collate_examples([example], tracks, view)
            yield dataset, example, batch.preprocess(view, model.device_config.device)


def _pool_sequence(model: Model, features: Tensor) -> Tensor:  # (B, T, D) -> (B, D)
    if isinstance(model.head, WordHead):
        return model.head.pool(features)
    return features.mean(dim=1)
