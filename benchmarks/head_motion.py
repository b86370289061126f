"""The crop's stability, and word error, under synthetic head motion. Needs a prepared GRID.

    python benchmarks/head_motion.py [--split val]

Each sentence is moved by a known sinusoid, vertically and by half as much sideways, and encoded
with H.264. The mouth's drift is how far that motion displaces the mouth within the crop.
"""

import argparse
import tempfile
from pathlib import Path

import av
import cv2
import jiwer
import numpy as np

import lipread_core as lr
from lipread_core.inference.samples import build_sample
from lipread_core.video.crops import Crop
from lipread_core.video.decoding import open_video_source
from lipread_core.video.geometry import transform_points
from lipread_core.video.sources import FPS

MOTIONS = [(0, 0), (4, 2), (10, 3)]  # The amplitude in pixels, and the frequency in Hz.


def _write_moving_video(source_path: Path, offsets: np.ndarray, output_path: Path) -> None:
    frames = list(open_video_source(source_path).iter_frames())
    with av.open(output_path, "w") as container:
        stream = container.add_stream("libx264", FPS, {"crf": "18", "preset": "veryfast"})
        stream.height, stream.width = frames[0].shape[:2]
        for frame, offset in zip(frames, offsets, strict=True):
            shift = np.column_stack([np.eye(2), offset])
            moved = cv2.warpAffine(
                frame, shift, frame.shape[1::-1], None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE
            )
            container.mux(stream.encode(av.VideoFrame.from_ndarray(moved)))
        container.mux(stream.encode())


def _map_points(transforms: np.ndarray, points: np.ndarray) -> np.ndarray:  # (T, 2, 3), (T, 2)
    return np.array([transform_points(*pair) for pair in zip(transforms, points, strict=True)])


def measure_motion(split: str, amplitude: float, frequency: float, directory: Path) -> None:
    """Print the drift and the word error with both crops, for one motion on one `split`."""
    run = lr.load_run("grid-sentences")
    dataset = lr.load_dataset("grid")
    clips = dataset.get_split(split)
    drifts: dict[bool, list[float]] = {True: [], False: []}
    texts: dict[bool, list[str]] = {True: [], False: []}
    for row, clip in clips.iterrows():
        phases = 2 * np.pi * frequency * np.arange(clip["frames"]) / FPS + row
        offsets = amplitude * np.column_stack([np.cos(phases) / 2, np.sin(phases)])
        _write_moving_video(Path(clip["path"]), offsets, directory / "moving.mp4")
        still_landmarks = dataset.read_landmarks(row)
        mouth = still_landmarks[:, 6]
        for follow_head in True, False:
            crop = Crop(follow_head=follow_head)
            view = run.model.config.view.model_copy(update={"crop": crop})
            config = run.model.config.model_copy(update={"view": view})
            sample = build_sample(open_video_source(directory / "moving.mp4"), config)
            texts[follow_head].append(run.predict(sample).text)
            expected = _map_points(crop.compute_transforms(still_landmarks, ()), mouth)
            errors = _map_points(sample.compute_transforms(crop), mouth + offsets) - expected
            drifts[follow_head].append(np.hypot(*(errors - errors.mean(axis=0)).T).max())
    for follow_head in True, False:
        print(
            f"±{amplitude} px at {frequency} Hz, follow_head={follow_head}: largest drift in a "
            f"clip {np.median(drifts[follow_head]):.2f} px (median), "
            f"{max(drifts[follow_head]):.2f} px (worst); word error "
            f"{jiwer.wer(clips['text'].tolist(), texts[follow_head]):.1%}",
            flush=True,
        )


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", default="test")
    split = parser.parse_args().split
    with tempfile.TemporaryDirectory() as directory:
        for amplitude, frequency in MOTIONS:
            measure_motion(split, amplitude, frequency, Path(directory))


if __name__ == "__main__":
    main()
