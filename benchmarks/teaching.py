"""Fine-tuning on ten takes each of ten words, against training from random weights.

    python benchmarks/teaching.py ITALIAN_DIRECTORY PERSON [SEEDS]

A take is a window around one utterance of a word, without word times. `teach` receives ten takes of
each word and holds some out for validation. The person's last two recording sessions are the test.
"""

import argparse
import os
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

import lipread_core as lr
from lipread_core.corpora.align_files import read_align_words
from lipread_core.utils.allocator import tune_allocator
from lipread_core.video.decoding import open_video_source
from lipread_core.video.sources import FPS

WORD_COUNT = 10
TRAIN_TAKE_COUNT = 10
TEST_SESSION_COUNT = 2
WINDOW_FRAMES = 29


class Take(NamedTuple):
    """One utterance of a word.

    Attributes:
        session: The recording session that it belongs to.
        frames: The mouth crops (WINDOW_FRAMES, H, W, 3), in BGR order.
    """

    session: str
    frames: np.ndarray


def _read_takes(speaker_directory: Path) -> dict[str, list[Take]]:
    takes_by_word = defaultdict(list)
    for path in sorted(speaker_directory.glob("*.align")):
        session = path.stem.split("-")[0]
        rgb_frames = np.stack(list(open_video_source(path.with_suffix(".mp4")).iter_frames()))
        bgr_frames = rgb_frames[..., ::-1]
        for word, start, end in read_align_words(path):
            first_frame = round((start + end) / 2 * FPS - WINDOW_FRAMES / 2)
            indices = (first_frame + np.arange(WINDOW_FRAMES)).clip(0, len(bgr_frames) - 1)
            takes_by_word[word].append(Take(session, bgr_frames[indices]))
    return takes_by_word


def _write_takes(takes_by_word: dict[str, list[Take]], output_directory: Path) -> None:
    """Write the most frequent words as SPLIT/WORD/INDEX.npz. In a tie, longer words come first."""
    words = sorted(takes_by_word, key=lambda word: (-len(takes_by_word[word]), -len(word), word))
    words = words[:WORD_COUNT]
    sessions = sorted({take.session for word in words for take in takes_by_word[word]})
    test_sessions = sessions[-TEST_SESSION_COUNT:]
    for word in words:
        train_takes = [take for take in takes_by_word[word] if take.session not in test_sessions]
        test_takes = [take for take in takes_by_word[word] if take.session in test_sessions]
        for split, takes in ("train", train_takes[:TRAIN_TAKE_COUNT]), ("test", test_takes):
            word_directory = output_directory / split / word
            word_directory.mkdir(parents=True)
            for index, take in enumerate(takes):
                np.savez(word_directory / f"{index}.npz", data=take.frames)


def _benchmark_seed(takes_directory: Path, seed: int) -> None:
    start_time = time.perf_counter()
    fine_tuned_run = lr.teach(takes_directory, overwrite=True, settings={"seed": seed})
    print(f"Fine-tuning took {time.perf_counter() - start_time:.0f} s.")
    settings = {"seed": seed, "backs": fine_tuned_run.metadata.config["backs"]}
    baseline_run = lr.train(
        "teach", takes_directory.name, name="from-scratch", overwrite=True, settings=settings
    )
    print(baseline_run.compare(fine_tuned_run), flush=True)


def main() -> None:
    """Compare the two runs for each seed, in a temporary home directory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("italian_directory", type=Path)
    parser.add_argument("person")
    parser.add_argument("seed_count", nargs="?", type=int, default=1)
    arguments = parser.parse_args()

    tune_allocator()
    with tempfile.TemporaryDirectory() as home_directory:
        os.environ["LIPREAD_HOME"] = home_directory
        takes_directory = Path(home_directory, "mine")
        _write_takes(_read_takes(arguments.italian_directory / arguments.person), takes_directory)
        for seed in range(arguments.seed_count):
            _benchmark_seed(takes_directory, seed)


if __name__ == "__main__":
    main()
