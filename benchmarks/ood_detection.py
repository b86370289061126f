"""How often the out-of-distribution warning is given, and the calibration error on test.

    python benchmarks/ood_detection.py OTHER_SPEAKERS_DIRECTORY RUN...

A still clip is one frame of a GRID test sentence, repeated with sensor noise. A noise clip is that
sentence with its pixels shuffled. Videos in a directory named s1 are of the training speaker, so
they are skipped.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import lipread_core as lr

MIN_SYNTHETIC_CLIP_COUNT = 99
SENSOR_NOISE_STD = 2  # In grey levels.
WORD_SPAN_SECONDS = (1.2, 1.5)  # The part of another speaker's video that a word model reads.


def _build_still_track(track: np.ndarray, rng: np.random.Generator) -> np.ndarray:  # (T, H, W)
    frame = track[rng.integers(len(track))]
    noisy_frames = frame + rng.normal(0, SENSOR_NOISE_STD, track.shape)
    return noisy_frames.clip(0, 255).astype(np.uint8)


def _shuffle_pixels(track: np.ndarray, rng: np.random.Generator) -> np.ndarray:  # (T, H, W)
    return rng.permutation(track.ravel()).reshape(track.shape)


def _benchmark_run(name: str, video_paths: list[Path], rng: np.random.Generator) -> None:
    run = lr.load_run(name)
    evaluation = run.evaluate()
    test_samples = [run.clip(row) for _, row in evaluation.predictions.iterrows()]
    stride = len(test_samples) // MIN_SYNTHETIC_CLIP_COUNT
    tracks = [sample.track for sample in test_samples[::stride]]
    template = test_samples[0]
    start, end = WORD_SPAN_SECONDS if run.task.reads_windows else (None, None)
    samples_by_group = {
        "test": test_samples,
        "still": [replace(template, track=_build_still_track(track, rng)) for track in tracks],
        "noise": [replace(template, track=_shuffle_pixels(track, rng)) for track in tracks],
        "other speakers": [run.load_sample(path, start, end) for path in video_paths],
    }
    for group, samples in samples_by_group.items():
        warning_count = sum(bool(run.predict(sample).result.ood_warning) for sample in samples)
        print(f"{name}, {group}: {warning_count} of {len(samples)}")
    _, calibration_error = evaluation.calibration
    print(f"{name}: confidence is {100 * calibration_error:.1f} points from accuracy on test")


def main() -> None:
    """Count the warnings of each run on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other_speakers_directory", type=Path)
    parser.add_argument("runs", nargs="+")
    arguments = parser.parse_args()

    all_paths = arguments.other_speakers_directory.rglob("*.mpg")
    video_paths = [path for path in all_paths if path.parent.name != "s1"]
    rng = np.random.default_rng(0)
    for name in arguments.runs:
        _benchmark_run(name, video_paths, rng)


if __name__ == "__main__":
    main()
