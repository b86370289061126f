"""The names of the metrics in reports."""

METRIC_TITLES = {
    "accuracy": "Accuracy",
    "top5": "Top five",
    "wer": "Word error",
    "cer": "Character error",
    "word_accuracy": "Accuracy on spoken frames",
    "balanced_accuracy": "Balanced accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "baseline": "Baseline",
}
