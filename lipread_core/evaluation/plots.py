"""Matplotlib figures. They do not use pyplot's global state, so they are safe in a server."""

import io

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

BAR_COLOR = "#3572b0"
MAX_LABELLED_CLASSES = 60


class NotebookFigure(Figure):
    """A figure that a notebook can display without pyplot."""

    def _repr_png_(self) -> bytes:
        return render_png(self)


def render_png(figure: Figure) -> bytes:
    """Return `figure` as the content of a PNG file."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=90)
    return buffer.getvalue()


def create_figure(width: float, height: float) -> Figure:
    """Return an empty `NotebookFigure` of `width` by `height` inches."""
    return NotebookFigure(figsize=(width, height), layout="constrained")


def escape_mathtext(text: str) -> str:
    """Return `text` with its dollar signs escaped, so that Matplotlib renders it literally."""
    return text.replace("$", r"\$")


def draw_confusion_matrix(axes: Axes, matrix: pd.DataFrame, title: str) -> None:
    """Draw a confusion matrix, coloured by its row-normalized rates and annotated with its counts.

    Args:
        axes: The axes to draw on.
        matrix: Counts, with a row per true class and a column per predicted class. Above
            `MAX_LABELLED_CLASSES` rows, the tick labels and the counts are omitted.
        title: The title, as plain text.
    """
    matrix = matrix.rename(index=escape_mathtext, columns=escape_mathtext)
    rates = matrix.div(matrix.sum(axis=1).clip(lower=1), axis=0)
    show_labels = len(matrix) <= MAX_LABELLED_CLASSES
    sns.heatmap(
        rates,
        annot=matrix.map(lambda count: str(count or "")) if show_labels else False,
        annot_kws={"size": 8 if len(matrix) < 30 else 6},
        fmt="",
        cmap="Blues",
        vmin=0,
        vmax=1,
        cbar=False,
        square=True,
        xticklabels=show_labels,
        yticklabels=show_labels,
        ax=axes,
    )
    axes.tick_params(labelsize=8, length=0)
    axes.set(title=escape_mathtext(title), xlabel="Read as", ylabel="Said")


def plot_confusion_matrix(matrix: pd.DataFrame, title: str) -> Figure:
    """Plot a confusion matrix in a figure of its own.

    Args:
        matrix: As for `draw_confusion`.
        title: The title, as plain text.

    Returns:
        A square figure whose size grows with the number of classes.
    """
    size_inches = min(10, 3.5 + len(matrix) / 7)
    figure = create_figure(size_inches, size_inches)
    draw_confusion_matrix(figure.subplots(), matrix, title)
    return figure


def plot_class_errors(class_metrics: pd.DataFrame, title: str, max_classes: int = 20) -> Figure:
    """Plot the classes with the highest error rates.

    Args:
        class_metrics: The result of `compute_class_metrics`.
        title: The title, as plain text.
        max_classes: The maximum number of bars.

    Returns:
        A bar chart. Each bar is labelled with the most frequent wrong prediction for its class.
    """
    worst_classes = class_metrics[class_metrics["errors"] > 0].head(max_classes)
    worst_classes = worst_classes[::-1]  # `barh` draws from the bottom up.
    figure = create_figure(7, 1.4 + len(worst_classes) / 4)
    axes = figure.subplots()
    class_names = [escape_mathtext(name) for name in worst_classes.index]
    bars = axes.barh(class_names, worst_classes["error_rate"], color=BAR_COLOR)
    bar_labels = [
        f"{row.errors} of {row.clips}; {row.taken_times} as {escape_mathtext(row.taken_for)}"
        for row in worst_classes.itertuples()
    ]
    axes.bar_label(bars, bar_labels, padding=4, fontsize=8)
    axes.set(title=escape_mathtext(title), xlabel="Error rate", xlim=(0, 1.3), xticks=[0, 0.5, 1])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    sns.despine(ax=axes)
    return figure


def plot_histories(histories: dict[str, pd.DataFrame], columns: list[str]) -> Figure:
    """Plot training curves against the epoch.

    Args:
        histories: Each run's history, by the run's name.
        columns: The columns to plot, such as "loss" and "val_accuracy".

    Returns:
        A figure with a panel per column and a line per run.
    """
    figure = create_figure(4.5 * len(columns), 3.2)
    panels = figure.subplots(1, len(columns), squeeze=False)[0]
    for axes, column in zip(panels, columns, strict=True):
        for name, history in histories.items():
            points = history.dropna(subset=column)  # Not every epoch is validated.
            axes.plot(points["epoch"], points[column], marker=".", label=escape_mathtext(name))
        axes.set(xlabel="Epoch", title=column.replace("val_", "validation ").replace("_", " "))
        sns.despine(ax=axes)
    panels[0].legend(frameon=False, fontsize=8)
    return figure
