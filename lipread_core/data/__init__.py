"""Manifests, prepared datasets, and the batches that are cut from them."""
