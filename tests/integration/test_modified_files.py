"""A dataset detects changes to its manifest and to its source videos."""

import os
import shutil
from pathlib import Path

import pytest

import lipread_core as lr
from conftest import TINY_SETTINGS
from helpers import write_mouth_corpus
from lipread_core import LipreadError


@pytest.fixture
def dataset(tmp_path, empty_home):
    return lr.prepare("folder", write_mouth_corpus(tmp_path / "takes"), cropped=True)


def test_train_raises_on_modified_manifest(dataset, tmp_path):
    manifest_path = dataset.path / "manifest.csv"
    manifest_path.write_bytes(manifest_path.read_bytes().replace(b",test,", b",train,"))
    with pytest.raises(LipreadError, match="has changed"):
        lr.train("words", "takes", settings=TINY_SETTINGS)
    repaired = lr.prepare("folder", tmp_path / "takes", cropped=True, overwrite=True)
    assert len(repaired.get_split("test")) == 2


def test_open_source_accepts_copied_file(dataset):
    path = Path(dataset.clips["path"][0])
    os.utime(path, (0, 0))  # A copy has another modification time.
    assert dataset.open_source(0).name == path.name


def test_open_source_raises_on_modified_file(dataset):
    shutil.copy(dataset.clips["path"][0], dataset.clips["path"][1])
    with pytest.raises(LipreadError, match="moved or changed"):
        dataset.open_source(1)
