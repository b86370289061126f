import shutil

import cv2
import numpy as np
import pytest
from corpus_fixtures import write_files

import lipread_core as lr


@pytest.mark.parametrize(
    ("subset", "split", "first_index"),
    [("Wild_LRRo_data_set", "train", 0), ("Wild LRRo data set", "TRAIN", 1)],
)
def test_prepare_lrro_accepts_both_directory_spellings(
    tmp_path, empty_home, subset, split, first_index
):
    root = tmp_path / "LRRo data set"
    clip = root / subset / split / "intr-un" / "12intr-un"
    clip.mkdir(parents=True)
    for index in range(12):
        cv2.imwrite(
            clip / f"{first_index + index}.jpg", np.pad(np.full((48, 48), 20 * index, np.uint8), 8)
        )
    shutil.copytree(clip, root / "Lab_LRRo_data_set/train/lab/n1")
    write_files(root / subset / split, {"intr-un/broken/0.jpg": ""})
    wild = lr.prepare("lrro", root)
    assert wild.vocabulary == ["intr-un"] and list(wild.dropped["id"]) == ["train/intr-un/broken"]
    assert wild.read_track(0)[:, 48, 48] == pytest.approx(np.arange(12) * 20, abs=1)
    assert lr.prepare("lrro-lab", root).vocabulary == ["lab"]
