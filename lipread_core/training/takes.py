"""Store recorded takes of a user's words, and fine-tune a model on them in a background process."""

import hashlib
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from lipread_core.checkpoints.lookup import (
    RUN_METADATA_FILE,
    SHIPPED_RUNS_DIRECTORY,
    get_unfinished_directory,
)
from lipread_core.checkpoints.run_directory import RunDirectory, read_histories
from lipread_core.corpora.datasets import PrepareOptions, prepare_corpus, read_rows
from lipread_core.data.dataset import Dataset
from lipread_core.data.lookup import DATASET_METADATA_FILE, MANIFEST_FILE
from lipread_core.data.manifest import Clip
from lipread_core.text.normalization import normalize_label
from lipread_core.utils.csv_io import read_table, write_table
from lipread_core.utils.errors import BusyError, LipreadError, NoFaceError, VideoTooLongError
from lipread_core.utils.locks import acquire_lock
from lipread_core.utils.storage import get_home_directory, resolve_named_directory, write_bytes
from lipread_core.video.decoding import VIDEO_SUFFIXES, open_video_source
from lipread_core.video.encoding import encode_for_browser
from lipread_core.video.mouth_tracks import extract_mouth_track, is_face_visible
from lipread_core.video.sources import FPS

MIN_TAKES_PER_WORD = 3  # One each for training, validation and test.
MAX_TAKE_FRAMES = 10 * FPS
TAKES_FILE = "takes.csv"
# The process calls the API, because the command line would name its own options in an error.
TRAINING_SCRIPT = (
    "import sys, lipread_core as lr; "
    "lr.teach(sys.argv[1], name=sys.argv[2], init=sys.argv[3], overwrite=True)"
)


def describe_missing_takes(words: Iterable[str]) -> str:
    """Check whether there are enough takes to train on.

    Args:
        words: The label of each take.

    Returns:
        A message that says what to add or correct, or "" if the takes are sufficient.
    """
    take_counts = Counter(words)
    if any(not word or " " in word for word in take_counts):
        return "Each take must be one word: put it in that word's directory, or in a column `word`."
    if len(take_counts) < 2:
        return f"Add at least two words, with {MIN_TAKES_PER_WORD} takes or more of each."
    rare_words = [word for word, count in take_counts.items() if count < MIN_TAKES_PER_WORD]
    if rare_words:
        return (
            f"Each word needs {MIN_TAKES_PER_WORD} usable takes or more: "
            f"add some of {', '.join(rare_words)}."
        )
    return ""


def prepare_takes(
    path: Path, name: str | None, options: PrepareOptions, overwrite: bool
) -> Dataset:
    """Prepare a dataset from takes of single words.

    Args:
        path: A directory with a directory of takes for each word, or a table.
        name: The dataset's name. None derives it from `path`.
        options: What the user says about the videos.
        overwrite: Replace a different dataset of this name.

    Returns:
        The prepared dataset.

    Raises:
        LipreadError: If too few takes are usable. A new dataset is then not registered, so the
            next attempt needs no `overwrite`.
    """
    options = replace(options, train_every_word=True)
    rows, default_name = read_rows("folder", path, options)
    words = [row.text for row in rows if isinstance(row, Clip)]
    if message := describe_missing_takes(words):
        raise LipreadError(message)
    directory = resolve_named_directory("datasets", name or default_name)
    metadata_path = directory / DATASET_METADATA_FILE
    is_new_dataset = not metadata_path.exists()
    dataset = prepare_corpus("folder", path, name, options, overwrite, rows=rows)
    if message := _describe_untrainable_words(dataset, words):
        if is_new_dataset:
            metadata_path.unlink()
        for clip in dataset.dropped.head(3).itertuples():
            message += f" Dropped {clip.id}: {clip.reason}"
        raise LipreadError(message)
    return dataset


def _describe_untrainable_words(dataset: Dataset, words: list[str]) -> str:
    """Return a message if dropping and splitting left one of `words` too few takes, or else ""."""
    usable_words = dataset.clips["text"].tolist()
    # A word whose takes were all dropped is counted once, so that the message names it.
    dropped_words = sorted(set(words) - set(usable_words))
    if message := describe_missing_takes(usable_words + dropped_words):
        return message
    if held_out_words := sorted(set(usable_words) - set(dataset.vocabulary)):
        return f"Every take of {', '.join(held_out_words)} is held out: add takes to train on."
    return ""


def list_take_collections() -> list[str]:
    """Return the names of the stored collections, in alphabetical order."""
    table_paths = get_home_directory().glob(f"takes/*/{TAKES_FILE}")
    return sorted(path.parent.name for path in table_paths)


class TakeCollection:
    """A directory of labelled takes. The dataset and the run that it produces share its name.

    Args:
        name: The collection's name. Its directory is created with the first take.

    Attributes:
        directory: Holds the videos, their previews and the files below.
        table: The path of the table of takes, in the format of `lipread prepare folder`.
        log_path: The output of the latest training process.

    Raises:
        LipreadError: If an unrelated dataset or run has this name.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.directory = resolve_named_directory("takes", name)
        self.table_path = self.directory / TAKES_FILE
        self.log_path = self.directory / "training.log"
        self._lock_path = self.directory / ".lock"
        self._process_path = self.directory / "process"
        self._check_name()

    def _check_name(self) -> None:
        """Raise if training would overwrite a dataset or a run that is not from these takes."""
        if self._has_unrelated_dataset() or self._has_unrelated_run():
            raise LipreadError(f"{self.name!r} is already a run or a dataset: choose another name.")

    def _has_unrelated_dataset(self) -> bool:
        directory = resolve_named_directory("datasets", self.name)
        if not (directory / DATASET_METADATA_FILE).exists():
            return False
        video_path = Path(read_table(directory / MANIFEST_FILE)["path"][0])
        return video_path.parent.parts[-2:] != ("takes", self.name)

    def _has_unrelated_run(self) -> bool:
        if (SHIPPED_RUNS_DIRECTORY / self.name).exists():
            return True
        if not self.is_trained:
            return False
        metadata = RunDirectory(resolve_named_directory("runs", self.name)).metadata
        has_same_dataset = metadata.dataset is not None and metadata.dataset.name == self.name
        return not (self.log_path.exists() and metadata.preset == "teach" and has_same_dataset)

    @property
    def takes(self) -> pd.DataFrame:
        """A row per take: its file name in `path`, and its word in `text`."""
        if not self.table_path.exists():
            return pd.DataFrame(columns=["path", "text"])
        return read_table(self.table_path)

    def add_takes(self, word: str, files: Iterable[tuple[bytes, str]]) -> list[str]:
        """Validate and store takes of one word.

        Args:
            word: The word that is spoken in each take.
            files: The content and the original file name of each video.

        Returns:
            An error message for each rejected video.
        """
        errors = []
        for video, filename in files:
            try:
                # The lock covers the duplicate check as well as the writes.
                with acquire_lock(self._lock_path, blocking=True):
                    self._add_take(word, video, filename)
            except NoFaceError:  # The tracker suggests `cropped`, which a collection does not have.
                errors.append(
                    f"No face found in {filename}, or in too few of its frames: face the camera."
                )
            except LipreadError as error:
                errors.append(str(error))
        return errors

    def _add_take(self, word: str, video: bytes, filename: str) -> None:
        label = normalize_label(word)
        if not label:
            raise LipreadError(f"{filename} has no word: type the word, then add the file again.")
        suffix = Path(filename).suffix.lower()
        if suffix not in VIDEO_SUFFIXES:
            raise LipreadError(f"{filename} is not a video: give an .mp4, .mov or .webm file.")
        digest = hashlib.sha256(video).hexdigest()[:16]
        takes = self.takes
        # Only the digest is compared, so a copy with another suffix is a duplicate too.
        duplicates = takes[takes["path"].str.startswith(f"{digest}.")]
        if not duplicates.empty:
            raise LipreadError(f"{filename} is already a take of {duplicates['text'].iloc[0]!r}.")
        path = self.directory / f"{digest}{suffix}"
        write_bytes(path, video)
        try:
            write_bytes(self.get_preview_path(path.name), _render_preview(path))
        except LipreadError as error:
            path.unlink()
            error.args = (
                str(error).replace(path.name, filename),
            )  # The user knows only this name.
            raise
        new_row = pd.DataFrame({"path": [path.name], "text": label})
        write_table(self.table_path, pd.concat([takes, new_row]))

    def remove_take(self, filename: str) -> None:
        """Delete a take and its preview.

        Args:
            filename: The take's `path` in `takes`.
        """
        with acquire_lock(self._lock_path, blocking=True):
            takes = self.takes
            write_table(self.table_path, takes[takes["path"] != filename])
            (self.directory / Path(filename).name).unlink(missing_ok=True)
            self.get_preview_path(filename).unlink(missing_ok=True)

    def get_preview_path(self, filename: str) -> Path:
        """Return the path of the mouth crop, an MP4, of the take whose `path` is `filename`."""
        return self.directory / "crops" / f"{Path(filename).stem}.mp4"

    @property
    def missing_takes_message(self) -> str:
        """What to add before training, or "" if the takes are sufficient."""
        return describe_missing_takes(self.takes["text"])

    def start_training(self, init: str) -> None:
        """Start `lr.teach` in a detached process, which continues after this one exits.

        Args:
            init: The name of the run to fine-tune.

        Raises:
            BusyError: If the collection is being trained.
            LipreadError: If there are too few takes, or an unrelated run or dataset has its name.
        """
        if message := self.missing_takes_message:
            raise LipreadError(message)
        if self.is_training:
            raise BusyError(f"{self.name} is being trained already: wait for it to finish.")
        self._check_name()
        arguments = [str(self.table_path), self.name, init]
        with self.log_path.open("wb") as log_file:
            process = subprocess.Popen(
                [sys.executable, "-X", "utf8", "-c", TRAINING_SCRIPT, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,
                # On Windows, this gives the process a separate, hidden console.
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        creation_time = psutil.Process(process.pid).create_time()
        write_bytes(self._process_path, f"{process.pid} {creation_time}".encode())

    @property
    def is_training(self) -> bool:
        """Whether the training process is running."""
        try:
            pid, creation_time = self._process_path.read_bytes().split()
            process = psutil.Process(int(pid))
            # A later process may have received the same pid.
            is_same_process = abs(process.create_time() - float(creation_time)) < 2
            return is_same_process and process.status() != psutil.STATUS_ZOMBIE
        except (FileNotFoundError, psutil.Error):
            return False

    @property
    def is_trained(self) -> bool:
        """Whether a finished run has the collection's name."""
        return (resolve_named_directory("runs", self.name) / RUN_METADATA_FILE).exists()

    @property
    def failure_message(self) -> str:
        """Why the latest training produced no run, or "" if it did or is still running."""
        if self.is_training or not self.log_path.exists():
            return ""
        log = self.log_path.read_text(encoding="utf-8", errors="replace")
        if errors := re.findall(r"Error: (.*)", log):
            return errors[-1]
        if get_unfinished_directory(self.name).exists() or not self.is_trained:
            return "Training was stopped. Train again to resume it."
        return ""

    @property
    def history(self) -> pd.DataFrame:
        """The losses and scores of each epoch so far. While training, those of the new run only."""
        finished_names = [self.name] if self.is_trained and not self.is_training else []
        histories = read_histories(finished_names)
        if histories.empty:
            return histories
        # The table includes every unfinished run, labelled "NAME (unfinished)".
        run_names = histories["run"].str.split(" ").str[0]
        return histories[run_names == self.name]


def _render_preview(path: Path) -> bytes:
    """Validate a take, and return its mouth track as an MP4."""
    track = extract_mouth_track(open_video_source(path, 0, MAX_TAKE_FRAMES + 1))
    if len(track.frames) > MAX_TAKE_FRAMES:
        raise VideoTooLongError(
            f"{path.name} lasts over {MAX_TAKE_FRAMES // FPS} s: a take is one word."
        )
    if not is_face_visible(track.face_detected, 0, len(track.face_detected) / FPS):
        raise NoFaceError(f"No face was found in most of {path.name}: face the camera.")
    rgb_frames = np.repeat(track.frames[..., None], 3, axis=3)
    return encode_for_browser(rgb_frames)
