"""Command-line latency, beam search and large manifests: `python benchmarks/scale.py [manifest]`.

It needs a prepared GRID. With `manifest`, only the large manifests are measured.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import torch

import lipread_core as lr
from lipread_core.data.dataset import Dataset
from lipread_core.data.lookup import DATASET_METADATA_FILE, MANIFEST_FILE
from lipread_core.text.beam_search import ctc_beam_search
from lipread_core.text.lexicon import LexiconScorer
from lipread_core.text.ngram import NGramModel
from lipread_core.text.tokenizers import VocabularyTokenizer
from lipread_core.text.vocabulary import count_ngrams
from lipread_core.utils.allocator import tune_allocator
from lipread_core.utils.csv_io import write_table
from lipread_core.utils.storage import compute_file_digest, get_home_directory, write_json
from measurement import measure_process, measure_seconds

EXTRA_VIDEO_COUNT = 10
TOKEN_COUNT = 30_000
SEARCH_FRAME_COUNT = 150
BEAM_SIZE = 10
MANIFEST_ROW_COUNTS = (54_000, 540_000)
CLASS_COUNT = 500
SPLIT_CYCLE = np.array(["test", "val"] + 19 * ["train"])  # About LRW's proportions.
# Starts training, and exits at the first optimizer step.
FIRST_STEP_SCRIPT = """
import os
import lipread_core as lr
from lipread_core.training.trainer import Trainer
Trainer.step = lambda *_: os._exit(0)
lr.train("paper-a-mstcn", "large")
"""


def _time_command(*arguments: str) -> float:
    command = [sys.executable, "-m", "lipread_core", *arguments]
    return measure_seconds(partial(subprocess.run, command, capture_output=True, check=True))


def _benchmark_command_line(video_paths: list[str]) -> None:
    cold_seconds = _time_command("predict", "grid-sentences", video_paths[0])
    many_seconds = _time_command("predict", "grid-sentences", *video_paths[: 1 + EXTRA_VIDEO_COUNT])
    seconds_per_video = (many_seconds - cold_seconds) / EXTRA_VIDEO_COUNT
    print(f"--help {_time_command('--help'):.2f} s; list {_time_command('list'):.2f} s")
    print(f"predict: cold {cold_seconds:.2f} s; each further video {seconds_per_video:.2f} s")


@torch.no_grad()
def _benchmark_sentence_decoding() -> None:
    """Time the head's decoding of each test sentence, without the encoder."""
    run = lr.load_run("grid-sentences", device="cpu")
    model = run.model
    durations = []
    for _, row in run.evaluate().predictions.iterrows():
        batch = model.preprocess(run.clip(row).build_batch(model.config.view))
        features = model.encode_sequence(model.encode_frames(batch.frames), batch)
        decode = partial(model.head.decode, features, batch)
        durations.append(measure_seconds(decode, repeat_count=1))
    milliseconds = 1000 * statistics.median(durations)
    print(f"Search, rescoring and word times: {milliseconds:.1f} ms a sentence")


def _benchmark_large_vocabulary() -> None:
    """Time CTC beam search with a large lexicon, and a trigram model of Zipf-distributed text."""
    words = [f"w{index}" for index in range(TOKEN_COUNT)]
    sentence_indices = np.random.default_rng(0).zipf(1.2, (50_000, 8)) % TOKEN_COUNT
    texts = [" ".join(sentence) for sentence in np.array(words)[sentence_indices]]
    scorer = LexiconScorer(
        VocabularyTokenizer(words, True),
        words,
        is_closed=True,
        ngram=NGramModel(count_ngrams(texts, 3), order=3),
        ngram_weight=0.5,
        word_bonus=0,
    )
    logits = 3 * torch.randn(SEARCH_FRAME_COUNT, TOKEN_COUNT + 1)
    log_probs = logits.log_softmax(dim=1).numpy()
    seconds = measure_seconds(partial(ctc_beam_search, log_probs, 0, BEAM_SIZE, scorer))
    print(
        f"{TOKEN_COUNT:,} tokens, a trigram, {SEARCH_FRAME_COUNT} frames of random scores: "
        f"{1000 * seconds:.0f} ms"
    )


def _write_large_dataset(grid: Dataset, row_count: int) -> None:
    """Write the dataset "large", with one word per clip like LRW. Its rows share GRID's tracks."""
    directory = get_home_directory() / "datasets/large"
    shutil.copytree(grid.path, directory, dirs_exist_ok=True)
    indices = np.arange(row_count)
    words = [f"word{index:03}" for index in range(CLASS_COUNT)]
    # Unique digests keep the rows from counting as duplicates. They are never verified, because
    # a word's window is only a part of a GRID track.
    clips = grid.clips.iloc[indices % len(grid.clips)].assign(
        id=[f"WORD/train/WORD_{index:07}" for index in indices],
        digest=[f"{index:016x}" for index in indices],
        text=np.array(words)[indices % CLASS_COUNT],
        split=SPLIT_CYCLE[indices // CLASS_COUNT % len(SPLIT_CYCLE)],
        word_times="0.380-0.780",
    )
    write_table(directory / MANIFEST_FILE, clips)
    metadata = grid.metadata.model_dump()
    metadata.update(vocabulary=words, manifest=compute_file_digest(directory / MANIFEST_FILE))
    write_json(directory / DATASET_METADATA_FILE, metadata)


def _benchmark_large_manifest(grid: Dataset, row_count: int) -> None:
    _write_large_dataset(grid, row_count)
    open_seconds = measure_seconds(lambda: lr.load_dataset("large").clips, repeat_count=1)
    startup_seconds, peak_bytes = measure_process([sys.executable, "-c", FIRST_STEP_SCRIPT])
    print(
        f"{row_count:,} rows: open {open_seconds:.1f} s; first step at {startup_seconds:.0f} s, "
        f"{peak_bytes / 1e9:.2f} GB"
    )
    shutil.rmtree(get_home_directory() / "unfinished")


def main() -> None:
    """Run the benchmarks. The large datasets are written to a temporary home directory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", choices=["manifest"])
    arguments = parser.parse_args()

    tune_allocator()
    grid = lr.load_dataset("grid")
    if not arguments.only:
        _benchmark_command_line(grid.clips["path"].tolist())
        _benchmark_sentence_decoding()
        _benchmark_large_vocabulary()
    with tempfile.TemporaryDirectory() as home_directory:
        os.environ["LIPREAD_HOME"] = home_directory
        for row_count in MANIFEST_ROW_COUNTS:
            _benchmark_large_manifest(grid, row_count)


if __name__ == "__main__":
    main()
