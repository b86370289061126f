"""File, dataset and run names in any encoding or script."""

import json
import os

import pytest

import lipread_core as lr
from conftest import TINY_SETTINGS
from helpers import make_noise_frames, write_mouth_corpus, write_video


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX file names")
def test_latin1_file_names_are_prepared_and_read(tmp_path, empty_home):
    root = tmp_path / os.fsdecode(b"donn\xe9es")
    names = [b"Jos\xe9/yes/\xe9t\xe9.mp4", b"bo/yes/1.mp4", b"bo/caf\xe9/1.mp4"]
    for index, name in enumerate(names):
        (root / os.fsdecode(name)).parent.mkdir(parents=True)
        write_video(tmp_path / "take.mp4", make_noise_frames(index)).rename(
            root / os.fsdecode(name)
        )
    (root / os.fsdecode(b"bo/yes/vid\xe9.mp4")).touch()
    lr.prepare("folder", root, name="latin", cropped=True)
    dataset = lr.load_dataset("latin")
    assert dataset.clips["id"].tolist() == [r"Jos\xe9/yes/\xe9t\xe9", "bo/yes/1"]
    assert "UTF-8" in dataset.dropped["reason"][0]
    assert "empty" in dataset.dropped["reason"][1]
    assert len(list(dataset.open_source(0).iter_frames())) == 30
    prediction = lr.predict("drawn-words", root / os.fsdecode(names[0]), cropped=True)
    assert json.loads(prediction.export("json"))["text"] == prediction.text


@pytest.mark.parametrize("name", ["हिंदी", "தமிழ்", "می‌خواهم"])
def test_dataset_and_run_names_in_any_script(tmp_path, empty_home, name):
    root = write_mouth_corpus(tmp_path / name, takes=1)
    assert lr.prepare("folder", root, cropped=True).name == name
    assert lr.train("words", name, name=name, settings=TINY_SETTINGS).name in set(lr.list()["name"])
