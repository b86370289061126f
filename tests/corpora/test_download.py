# ruff: noqa: F811
import cv2
import numpy as np
import pytest

import lipread_core as lr
from download_server import (
    build_rar,
    build_tar,
    build_zip,
    download_server,  # noqa: F401
    list_files,
)
from lipread_core.utils.errors import LipreadError


def test_download_grid_defaults_to_first_speaker_and_skips_existing_archives(download_server):
    directory = lr.download("grid", mirror=download_server.url)
    assert list_files(directory) == ["alignments/s1/a.align", "s1/a.mpg"]
    lr.download("grid", "1,s2", download_server.url)
    assert download_server.requested_names == ["alignments.zip", "s1.zip", "3625687", "s2.zip"]
    assert (directory / "s2/a.mpg").read_text() == "video"


def test_download_with_bad_checksum_leaves_no_files_and_can_be_retried(download_server, empty_home):
    download_server.max_bytes = 40
    with pytest.raises(LipreadError, match="checksum"):
        lr.download("grid", mirror=download_server.url)
    assert list_files(empty_home / "downloads/grid") == []
    download_server.max_bytes = None
    assert len(list_files(lr.download("grid", mirror=download_server.url))) == 2


def test_download_error_names_missing_speaker_or_file(download_server):
    with pytest.raises(LipreadError, match="speaker 21"):
        lr.download("grid", "21", download_server.url)
    del download_server.files["s1.zip"]
    with pytest.raises(LipreadError, match=r"s1\.zip.*could not be downloaded"):
        lr.download("grid", mirror=download_server.url)


def test_download_lrro_unpacks_nested_archives_with_wrong_suffixes(download_server):
    def build_clip_files(directory):
        images = np.tri(64, dtype=np.uint8) * 255, np.tri(64, k=9, dtype=np.uint8) * 255
        return {
            f"{directory}/{index}.jpg": cv2.imencode(".jpg", image)[1].tobytes()
            for index, image in enumerate(images)
        }

    download_server.files["LRRo_data_set.tar.gz"] = build_rar(
        {
            "LRRo data set/Wild_LRRo_data_set.tar.gz": build_rar(
                build_clip_files("Wild_LRRo_data_set/train/scoala/n1")
            ),
            "LRRo data set/Lab_LRRo_data_set.tar.gz": build_tar(build_clip_files("train/unu/n1")),
        }
    )
    lr.download("lrro", mirror=download_server.url)
    assert lr.prepare("lrro").vocabulary == ["scoala"]
    assert lr.prepare("lrro-lab").vocabulary == ["unu"]


def test_download_resumes_from_last_byte(download_server):
    video = np.random.default_rng(0).bytes(500_000)
    download_server.files["s1.zip"] = build_zip({"s1/a.mpg": video})
    download_server.sends_content_length = True
    for max_bytes in 100_000, 400_000:
        download_server.max_bytes = max_bytes
        with pytest.raises(LipreadError, match="resumes"):
            lr.download("grid", mirror=download_server.url)
    download_server.max_bytes = None
    directory = lr.download("grid", mirror=download_server.url)
    assert (directory / "s1/a.mpg").read_bytes() == video and download_server.sent_bytes < 650_000
    assert sorted(entry.name for entry in directory.iterdir()) == ["alignments", "s1"]
