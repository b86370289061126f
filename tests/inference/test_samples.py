import pytest

from helpers import make_noise_frames, read_frames, write_video
from lipread_core.checkpoints.config import load_config
from lipread_core.inference import samples
from lipread_core.utils.errors import NoFaceError, VideoTooLongError


def test_word_without_face_raises_no_face_error(shared_directory, tmp_path):
    frames = read_frames(shared_directory / "videos/h264.mp4")
    frames[25:] = 0
    video = write_video(tmp_path / "occluded.mp4", frames)
    with pytest.raises(NoFaceError, match="while the word is said"):
        samples.load_video_sample(
            video,
            load_config("words"),
            2,
            2.4,
            options=samples.VideoOptions(cropped=False),
            max_frames=58,
        )


def test_max_frames_is_inclusive(tmp_path):
    video = write_video(tmp_path / "mouth.mp4", make_noise_frames(0, frames=30))
    arguments = video, load_config("sentences"), None, None
    assert (
        len(
            samples.load_video_sample(
                *arguments, options=samples.VideoOptions(cropped=True), max_frames=30
            ).track
        )
        == 30
    )
    with pytest.raises(VideoTooLongError, match="`start` and `end`"):
        samples.load_video_sample(
            *arguments, options=samples.VideoOptions(cropped=True), max_frames=29
        )


@pytest.mark.parametrize(
    ("preset", "start", "end", "expected_call_count"),
    [("words", None, None, 1), ("words", 0.2, 0.6, 0), ("sentences", None, None, 0)],
)
def test_word_centre_is_estimated_only_for_untimed_word(
    tmp_path, monkeypatch, preset, start, end, expected_call_count
):
    calls = []

    def record_call(track):
        calls.append(track)
        return len(track) / 2

    monkeypatch.setattr(samples, "find_word_centre", record_call)
    video = write_video(tmp_path / "mouth.mp4", make_noise_frames(0))
    samples.load_video_sample(
        video,
        load_config(preset),
        start,
        end,
        options=samples.VideoOptions(cropped=True),
        max_frames=58,
    )
    assert len(calls) == expected_call_count
