"""Interpolate mouth shapes between visemes."""

import numpy as np

# fmt: off
VISEME_SHAPES = {
    #        open  width pout  teeth tongue press frames
    "rest": (0.03, 1.00, 0.00, 0.0,  0.0,   0.0,  2.0),
    "a":    (1.00, 1.00, 0.00, 0.5,  0.1,   0.0,  2.3),
    "e":    (0.58, 1.10, 0.00, 0.8,  0.2,   0.1,  2.0),
    "i":    (0.32, 1.16, 0.00, 1.0,  0.1,   0.2,  1.8),
    "o":    (0.66, 0.76, 0.75, 0.1,  0.0,   0.0,  2.1),
    "u":    (0.30, 0.62, 1.00, 0.0,  0.0,   0.0,  1.8),
    "p":    (0.00, 0.98, 0.00, 0.0,  0.0,   1.0,  1.5),
    "f":    (0.17, 1.02, 0.00, 1.0,  0.0,   0.8,  1.5),
    "t":    (0.30, 1.03, 0.00, 0.9,  0.5,   0.0,  1.2),
    "l":    (0.48, 1.00, 0.00, 0.6,  1.0,   0.0,  1.3),
    "s":    (0.22, 1.10, 0.00, 1.0,  0.0,   0.1,  1.4),
    "sh":   (0.32, 0.84, 0.70, 1.0,  0.0,   0.0,  1.5),
    "k":    (0.46, 1.00, 0.00, 0.5,  0.0,   0.0,  1.1),
    "r":    (0.36, 0.92, 0.25, 0.6,  0.5,   0.0,  1.1),
}
# fmt: on
MAX_OMISSION_RATE = 0.25  # The fraction of visemes that a speaker with zero clarity omits.


def omit_visemes(visemes: list[str], clarity: float, rng: np.random.Generator) -> list[str]:
    """Randomly omit visemes, as in casual speech.

    Args:
        visemes: The visemes of one word.
        clarity: The speaker's clarity, in [0, 1].
        rng: The random generator.

    Returns:
        The remaining visemes, or all of them if none would remain.
    """
    omission_rate = MAX_OMISSION_RATE * (1 - clarity)
    remaining_visemes = [viseme for viseme in visemes if rng.random() > omission_rate]
    return remaining_visemes or visemes


def sample_durations(
    visemes: list[str], duration_scale: float, rng: np.random.Generator
) -> np.ndarray:
    """Sample a log-normal duration for each viseme.

    Args:
        visemes: N keys of `VISEME_SHAPES`.
        duration_scale: The speaker's factor on every duration.
        rng: The random generator.

    Returns:
        Durations (N,), in frames.
    """
    base_durations = np.array([VISEME_SHAPES[viseme][6] for viseme in visemes])
    return base_durations * duration_scale * rng.lognormal(0, 0.22, len(visemes))


def compute_mouth_shapes(
    visemes: list[str],
    boundaries: np.ndarray,
    frame_count: int,
    clarity: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Blend the visemes' shapes with Gaussian weights over time, which models coarticulation.

    Args:
        visemes: N keys of `VISEME_SHAPES`.
        boundaries: The times between visemes (N + 1,), in frames.
        frame_count: The number of frames, T.
        clarity: In [0, 1]. Lower values give more overlap and smaller movements.
        rng: The random generator.

    Returns:
        float32 (T, 6): opening, width, pout, teeth, tongue and lip pressure.
    """
    targets = np.array([VISEME_SHAPES[viseme][:6] for viseme in visemes])
    centres = (boundaries[1:] + boundaries[:-1]) / 2
    widths = np.diff(boundaries) * (1 - 0.5 * clarity)
    # The lips must close for p and f, so those shapes dominate their neighbours.
    dominance = (1 + 5 * targets[:, 5] ** 2) * rng.lognormal(0, 1.6 * (1 - clarity), len(visemes))
    distances = (np.arange(frame_count)[:, None] + 0.5 - centres) / widths
    weights = dominance * np.exp(-(distances**2) / 2)  # (T, N)
    rest_shape = np.array(VISEME_SHAPES["rest"][:6])
    shapes = (weights @ targets + 0.03 * rest_shape) / (weights.sum(axis=1, keepdims=True) + 0.03)
    return (rest_shape + (shapes - rest_shape) * (0.55 + 0.5 * clarity)).astype(np.float32)
