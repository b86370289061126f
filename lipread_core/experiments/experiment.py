"""The definition of an experiment: the rows to train, and the claims to test on them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from lipread_core.tasks import get_task
from lipread_core.tasks.base import Task
from lipread_core.utils.storage import get_bundled_directory

SEED_COUNTS = {"quick": 1, "laptop": 3, "paper": 5}


@dataclass(frozen=True)
class ExperimentRow:
    """One configuration of an experiment. All overrides use dotted config keys.

    Attributes:
        labels: The row's cells in the label columns, as the paper prints them.
        preset: The name of the preset to train.
        overrides: The settings that define the row at every scale.
        support_languages: The paper's support languages for this row.
        init_row: The row whose run gives the initial weights.
        surgery_overrides: If set, the row is not trained. The run of `init_row` is loaded with
            these overrides and scored.
        paper_scale_overrides: Further settings at paper scale.
        small_scale_overrides: Further settings at quick and laptop scale.
        hardest_of: The row whose run determines the hardest words, as in `TrainingPlan`.
    """

    labels: tuple[str, ...]
    preset: str
    overrides: Mapping[str, Any] = field(default_factory=dict)
    support_languages: tuple[str, ...] = ()
    init_row: "ExperimentRow | None" = None
    surgery_overrides: Mapping[str, Any] | None = None
    paper_scale_overrides: Mapping[str, Any] = field(default_factory=dict)
    small_scale_overrides: Mapping[str, Any] = field(default_factory=dict)
    hardest_of: "ExperimentRow | None" = None

    @property
    def parent(self) -> "ExperimentRow | None":
        """The row that must be trained before this one, if any."""
        return self.init_row or self.hardest_of

    @property
    def root(self) -> "ExperimentRow":
        """The first row in this row's chain of parents, or this row if it has no parent."""
        return self.parent.root if self.parent else self

    @property
    def key(self) -> str:
        """The joined labels, which identify the row in results."""
        return ", ".join(self.labels)


@dataclass(frozen=True)
class Claim:
    """A statement that some rows score higher than others.

    Attributes:
        text: The statement, as the table of verdicts shows it.
        pairs: The (better, worse) rows, if the claim holds.
        metric: The metric to compare.
        requires_every_pair: Test the least favourable pair instead of the mean over all pairs.
    """

    text: str
    pairs: Sequence[tuple[ExperimentRow, ExperimentRow]]
    metric: str = "accuracy"
    requires_every_pair: bool = False


@dataclass(frozen=True)
class Experiment:
    """A table or a figure of a paper.

    Attributes:
        name: The name that `lr.reproduce` takes, such as "a1".
        title: The heading of its results.
        label_columns: The column name for each of a row's `labels`.
        rows: The configurations to train.
        corpora: The name of the paper's corpus for each language, the target first.
        get_scale_overrides: Maps a row and a scale to the settings that resize the row.
        metrics: The metrics in the table. Empty if the results are shown as curves.
        claims: The claims to test.
        task_name: The name of the task of every row.
        reported_result: What the paper's text reports, if it has no table.
        is_published: False if the paper only proposes the experiment.
        support_clip_count: The number of clips that the paper samples from each support corpus.
    """

    name: str
    title: str
    label_columns: tuple[str, ...]
    rows: Sequence[ExperimentRow]
    corpora: Mapping[str, str]
    get_scale_overrides: Callable[[ExperimentRow, str], Mapping[str, Any]]
    metrics: tuple[str, ...] = ()
    claims: Sequence[Claim] = ()
    task_name: str = "words"
    reported_result: str = ""
    is_published: bool = True
    support_clip_count: int | None = None

    @property
    def task(self) -> Task:
        """The task of every row."""
        return get_task(self.task_name)

    @property
    def target_language(self) -> str:
        """The language of the paper's labelled corpus."""
        return next(iter(self.corpora))

    @property
    def target_corpus(self) -> str:
        """The name of the paper's labelled corpus."""
        return self.corpora[self.target_language]


def read_published_scores(name: str) -> pd.DataFrame:
    """Read the numbers that a paper published.

    Args:
        name: The name of a file in `data_manifests/published`, without ".csv".

    Returns:
        The table's scores in percent, or the counts of a confusion matrix.
    """
    path = get_bundled_directory("data_manifests") / "published" / f"{name}.csv"
    return pd.read_csv(path, comment="#", keep_default_na=False, na_values=[""])
