"""Paper B's figures, plotted from the histories and predictions of an experiment."""

from collections import Counter

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from lipread_core.evaluation.plots import create_figure, escape_mathtext
from lipread_core.experiments.results import ExperimentResults

PALETTE = sns.color_palette("colorblind")
REFERENCE_COLOR = "0.4"
END_TOKEN = "(end)"
MAX_MARKED_EPOCHS = 29  # A longer curve is drawn without markers.


def _list_row_keys(results: ExperimentResults) -> list[str]:
    return [row.key for row in results.experiment.rows]


def _draw_curves(
    axes: Axes, results: ExperimentResults, column: str, title: str, keys: list[str]
) -> None:
    """Draw the mean over seeds of a history `column` against the epoch, for the rows `keys`."""
    means = results.histories.groupby(["row", "epoch"])[column].mean().dropna()
    for color, row in zip(PALETTE, results.experiment.rows, strict=False):
        if row.key not in keys:
            continue
        # A restarted run continues from the last epoch of its parent.
        epoch_offset = 0
        if row.init_row and row.init_row.key in keys:
            epoch_offset = means[row.init_row.key].index.max()
        curve = means[row.key]
        marker = "." if len(curve) <= MAX_MARKED_EPOCHS else ""
        axes.plot(curve.index + epoch_offset, curve, marker=marker, color=color, label=row.key)
    axes.set(xlabel="Epoch", title=title)
    if "loss" not in column:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False, fontsize=8)
    sns.despine(ax=axes)


def plot_learning_rates(results: ExperimentResults) -> Figure:
    """Plot the learning rate search of Section 5.1.

    Args:
        results: The results of "b-rates".

    Returns:
        The validation loss and accuracy against the learning rate.
    """
    figure = create_figure(9, 3.4)
    histories = results.histories.assign(rate=results.histories["row"].astype(float))
    histories_by_rate = histories.groupby("rate")
    for axes, metric in zip(figure.subplots(1, 2), ["loss", "accuracy"], strict=True):
        axes.semilogx(histories_by_rate[f"val_{metric}"].mean(), marker="o", color=PALETTE[0])
        axes.set(xlabel="Learning rate", title=f"Validation {metric} after one epoch")
        sns.despine(ax=axes)
    return figure


def plot_overfitting(results: ExperimentResults) -> Figure:
    """Plot Fig. 3.

    Args:
        results: The results of "b-fig3".

    Returns:
        The loss and the accuracy on the training clips against the epoch.
    """
    figure = create_figure(9, 3.4)
    loss_axes, accuracy_axes = figure.subplots(1, 2)
    keys = _list_row_keys(results)
    _draw_curves(loss_axes, results, "loss", "Training loss", keys)
    loss_axes.set_yscale("log")
    _draw_curves(accuracy_axes, results, "val_accuracy", "Accuracy on the training clips", keys)
    return figure


def plot_frame_words(results: ExperimentResults) -> Figure:
    """Plot Figs. 4 and 5.

    Args:
        results: The results of "b-fig4".

    Returns:
        The training loss and the word accuracy (Equation 3) against the epoch. The row that
        overfits ten videos has its own panel.
    """
    figure = create_figure(12, 3.6)
    loss_axes, accuracy_axes, overfit_axes = figure.subplots(1, 3)
    *keys, overfit_key = _list_row_keys(results)
    column = "val_word_accuracy"
    _draw_curves(loss_axes, results, "loss", "Fig. 4: training loss", keys)
    _draw_curves(accuracy_axes, results, column, "Fig. 5: validation, Equation 3", keys)
    _draw_curves(overfit_axes, results, column, "Equation 3 on the training videos", [overfit_key])
    return figure


def plot_sentence_collapse(results: ExperimentResults) -> Figure:
    """Plot Figs. 6 to 8.

    Args:
        results: The results of "b-fig6".

    Returns:
        The training loss, the test word error rate, and two views of how often each word is
        predicted.
    """
    figure = create_figure(12, 6.6)
    (loss_axes, error_axes), (word_axes, rank_axes) = figure.subplots(2, 2)
    keys = _list_row_keys(results)
    _draw_curves(loss_axes, results, "loss", "Fig. 6: training loss", keys)
    predictions = {key: results.get_row_predictions(key)[0] for key in keys}
    _draw_word_error_rates(error_axes, results, predictions)

    frequencies = {key: _compute_word_frequencies(predictions[key]["predicted"]) for key in keys}
    frequencies["the true transcripts"] = _compute_word_frequencies(predictions[keys[0]]["truth"])
    colors = [*PALETTE[: len(keys)], REFERENCE_COLOR]
    frequency_table = pd.DataFrame(frequencies).fillna(0)
    top_words = frequency_table.max(axis=1).nlargest(20).index
    top_frequencies = frequency_table.loc[top_words].rename(index=escape_mathtext)
    top_frequencies.plot.bar(ax=word_axes, color=colors, width=0.8, legend=False)
    word_axes.set(title="Fig. 7: the 20 commonest words written, and their share")

    for (label, word_frequencies), color in zip(frequencies.items(), colors, strict=True):
        ranked = word_frequencies.head(100)
        rank_axes.plot(range(1, len(ranked) + 1), ranked, color=color, label=label)
    rank_axes.set(title="Fig. 8: share by rank, up to 100 words", xlabel="Rank")
    rank_axes.legend(frameon=False, fontsize=8)
    sns.despine(figure)
    return figure


def _draw_word_error_rates(
    axes: Axes, results: ExperimentResults, predictions: dict[str, pd.DataFrame]
) -> None:
    """Draw each row's WER beside its WER on shuffled videos. They are equal after a collapse."""
    task = results.experiment.task
    mean_rates = results.scores["wer"].groupby(level=0, sort=False).mean()
    shuffled_rates = {key: task.compute_shuffled_score(table) for key, table in predictions.items()}
    rates = pd.DataFrame({"own videos": mean_rates, "shuffled videos": shuffled_rates})
    rates.plot.barh(ax=axes, color=PALETTE[4:6], title="Test word error, free-running")
    axes.legend(fontsize=8)
    for bars in axes.containers:
        axes.bar_label(bars, fmt="{:.1%}", fontsize=8, padding=2)  # type: ignore[arg-type]
    axes.set(xlim=(0, 1.45 * rates.max(axis=None)))
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _compute_word_frequencies(texts: pd.Series) -> pd.Series:
    """Return the relative frequency of each word and of `END_TOKEN`, in descending order."""
    counts: Counter[str] = Counter()
    for text in texts:
        counts.update([*text.split(), END_TOKEN])
    return pd.Series(counts).sort_values(ascending=False, kind="stable") / counts.total()


FIGURE_FUNCTIONS = {
    "b-rates": plot_learning_rates,
    "b-fig3": plot_overfitting,
    "b-fig4": plot_frame_words,
    "b-fig6": plot_sentence_collapse,
}
