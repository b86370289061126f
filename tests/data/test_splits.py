import shutil

import pytest

import lipread_core as lr
from helpers import write_mouth_corpus


@pytest.fixture
def source_directory(tmp_path, empty_home):
    return write_mouth_corpus(tmp_path / "my takes")


def test_default_split_is_speaker_disjoint(source_directory):
    clips = lr.prepare("folder", source_directory, cropped=True).clips
    assert set(clips["split"]) == {"train", "val", "test"}
    assert (clips.groupby("speaker")["split"].nunique() == 1).all()


def test_named_speakers_set_splits_and_vocabulary_uses_only_train(source_directory):
    (source_directory / "di/take0.align").write_text("5000 15000 secret", encoding="utf-8")
    dataset = lr.prepare("folder", source_directory, cropped=True, val="cy", test="di")
    assert dict(dataset.clips[["speaker", "split"]].to_numpy()) == {
        "ann": "train",
        "bo": "train",
        "cy": "val",
        "di": "test",
    }
    assert dataset.vocabulary == ["no", "sì"]


def test_identical_video_in_two_splits_is_reported(source_directory):
    shutil.copy(source_directory / "ann/take0.mp4", source_directory / "di/take0.mp4")
    assert "1 identical video" in repr(
        lr.prepare("folder", source_directory, cropped=True, val="cy", test="di")
    )


@pytest.mark.parametrize("val", ["", "ann"])
def test_declared_test_split_is_kept_and_validation_comes_from_train(tmp_path, empty_home, val):
    write_mouth_corpus(tmp_path / "set/train", takes=1)
    write_mouth_corpus(tmp_path / "set/Test", ["ed"], takes=1)
    clips = lr.prepare("folder", tmp_path / "set", cropped=True, val=val).clips
    assert clips.loc[clips["split"] == "test", "speaker"].tolist() == ["ed"]
    assert clips["split"].value_counts().to_dict() == {"train": 3, "val": 1, "test": 1}
