"""The paired comparison of two runs on the same clips."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lipread_core.checkpoints.run_directory import RunDirectory
from lipread_core.evaluation.evaluation import Evaluation
from lipread_core.metrics.statistics import (
    Estimate,
    compute_mcnemar_p_value,
    estimate_mean,
    linearize_ratio,
)
from lipread_core.metrics.titles import METRIC_TITLES
from lipread_core.tasks.base import Task
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.settings import flatten_settings

EXAMPLE_KEY_COLUMNS = ["clip", "start", "truth"]


@dataclass(frozen=True, repr=False)
class Comparison:
    """Two runs' results on the examples that both were scored on.

    Attributes:
        names: The names of the first and the second run.
        task: Their task.
        settings: A row per `setting` that differs, with its `first` and its `second` value.
        clips: The first run's predictions, with the second run's in `other`. `change` is "fixed"
            where the second run makes fewer errors, "broken" where it makes more, or "same".
        scores: Each run's primary metric.
        difference: The second score minus the first.
    """

    names: tuple[str, str]
    task: Task
    settings: pd.DataFrame
    clips: pd.DataFrame
    scores: tuple[float, float]
    difference: Estimate

    @property
    def fixed(self) -> pd.DataFrame:
        """The clips on which the second run makes fewer errors."""
        return self.clips[self.clips["change"] == "fixed"]

    @property
    def broken(self) -> pd.DataFrame:
        """The clips on which the second run makes more errors."""
        return self.clips[self.clips["change"] == "broken"]

    def __repr__(self) -> str:
        first_name, second_name = self.names
        first_score, second_score = self.scores
        difference = self.difference
        interval = f"{100 * difference.low:+.1f} to {100 * difference.high:+.1f}"
        verdict = "more than chance on these clips" if difference.p < 0.05 else "too close to tell"
        return (
            f"{METRIC_TITLES[self.task.primary_metric]} on {len(self.clips):,} shared clips: "
            f"{first_score:.1%} for {first_name}, {second_score:.1%} for {second_name}, "
            f"which fixes {len(self.fixed)} and breaks {len(self.broken)}. "
            f"The difference, {100 * difference.value:+.1f} points "
            f"(95% interval {interval}, p = {difference.p:.3f}), is {verdict}. "
            "Another seed would move both."
        )


def compare_evaluations(
    runs: tuple[RunDirectory, RunDirectory], evaluations: tuple[Evaluation, Evaluation]
) -> Comparison:
    """Compare two runs by their primary metric, with a paired test.

    Args:
        runs: The first and the second run.
        evaluations: Their evaluations, in the same order.

    Returns:
        The comparison, on the examples that occur in both evaluations.

    Raises:
        LipreadError: If the runs have different tasks, or no example in common.
    """
    first_run, second_run = runs
    task = first_run.task
    if second_run.task.name != task.name:
        raise LipreadError(
            f"{second_run.name} does another task ({second_run.task.name}) than {first_run.name} "
            f"({task.name}): choose two runs of the same task."
        )
    clips = _join_predictions(*evaluations)
    second_predictions = clips.assign(predicted=clips["other"])
    first_counts, denominators = task.count_metric(clips, task.primary_metric)
    second_counts, _ = task.count_metric(second_predictions, task.primary_metric)

    count_differences = second_counts - first_counts
    improvements = count_differences if task.higher_is_better else -count_differences
    clips["change"] = np.select([improvements > 0, improvements < 0], ["fixed", "broken"], "same")

    difference = estimate_mean(linearize_ratio(count_differences, denominators)[None])
    if task.reads_windows:  # The outcome for a word is binary, so an exact test applies.
        p_value = compute_mcnemar_p_value(pd.Series(first_counts > 0), pd.Series(second_counts > 0))
        difference = replace(difference, p=p_value)

    total = denominators.sum()
    return Comparison(
        names=(first_run.name, second_run.name),
        task=task,
        settings=_diff_settings(first_run, second_run),
        clips=clips,
        scores=(float(first_counts.sum() / total), float(second_counts.sum() / total)),
        difference=difference,
    )


def _join_predictions(first: Evaluation, second: Evaluation) -> pd.DataFrame:
    """Return the rows of `first` that `second` also has, with its prediction in `other`."""
    first_rows = first.predictions.drop_duplicates(EXAMPLE_KEY_COLUMNS)
    second_rows = second.predictions.drop_duplicates(EXAMPLE_KEY_COLUMNS)
    second_rows = second_rows[EXAMPLE_KEY_COLUMNS].assign(other=second_rows["predicted"])
    joined = first_rows.reset_index().merge(second_rows, on=EXAMPLE_KEY_COLUMNS).set_index("index")
    if joined.empty:
        raise LipreadError(
            "The two runs were scored on different clips: choose one dataset for both."
        )
    return joined


def _diff_settings(first_run: RunDirectory, second_run: RunDirectory) -> pd.DataFrame:
    first_settings = _collect_settings(first_run)
    second_settings = _collect_settings(second_run)
    rows = [
        (key, str(first_settings.get(key, "–")), str(second_settings.get(key, "–")))
        for key in first_settings | second_settings
        if first_settings.get(key) != second_settings.get(key)
    ]
    return pd.DataFrame(rows, columns=["setting", "first", "second"])


def _collect_settings(run: RunDirectory) -> dict[str, Any]:
    """Return the run's datasets, its initial weights and its config, by dotted key."""
    metadata = run.metadata
    return {
        "data": metadata.dataset.name if metadata.dataset else None,
        "support": [support.name for support in metadata.support],
        "init": metadata.init,
        **flatten_settings(metadata.config),
    }
