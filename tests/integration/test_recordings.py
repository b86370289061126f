"""Situations that real recordings bring, through the command line."""

import json
import shutil

import numpy as np
import pysubs2
import pytest
from PIL import Image

import lipread_core as lr
from helpers import make_noise_frames, read_frames, write_video
from lipread_core import LipreadError

SENTENCE = "bin blue at f two now"
CUE = f"1\n00:00:00,900 --> 00:00:02,200\n{SENTENCE}\n"


@pytest.fixture(scope="module")
def recordings(shared_directory):
    return shared_directory / "recordings"


@pytest.fixture(scope="module")
def frames(shared_directory):
    return read_frames(shared_directory / "videos/h264.mp4")


def write_frame_directory(directory, frames):
    directory.mkdir(parents=True)
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(directory / f"{index}.bmp")
    return directory


def make_listener(frames):
    """Return the sentence's silent end, played back and forth, with sensor noise."""
    still = frames[np.abs(np.arange(75) % 8 - 4) - 5].astype(int)
    return (still + np.random.default_rng(0).integers(-3, 4, still.shape)).clip(0, 255).astype("u1")


@pytest.mark.parametrize(
    "name",
    [
        "nod.mp4",
        "cut.mp4",
        "size_change.mkv",
        "cover_track.mkv",
        "../videos/hdr_hlg.mov",
        "../videos/hdr_pq.mp4",
        "../videos/mirror_flag.mp4",
    ],
)
def test_recording_is_read_without_warning(run_cli, recordings, name):
    result = json.loads(run_cli("predict", "grid-sentences", recordings / name, "--json"))
    assert (result["text"], result["warnings"]) == (SENTENCE, [])


def test_joined_streams_are_both_read(recordings):
    spans = lr.predict("grid-sentences", recordings / "joined.mts").spans
    assert " ".join(spans["text"]) == f"{SENTENCE} {SENTENCE}"
    assert spans["start"][::6].tolist() == pytest.approx([0.96, 3.96], abs=0.1)


def test_late_video_has_times_of_player(run_cli, recordings, tmp_path, empty_home):
    run_cli("predict", "grid-sentences", recordings / "late_video.mp4", "--out", tmp_path / "a.srt")
    (cue,) = pysubs2.load(tmp_path / "a.srt")
    assert (cue.text, cue.start, cue.end) == (
        SENTENCE,
        pytest.approx(1960, abs=100),
        pytest.approx(3160, abs=100),
    )

    (directory := tmp_path / "late").mkdir()
    for name in "late_video.mp4", "late_video.srt":
        shutil.copy(recordings / name, directory)
    dataset = lr.prepare("folder", directory)
    predictions = lr.evaluate("grid-sentences", dataset, "all").predictions
    assert predictions["predicted"][0].split()[1:5] == SENTENCE.split()[1:5]


def test_speaker_is_read_unless_face_names_listener(run_cli, recordings):
    command = "predict", "grid-sentences", recordings / "listener_larger.mp4", "--json"
    result = json.loads(run_cli(*command))
    assert result["text"] == SENTENCE
    assert "--face chooses another" in result["warnings"][0]
    assert "hardly moves" in json.loads(run_cli(*command, "--face", "largest"))["warnings"][0]


def test_marked_word_is_read_from_face_that_speaks_at_that_time(frames, tmp_path):
    listener = np.repeat(frames[:1], 75, axis=0)
    left, right = np.concatenate([frames, listener]), np.concatenate([listener, frames])
    path = write_video(tmp_path / "turns.mp4", np.concatenate([left, right], axis=2))
    run = lr.load_run("grid-words")
    for offset, is_on_right in (0, False), (3, True):
        sample = run.load_sample(path, start=offset + 1.18, end=offset + 1.36)
        assert (sample.landmarks[round(25 * offset) + 30, 6, 0] > 360) == is_on_right
        assert run.predict(sample).text == "blue"


def test_missing_frame_numbers_keep_times(recordings):
    prediction = lr.predict("grid-sentences", recordings / "gaps")
    assert prediction.spans["start"][0] == pytest.approx(0.96, abs=0.1)
    assert "6–20" in prediction.warnings[0]


def test_fps_sets_rate_of_frame_directory(run_cli, frames, tmp_path):
    directory = write_frame_directory(tmp_path / "frames", np.repeat(frames, 2, axis=0))
    result = json.loads(run_cli("predict", "grid-sentences", directory, "--fps", 50, "--json"))
    assert (result["text"], result["warnings"]) == (SENTENCE, [])
    assert "25 fps was assumed" in " ".join(lr.predict("grid-sentences", directory).warnings)


def test_prepare_applies_fps_only_to_frame_directories(run_cli, tmp_path, empty_home):
    root = tmp_path / "takes"
    write_video(root / "no/video.mp4", make_noise_frames(0))
    with pytest.raises(LipreadError, match="have their own timestamps"):
        lr.prepare("folder", root, cropped=True, fps=50)

    write_frame_directory(root / "yes/frames", make_noise_frames(1, frames=60))
    output = run_cli("prepare", "folder", root, "--cropped")
    assert "1 of 2 recordings have no timestamps, so 25 fps was assumed: --fps" in output
    output = run_cli("prepare", "folder", root, "--cropped", "--fps", 50, "--overwrite")
    assert "assumed" not in output
    assert lr.load_dataset("takes").clips["frames"].tolist() == [30, 30]


def test_prepare_drops_unusable_clips_and_counts_repairs(frames, recordings, tmp_path, empty_home):
    grey_start = frames.copy()
    grey_start[:10] = 128
    off_face = frames.copy()
    off_face[25:] = np.roll(frames[25:], 120, axis=1)  # The mouth leaves the picture.
    off_face[25:, :120] = 0
    videos = {
        "grey": grey_start,
        "frozen": np.repeat(frames[:1], 75, axis=0),
        "off-face": off_face,
        "voice-over": make_listener(frames),
    }
    root = tmp_path / "talks"
    for name, video in videos.items():
        write_video(root / f"{name}.mp4", video)
    for name in "cut", "listener_larger":
        shutil.copy(recordings / f"{name}.mp4", root)
    for video_path in list(root.glob("*.mp4")):
        cue = CUE.replace("00,900", "00,000") if video_path.stem == "grey" else CUE
        video_path.with_suffix(".srt").write_text(cue, encoding="utf-8")

    dataset = lr.prepare("folder", root)

    assert dict(dataset.dropped[["id", "code"]].to_numpy()) == {
        "frozen@0.90": "frozen",
        "off-face@0.90": "no_face",
        "voice-over@0.90": "not_speaking",
    }
    assert "No visible face is speaking" in repr(dataset)
    for fault in "a start without a face", "a cut", "several faces":
        assert f"Repaired 1 clip with {fault}" in repr(dataset)
    assert repr(lr.prepare("folder", root)) == repr(dataset)

    dataset = lr.prepare("folder", root, face="largest", overwrite=True)
    reasons = dict(dataset.dropped[["id", "reason"]].to_numpy())
    assert "listener_larger@0.90" in reasons


def test_word_over_frozen_frames_is_dropped(tmp_path, empty_home):
    root = tmp_path / "talks"
    for name, word_times in ("moving", "0 15000"), ("frozen", "30000 45000"):
        frames = make_noise_frames(len(name), frames=50)
        frames[25:] = frames[25]
        write_video(root / f"{name}.mp4", frames)
        (root / f"{name}.align").write_text(f"{word_times} yes\n", encoding="utf-8")
    dataset = lr.prepare("folder", root, cropped=True)
    assert dataset.dropped[["id", "code"]].to_numpy().tolist() == [["frozen", "frozen"]]
