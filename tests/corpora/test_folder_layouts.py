"""`prepare folder` on directories of words, crops and unlabelled video."""

import unicodedata

import cv2
import numpy as np
import pytest
from corpus_fixtures import write_files

import lipread_core as lr
from conftest import TINY_SETTINGS
from helpers import make_noise_frames, write_video
from lipread_core.corpora.folder import read_directory
from lipread_core.utils.errors import LipreadError


@pytest.fixture
def root(tmp_path, empty_home):
    return tmp_path / "corpus"


@pytest.mark.parametrize(
    "layout", ["{word}", "{split}/{word}", "{word}/{split}", "{speaker}/{word}"]
)
def test_directory_per_word(root, layout):
    words = ["train", "नमस्ते", "شكرا", "școală", "thank you", "=1+1"]
    for word_index, word in enumerate(words):
        for take_index, split in enumerate(["train", "Train", "val", "test"]):
            name = unicodedata.normalize("NFD" if take_index else "NFC", word)
            directory = root / layout.format(word=name, split=split, speaker=f"p{take_index}")
            write_video(
                directory / f"{take_index}.mp4", make_noise_frames([word_index, take_index], 8)
            )
    dataset = lr.prepare("folder", root, cropped=True)
    assert dataset.vocabulary == sorted(word.replace(" ", "_") for word in words)
    assert dataset.classes.to_numpy().tolist() == [[2, 1, 1]] * len(words)
    manifest = (dataset.path / "manifest.csv").read_text("utf-8")
    assert "\n=" not in manifest and ",=" not in manifest  # No cell is a spreadsheet formula.


def test_npz_and_image_sequence_give_same_track_as_video(root):
    frames = make_noise_frames(0, 12, 96, 96)
    directory = root / "yes/train"
    write_video(directory / "video.mp4", frames)
    np.savez_compressed(directory / "grey.npz", data=frames)
    np.savez(directory / "colour.npz", data=np.stack([frames] * 3, axis=3).astype(float))
    np.savez(directory / "unit.npz", data=frames / 255)
    np.savez(directory / "pickled.npz", data=np.array([{}]))
    (directory / "frames").mkdir()
    for index, frame in enumerate(frames):
        cv2.imwrite(directory / f"frames/{index}.png", frame)
    dataset = lr.prepare("folder", root, cropped=True)
    assert len(dataset.clips) == 4
    assert all(np.array_equal(dataset.read_track(row), frames) for row in range(4))
    assert ["0 to 255" in reason for reason in dataset.dropped["reason"]] == [False, True]
    npz_prediction = lr.predict("drawn-words", directory / "grey.npz")
    video_prediction = lr.predict("drawn-words", directory / "video.mp4", cropped=True)
    assert npz_prediction.alternatives.equals(video_prediction.alternatives)


def test_auto_avsr_layout(root):
    for split, subset in ("train", "trainval"), ("test", "test"):
        video_path = f"lrs3_video_seg16s/{subset}/abc/1.mp4"
        write_video(root / "lrs3" / video_path, make_noise_frames(len(split)))
        files = {
            f"lrs3/lrs3_text_seg16s/{subset}/abc/1.txt": f"IT'S {split}",
            f"labels/lrs3_{split}_transcript_lengths_seg16s.csv": f"lrs3,{video_path},30,4 9\n",
        }
        write_files(root, files)
    texts = dict(lr.prepare("folder", root).clips[["split", "text"]].to_numpy())
    assert texts == {"train": "it's train", "test": "it's test"}


def test_unlabelled_video_trains_as_support(root, drawn_dataset):
    write_video(root / "ann/talk.mp4", make_noise_frames(0, 500))
    support = lr.prepare("folder", root, cropped=True, unlabelled=True)
    rows = support.clips[["text", "speaker", "split"]].to_numpy().tolist()
    assert rows == [["", "ann", "train"]] * 3
    assert support.clips["frames"].sum() == 500
    run = lr.train(
        "words", drawn_dataset, support=[support], settings=TINY_SETTINGS | {"adapt.width": 4}
    )
    assert run.history["language_loss"].notna().all()


def test_word_in_take_is_located_by_motion(root):
    frames = np.repeat(make_noise_frames(0, 1), 80, axis=0)
    frames[55:67] = make_noise_frames(1, 12)
    frames[0] = 0  # A camera's first frame is often black.
    write_video(root / "yes/late.mp4", frames)
    dataset = lr.prepare("folder", root, cropped=True)
    assert dataset.words["start"][0] * 25 == pytest.approx(61, abs=1.5)


@pytest.mark.parametrize(
    ("file_names", "cause"),
    [
        (["train/yes/1.mp4", "holdout/yes/2.mp4"], "name them train, val and test"),
        (["ann/1.mp4", "bo/2.mp4", "subs/1.srt"], "no video of the same name"),
    ],
)
def test_ambiguous_layout_is_refused(root, file_names, cause):
    write_files(root, dict.fromkeys(file_names, ""))
    with pytest.raises(LipreadError, match=cause):
        list(read_directory(root))
