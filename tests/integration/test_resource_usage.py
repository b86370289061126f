"""Memory, disk space and file system calls stay bounded as the data grows."""

import shutil
from pathlib import Path

import cv2
import pytest

import lipread_core as lr
from conftest import TINY_SETTINGS
from helpers import make_noise_frames, write_mouth_corpus, write_video
from lipread_core import LipreadError
from lipread_core.metrics.calibration import Calibration


def test_face_tracks_are_refused_without_free_space(empty_home, monkeypatch):
    dataset = lr.prepare("drawn", limit=60)
    settings = TINY_SETTINGS | {"view.crop": {"region": "face", "colour": True}}
    usage = shutil.disk_usage(dataset.path)._replace(free=10**6)
    with monkeypatch.context() as patch, pytest.raises(LipreadError, match="need about") as error:
        patch.setattr(shutil, "disk_usage", lambda _: usage)
        lr.train("words", dataset, settings=settings)
    assert not list(dataset.path.glob("tracks-*"))
    estimated_bytes = 1e9 * float(str(error.value).split("about ")[1].split()[0])
    lr.train("words", dataset, settings=settings)
    actual_bytes = sum(path.stat().st_size for path in dataset.path.glob("tracks-*/*/*"))
    assert actual_bytes / 2 < estimated_bytes < actual_bytes * 2


def test_calibration_holds_no_score_per_class(tmp_path, empty_home, monkeypatch):
    root = write_mouth_corpus(tmp_path / "takes", takes=1)
    lines = [f"{index * 1500} {index * 1500 + 1500} w{index}" for index in range(300)]
    write_video(root / "ann/take0.mp4", make_noise_frames(0, 450)[:, :8, :8])
    (root / "ann/take0.align").write_text("\n".join(lines), encoding="utf-8")
    shapes = []
    fit = Calibration.fit

    def record_shape(confidence_grid, is_correct):
        shapes.append(confidence_grid.shape)
        return fit(confidence_grid, is_correct)

    monkeypatch.setattr(Calibration, "fit", record_shape)
    dataset = lr.prepare("folder", root, cropped=True, val="cy", test="di")
    lr.train("speaking", dataset, settings=TINY_SETTINGS | {"head.labels": "words"})
    assert max(shapes[0]) < 300


def test_frame_directory_is_listed_once_for_a_table(tmp_path, empty_home, monkeypatch):
    (tmp_path / "takes/talk").mkdir(parents=True)
    for index, frame in enumerate(make_noise_frames(0, 200)):
        cv2.imwrite(tmp_path / f"takes/talk/{index}.png", frame)
    rows = [f"talk,two words,{second},{second + 1}" for second in range(8)]
    (tmp_path / "takes/list.csv").write_text("\n".join(["path,text,start,end", *rows]), "utf-8")
    stat_paths = []
    stat = Path.stat

    def record_stat(path, **options):
        stat_paths.append(path)
        return stat(path, **options)

    monkeypatch.setattr(Path, "stat", record_stat)
    assert len(lr.prepare("folder", tmp_path / "takes", cropped=True).clips) == 8
    assert stat_paths.count(tmp_path / "takes/talk/77.png") == 1
