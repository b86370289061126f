"""How often the speaking face is chosen, and how often a good clip is taken for a voice-over.

    python benchmarks/speaker_selection.py DATASET [--split val]

The dataset's videos must show one speaking face each, and have audio. Each clip is
placed beside a clip of another speaker. Both faces talk, and only the first clip's audio is heard.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import lipread_core as lr
from lipread_core.data.dataset import Dataset
from lipread_core.data.journal import open_journal
from lipread_core.data.manifest import get_clip
from lipread_core.data.track_validation import validate_track
from lipread_core.metrics.statistics import compute_wilson_interval
from lipread_core.video.decoding import open_video_source
from lipread_core.video.face_tracking import track_face
from lipread_core.video.images import fit_image
from lipread_core.video.sources import ArrayFrame, Frame, VideoSource

PANEL_SIZE = (256, 256)


class SideBySide(VideoSource):
    """The two `sources` from left to right, with the audio of the one at `speaker_index`."""

    def __init__(self, sources: list[VideoSource], speaker_index: int) -> None:
        self.name = "pair"
        self.warnings = []
        self.sources = sources
        self.speaker_index = speaker_index

    def iter_lazy_frames(self) -> Iterator[Frame]:
        for frames in zip(*(source.iter_frames() for source in self.sources), strict=False):
            yield ArrayFrame(np.hstack([fit_image(frame, PANEL_SIZE) for frame in frames]))

    def iter_audio(self) -> Iterator[np.ndarray]:
        return self.sources[self.speaker_index].iter_audio()


def _format_rate(count: int, total: int) -> str:
    low, high = compute_wilson_interval(count, total)
    return f"{count} of {total}, {count / total:.1%} ({low:.1%} to {high:.1%})"


def measure_selection(dataset: Dataset, split: str) -> None:
    """Print the fraction of pairs from `split` in which the audible speaker is tracked."""
    clips = dataset.get_split(split)
    rng = np.random.default_rng(0)
    correct_count = 0
    for index, (path, speaker) in enumerate(zip(clips["path"], clips["speaker"], strict=True)):
        speaker_index = index % 2
        paths = [rng.choice(clips.loc[clips["speaker"] != speaker, "path"])]
        paths.insert(speaker_index, path)
        pair = SideBySide([open_video_source(Path(path)) for path in paths], speaker_index)
        frames = list(pair.iter_lazy_frames())
        track = track_face(pair, frames)
        is_on_right = track.landmarks[:, 6, 0] > frames[0].to_rgb().shape[1] / 2
        correct_count += (is_on_right == speaker_index).mean() > 0.5
    print(f"The speaker was chosen in {_format_rate(correct_count, len(clips))}.")


def measure_false_drops(dataset: Dataset, split: str) -> None:
    """Print how many clips of `split` would be dropped if their labels came from the audio."""
    with open_journal(dataset.path) as journal:
        records = journal.read_records()
        summaries = journal.read_summaries()
    clips = dataset.get_split(split)
    drop_count = 0
    for row, track_name in clips["track"].items():
        clip = replace(get_clip(dataset.clips, row), labelled_from_audio=True)
        drop_count += validate_track(clip, records[track_name], summaries[track_name]) is not None
    print(f"Taken for a voice-over, in split {split}: {_format_rate(drop_count, len(clips))}.")


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()
    dataset = lr.load_dataset(arguments.dataset)
    for split in arguments.split, "all":
        measure_false_drops(dataset, split)
    measure_selection(dataset, arguments.split)


if __name__ == "__main__":
    main()
