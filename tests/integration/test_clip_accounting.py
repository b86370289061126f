"""Preparation keeps every clip and word, or reports why it does not."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest

import lipread_core as lr
from helpers import make_noise_frames, write_video
from lipread_core import LipreadError

pytestmark = pytest.mark.usefixtures("empty_home")


def write_takes(root, words=("hello", "bye"), take_count=3):
    for word_index, word in enumerate(words):
        for take_index in range(take_count):
            write_video(
                root / word / f"{take_index}.mp4", make_noise_frames([word_index, take_index])
            )
    return root


def test_teach_keeps_words_that_one_speaker_says(tmp_path):
    for speaker_index, speaker in enumerate(["ann", "bo", "cy", "di"]):
        for word_index, word in enumerate(["yes", "no", f"{speaker}s"]):
            for take_index in range(3):
                frames = make_noise_frames([speaker_index, word_index, take_index], 12)
                write_video(tmp_path / f"takes/{speaker}/{word}/{take_index}.mp4", frames)
    run = lr.teach(tmp_path / "takes", cropped=True, settings={"epochs": 1})
    assert run.words == ["anns", "bos", "cys", "dis", "no", "yes"]
    by_speaker = lr.prepare("folder", tmp_path / "takes", cropped=True, name="by-speaker")
    assert "not classes" in repr(by_speaker)


def test_saved_outputs_are_not_read_as_data(tmp_path):
    root = write_takes(tmp_path / "takes")
    explanation = lr.explain("drawn-words", root / "hello/0.mp4", cropped=True, method="saliency")
    explanation.prediction.save(root / "hello/0.srt")
    explanation.save(root / "hello/why.mp4")
    dataset = lr.prepare("folder", root, cropped=True)
    assert dataset.vocabulary == ["bye", "hello"] and len(dataset.clips) == 6
    assert dataset.dropped["id"].tolist() == ["hello/0.srt", "hello/why.mp4"]


def test_stray_transcript_among_word_directories_is_refused(tmp_path):
    root = write_takes(tmp_path / "takes")
    (root / "hello/0.srt").write_text("1\n00:00:00,200 --> 00:00:00,600\nhi\n", encoding="utf-8")
    with pytest.raises(LipreadError, match=r"Only 1 of 6 videos .* hello/0\.srt"):
        lr.prepare("folder", root, cropped=True)


def test_prepare_reads_or_lists_every_possible_clip(tmp_path):
    root = write_takes(tmp_path / "takes", ["hello"])
    for index, suffix in enumerate([".ts", ".mxf", ".MOD", ".xyz"]):
        write_video(root / "hello/source.mp4", make_noise_frames(index + 10)).rename(
            root / f"hello/v{index}{suffix}"
        )
    (root / "hello/short").mkdir()
    for index, frame in enumerate(make_noise_frames(0, 4)):
        cv2.imwrite(root / f"hello/short/{index}.png", frame)
    write_video(root / "hello/black.mp4", np.zeros((30, 16, 32), np.uint8))
    (root / "hello/notes.txt").write_text("Recorded at home.", encoding="utf-8")
    dataset = lr.prepare("folder", root, cropped=True)
    assert {"hello/v0", "hello/v1", "hello/v2"} < set(dataset.clips["id"])
    reasons = dict(dataset.dropped[["id", "reason"]].to_numpy())
    assert reasons.keys() == {"hello/short", "hello/v3.xyz", "hello/black"}
    assert "4 images" in reasons["hello/short"] and "blank" in reasons["hello/black"]


def test_words_option_keeps_a_class_with_a_space(tmp_path):
    root = write_takes(tmp_path / "takes", ["thank you", "yes", "no"])
    arguments = ["prepare", "folder", root, "--cropped", "--words", "Thank you, yes"]
    output = subprocess.check_output([sys.executable, "-m", "lipread_core", *arguments], text=True)
    assert "2 word classes (thank_you, yes)" in output
    assert len(lr.load_dataset("takes").examples("thank you")) == 3


def test_dataset_of_test_clips_counts_its_words(tmp_path):
    write_takes(tmp_path / "takes/test")
    dataset = lr.prepare("folder", tmp_path / "takes", cropped=True)
    assert dataset.summary().loc["test", "words"] == 6
    metadata = json.loads((dataset.path / "dataset.json").read_bytes())
    assert metadata["vocabulary"] == ["bye", "hello"]
