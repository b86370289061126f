"""A word's window and frame labels are right where the data gives few or no word times."""

import numpy as np
import pandas as pd
import pytest
import torch

import lipread_core as lr
from conftest import TINY_SETTINGS
from helpers import make_noise_frames, write_video
from lipread_core import LipreadError
from lipread_core.models.heads.frames import FramesHead


@pytest.fixture
def lrw(tmp_path, empty_home):
    for word_index, word in enumerate(["ABOUT", "ABOVE"]):
        for index, split in enumerate(["train", "train", "val", "test"]):
            path = tmp_path / f"lrw/{word}/{split}/{word}_{index}.mp4"
            write_video(path, make_noise_frames([word_index, index], 29))
            path.with_suffix(".txt").write_text("Duration: 0.36 seconds\n", encoding="utf-8")
    return lr.prepare("lrw", tmp_path / "lrw", cropped=True)


def test_window_is_centred_in_continuous_speech(shared_directory, tmp_path, empty_home):
    clips = (
        pd.read_csv(shared_directory / "corpora/arabic/clips.csv").query("split == 'val'").head(40)
    )
    clips["path"] = [shared_directory / "corpora/arabic" / path for path in clips["path"]]
    clips.assign(split="train").to_csv(tmp_path / "news.csv", index=False)
    dataset = lr.prepare("folder", tmp_path / "news.csv")
    offsets = 25 * dataset.words["start"] - dataset.clips["frames"] / 2
    assert (offsets.abs() < 1).mean() >= 0.9


@pytest.mark.parametrize(("frame_count", "start"), [(28, 2), (28, 16), (50, 5)])
def test_window_follows_word_between_pauses(tmp_path, empty_home, frame_count, start):
    frames = np.repeat(make_noise_frames(0, 1), frame_count, axis=0)
    frames[start : start + 9] = make_noise_frames(1, 9)
    write_video(tmp_path / "takes/yes/0.mp4", frames)
    dataset = lr.prepare("folder", tmp_path / "takes", cropped=True)
    assert 25 * dataset.words["start"][0] == pytest.approx(start + 4.5, abs=1.5)


def test_frame_loss_ignores_speech_around_lrw_word(lrw, monkeypatch):
    gradients = []
    compute_loss = FramesHead.compute_loss

    def record_gradient(head, features, batch):
        detached = features.detach().requires_grad_()
        gradients.extend(torch.autograd.grad(compute_loss(head, detached, batch), detached)[0])
        return compute_loss(head, features, batch)

    monkeypatch.setattr(FramesHead, "compute_loss", record_gradient)
    lr.train("words", lrw, settings=TINY_SETTINGS | {"augment": {}})
    trained_frames = [gradient.any(dim=1).nonzero().ravel().tolist() for gradient in gradients]
    assert trained_frames == [list(range(10, 19))] * 4


def test_speaking_task_refuses_clips_with_one_timed_word(lrw):
    with pytest.raises(LipreadError, match="every word is timed"):
        lr.train("speaking", lrw, settings=TINY_SETTINGS)


def test_model_without_silence_labels_reads_no_word_in_still_video(lrw, tmp_path):
    frames = np.repeat(make_noise_frames(0, 1), 200, axis=0)
    frames[120:135] = make_noise_frames(1, 15)
    run = lr.train("words", lrw, settings=TINY_SETTINGS)
    spans = run.predict(write_video(tmp_path / "long.mp4", frames), cropped=True).spans
    assert len(spans) and spans["start"].min() > 4.4 and spans["end"].max() < 5.8


def test_missing_boundaries_are_estimated_from_training_words(lrw, tmp_path):
    run = lr.train("words", lrw, settings=TINY_SETTINGS | {"augment.hide_boundaries": 0})
    video = tmp_path / "lrw/ABOUT/test/ABOUT_3.mp4"
    unmarked = run.predict(video, cropped=True)
    assert unmarked.confidence == run.predict(video, 0.4, 0.76, cropped=True).confidence
    assert any("0.36 s word" in warning for warning in unmarked.warnings)
