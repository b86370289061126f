"""`predict` on video files of any encoding, and its warnings and limits."""

import pytest

import lipread_core as lr
from helpers import REFERENCE_VARIANTS, make_noise_frames, read_frames, write_video
from lipread_core.utils import limits
from lipread_core.utils.errors import LipreadError

EXPECTED_WORDS = ["bin", "blue", "at", "f", "two", "now"]


@pytest.fixture(scope="module")
def sentence_run():
    return lr.load_run("grid-sentences")


@pytest.mark.parametrize("video_name", REFERENCE_VARIANTS)
def test_prediction_is_robust_to_encoding(shared_directory, sentence_run, video_name):
    words = sentence_run.predict(shared_directory / "videos" / video_name).text.split()
    pairs = zip(words, EXPECTED_WORDS, strict=True)
    assert sum(word != expected for word, expected in pairs) <= 1


@pytest.mark.parametrize("run_name", ["grid-words", "grid-sentences", "grid-speaking"])
def test_out_of_distribution_video_gets_warning(shared_directory, tmp_path, run_name):
    run = lr.load_run(run_name)
    times = (1.18, 1.36) if run_name == "grid-words" else ()
    known_speaker = shared_directory / "videos/h264.mp4"
    still_video = write_video(tmp_path / "still.mp4", read_frames(known_speaker)[[30] * 75])
    noise_video = write_video(tmp_path / "noise.mp4", make_noise_frames(0, 75, 96, 96))
    unknown_speaker = next((shared_directory / "corpora/grid-as-published/s26").glob("*.mpg"))
    reasons = {still_video: "hardly moves", noise_video: "unlike", unknown_speaker: "unlike"}
    for video, reason in reasons.items():
        (warning,) = run.predict(video, *times, cropped=video == noise_video).warnings
        assert reason in warning and "grid (1 speaker, 51 words)" in warning
    assert not run.predict(known_speaker, *times).warnings


def test_video_beyond_limit_is_refused(tmp_path):
    frames = make_noise_frames(0, 1, 16, limits.MAX_FRAME_SIDE_PIXELS + 16)
    with pytest.raises(LipreadError, match="8192"):
        lr.predict("grid-speaking", write_video(tmp_path / "wide.mp4", frames))

    timestamps = [0, 3_600_000 * (limits.MAX_VIDEO_HOURS + 1)]
    with pytest.raises(LipreadError, match="12 hours"):
        lr.predict(
            "grid-speaking", write_video(tmp_path / "long.mkv", make_noise_frames(0, 2), timestamps)
        )

    timestamps = [0, 60_000 * (limits.MAX_CLIP_MINUTES + 1)]
    write_video(tmp_path / "words/yes/long.mkv", make_noise_frames(0, 2), timestamps)
    with pytest.raises(LipreadError, match="10 minutes"):
        lr.prepare("folder", tmp_path / "words", cropped=True)


def test_subtitle_of_marked_word_has_its_times(shared_directory):
    prediction = lr.predict("grid-words", shared_directory / "videos/h264.mp4", start=1.2, end=1.4)
    expected = [b"1", b"00:00:01,200", b"-->", b"00:00:01,400", b"blue"]
    assert prediction.export("srt").split() == expected
