from collections import Counter

import pytest
from corpus_fixtures import read_clips, read_drop_codes, write_files

from lipread_core.data.manifest import DropCode

LRS_TEXT = "Text:  IT'S {LG} 10 NOW\nConf:  4\n"
LRS_WORDS = "\nWORD START END ASDSCORE\n"
LRS_WORDS += "IT'S 0.08 0.31 5.2\n{LG} 0.31 0.5 1.0\n10 4.9 5.2 -0.3\nNOW 5.2 6.0 6.0\n"


@pytest.fixture
def lrs2_directory(tmp_path):
    names = [f"61{programme:03}/0000{take}" for programme in range(60) for take in (1, 2)]
    for name in names:
        write_files(
            tmp_path / "mvlrs_v1", {f"{subset}/{name}.mp4": "" for subset in ("main", "pretrain")}
        )
        write_files(
            tmp_path / "mvlrs_v1",
            {f"main/{name}.txt": LRS_TEXT, f"pretrain/{name}.txt": LRS_TEXT + LRS_WORDS},
        )
    lists = {
        "pretrain.txt": "\n".join(names),
        "train.txt": "\r\n".join(names[2:]),
        "mvlrs_v1/val.txt": names[0],
    }
    return write_files(tmp_path, lists | {"test.txt": f"{names[1]} NF\n\n61999/00001 MV\n"})


def test_read_lrs2_follows_split_lists(lrs2_directory):
    clips = read_clips("lrs2", lrs2_directory / "mvlrs_v1")
    assert Counter(clip.split for clip in clips.values()) == {"train": 118, "val": 1, "test": 1}
    assert {(clip.text, clip.word_times) for clip in clips.values()} == {("it's 10 now", "")}
    assert read_drop_codes("lrs2", lrs2_directory) == {"main/61999/00001": DropCode.MISSING_VIDEO}
    assert (
        read_clips("lrs2-pretrain", lrs2_directory)["pretrain/61000/00001"].word_times
        == "0.080-0.310 4.900-5.200 5.200-6.000"
    )


def test_read_lrs2_speaking_splits_by_programme_and_truncates_to_five_seconds(lrs2_directory):
    clips = read_clips("lrs2-speaking", lrs2_directory).values()
    assert {clip.split for clip in clips} == {"train", "val", "test"}
    assert len({(clip.id.split("/")[1], clip.split) for clip in clips}) == 60
    assert {(clip.end, clip.text, clip.word_times) for clip in clips} == {
        (5, "it's 10", "0.080-0.310 4.900-5.000")
    }


def test_read_lrs3_creates_validation_split_and_ignores_frame_table(tmp_path):
    boxes = "\nFRAME X Y W H\n000001 0.1 0.2 0.3\n"
    for talk in range(40):
        for subset, text in {
            "trainval": LRS_TEXT + boxes,
            "pretrain": LRS_TEXT + LRS_WORDS + boxes,
        }.items():
            write_files(
                tmp_path, {f"{subset}/v{talk}/00001.mp4": "", f"{subset}/v{talk}/00001.txt": text}
            )
    write_files(
        tmp_path,
        {"test/t/00001.mp4": "", "test/t/00001.txt": LRS_TEXT, "test/t/00002.txt": LRS_TEXT},
    )
    clips = read_clips("lrs3-pretrain", tmp_path).values()
    assert {clip.split for clip in clips} == {"train", "val", "test"}
    assert len({(clip.id.split("/")[1], clip.split) for clip in clips}) == 41
    assert {clip.text for clip in clips} == {"it's 10 now"}
    assert read_drop_codes("lrs3", tmp_path) == {"test/t/00002": DropCode.MISSING_VIDEO}
    pretrain_codes = set(read_drop_codes("lrs3-pretrain", tmp_path).values())
    assert pretrain_codes == {DropCode.MISSING_VIDEO, DropCode.HELD_OUT}
