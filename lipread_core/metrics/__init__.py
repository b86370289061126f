"""Metrics, confidence intervals, significance tests and calibration."""
