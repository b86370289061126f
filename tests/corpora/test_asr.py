import shutil

import av
import numpy as np
import pytest

import lipread_core as lr
from conftest import require_resource
from lipread_core.corpora import asr
from lipread_core.corpora.align_files import read_align_words
from lipread_core.utils.csv_io import read_table
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.pretrained import load_tokenizer
from lipread_core.video.audio import SAMPLE_RATE, read_audio

WHISPER = "openai/whisper-tiny"
ALIGNER = "facebook/wav2vec2-base-960h"


@pytest.mark.parametrize("aligner", [ALIGNER, None])
def test_transcribed_word_times_match_grid_alignments(
    shared_directory, tmp_path, empty_home, monkeypatch, aligner
):
    try:
        load_tokenizer(WHISPER)
    except LipreadError:
        require_resource(False, "pretrained models from Hugging Face")
    speaker_directory = tmp_path / "talks/ann"
    speaker_directory.mkdir(parents=True)
    for video in sorted((shared_directory / "corpora/grid/s1").iterdir())[::220]:
        shutil.copy(video, speaker_directory)
    shutil.copy(shared_directory / "videos/anim.gif", speaker_directory)
    options = {"transcribe": True, "whisper": WHISPER, "aligner": aligner, "language": "en"}
    dataset = lr.prepare("folder", speaker_directory.parent, **options)
    errors = []
    for word in dataset.words.itertuples():
        stem = dataset.clips["id"][word.row].removeprefix("ann/")
        reference_words = read_align_words(
            shared_directory / f"corpora/grid/alignments/s1/{stem}.align"
        )
        errors += [
            abs(end - word.end) for reference, _, end in reference_words if reference == word.word
        ]
    assert len(errors) >= 8 and np.median(errors) < (0.06 if aligner else 0.15)
    assert read_table(dataset.path / "dropped.csv")["code"].tolist() == ["unreadable_audio"]
    assert "whisper-tiny" in repr(dataset)
    # The second call must use the cache.
    monkeypatch.setattr(asr.SpeechRecognizer, "transcribe_audio", None)
    assert (
        lr.prepare("folder", speaker_directory.parent, **options).fingerprint == dataset.fingerprint
    )


@pytest.mark.parametrize(("video_delay", "audio_delay"), [(0, 0), (0, 1), (1, 0)])
def test_read_audio_is_timed_from_start_of_playback(tmp_path, video_delay, audio_delay):
    samples = np.zeros((1, 20 * 8000), np.int16)
    samples[0, 15 * 8000 :][:400] = 20_000
    with av.open(tmp_path / "click.mkv", "w") as container:
        video = container.add_stream("libx264", 25, width=16, height=16)
        audio = container.add_stream("pcm_s16le", 8000, layout="mono")
        for second in range(20):
            video_frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            audio_frame = av.AudioFrame.from_ndarray(
                samples[:, 8000 * second :][:, :8000].copy(), layout="mono"
            )
            video_frame.pts, audio_frame.pts, audio_frame.rate = (
                25 * (second + video_delay),
                8000 * (second + audio_delay),
                8000,
            )
            container.mux([*video.encode(video_frame), *audio.encode(audio_frame)])
        container.mux(video.encode())
    for start in 0, 12:
        click_time = (
            start + (read_audio(tmp_path / "click.mkv", start) > 0.3).argmax() / SAMPLE_RATE
        )
        assert click_time == pytest.approx(15 + audio_delay, abs=0.01)


def test_split_audio_splits_at_pauses_and_skips_silence():
    audio = np.random.default_rng(0).normal(0, 0.1, 100 * SAMPLE_RATE)
    audio[20 * SAMPLE_RATE : 21 * SAMPLE_RATE] = audio[40 * SAMPLE_RATE :] = 0
    (_, first), (start, second) = asr.split_audio(audio)
    assert len(first) == start
    assert 20 < start / SAMPLE_RATE < 21
    assert 40 <= (start + len(second)) / SAMPLE_RATE < 41
