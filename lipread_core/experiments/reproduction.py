"""Assign datasets to the languages of an experiment, and train the rows that they allow."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from lipread_core.checkpoints.config import apply_overrides
from lipread_core.checkpoints.run_directory import RunDirectory
from lipread_core.checkpoints.weights import load_model
from lipread_core.corpora.datasets import DRAWN_LANGUAGES, find_dataset
from lipread_core.corpora.sources import get_access_instructions
from lipread_core.data.dataset import Dataset
from lipread_core.data.lookup import list_dataset_directories
from lipread_core.evaluation.scoring import evaluate_model
from lipread_core.experiments.curve_results import CurveResults
from lipread_core.experiments.departures import build_row_config, summarize_settings
from lipread_core.experiments.experiment import SEED_COUNTS, Experiment, ExperimentRow
from lipread_core.experiments.lookup import get_results_class
from lipread_core.experiments.subsets import describe_subsets, format_scale
from lipread_core.experiments.sweep import SweepOptions, train_plans
from lipread_core.experiments.table_results import TableResults
from lipread_core.training.plan import TrainingPlan
from lipread_core.utils.errors import LipreadError

PREDICTION_COLUMNS = ["clip", "start", "truth", "predicted", "rank", "baseline"]


class _Job(NamedTuple):
    """One seed of one row."""

    row: ExperimentRow
    seed_index: int


@dataclass(frozen=True)
class Reproduction:
    """An experiment, with the data and the settings to run it on.

    Attributes:
        experiment: The table or figure to reproduce.
        scale: "quick", "laptop" or "paper".
        target: The labelled dataset.
        supports: The support datasets, by the paper's language that each one replaces.
        seed_count: The number of runs of each row.
        overrides: The user's settings, as dotted keys.
        options: Where to train, and whether finished runs are reused.
    """

    experiment: Experiment
    scale: str
    target: Dataset
    supports: dict[str, Dataset]
    seed_count: int
    overrides: Mapping[str, Any]
    options: SweepOptions

    def describe_datasets(self) -> dict[str, dict[str, Any]]:
        """Return each dataset's description, size and `limit` by language, the target first."""
        datasets = {self.experiment.target_language: self.target} | self.supports
        descriptions = {}
        for language, dataset in datasets.items():
            descriptions[language] = dataset.describe().model_dump() | {
                "clip_count": len(dataset.clips),
                "class_count": len(dataset.vocabulary),
                "limit": dataset.metadata.limit,
            }
        return descriptions

    @property
    def scale_label(self) -> str:
        """The scale as a title shows it, such as "laptop scale"."""
        subset_notes = describe_subsets(self.experiment, self.describe_datasets())
        return format_scale(self.scale, is_subset=bool(subset_notes))

    def build_plan(
        self, row: ExperimentRow, seed_index: int, parent_run: RunDirectory | None = None
    ) -> TrainingPlan:
        """Build the plan of one run.

        Args:
            row: The row to train.
            seed_index: The offset from the seed of the row's config.
            parent_run: The run of `row.parent` with the same `seed_index`.

        Returns:
            The training plan.
        """
        config = build_row_config(self.experiment, row, self.scale, self.overrides)
        plan = TrainingPlan(
            row.preset,
            apply_overrides(config, {"seed": config.seed + seed_index}),
            self.target,
            supports=[self.supports[language] for language in row.support_languages],
            init=None if row.hardest_of else parent_run,
            hardest_of=parent_run if row.hardest_of else None,
        )
        return self.options.apply(plan)

    def train(
        self, rows: Sequence[ExperimentRow], part: tuple[int, int] = (1, 1)
    ) -> dict[str, list[RunDirectory]]:
        """Train every seed of some rows, or reuse their finished runs.

        Args:
            rows: The rows to train. A row that lacks a support dataset is skipped.
            part: (K, N) trains only every Nth independent run, from the Kth, together with the
                runs that depend on it.

        Returns:
            The runs in order of seed, by row key.
        """
        jobs = []
        for row in rows:
            if set(row.support_languages) <= set(self.supports):
                jobs += [_Job(row, seed_index) for seed_index in range(self.seed_count)]

        part_number, part_count = part
        roots = list(dict.fromkeys((job.row.root.key, job.seed_index) for job in jobs))
        part_roots = roots[part_number - 1 :: part_count]
        jobs = [job for job in jobs if (job.row.root.key, job.seed_index) in part_roots]

        runs_by_row = defaultdict(list)
        for job, run in zip(jobs, self._train_jobs(jobs), strict=True):
            runs_by_row[job.row.key].append(run)
        return dict(runs_by_row)

    def _train_jobs(self, jobs: list[_Job]) -> list[RunDirectory]:
        """Return the run of each job. Parents are trained first, in a sweep of their own."""
        parent_jobs = [_Job(job.row.parent, job.seed_index) for job in jobs if job.row.parent]
        trained_parents = iter(self._train_jobs(parent_jobs) if parent_jobs else [])
        parent_runs = [next(trained_parents) if job.row.parent else None for job in jobs]

        plans = [
            self.build_plan(job.row, job.seed_index, parent_run)
            for job, parent_run in zip(jobs, parent_runs, strict=True)
            if not job.row.surgery_overrides
        ]
        trained_runs = iter(train_plans(plans))
        # A surgery row has no run of its own: it scores the weights of its parent.
        return [
            parent_run if job.row.surgery_overrides and parent_run else next(trained_runs)
            for job, parent_run in zip(jobs, parent_runs, strict=True)
        ]

    def collect_results(self) -> TableResults | CurveResults:
        """Train the experiment's rows, and return their test predictions and histories."""
        runs_by_row = self.train(self.experiment.rows)
        predictions = []
        histories = []
        for row in self.experiment.rows:
            for seed_index, run in enumerate(runs_by_row.get(row.key, [])):
                test_predictions = self._predict_test_split(row, run)
                predictions.append(test_predictions.assign(row=row.key, seed=str(seed_index)))
                histories.append(run.history.assign(row=row.key, seed=seed_index))
        return get_results_class(self.experiment)(
            self.experiment,
            self._build_metadata(runs_by_row),
            pd.concat(predictions, ignore_index=True),
            pd.concat(histories, ignore_index=True),
        )

    def _predict_test_split(self, row: ExperimentRow, run: RunDirectory) -> pd.DataFrame:
        """Return the stored test predictions of `run`, or new ones if `row` alters its model."""
        if row.surgery_overrides:
            model = load_model(run, self.options.device_config, row.surgery_overrides)
            predictions = evaluate_model(run, model, self.target, "test").predictions
        else:
            predictions = run.predictions
        return predictions.query("split == 'test'")[PREDICTION_COLUMNS]

    def _build_metadata(self, runs_by_row: dict[str, list[RunDirectory]]) -> dict[str, Any]:
        rows = [row for row in self.experiment.rows if row.key in runs_by_row]
        has_word_times = bool((self.target.get_split("train")["word_times"] != "").any())
        run_names = {}
        hardware_names: set[str] = set()
        for key, runs in runs_by_row.items():
            run_names[key] = [run.name for run in runs]
            hardware_names.update(run.metadata.hardware for run in runs)
        return {
            "scale": self.scale,
            "seeds": self.seed_count,
            **summarize_settings(self.experiment, rows, self.scale, self.overrides, has_word_times),
            "roles": self.describe_datasets(),
            "runs": run_names,
            "hardware": sorted(hardware_names),
        }


def plan_reproduction(
    experiment: Experiment,
    rows: Sequence[ExperimentRow],
    data: str | None = None,
    support: Sequence[str] = (),
    scale: str | None = None,
    seeds: int | None = None,
    settings: Mapping[str, Any] | None = None,
    options: SweepOptions | None = None,
) -> Reproduction:
    """Validate the arguments of `lr.reproduce`, and fill in their defaults.

    Args:
        experiment: The table or figure to reproduce.
        rows: The rows that will be trained. They determine which support datasets are needed.
        data: The target dataset. The default is "drawn" at quick scale, or else the paper's.
        support: The support datasets. The default is the drawn ones for a drawn target, or else
            those of the paper's that are prepared.
        scale: "quick", "laptop" or "paper". The default is "laptop" with real `data`, or else
            "quick".
        seeds: The number of runs of each row. The default is that of `SEED_COUNTS` for a table,
            and 1 for curves.
        settings: Overrides for every row, as dotted keys.
        options: Where to train, and whether finished runs are reused.

    Returns:
        The reproduction. Nothing is trained yet.

    Raises:
        LipreadError: If an argument is invalid, or the target is missing or has no test split.
    """
    if not scale:
        scale = "quick" if data is None or data in DRAWN_LANGUAGES else "laptop"
    if scale not in SEED_COUNTS:
        raise LipreadError(f"There is no scale {scale!r}: use one of {', '.join(SEED_COUNTS)}.")
    if seeds is None:
        seeds = SEED_COUNTS[scale] if experiment.metrics else 1
    if seeds < 1:
        raise LipreadError(f"`seeds` must be at least 1, not {seeds}.")
    target = _find_target(experiment, data, scale)
    supports = _find_supports(experiment, rows, target, support)
    options = options or SweepOptions.resolve()
    return Reproduction(experiment, scale, target, supports, seeds, settings or {}, options)


def _find_target(experiment: Experiment, name: str | None, scale: str) -> Dataset:
    corpus = experiment.target_corpus
    if name is None and scale != "quick" and corpus not in list_dataset_directories():
        raise LipreadError(
            f"{corpus} is not prepared: choose other `data`, or get it. "
            f"{get_access_instructions(corpus)}"
        )
    default_name = "drawn" if scale == "quick" else corpus
    target = find_dataset(name or default_name)
    if target.get_split("test").empty:
        raise LipreadError(f"{target.name!r} has no test split: prepare it with `test` speakers.")
    return target


def _find_supports(
    experiment: Experiment, rows: Sequence[ExperimentRow], target: Dataset, names: Sequence[str]
) -> dict[str, Dataset]:
    """Return the available support datasets that `rows` need, by the paper's language."""
    languages = dict.fromkeys(language for row in rows for language in row.support_languages)
    if not names and target.corpus == "drawn":
        names = [f"drawn-{language}" for language in languages]
    elif not names:
        corpora = [experiment.corpora[language] for language in languages]
        names = [corpus for corpus in corpora if corpus in list_dataset_directories()]
    datasets = [find_dataset(name) for name in names]
    supports = _assign_languages(datasets, list(experiment.corpora)[1:])
    return {language: supports[language] for language in languages if language in supports}


def _assign_languages(datasets: list[Dataset], languages: list[str]) -> dict[str, Dataset]:
    """Assign each dataset its own language if that is available, or else the first unused one."""
    if len(datasets) > len(languages):
        raise LipreadError(
            f"This table takes at most {len(languages)} `support` datasets, not {len(datasets)}."
        )

    def is_other_language(dataset: Dataset) -> bool:
        return set(dataset.metadata.languages).isdisjoint(languages)

    assignments: dict[str, Dataset] = {}
    for dataset in sorted(datasets, key=is_other_language):
        unused = [language for language in languages if language not in assignments]
        matching = [language for language in unused if language in dataset.metadata.languages]
        language = matching[0] if matching else unused[0]
        assignments[language] = dataset
    return assignments
