"""`prepare folder` on videos with transcript files."""

import json
import unicodedata

import pytest
from folder_samples import TABLE, TRANSCRIPTS, deterministic
from hypothesis import given
from hypothesis import strategies as st

import lipread_core as lr
from helpers import make_noise_frames, write_video
from lipread_core.corpora.folder import read_directory
from lipread_core.corpora.transcripts import TRANSCRIPT_READERS
from lipread_core.utils.errors import LipreadError
from lipread_core.video.mouth_tracks import pad_to_square


@pytest.fixture
def root(tmp_path, empty_home):
    return tmp_path / "corpus"


def write_whisper_json(path, timed_words):
    words = [{"word": word, "start": start, "end": end} for word, start, end in timed_words]
    path.write_text(json.dumps({"segments": [{"words": words}]}), encoding="utf-8")


@pytest.mark.parametrize("suffix", TRANSCRIPTS)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_transcript_formats_give_equal_clip(root, suffix, encoding, newline):
    write_video(root / "ann/talk.mp4", make_noise_frames(0))
    (root / f"ann/talk.{suffix}").write_text(TRANSCRIPTS[suffix], encoding, newline=newline)
    (clip,) = read_directory(root)
    assert (clip.text, clip.word_times, clip.speaker) == ("sì no", "0.200-0.600 0.600-1.000", "ann")


def test_language_selects_subtitles_and_each_phrase_is_a_clip(root):
    write_video(root / "talk.mp4", make_noise_frames(0, 100))
    cues = (
        "1\n00:00:00,200 --> 00:00:01,400\n{0},\nlume!\n\n2\n00:00:02,000 --> 00:00:03,000\n{0}\n"
    )
    for language, word in ("ro", "Bună"), ("en", "Hello"):
        (root / f"talk.{language}.srt").write_text(cues.format(word), encoding="utf-8")
    assert "`language`" in next(read_directory(root)).reason
    clips = lr.prepare("folder", root, cropped=True, language="ro").clips
    expected = [["bună lume", 0.2, 30], ["bună", 2, 25]]
    assert clips[["text", "start", "frames"]].to_numpy().tolist() == expected


def test_malformed_cue_times_drop_the_clip(root):
    write_video(root / "talk.mp4", make_noise_frames(0))
    subtitles = TRANSCRIPTS["srt"].replace("600 --> ", "600 -> ")
    (root / "talk.srt").write_text(subtitles, encoding="utf-8")
    assert "whose times" in next(read_directory(root)).reason


def test_long_recording_is_segmented_around_words(root):
    frames = make_noise_frames(0, 500)
    write_video(root / "talk.mp4", frames)
    write_whisper_json(root / "talk.json", [("a", 1, 1.4), ("b", 1.6, 2), ("c", 17, 17.4)])
    dataset = lr.prepare("folder", root, cropped=True)
    assert dataset.clips["text"].tolist() == ["a b", "c"]
    assert set(dataset.clips["split"]) == {"train"}
    first_frame = round(dataset.words["start"].iloc[-1] * 25)
    expected_mean = pad_to_square(frames[17 * 25]).mean()
    assert dataset.read_track(1)[first_frame].mean() == pytest.approx(expected_mean, abs=0.01)


def test_continuous_speech_is_split_at_word_boundary(root):
    write_video(root / "talk.mp4", make_noise_frames(0, 450))
    words = ["New York"] + ["w"] * 39
    timed_words = [(word, 1 + i / 2.5, 1 + (i + 1) / 2.5) for i, word in enumerate(words)]
    write_whisper_json(root / "talk.json", timed_words)
    first, second = read_directory(root)
    assert (first.end, second.start) == pytest.approx((9, 9), abs=0.05)
    assert first.text.split() == ["new_york"] + ["w"] * 19


def test_subtitles_with_speaker_tags_overlaps_and_unrelated_json(root):
    video = write_video(root / unicodedata.normalize("NFD", "José/talk.mp4"), make_noise_frames(0))
    cue = "1\n00:00:00,200 --> 00:00:01,000\n{}\n\n"
    subtitles = cue.format("JOHN: Hi there") + cue.format("you")
    video.with_suffix(".en.srt").write_text(subtitles, encoding="utf-8")
    video.with_suffix(".json").write_text('{"camera": "phone"}', encoding="utf-8")
    (clip,) = read_directory(root)
    assert (clip.text, clip.speaker) == ("hi there you", "José")
    assert "the one that is spoken" in next(read_directory(root, "ro")).reason


@deterministic
@given(
    st.sampled_from([*TRANSCRIPTS, "csv"]),
    st.integers(0, 250),
    st.integers(0, 20),
    st.text('"\n,;:->.09e{[]} '),
)
def test_corrupt_file_gives_rows_or_lipread_error(
    tmp_path_factory, suffix, offset, deleted_count, inserted_text
):
    text = TABLE if suffix == "csv" else TRANSCRIPTS[suffix]
    path = tmp_path_factory.mktemp("corrupt") / f"a.{suffix}"
    corrupt_text = text[:offset] + inserted_text + text[offset + deleted_count :]
    path.write_text(corrupt_text, encoding="utf-8")
    read_file = read_directory if suffix == "csv" else TRANSCRIPT_READERS[path.suffix.lower()]
    try:
        rows = list(read_file(path))
    except LipreadError as error:
        assert path.name in str(error)
    else:
        assert len(rows) <= 4 + inserted_text.count("\n")
