"""The features and gates that `inside` returns, and its sampling of clips."""

import numpy as np
import pytest

import lipread_core as lr
from helpers import make_noise_frames, write_mouth_corpus, write_video
from lipread_core.utils.errors import LipreadError


def test_inhibited_features_equal_gated_backend_features(tiny_run):
    embeddings = tiny_run.inside(beside=["drawn-en"], split="train")
    expected = embeddings.features["back end"] * embeddings.gates
    assert np.array_equal(embeddings.features["after inhibition"], expected)
    assert 0 < embeddings.closing_rates["closed"].mean() < 1
    assert set(embeddings.map("front end")["language"]) == {"ro", "en"}


def test_inside_reports_sampling_and_can_use_all_clips(tiny_run, tmp_path, empty_home):
    directory = write_mouth_corpus(tmp_path / "takes", takes=1)
    # 310 test examples: five videos of 62 words each.
    words = ["sì", "no"] * 31
    alignment = "".join(f"{2000 * i} {2000 * i + 2000} {word}\n" for i, word in enumerate(words))
    for index in range(5):
        video = write_video(directory / f"di/take{index}.mp4", make_noise_frames(index, frames=124))
        video.with_suffix(".align").write_text(alignment, encoding="utf-8")
    dataset = lr.prepare("folder", directory, cropped=True, val="cy", test="di")

    assert "300 of 310 clips" in repr(tiny_run.inside(dataset))
    assert len(tiny_run.inside(dataset, max_clips=7).clips) == 7
    assert len(tiny_run.inside(dataset, max_clips=None).features["back end"]) == 310
    with pytest.raises(LipreadError, match="max_clips=0"):
        tiny_run.inside(dataset, max_clips=0)


def test_inside_accepts_test_only_dataset(tiny_run, tmp_path, empty_home):
    rows = ["path,word,split"]
    for index, word in enumerate(["yes", "no", "yes"]):
        write_video(tmp_path / f"{index}.mp4", make_noise_frames(index))
        rows.append(f"{index}.mp4,{word},test")
    (tmp_path / "clips.csv").write_text("\n".join(rows), encoding="utf-8")
    dataset = lr.prepare("folder", tmp_path / "clips.csv", cropped=True)
    assert sorted(tiny_run.inside(dataset).clips["word"]) == ["no", "yes", "yes"]
