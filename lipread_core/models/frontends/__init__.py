"""Frontends: frames (B, T, C, H, W) to one feature vector per frame (B, T, D)."""
