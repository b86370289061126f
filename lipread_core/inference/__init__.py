"""Predictions for a dataset's examples, a single clip or a long video."""
