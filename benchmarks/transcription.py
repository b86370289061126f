"""Label accuracy from audio: `python benchmarks/transcription.py WHISPER [ALIGNER] [CLIPS]`.

It transcribes the prepared `grid` into the dataset `grid-heard`, with the same splits and with its
51 words as `words`, and compares the labels with GRID's own alignments.
"""

import argparse
import tempfile
import time
from pathlib import Path

import jiwer
import numpy as np
import pandas as pd

import lipread_core as lr
from lipread_core.data.dataset import Dataset
from lipread_core.data.manifest import parse_word_times
from lipread_core.utils.allocator import tune_allocator


def _transcribe_clips(clips: pd.DataFrame, words: list[str], whisper: str, aligner: str) -> Dataset:
    with tempfile.TemporaryDirectory() as directory:
        table_path = Path(directory, "clips.csv")
        clips[["path", "speaker", "split"]].assign(text="").to_csv(table_path)
        return lr.prepare(
            "folder",
            table_path,
            name="grid-heard",
            language="en",
            words=words,
            transcribe=True,
            whisper=whisper,
            aligner=aligner,
            overwrite=True,
        )


def _compute_timing_errors(
    clips: pd.DataFrame, alignments: list[list[jiwer.AlignmentChunk]]
) -> np.ndarray:
    """Return the absolute start and end errors (words, 2) of the correct words, in seconds."""
    errors = []
    for clip, chunks in zip(clips.itertuples(), alignments, strict=True):
        reference_times = np.array(parse_word_times(clip.word_times))
        predicted_times = np.array(parse_word_times(clip.word_times_predicted))
        for chunk in chunks:
            if chunk.type == "equal":
                reference = reference_times[chunk.ref_start_idx : chunk.ref_end_idx]
                predicted = predicted_times[chunk.hyp_start_idx : chunk.hyp_end_idx]
                errors.append(np.abs(reference - predicted))
    return np.concatenate(errors)


def main() -> None:
    """Print the transcription time, the word error rate and the errors of the word times."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("whisper")
    parser.add_argument("aligner", nargs="?", default="")
    parser.add_argument("clip_count", nargs="?", type=int)
    arguments = parser.parse_args()

    tune_allocator()
    grid = lr.load_dataset("grid")
    references = grid.clips.iloc[: arguments.clip_count]
    start_time = time.perf_counter()
    dataset = _transcribe_clips(references, grid.vocabulary, arguments.whisper, arguments.aligner)
    print(dataset, f"{time.perf_counter() - start_time:.0f} s", sep="\n")

    clips = references.merge(dataset.clips, on="path", suffixes=("", "_predicted"))
    comparison = jiwer.process_words(clips["text"].tolist(), clips["text_predicted"].tolist())
    print(f"{len(clips)} of {len(references)} sentences labelled; word error {comparison.wer:.1%}")
    timing_errors = _compute_timing_errors(clips, comparison.alignments)
    for name, errors in zip(["Start", "End"], timing_errors.T, strict=True):
        median, percentile_90 = np.quantile(errors, [0.5, 0.9])
        print(f"{name} of right words: median {median:.3f} s off, 90% within {percentile_90:.3f} s")


if __name__ == "__main__":
    main()
