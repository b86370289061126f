"""Scores, error analysis, comparisons and plots, computed from per-clip predictions."""
