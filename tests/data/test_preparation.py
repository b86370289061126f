import shutil

import numpy as np
import pytest

import lipread_core as lr
from helpers import make_noise_frames, write_mouth_corpus, write_video
from lipread_core.data import track_extraction
from lipread_core.tasks import get_task
from lipread_core.utils.csv_io import read_table
from lipread_core.utils.errors import LipreadError
from lipread_core.utils.locks import acquire_write_lock


@pytest.fixture
def source_directory(tmp_path, empty_home):
    return write_mouth_corpus(tmp_path / "my takes")


@pytest.fixture
def extracted_sources(monkeypatch):
    """The video sources whose tracks are extracted during the test."""
    sources = []
    extract_mouth_track = track_extraction.extract_mouth_track

    def record_and_extract(source, *arguments, **options):
        sources.append(source)
        return extract_mouth_track(source, *arguments, **options)

    monkeypatch.setattr(track_extraction, "extract_mouth_track", record_and_extract)
    return sources


def test_prepare_lists_each_dropped_clip_with_reason_and_code(source_directory):
    (source_directory / "ann/take0.mp4").write_bytes(b"")
    (source_directory / "bo/take0.align").unlink()
    (source_directory / "cy/take0.align").write_text("90000 99000 late", encoding="utf-8")
    (source_directory / "di/take0.mp4").unlink()
    dataset = lr.prepare("folder", source_directory, cropped=True)
    assert (dataset.name, len(dataset.clips)) == ("my-takes", 4)
    dropped = read_table(dataset.path / "dropped.csv")
    assert list(dropped.columns) == ["id", "reason", "code"]
    dropped = dropped.set_index("id")
    for clip_id, expected_reason, expected_code in [
        ("ann/take0", "empty", "unreadable_video"),
        ("bo/take0", "no transcript", "bad_transcript"),
        ("cy/take0", "ends at 1.20 s", "word_past_end"),
        ("di/take0", "no video", "missing_video"),
    ]:
        assert expected_reason in dropped.loc[clip_id, "reason"]
        assert dropped.loc[clip_id, "code"] == expected_code


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"test": "dy"}, "No speaker is named dy"),
        ({"val": "di", "test": "di"}, "both"),
        ({"words": "no,maybe"}, "says maybe"),
        ({"name": "../out"}, "cannot be a name"),
    ],
)
def test_prepare_rejects_invalid_options_before_extraction(
    source_directory, extracted_sources, options, expected_message
):
    with pytest.raises(LipreadError, match=expected_message):
        lr.prepare("folder", source_directory, cropped=True, **options)
    assert not extracted_sources


def test_prepare_keeps_words_that_resemble_missing_values(source_directory):
    for file in source_directory.glob("*/take0.align"):
        file.write_text("1000 9000 NA\n9000 18000 null\n18000 28000 007", encoding="utf-8")
    for file in source_directory.glob("*/take1.align"):
        file.write_text("1000 9000 nan", encoding="utf-8")
    dataset = lr.prepare("folder", source_directory, cropped=True)
    examples = get_task("words").build_examples(dataset, "all", 250, dataset.vocabulary)
    assert {example.label for example in examples} == {"na", "null", "007", "nan"}


def test_prepare_resumes_after_interrupt_and_is_idempotent(
    source_directory, extracted_sources, monkeypatch
):
    def encode_or_interrupt(frames, encode=track_extraction.encode_lossless):
        if len(extracted_sources) == 4:
            raise KeyboardInterrupt
        return encode(frames)

    monkeypatch.setattr(track_extraction, "encode_lossless", encode_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        lr.prepare("folder", source_directory, cropped=True)
    assert "my-takes" not in set(lr.list()["name"])
    for _ in range(2):
        resumed = lr.prepare("folder", source_directory, cropped=True)
        assert len(extracted_sources) == 9
    assert (
        resumed.fingerprint
        == lr.prepare("folder", source_directory, cropped=True, name="whole").fingerprint
    )


def test_prepare_detects_changed_video_and_extracts_only_it(source_directory, extracted_sources):
    before = lr.prepare("folder", source_directory, cropped=True)
    write_video(source_directory / "ann/take0.mp4", make_noise_frames(99))
    with pytest.raises(LipreadError, match="overwrite=True"):
        lr.prepare("folder", source_directory, cropped=True)
    after = lr.prepare("folder", source_directory, cropped=True, overwrite=True)
    assert len(extracted_sources) == 9 and after.fingerprint != before.fingerprint


def test_prepare_raises_while_another_writer_holds_lock(source_directory, empty_home):
    with (
        acquire_write_lock(empty_home / "datasets/my-takes"),
        pytest.raises(LipreadError, match="Another process"),
    ):
        lr.prepare("folder", source_directory, cropped=True)


def test_moved_dataset_opens_without_sources(source_directory, tmp_path):
    dataset = lr.prepare("folder", source_directory, cropped=True)
    track = dataset.read_track(3)
    shutil.rmtree(source_directory)
    assert np.array_equal(
        lr.load_dataset(str(shutil.move(dataset.path, tmp_path / "moved"))).read_track(3), track
    )
