import cv2
import numpy as np

import lipread_core as lr
from helpers import make_noise_frames, write_mouth_corpus, write_video
from lipread_core.data import track_extraction
from lipread_core.utils import limits
from lipread_core.utils.csv_io import read_table
from lipread_core.utils.errors import NoFaceError
from lipread_core.video.crops import Crop


def test_nondefault_crop_is_extracted_on_first_use_and_cached(drawn_dataset, monkeypatch):
    face = Crop(region="face", colour=True)
    first = drawn_dataset.read_track(0, crop=face)
    monkeypatch.setattr(drawn_dataset, "opener", None)
    assert first.shape == (drawn_dataset.clips["frames"][0], 160, 160, 3)
    assert np.array_equal(drawn_dataset.read_track(0, crop=face), first)


def test_extraction_failure_codes_follow_exception_class(tmp_path, empty_home, monkeypatch):
    root = tmp_path / "takes"
    write_video(root / "yes/valid.mp4", make_noise_frames(0))
    write_video(root / "yes/faceless.mp4", make_noise_frames(1))
    write_video(root / "yes/long.mp4", make_noise_frames(2, 100))
    write_video(root / "yes/black.mp4", np.zeros((30, 16, 32), np.uint8))
    (root / "yes/empty.mp4").write_bytes(b"")
    extract_mouth_track = track_extraction.extract_mouth_track

    def extract_or_raise(source, *arguments, **options):
        if "faceless" in source.name:
            raise NoFaceError("No face was detected.")
        return extract_mouth_track(source, *arguments, **options)

    monkeypatch.setattr(track_extraction, "extract_mouth_track", extract_or_raise)
    monkeypatch.setattr(limits, "MAX_CLIP_MINUTES", 0.05)
    expected = {
        "yes/faceless": "no_face",
        "yes/long": "too_long",
        "yes/black": "blank",
        "yes/empty": "unreadable_video",
    }
    # The second preparation starts from the journal, which stores no codes.
    for _ in range(2):
        dataset = lr.prepare("folder", root, cropped=True, overwrite=True)
        dropped = read_table(dataset.path / "dropped.csv")
        assert dict(dropped[["id", "code"]].to_numpy()) == expected


def test_prepare_does_not_set_opencv_thread_count_in_caller(tmp_path, empty_home, monkeypatch):
    thread_counts = []
    monkeypatch.setattr(cv2, "setNumThreads", thread_counts.append)
    dataset = lr.prepare("folder", write_mouth_corpus(tmp_path / "takes", takes=1), cropped=True)
    assert len(dataset.clips) == 4
    assert thread_counts == []
