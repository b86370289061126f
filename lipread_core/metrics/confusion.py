"""Confusion matrices and per-class metrics.

In this module, `pairs` is a table with a row per word or frame and the columns `truth` and
`predicted`, as `Task.build_pairs` returns it.
"""

import numpy as np
import pandas as pd

from lipread_core.metrics.statistics import compute_wilson_interval


def list_classes(pairs: pd.DataFrame) -> list[str]:
    """Return the sorted classes that occur in either column of `pairs`."""
    return sorted({*pairs["truth"].unique(), *pairs["predicted"].unique()})


def compute_confusion_matrix(pairs: pd.DataFrame) -> pd.DataFrame:
    """Count each combination of a true and a predicted class.

    Args:
        pairs: The true and predicted labels.

    Returns:
        A square table of counts, with a row per true class and a column per predicted class.
    """
    classes = list_classes(pairs)
    counts = pairs.groupby(["truth", "predicted"]).size().unstack(fill_value=0)
    return counts.reindex(index=classes, columns=classes, fill_value=0)


def count_confusions(pairs: pd.DataFrame) -> pd.DataFrame:
    """Compute the confusion matrix in sparse form.

    Args:
        pairs: The true and predicted labels.

    Returns:
        A row per nonzero cell: `truth`, `predicted`, `count`, and `rate` within the true class.
    """
    cells = pairs.groupby(["truth", "predicted"]).size().rename("count").reset_index()
    class_totals = cells.groupby("truth")["count"].transform("sum")
    return cells.assign(rate=cells["count"] / class_totals)


def find_confused_pairs(pairs: pd.DataFrame) -> pd.DataFrame:
    """List the off-diagonal cells of the confusion matrix.

    Args:
        pairs: The true and predicted labels.

    Returns:
        The columns of `count_confusions`, with the most frequent error first.
    """
    cells = count_confusions(pairs).query("truth != predicted")
    return cells.sort_values(["count", "rate"], ascending=False).reset_index(drop=True)


def compute_class_metrics(pairs: pd.DataFrame) -> pd.DataFrame:
    """Compute the errors, precision, recall and F1 of each class.

    Args:
        pairs: The true and predicted labels.

    Returns:
        A row per class, with the highest `error_rate` first. `clips` is the support of the class
        and `errors` its false negatives. `taken_for` is its most frequent wrong prediction, which
        occurs `taken_times` times. `precision`, `recall` and `f1` each have a 95% interval, in the
        columns that end in `_low` and `_high`.
    """
    # Counts are used, because a confusion matrix grows with the square of the number of classes.
    classes = list_classes(pairs)

    def count_by_class(labels: pd.Series) -> np.ndarray:
        return labels.value_counts().reindex(classes, fill_value=0).to_numpy()

    true_counts = count_by_class(pairs["truth"])
    predicted_counts = count_by_class(pairs["predicted"])
    correct_counts = count_by_class(pairs["truth"][pairs["truth"] == pairs["predicted"]])

    table = pd.DataFrame({"clips": true_counts, "errors": true_counts - correct_counts}, classes)
    table["error_rate"] = 1 - correct_counts / table["clips"]
    top_confusions = find_confused_pairs(pairs).groupby("truth").first()
    table["taken_for"] = top_confusions["predicted"]
    table["taken_times"] = top_confusions["count"].reindex(table.index, fill_value=0)

    for metric, totals in ("precision", predicted_counts), ("recall", true_counts):
        table[metric] = correct_counts / np.maximum(totals, 1)
        low, high = compute_wilson_interval(correct_counts, totals)
        table[f"{metric}_low"] = low
        table[f"{metric}_high"] = high

    # F1 = 2J / (1 + J). The Jaccard index J is a proportion, so it has a Wilson interval.
    union_counts = true_counts + predicted_counts - correct_counts
    low, high = compute_wilson_interval(correct_counts, union_counts)
    jaccard_by_column = {"f1": correct_counts / union_counts, "f1_low": low, "f1_high": high}
    for column, jaccard in jaccard_by_column.items():
        table[column] = 2 * jaccard / (1 + jaccard)

    table = table.fillna({"taken_for": ""}).rename_axis("class")
    return table.sort_values(["error_rate", "clips"], ascending=False)
