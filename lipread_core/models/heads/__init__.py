"""Heads. Each defines its loss, its decoding, and the score that attribution methods explain."""
