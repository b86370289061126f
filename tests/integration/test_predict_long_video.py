"""`predict` on video that is longer than a model reads at once."""

import json
import weakref

import numpy as np
import pysubs2
import pytest

import lipread_core as lr
from conftest import TINY_SETTINGS
from helpers import make_noise_frames, read_frames, write_video
from lipread_core.corpora.align_files import read_align_words
from lipread_core.data.examples import Word
from lipread_core.inference import long_video
from lipread_core.inference.samples import VideoOptions
from lipread_core.models.heads.base import DecodeResult
from lipread_core.tasks.segmentation import find_word_segments
from lipread_core.utils.errors import LipreadError
from lipread_core.video import mouth_tracks
from lipread_core.video.decoding import open_video_source


@pytest.fixture(scope="module")
def recording(shared_directory, tmp_path_factory):
    """A video of five sentences, its words, and the time of each word's centre.

    Two seconds without a face follow the second sentence.
    """
    frames = []
    words = []
    centre_times = []
    for index, path in enumerate(sorted((shared_directory / "corpora/grid/s1").iterdir())[::180]):
        alignment_path = shared_directory / f"corpora/grid/alignments/s1/{path.stem}.align"
        for word, start, end in read_align_words(alignment_path):
            words.append(word)
            centre_times.append(len(frames) / 25 + (start + end) / 2)
        frames.extend(read_frames(path))
        if index == 1:
            frames.extend(np.zeros((50, 288, 360, 3), np.uint8))
    video = write_video(tmp_path_factory.mktemp("recording") / "talk.mp4", frames)
    return video, words, centre_times


@pytest.mark.parametrize("run_name", ["grid-sentences", "grid-words"])
def test_words_are_predicted_at_their_times(recording, run_name, tmp_path):
    video, words, centre_times = recording
    prediction = lr.predict(run_name, video)
    spans = list(prediction.spans.itertuples())
    is_detected = [
        any(span.text == word and span.start <= time <= span.end for span in spans)
        for word, time in zip(words, centre_times, strict=True)
    ]
    assert np.mean(is_detected) >= 0.85 and abs(len(spans) - 30) <= 2
    assert any("No face" in warning and "6.0–8.0 s." in warning for warning in prediction.warnings)
    for suffix in "srt", "vtt":
        cues = pysubs2.load(str(prediction.save(tmp_path / f"talk.{suffix}")))
        assert len(cues) == 5 and " ".join(cue.text for cue in cues) == prediction.text
        assert cues[2].start / 1000 == pytest.approx(centre_times[12], abs=0.35)
    assert json.loads(prediction.export("json"))["spans"][0]["text"] == spans[0].text


def test_segment_times_are_relative_to_whole_video(recording):
    video, _, _ = recording
    run = lr.load_run("grid-sentences")
    expected = run.predict(video).spans["start"][12:].tolist()
    assert run.predict(video, 8, 17).spans["start"].tolist() == pytest.approx(expected, abs=0.1)


def test_speech_span_continues_across_blocks(recording, monkeypatch):
    video, _, centre_times = recording
    run = lr.load_run("grid-speaking")
    expected = run.predict(video).spans[["start", "end"]].to_numpy()
    monkeypatch.setattr(long_video, "BLOCK_FRAMES", 155)  # It ends within the second sentence.
    prediction = long_video.predict_long_video(
        run.model, open_video_source(video), VideoOptions(cropped=False), 0, 750
    )
    spans = prediction.spans[["start", "end"]].to_numpy()
    assert len(spans) == 5 and len(prediction.timeline) == 425
    # Only the sentences that are far from the frames without a face are comparable.
    assert spans[[0, 3, 4]] == pytest.approx(expected[[0, -2, -1]], abs=0.1)
    assert spans[1, 0] < centre_times[6] and spans[1, 1] > centre_times[10]


def test_frames_in_memory_are_bounded(tmp_path, monkeypatch):
    frame_references = []
    live_frame_counts = []
    pad_to_square = mouth_tracks.pad_to_square

    def pad_and_count(frame):
        padded_frame = pad_to_square(frame)
        frame_references.append(weakref.ref(padded_frame))
        live_frame_counts.append(sum(reference() is not None for reference in frame_references))
        return padded_frame

    monkeypatch.setattr(mouth_tracks, "pad_to_square", pad_and_count)
    lr.predict(
        "grid-sentences",
        write_video(tmp_path / "long.mp4", make_noise_frames(0, 2000)),
        cropped=True,
    )
    assert len(live_frame_counts) >= 2000 and max(live_frame_counts) < 900


def test_isolated_word_model_requires_pauses_between_words(tmp_path):
    for index in range(6):
        write_video(tmp_path / f"takes/{'ab'[index % 2]}/{index}.mp4", make_noise_frames(index))
    dataset = lr.prepare("folder", tmp_path / "takes", name="ab", cropped=True)
    run = lr.train("words", dataset, settings=TINY_SETTINGS)
    frames = np.repeat(make_noise_frames(0, 1), 400, axis=0)
    frames[50:65] = make_noise_frames(1, 15)
    frames[240:260] = make_noise_frames(2, 20)
    spans = run.predict(write_video(tmp_path / "two.mp4", frames), cropped=True).spans
    centre_frames = 25 * (spans["start"] + spans["end"]) / 2
    assert centre_frames.tolist() == pytest.approx([58, 250], abs=3)
    with pytest.raises(LipreadError, match="pauses between"):
        run.predict(
            write_video(tmp_path / "continuous.mp4", make_noise_frames(0, 200)), cropped=True
        )


def test_single_outlier_frame_does_not_split_word():
    labels = [0, 0, 0, 1, 1, 2, 1, 1, 2, 2, 2, 2, 0, 0, 0]
    log_probs = np.log(np.eye(3)[labels] * 0.5 + 0.5 / 3)
    assert find_word_segments(log_probs) == [(1, (3, 8)), (2, (8, 12))]


def test_continuous_speech_is_decoded_without_gap_or_overlap(task_runs, tmp_path, monkeypatch):
    def decode_as_one_word(model, batch, **options):
        return [DecodeResult([("w", 1)], spans=[(Word("w", 0, batch.frames.shape[1]), 1)])]

    model = lr.load_run(task_runs["sentences"].name).model
    model.aux_losses.clear()  # Without a frame head, motion decides where the speech is.
    monkeypatch.setattr(long_video, "decode_batch", decode_as_one_word)
    source = open_video_source(write_video(tmp_path / "continuous.mp4", make_noise_frames(0, 900)))
    prediction = long_video.predict_long_video(model, source, VideoOptions(cropped=True), 0, 100)
    words = [word for word, _ in prediction.result.spans]
    assert [word.end for word in words] == [word.start for word in words[1:]] + [900]
    assert words[0].start == 0 and max(word.end - word.start for word in words) <= 100
