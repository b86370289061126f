"""A run's results on one split."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from lipread_core.data.lookup import DatasetDescription
from lipread_core.evaluation import error_analysis
from lipread_core.metrics import confusion
from lipread_core.tasks.base import Task

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Evaluation:
    """A run's predictions on one split, and the scores and tables computed from them.

    Attributes:
        run_name: The name of the run.
        task: Its task.
        dataset: The dataset that it was scored on.
        split: "train", "val", "test" or "all".
        predictions: A row per example, with the columns of a run's `predictions.csv`.
        baseline: A phrase that says what the trivial baseline does.
        excluded_clips: The number of clips or examples that were not scored, by reason.
        extra_notes: Notes on the data or the model, to include in `notes`.
    """

    run_name: str
    task: Task
    dataset: DatasetDescription
    split: str
    predictions: pd.DataFrame
    baseline: str
    excluded_clips: dict[str, int] = field(default_factory=dict)
    extra_notes: tuple[str, ...] = ()

    @cached_property
    def scores(self) -> dict[str, Any]:
        """The number of `clips`, every metric, and the primary one's `baseline` and `interval`."""
        return self.task.compute_scores(self.predictions)

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """The `truth` and `predicted` label of each word or frame, with its prediction's `row`."""
        return self.task.build_pairs(self.predictions)

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """The confusion matrix, with a row per true class and a column per predicted class."""
        return confusion.compute_confusion_matrix(self.pairs)

    @cached_property
    def per_class(self) -> pd.DataFrame:
        """Each class's errors, precision, recall and F1, with the highest error rate first."""
        return confusion.compute_class_metrics(self.pairs)

    @cached_property
    def confused_pairs(self) -> pd.DataFrame:
        """The off-diagonal cells of `confusion`, with the most frequent first."""
        return confusion.find_confused_pairs(self.pairs)

    @property
    def is_drawn(self) -> bool:
        """Whether the dataset's faces are drawn, not recorded."""
        return self.dataset.is_drawn

    @property
    def title(self) -> str:
        """The run, the dataset and the split, in one line."""
        suffix = " (drawn data)" if self.is_drawn else ""
        return f"{self.run_name} on {self.dataset.name}{suffix}, {self.split}"

    @cached_property
    def notes(self) -> list[str]:
        """The counts of excluded clips, and any warnings that qualify the scores."""
        notes = [f"{reason}: {count}." for reason, count in self.excluded_clips.items() if count]
        if self.split in ("train", "all"):
            notes.append("This includes the training split: it is no measure of new clips.")
        if warning := self.task.describe_collapse(self.predictions):
            notes.append(warning[0].upper() + warning[1:])
        return [*notes, *self.extra_notes, *self.dataset.warnings]

    @cached_property
    def labels(self) -> pd.Series:
        """A one-line description of each prediction, for a selection menu."""
        predictions = self.predictions
        if self.task.labels_frames:
            accuracy_suffixes = (1 - self.error_rates).map(" · {:.0%} right".format)
            labels = predictions["clip"] + accuracy_suffixes
        else:
            is_wrong = predictions["truth"] != predictions["predicted"]
            error_suffixes = (" → " + predictions["predicted"]).where(is_wrong, "")
            labels = predictions["truth"] + error_suffixes + " · " + predictions["clip"]
        # The start time distinguishes the examples of one clip.
        time_suffixes = predictions["start"].map(" at {:.2f} s".format)
        return labels.where(~labels.duplicated(), labels + time_suffixes)

    @cached_property
    def error_rates(self) -> pd.Series:
        """Each prediction's error rate under the primary metric."""
        return self.task.compute_error_rates(self.predictions)

    def grouped(self, language: str | None = None) -> pd.DataFrame:
        """Merge the words that have the same visemes into one class, such as "b / p".

        Args:
            language: The code of the language whose spelling gives the visemes, such as "it".
                With None, no words are merged.

        Returns:
            `pairs`, with the merged classes.
        """
        return error_analysis.group_by_viseme(self.pairs, language) if language else self.pairs

    def clips(
        self, truth: str | None = None, predicted: str | None = None, language: str | None = None
    ) -> pd.DataFrame:
        """Select the predictions behind a cell, a row or a column of the confusion matrix.

        Args:
            truth: The true class. By default, any.
            predicted: The predicted class. By default, any.
            language: If given, `truth` and `predicted` are classes of `grouped(language)`.

        Returns:
            Rows of `predictions`, with the highest error rate first.
        """
        pairs = self.grouped(language)
        if truth is not None:
            pairs = pairs[pairs["truth"] == truth]
        if predicted is not None:
            pairs = pairs[pairs["predicted"] == predicted]
        error_rates = self.error_rates[pairs["row"].unique()]
        return self.predictions.loc[error_rates.sort_values(ascending=False, kind="stable").index]

    @cached_property
    def by_speaker(self) -> pd.DataFrame:
        """The primary metric for each speaker, with its 95% interval."""
        return error_analysis.score_speakers(self.predictions, self.task)

    @cached_property
    def calibration(self) -> tuple[pd.DataFrame, float]:
        """The accuracy in each bin of confidence, and the expected calibration error."""
        if self.task.labels_frames:
            accuracies = 1 - self.error_rates
        else:
            accuracies = (self.error_rates == 0).astype(float)
        return error_analysis.compute_reliability(self.predictions["confidence"], accuracies)

    @property
    def confident_errors(self) -> pd.DataFrame:
        """The predictions that have an error, with the highest confidence first."""
        errors = self.predictions[self.error_rates > 0].sort_values("confidence", ascending=False)
        return errors[["clip", "start", "truth", "predicted", "confidence"]]

    def find_best_row(self, rows: pd.Index) -> int:
        """Find the prediction with the lowest error rate. The highest confidence breaks ties.

        Args:
            rows: The index labels of the candidates in `predictions`.

        Returns:
            One of `rows`.
        """
        candidates = self.predictions.loc[rows].assign(error_rate=self.error_rates)
        ranked = candidates.sort_values(["error_rate", "confidence"], ascending=[True, False])
        return ranked.index[0]

    def worst(self, count: int = 10) -> pd.DataFrame:
        """Select the predictions with the highest error rates. The highest confidence breaks ties.

        Args:
            count: The maximum number of rows. Predictions without an error are never included.

        Returns:
            Rows of `predictions`, with an `error_rate` column.
        """
        errors = self.predictions.assign(error_rate=self.error_rates).query("error_rate > 0")
        return errors.sort_values(["error_rate", "confidence"], ascending=False).head(count)

    def plot_confusion(self) -> "Figure":
        """Plot the confusion matrix."""
        from lipread_core.evaluation.plots import plot_confusion_matrix

        return plot_confusion_matrix(self.confusion, self.title)

    def plot_errors(self) -> "Figure":
        """Plot the classes with the highest error rates."""
        from lipread_core.evaluation.plots import plot_class_errors

        return plot_class_errors(self.per_class, self.title)

    def to_dict(self) -> dict[str, Any]:
        """Return the scores, their context and the notes as JSON-serializable values."""
        return {
            "run": self.run_name,
            "data": self.dataset.name,
            "corpus": self.dataset.corpus,
            "split": self.split,
            **self.scores,
            "left_out": sum(self.excluded_clips.values()),
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        low, high = self.scores["interval"]
        annotations = {
            self.task.primary_metric: f"(95% interval {low:.1%} to {high:.1%})",
            "baseline": f"({self.baseline})",
        }
        metrics = [name for name in self.scores if name not in ("clips", "interval")]
        name_width = max(map(len, metrics))
        lines = [f"{self.title}: {self.scores['clips']:,} {self.task.example_noun}"]
        for metric in metrics:
            annotation = annotations.get(metric, "")
            lines.append(
                f"  {metric:{name_width}} {self.scores[metric]:6.1%}  {annotation}".rstrip()
            )
        lines += [f"  Note: {note}" for note in self.notes]
        return "\n".join(lines)
