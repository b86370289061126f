"""Only `overwrite` replaces a file, and a failed overwrite keeps the previous result."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import av
import pytest

import lipread_core as lr
from conftest import TINY_SETTINGS
from helpers import make_noise_frames, write_mouth_corpus, write_video
from lipread_core import LipreadError
from lipread_core.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("empty_home")


def run_cli(*arguments):
    command = [sys.executable, "-m", "lipread_core", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, encoding="utf-8")


@pytest.mark.parametrize(("command", "name"), [("predict", "talk.vtt"), ("explain", "other.mp4")])
def test_cli_replaces_output_only_with_overwrite(tmp_path, command, name):
    video = write_video(tmp_path / "talk.mp4", make_noise_frames(0))
    output_path = tmp_path / name
    output_path.write_bytes(b"original")
    arguments = command, "drawn-words", video, "--cropped", "--out", output_path
    result = run_cli(*arguments)
    assert output_path.read_bytes() == b"original" and "--overwrite" in result.stderr
    assert run_cli(*arguments, "--overwrite").returncode == 0
    assert output_path.read_bytes() != b"original"


def test_save_replaces_only_with_overwrite_and_never_the_input(tmp_path):
    video = write_video(tmp_path / "talk.mp4", make_noise_frames(0))
    explanation = lr.explain("drawn-words", video, cropped=True, method="saliency")
    for result, name in (explanation, "map.png"), (explanation.prediction, "talk.srt"):
        (tmp_path / name).write_bytes(b"original")
        with pytest.raises(LipreadError, match="overwrite=True"):
            result.save(tmp_path / name)
        assert result.save(tmp_path / name, overwrite=True).read_bytes() != b"original"
    with pytest.raises(LipreadError, match="video to be read"):
        explanation.save(video, overwrite=True)


def test_prepare_overwrite_keeps_tracks_of_running_training(tmp_path, monkeypatch):
    root = write_mouth_corpus(tmp_path / "takes")
    dataset = lr.prepare("folder", root, cropped=True, val="cy", test="di")
    old_tracks = set(dataset.path.glob("tracks/*/*"))
    step = Trainer.step
    remaining_tracks = []

    def prepare_during_step(trainer, batches):
        if not remaining_tracks:
            write_video(root / "di/take0.mp4", make_noise_frames(99))
            lr.prepare("folder", root, cropped=True, val="cy", test="di", overwrite=True)
            remaining_tracks.extend(filter(Path.exists, old_tracks))
            assert set(remaining_tracks) == old_tracks
        step(trainer, batches)

    monkeypatch.setattr(Trainer, "step", prepare_during_step)
    assert len(lr.train("words", dataset, settings=TINY_SETTINGS).predictions) == 8
    lr.prepare("folder", root, cropped=True, val="cy", test="di")
    assert len(list(dataset.path.glob("tracks/*/*"))) == 8


@pytest.mark.parametrize("failing_write", range(3))
def test_failed_overwrite_keeps_previous_dataset(tmp_path, monkeypatch, failing_write):
    root = write_mouth_corpus(tmp_path / "takes")
    expected = lr.prepare("folder", root, cropped=True, val="cy").clips
    write_indices = iter(range(100))

    def fill_disk(_):
        if next(write_indices) >= failing_write:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", fill_disk)
        lr.prepare("folder", root, cropped=True, val="ann", language="it", overwrite=True)
    assert "takes" in set(lr.list()["name"])
    assert lr.load_dataset("takes").clips.equals(expected)


@pytest.mark.parametrize("completed_renames", range(1, 9))
def test_interrupted_overwrite_leaves_consistent_dataset(tmp_path, monkeypatch, completed_renames):
    root = write_mouth_corpus(tmp_path / "takes", takes=1)
    lr.prepare("folder", root, cropped=True)
    replace = Path.replace
    rename_indices = iter(range(100))

    def replace_or_interrupt(source, target):
        if next(rename_indices) == completed_renames:
            raise KeyboardInterrupt
        return replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace_or_interrupt)
        lr.prepare("folder", root, cropped=True, language="it", overwrite=True)
    assert "takes" in set(lr.list()["name"])
    dataset = lr.load_dataset("takes")
    assert set(dataset.clips["language"]) - {""} == set(dataset.describe().languages)


def test_overwrite_retries_video_that_was_unreadable(tmp_path, monkeypatch):
    root = write_mouth_corpus(tmp_path / "takes")
    open_container = av.open

    def open_with_one_denied(path, *arguments, **options):
        if str(path).endswith("ann/take0.mp4"):
            raise av.error.PermissionError(errno.EACCES, "Permission denied")
        return open_container(path, *arguments, **options)

    for transcript in root.glob("*/*.align"):
        transcript.unlink()
    table = root / "list.csv"
    rows = [f"{video.relative_to(root)},two words" for video in sorted(root.glob("*/*.mp4"))]
    table.write_text("\n".join(["path,text", *rows]), encoding="utf-8")
    with monkeypatch.context() as patch:
        patch.setattr(av, "open", open_with_one_denied)
        assert len(lr.prepare("folder", root, cropped=True).dropped) == 1
    assert lr.prepare("folder", root, cropped=True, overwrite=True).dropped.empty


def test_kill_between_publish_renames_keeps_previous_run_listed(tmp_path, monkeypatch):
    dataset = lr.prepare("folder", write_mouth_corpus(tmp_path / "takes"), cropped=True)
    lr.train("words", dataset, name="existing", settings=TINY_SETTINGS)
    replace = Path.replace

    def replace_or_interrupt(source, target):
        if source.parent.name == "unfinished":
            raise KeyboardInterrupt
        return replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace_or_interrupt)
        lr.train("words", dataset, name="existing", settings=TINY_SETTINGS, seed=1, overwrite=True)
    assert "words on takes" in " ".join(lr.list().query("name == 'existing'")["description"])
    assert lr.load_run("existing").model.config.seed == 0
    run = lr.train(
        "words", dataset, name="existing", settings=TINY_SETTINGS, seed=1, overwrite=True
    )
    assert run.model.config.seed == 1
