"""Sweeps over configurations, and the tables and figures of the two papers."""
