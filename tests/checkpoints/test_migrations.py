"""Runs of format 1, which commit 3e71332 wrote."""

import shutil

import pytest

import lipread_core as lr
from conftest import ROOT, TINY_SETTINGS
from lipread_core.checkpoints.metadata import RUN_FORMAT
from lipread_core.data.leakage import TrainingRecord
from lipread_core.data.track_extraction import compute_digest
from lipread_core.video.crops import Crop

FORMAT_1_HOME = ROOT / "tests/fixtures/format-1"
# The run `unfinished/interrupted` has these settings, and stopped after three of its six steps.
INTERRUPTED_SETTINGS = {
    "epochs": 6,
    "validate_every": 2,
    "keep": "last",
    "view.scaled": 32,
    "view.size": (16, 24),
    "front.channels": (4, 8),
    "backs": [
        {"kind": "mstcn", "width": 4, "kernels": [3], "dilations": [1]},
        {"kind": "bigru", "width": 4, "layers": 1},
    ],
}
# The loss of each epoch when that commit trains the same run without interruption, in fp32.
UNINTERRUPTED_LOSSES = [1.672918, 1.690978, 1.660419, 1.603688, 1.507734, 1.518118]


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def format_1_home(empty_home):
    return shutil.copytree(FORMAT_1_HOME, empty_home)


def test_unfinished_run_resumes(format_1_home, caplog):
    caplog.set_level("INFO", "lipread")
    run = lr.train(
        "words",
        "stored",
        name="interrupted",
        device="cpu",
        precision="fp32",
        settings=INTERRUPTED_SETTINGS,
    )
    assert "Resuming" in caplog.text
    assert run.history["loss"].tolist() == pytest.approx(UNINTERRUPTED_LOSSES, abs=1e-4)
    assert run.metadata.format == RUN_FORMAT


def test_reading_leaves_files_unchanged(format_1_home):
    files_before = read_files(format_1_home / "runs")
    run = lr.load_run("stored-words")
    assert run.evaluate(split="train").scores["clips"] > 0
    assert run.model.ood_detector is not None
    assert read_files(format_1_home / "runs") == files_before


def test_metadata_has_current_keys(format_1_home):
    metadata = lr.load_run("stored-sentences").metadata
    assert metadata.parameter_count == 14369
    assert metadata.dataset.name == "stored"
    assert metadata.vocabulary.transcript_words == ["romana", "scoala"]
    assert metadata.vocabulary.speech_ratio == 0.244
    assert metadata.vocabulary.has_word_times


def test_run_keeps_its_crop_and_shipped_runs_follow_head(format_1_home):
    assert not lr.load_run("stored-words").model.config.view.crop.follow_head
    for name in "drawn-words", "grid-words", "grid-sentences", "grid-speaking":
        assert lr.load_run(name).metadata.config["view"]["crop"]["follow_head"]


def test_dataset_gives_its_crop_to_new_run_without_extraction(format_1_home):
    files_before = read_files(format_1_home / "datasets/stored/tracks")
    run = lr.train("words", "stored", settings=TINY_SETTINGS)
    assert not run.model.config.view.crop.follow_head
    assert lr.evaluate("drawn-words", "stored", "all").scores["clips"] > 0
    assert read_files(format_1_home / "datasets/stored/tracks") == files_before
    assert not list(format_1_home.glob("datasets/stored/tracks-*"))


def test_run_recognizes_its_training_video_under_new_crop(grid_dataset):
    row = grid_dataset.get_split("test").index[0]
    frames = grid_dataset.read_track(row, crop=Crop(follow_head=False))
    assert compute_digest(frames) != grid_dataset.clips["digest"][row]
    record = TrainingRecord(frozenset([compute_digest(frames)]))  # Format 1 stores only digests.
    assert record.find_rows(grid_dataset, "test") == {row}
