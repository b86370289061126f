"""The predictions and histories of an experiment's runs, which tables and figures are made from."""

import json
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from lipread_core.checkpoints.run_directory import read_predictions
from lipread_core.corpora.sources import read_corpus_info
from lipread_core.experiments.experiment import Experiment
from lipread_core.experiments.subsets import describe_subsets, format_scale
from lipread_core.metrics import confusion
from lipread_core.utils.csv_io import write_table
from lipread_core.utils.storage import write_json

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RESULTS_METADATA_FILE = "about.json"
PREDICTIONS_FILE = "predictions.csv"
HISTORIES_FILE = "histories.csv"


@dataclass(frozen=True, repr=False)
class ExperimentResults:
    """The measured results of an experiment.

    Attributes:
        experiment: The experiment's definition.
        metadata: The content of `about.json`: the scale, seeds, settings, runs and hardware, and
            under "roles" a dataset description for each language, the target first.
        predictions: Every run's test predictions, with the `row` key and `seed` of each.
        histories: Every run's history, likewise, with one line per epoch.
    """

    experiment: Experiment
    metadata: dict[str, Any]
    predictions: pd.DataFrame
    histories: pd.DataFrame

    @classmethod
    def read(cls, experiment: Experiment, directory: Path) -> Self:
        """Read the files that `write` stored.

        Args:
            experiment: The experiment that they belong to.
            directory: The directory of the files.

        Returns:
            The results.
        """
        metadata = json.loads((directory / RESULTS_METADATA_FILE).read_text(encoding="utf-8"))
        predictions = read_predictions(directory / PREDICTIONS_FILE)
        histories = pd.read_csv(directory / HISTORIES_FILE, dtype={"row": str})
        return cls(experiment, metadata, predictions, histories)

    def write(self, directory: Path) -> None:
        """Write the predictions, histories and metadata.

        Args:
            directory: The output directory.
        """
        write_table(directory / PREDICTIONS_FILE, self.predictions)
        write_table(directory / HISTORIES_FILE, self.histories.round(6))
        write_json(directory / RESULTS_METADATA_FILE, self.metadata)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Each run's test scores as fractions, indexed by row key and seed."""
        groups = self.predictions.groupby(["row", "seed"], sort=False)
        scores = {key: self.experiment.task.compute_scores(table) for key, table in groups}
        return pd.DataFrame(scores).T.drop(columns="interval").astype(float)

    @property
    def runs(self) -> dict[str, list[str]]:
        """The names of each row's runs, for `load_run`."""
        return self.metadata["runs"]

    def get_row_predictions(self, key: str) -> list[pd.DataFrame]:
        """Select the test predictions of one row.

        Args:
            key: The row's labels, joined by ", ".

        Returns:
            One table for each seed.
        """
        predictions = self.predictions[self.predictions["row"] == key]
        return [table for _, table in predictions.groupby("seed")]

    def confused_pairs(self, key: str) -> pd.DataFrame:
        """Count the test errors of a row's first seed.

        Args:
            key: The row's labels, joined by ", ".

        Returns:
            The pairs of true and predicted labels, the most frequent first.
        """
        pairs = self.experiment.task.build_pairs(self.get_row_predictions(key)[0])
        return confusion.find_confused_pairs(pairs)

    def plot_confusion(self, key: str) -> "Figure":
        """Plot the test confusion matrix of a row's first seed.

        Args:
            key: The row's labels, joined by ", ".

        Returns:
            The Matplotlib figure.
        """
        from lipread_core.evaluation.plots import plot_confusion_matrix

        pairs = self.experiment.task.build_pairs(self.get_row_predictions(key)[0])
        matrix = confusion.compute_confusion_matrix(pairs)
        return plot_confusion_matrix(matrix, f"{key}: measured on {self.target_label}")

    @property
    def name(self) -> str:
        """A directory name. It hashes `metadata`, so different results never replace each other."""
        datasets = "+".join(dataset["name"][:24] for dataset in self.metadata["roles"].values())
        digest = zlib.crc32(json.dumps(self.metadata).encode())
        scale = self.metadata["scale"]
        if scale == "paper" and self._subset_notes:
            scale = "subset"
        return f"{self.experiment.name}-{datasets}-{scale}-{digest:08x}"

    @cached_property
    def _subset_notes(self) -> dict[str, str]:
        test_clip_count = self.predictions["clip"].nunique() if "clip" in self.predictions else None
        return describe_subsets(self.experiment, self.metadata["roles"], test_clip_count)

    @cached_property
    def _settings_summary(self) -> dict[str, Any]:
        """The output of `summarize_settings`. It is computed if `metadata` does not hold it."""
        if "departures" in self.metadata:
            return self.metadata
        from lipread_core.experiments.departures import summarize_settings  # Imports torch.

        row_keys = set(self.predictions["row"])
        rows = [row for row in self.experiment.rows if row.key in row_keys]
        return summarize_settings(
            self.experiment, rows, self.metadata["scale"], self.metadata["changes"]
        )

    @property
    def target_label(self) -> str:
        """The name of the target dataset, marked if it is drawn."""
        return _format_dataset_name(next(iter(self.metadata["roles"].values())))

    @property
    def measured_on(self) -> str:
        """The dataset, scale, overrides, seed count and test clip count, as one phrase."""
        parts = [self.target_label, format_scale(self.metadata["scale"], bool(self._subset_notes))]
        parts += [f"{key}={value}" for key, value in self._settings_summary["changes"].items()]
        seed_count = self.metadata["seeds"]
        parts.append(f"{seed_count} seeds" if seed_count > 1 else f"{seed_count} seed")
        clip_count = int(self.scores["clips"].iloc[0])
        parts.append(f"{clip_count} test clips")
        return ", ".join(parts)

    @property
    def notes(self) -> list[str]:
        """Sentences on what was published, what was measured, and how the two differ."""
        if self.experiment.is_published:
            notes = [f"Published: {read_corpus_info(self.experiment.target_corpus)['title']}."]
        else:
            notes = ["The paper proposes these changes, and measures none."]
        notes.append(f"Measured: {self.measured_on}, on {' and '.join(self.metadata['hardware'])}.")
        notes.append(f"The trivial baseline scores {100 * self.scores['baseline'].iloc[0]:.1f}%.")
        for language in self.experiment.corpora:
            notes += self._list_dataset_notes(language)
        if departures := self._settings_summary["departures"]:
            reference = "the paper" if self.experiment.is_published else "the full-size rows"
            notes.append(f"Departures from {reference}: {', '.join(departures)}.")
        if self.metadata["scale"] == "quick":
            notes.append("A quick run shows that the code works. It is no evidence on any claim.")
        return notes

    def _list_dataset_notes(self, language: str) -> list[str]:
        """Return how the dataset that was used for `language` differs from the paper's corpus."""
        experiment = self.experiment
        corpus = experiment.corpora[language]
        title = read_corpus_info(corpus)["title"]
        dataset = self.metadata["roles"].get(language)
        if dataset is None:
            if any(language in row.support_languages for row in experiment.rows):
                return [f"Rows with '{language}' were not run: they need {title} or a substitute."]
            return []

        notes = []
        is_substitute = dataset["corpus"] != corpus
        if is_substitute and experiment.is_published:
            suffix = f" ('{language}')" if len(experiment.corpora) > 1 else ""
            notes.append(f"{_format_dataset_name(dataset)} is a substitute for {title}{suffix}.")
        # At smaller scales, the size of a substitute corpus is irrelevant.
        is_size_relevant = not is_substitute or self.metadata["scale"] == "paper"
        if is_size_relevant and language in self._subset_notes:
            notes.append(self._subset_notes[language])
        if language == experiment.target_language:
            notes += dataset["warnings"]
        elif dataset["speakers"] == 1:
            name = dataset["name"]
            notes.append(f"{name} is one speaker, so language and identity are confounded.")
        return notes


def _format_dataset_name(dataset: dict[str, Any]) -> str:
    return f"{dataset['name']} (drawn data)" if dataset["corpus"] == "drawn" else dataset["name"]
