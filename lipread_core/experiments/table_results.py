"""A reproduced table: the published scores beside those computed from per-clip predictions."""

from functools import cached_property
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from lipread_core.evaluation import formatting
from lipread_core.experiments.experiment import Claim, read_published_scores
from lipread_core.experiments.results import ExperimentResults
from lipread_core.metrics.statistics import Estimate, apply_holm_correction, estimate_mean
from lipread_core.utils.csv_io import format_csv
from lipread_core.utils.storage import write_bytes

METRIC_HEADINGS = {
    "accuracy": "Acc@1",
    "top5": "Acc@5",
    "precision": "P",
    "recall": "R",
    "f1": "F1",
}
SIGNIFICANCE_LEVEL = 0.05
EMPTY_CELL = "–"


class TableResults(ExperimentResults):
    """Results that are shown as a table, with a verdict on each claim. See `ExperimentResults`."""

    def write(self, directory: Path) -> None:
        """Write the table as CSV, Markdown and LaTeX, with the data that it is computed from.

        Args:
            directory: The output directory.
        """
        super().write(directory)
        caption = " ".join([f"{self.experiment.title}.", *self.notes])
        csv_text = format_csv(self.frame.assign(**{"Measured on": self.measured_on}))
        contents = {
            "csv": csv_text.encode("utf-8-sig"),
            "md": self._repr_markdown_().encode(),
            "tex": formatting.format_latex_table(self.frame, caption).encode(),
        }
        for suffix, content in contents.items():
            write_bytes(directory / f"{self.experiment.name}.{suffix}", content)

    @cached_property
    def _published_scores(self) -> pd.DataFrame:
        """The paper's scores in percent, indexed by row key. Empty if it has no table."""
        label_columns = list(self.experiment.label_columns)
        if self.experiment.is_published:
            scores = read_published_scores(self.experiment.name)
        else:
            scores = pd.DataFrame(columns=label_columns)
        scores.index = [", ".join(labels) for labels in scores[label_columns].to_numpy()]
        return scores

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The table as text, in percent: mean ± SD over seeds, as the paper gives it."""
        label_columns = list(self.experiment.label_columns)
        labels_by_key = {row.key: row.labels for row in self.experiment.rows}
        for key, published_row in self._published_scores.iterrows():
            labels_by_key[key] = tuple(published_row[label_columns])
        records = []
        for key, labels in labels_by_key.items():
            label_cells = dict(zip(label_columns, labels, strict=True))
            records.append(label_cells | self._format_score_cells(key))
        return pd.DataFrame(records)

    def _format_score_cells(self, key: str) -> dict[str, str]:
        """Return the scores of the row `key` as text, by column heading."""
        experiment = self.experiment
        is_measured = key in self.scores.index
        cells = {}
        for metric in experiment.metrics:
            heading = METRIC_HEADINGS[metric] if len(experiment.metrics) > 1 else "Accuracy"
            if experiment.is_published:
                cells[f"{heading} published"] = self._format_published_score(key, metric)
            if is_measured:
                percentages = 100 * self.scores.loc[key, metric]
                measured = _format_mean_and_std(percentages.mean(), percentages.std())
            else:
                measured = "not run"
            cells[f"{heading} measured"] = measured
            if metric == experiment.metrics[0]:
                interval = self._format_interval(key, metric) if is_measured else EMPTY_CELL
                cells["95% interval"] = interval
        # Whether to adopt a proposed change is decided on validation, not on test.
        if not experiment.is_published:
            best_scores = self.histories.groupby(["row", "seed"])["val_accuracy"].max()[key]
            cells["On validation"] = _format_mean_and_std(
                100 * best_scores.mean(), 100 * best_scores.std()
            )
        return cells

    def _format_published_score(self, key: str, metric: str) -> str:
        std_column = f"{metric}_sd"
        mean, std = self._published_scores.reindex([key], columns=[metric, std_column]).iloc[0]
        # Paper A gives one decimal and an SD. Paper B gives two decimals and no SD.
        decimal_count = 1 if std_column in self._published_scores else 2
        return _format_mean_and_std(mean, std, decimal_count)

    def _format_interval(self, key: str, metric: str) -> str:
        scores = self.experiment.task.linearize_scores(self.get_row_predictions(key), metric)
        estimate = estimate_mean(scores)
        return f"{100 * max(0, estimate.low):.1f} to {100 * min(1, estimate.high):.1f}"

    def paired_tests(self, metric: str = "accuracy") -> pd.DataFrame:
        """Compare every two measured rows on the same test clips.

        Args:
            metric: The metric to compare.

        Returns:
            A row per pair: the `difference` of `first` minus `second` as a fraction, its 95%
            interval from `low` to `high`, `p`, and `p_holm` after Holm's correction.
        """
        task = self.experiment.task
        scores = {
            key: task.linearize_scores(self.get_row_predictions(key), metric)
            for key in self.predictions["row"].unique()
        }
        records = []
        for first_key, second_key in combinations(scores, 2):
            estimate = estimate_mean(scores[first_key], scores[second_key])
            records.append({"first": first_key, "second": second_key, **vars(estimate)})
        tests = pd.DataFrame(records).rename(columns={"value": "difference"})
        return tests.assign(p_holm=apply_holm_correction(list(tests["p"])))

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """Each claim against the published and the measured scores. Empty at quick scale."""
        claims = [] if self.metadata["scale"] == "quick" else self.experiment.claims
        effects = {claim.text: self._estimate_effect(claim) for claim in claims}
        p_values = {text: effect.p for text, effect in effects.items() if effect is not None}
        corrected_values = apply_holm_correction(list(p_values.values()))
        corrected_p_values = dict(zip(p_values, corrected_values, strict=True))

        records = []
        for text, effect in effects.items():
            if effect is None:
                records.append((text, "not run", EMPTY_CELL, EMPTY_CELL))
                continue
            p_value = corrected_p_values[text]
            verdict = "too close to tell"
            if p_value < SIGNIFICANCE_LEVEL:
                verdict = "supported" if effect.value > 0 else "contradicted"
            records.append((text, verdict, effect.format_points(), f"{p_value:.3f}"))
        columns = ["Claim", f"Verdict on {self.target_label}", "Points (95% interval)", "p (Holm)"]
        verdicts = pd.DataFrame(records, columns=columns)
        if self.experiment.is_published:
            checks = [self._check_published_claim(claim) for claim in claims]
            verdicts.insert(1, "The paper's own numbers", checks)
        return verdicts

    def _check_published_claim(self, claim: Claim) -> str:
        """Compare the sign of the published difference with `claim`. It is no significance test."""
        scores = self._published_scores[claim.metric]
        differences = [
            scores[better.key] - scores[worse.key]
            for better, worse in claim.pairs
            if better.key in scores and worse.key in scores
        ]
        if not differences:
            return "none published"
        difference = min(differences) if claim.requires_every_pair else np.mean(differences)
        outcome = "agree" if difference > 0 else "contradict its text"
        agreeing_count = sum(value > 0 for value in differences)
        return f"{outcome}: {difference:+.2f}, {agreeing_count}/{len(differences)} pairs in favour"

    def _estimate_effect(self, claim: Claim) -> Estimate | None:
        """Estimate the better rows' scores minus the worse rows'. None if no pair was measured."""
        task = self.experiment.task
        pair_scores = []  # (pairs, 2, seeds, clips)
        for pair in claim.pairs:
            if all(row.key in self.scores.index for row in pair):
                predictions = [self.get_row_predictions(row.key) for row in pair]
                scores = [task.linearize_scores(tables, claim.metric) for tables in predictions]
                pair_scores.append(scores)
        if not pair_scores:
            return None
        if claim.requires_every_pair:
            estimates = [estimate_mean(better, worse) for better, worse in pair_scores]
            return min(estimates, key=lambda estimate: estimate.low)
        better_scores, worse_scores = np.mean(pair_scores, axis=0)
        return estimate_mean(better_scores, worse_scores)

    def _repr_markdown_(self) -> str:
        parts = [
            f"**{self.experiment.title}**",
            formatting.escape_markdown(" ".join(self.notes)),
            formatting.format_markdown_table(self.frame),
        ]
        if not self.verdicts.empty:
            parts.append(formatting.format_markdown_table(self.verdicts))
        return "\n\n".join(parts) + "\n"

    def __repr__(self) -> str:
        parts = [self.experiment.title, "\n".join(self.notes), self.frame.to_string(index=False)]
        if not self.verdicts.empty:
            parts.append(self.verdicts.to_string(index=False))
        return "\n\n".join(parts)


def _format_mean_and_std(mean: float, std: float, decimal_count: int = 1) -> str:
    if pd.isna(mean):
        return EMPTY_CELL
    text = f"{mean:.{decimal_count}f}"
    return text if pd.isna(std) else f"{text} ± {std:.1f}"
