"""Backends: temporal models from (B, T, D) to (B, T, D')."""
