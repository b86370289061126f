"""Attribution methods, their overlays and sanity checks, input perturbations, and embeddings."""

DEFAULT_METHOD = "integrated-gradients"
